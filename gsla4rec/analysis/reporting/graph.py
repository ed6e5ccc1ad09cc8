"""Draws a sample's session graph or neighbour graph. A point is the complex number x + iy."""

from collections.abc import Mapping, Sequence
from itertools import chain

import networkx as nx
import numpy as np
from plotly.graph_objects import Figure

from gsla4rec.analysis.reporting.charts import BLUE, GREY, INK, ORANGE, blank_chart, literal
from gsla4rec.analysis.reporting.page import legible

type Adjacency = Mapping[str, Sequence[str]]  # each item, and those that it leads to

MOST_ITEMS = 24
LABEL_CHARACTERS = 20
DOT = 18  # pixels across, for an item of the prefix
_SIDES = {
    f"{level} {side}": complex(x, y) / abs(complex(x, y))
    for level, y in (("top", 1), ("middle", 0), ("bottom", -1))
    for side, x in (("left", -1), ("center", 0), ("right", 1))
    if x or y
}


def items_of(adjacency: Adjacency) -> list[str]:
    return list(dict.fromkeys(chain(adjacency, *adjacency.values())))


def graph_chart(adjacency: Adjacency, prefix: Sequence[str], target: str, directed: bool) -> Figure:
    """The prefix's items are numbered in the order of their first clicks."""
    graph = (nx.DiGraph if directed else nx.Graph)(adjacency)
    graph.remove_nodes_from(items_of(adjacency)[MOST_ITEMS:])
    points = _layout(graph)
    numbers = {item: number for number, item in enumerate(dict.fromkeys(prefix), 1)}
    chart = blank_chart(height=300)
    for source, other in graph.edges:
        if source != other:
            (_add_arrow if directed else _add_line)(chart, points[source], points[other])
    label_sides = []
    for item, point in points.items():
        taken = [points[other] - point for other in nx.all_neighbors(graph, item) if other != item]
        if graph.has_edge(item, item):
            taken.append(_SIDES[_freest_side(taken)])
            _add_loop(chart, point, taken[-1])
        label_sides.append(_freest_side(taken))
        if item in numbers:
            number = {"text": str(numbers[item]), "font_color": "white", "showarrow": False}
            chart.add_annotation(x=point.real, y=point.imag, **number)
    chart.add_scatter(
        x=[point.real for point in points.values()],
        y=[point.imag for point in points.values()],
        text=[literal(legible(item, LABEL_CHARACTERS)) for item in points],
        textposition=label_sides,
        textfont={"size": 11, "shadow": "0 0 3px white, 0 0 3px white, 0 0 3px white"},
        hovertext=[literal(legible(item, 200)) for item in points],
        hoverinfo="text",
        mode="markers+text",
        cliponaxis=False,
        marker={
            "size": [DOT if item in numbers else 11 for item in points],
            "color": [ORANGE if i == target else BLUE if i in numbers else GREY for i in points],
            "opacity": 1,
        },
    )
    chart.update_xaxes(visible=False, fixedrange=True, range=[-1.6, 1.6])
    return chart.update_yaxes(visible=False, fixedrange=True, range=[-1.2, 1.2])


def _layout(graph: nx.Graph) -> dict[str, complex]:
    """Points from −1 to 1: a ring for a session graph, and a spring layout for the other."""
    points = nx.circular_layout(graph, scale=0.8)
    if not graph.is_directed():
        layout = nx.spring_layout(graph, pos=points, iterations=500, seed=0)
        xy = np.array(list(layout.values()))
        middle, reach = (xy.min(0) + xy.max(0)) / 2, np.ptp(xy, axis=0).clip(0.5) / 2
        points = dict(zip(layout, (xy - middle) / reach, strict=True))
    return {item: complex(-x, y) for item, (x, y) in points.items()}  # clockwise from the left


def _freest_side(taken: Sequence[complex]) -> str:
    """The side of a dot that is furthest from the directions `taken`."""
    angles = {side: [abs(np.angle(way / unit)) for way in taken] for side, unit in _SIDES.items()}
    return max(angles, key=lambda side: min(angles[side], default=0))


def _add_arrow(chart: Figure, source: complex, target: complex) -> None:
    tail = {"ax": source.real, "ay": source.imag, "axref": "x", "ayref": "y"}
    gaps = {"standoff": DOT / 2 + 2, "startstandoff": DOT / 2 + 2}
    look = {"text": "", "arrowhead": 2, "arrowwidth": 1.3, "arrowcolor": INK}
    chart.add_annotation(x=target.real, y=target.imag, **tail, **gaps, **look)


def _add_line(chart: Figure, source: complex, target: complex) -> None:
    ends = {"x0": source.real, "y0": source.imag, "x1": target.real, "y1": target.imag}
    chart.add_shape(type="line", **ends, line={"color": GREY, "width": 1}, layer="below")


def _add_loop(chart: Figure, point: complex, towards: complex) -> None:
    low, high = (0.8 * DOT * towards + corner * DOT / 2 for corner in (-1 - 1j, 1 + 1j))
    box = {"x0": low.real, "y0": low.imag, "x1": high.real, "y1": high.imag}
    dot = {"xanchor": point.real, "yanchor": point.imag, "xsizemode": "pixel", "ysizemode": "pixel"}
    chart.add_shape(type="circle", **box, **dot, line={"color": INK, "width": 1.3}, layer="below")
