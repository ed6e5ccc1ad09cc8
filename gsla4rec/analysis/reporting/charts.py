"""Plotly Express charts of rows, in one style. All text in the rows is shown as text."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import plotly.express as px
import plotly.graph_objects as go
import polars as pl

from gsla4rec.analysis.inspection.queries import Row

type Kind = Callable[..., go.Figure]  # `px.line`, `px.bar` or `px.scatter`

BLUE, ORANGE, GREEN, PURPLE = "#2f6fd0", "#e08a1e", "#1f9d84", "#8e5bc0"
GREY, INK, RULE = "#98a2b3", "#344054", "#eaecf0"
SPLIT_COLORS = {"train": BLUE, "valid": GREEN, "test": ORANGE, "dropped": "#cdd3dc"}

_AXIS = {
    "automargin": True,
    "gridcolor": RULE,
    "zeroline": False,
    "ticklabelstandoff": 4,
    "title": {"standoff": 8, "font": {"size": 12}},
}
_STYLE = go.layout.Template(
    layout={
        "font": {"family": "Inter, system-ui, sans-serif", "size": 12, "color": INK},
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top"},
        "colorway": [BLUE, ORANGE, GREEN, PURPLE, "#d1495b", "#4cb3d9", "#8c6d3f", GREY],
        "xaxis": _AXIS,
        "yaxis": _AXIS | {"hoverformat": ",.2~f"},
    }
)


def plot(
    kind: Kind, rows: Iterable[Row], x: str, y: str, height: int = 270, **options: Any
) -> go.Figure:
    """Draw the columns `x` and `y`. A column `interval`, of [low, high], gives error bars."""
    shown = [{k: literal(v) if isinstance(v, str) else v for k, v in row.items()} for row in rows]
    table = pl.from_dicts(shown, infer_schema_length=None)
    if "interval" in table:
        axis, value = ("x", table[x]) if table[y].dtype == pl.String else ("y", table[y])
        options[f"error_{axis}"] = list(table["interval"].list.last() - value)
        options[f"error_{axis}_minus"] = list(value - table["interval"].list.first())
    chart = kind(table, x=x, y=y, height=height, template=_STYLE, **options)
    if table[x].dtype == pl.String:
        chart.update_xaxes(type="category", showgrid=False)  # or `007` is taken for a number
    return chart.update_layout(legend_title=None)


def plot_splits(kind: Kind, rows: Sequence[Row], x: str, y: str, **options: Any) -> go.Figure:
    """Draw each split in its own colour. A `share` is drawn in percent."""
    scaled = [row | {y: 100 * row[y]} for row in rows] if y == "share" else rows
    options |= {"color_discrete_map": SPLIT_COLORS, "category_orders": {"split": [*SPLIT_COLORS]}}
    return plot(kind, scaled, x, y, color="split", **options)


def plot_dots(rows: Sequence[Row], x: str, y: str, **options: Any) -> go.Figure:
    """One line for each label in `y`, from the top down, with a dot at its value `x`."""
    chart = plot(px.scatter, rows, x, y, 90 + 32 * len(rows), **options)
    chart.update_xaxes(hoverformat=",.2f").update_layout(showlegend=False)
    return chart.update_yaxes(
        type="category", categoryorder="trace", autorange="reversed", title=""
    )


def blank_chart(height: int) -> go.Figure:
    """For a chart of another kind. Put every text that goes on it through `literal`."""
    return go.Figure(layout={"template": _STYLE, "height": height})


def literal(text: str) -> str:
    """Plotly reads tags, entities and $formulas$ in any text, and %{fields} in a hover's."""
    return html.escape(text, quote=False).replace("$", "&#36;").replace("%", "&#37;")


def add_marks(chart: go.Figure, marks: Mapping[str, Any]) -> None:
    """Draw a labelled vertical line at each x."""
    rule = {"color": INK, "width": 1, "dash": "dot"}
    above = {"y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False}
    # Two labels face away from each other, so that close ones stay apart.
    anchors = ("right", "left") if len(marks) == 2 else ("center",)
    for (label, x), anchor in zip(marks.items(), cycle(anchors)):
        chart.add_shape(type="line", x0=x, x1=x, y0=0, y1=1, yref="paper", line=rule)
        chart.add_annotation(text=literal(label), x=x, xanchor=anchor, **above)
        chart.update_layout(margin={"t": 20, "r": 24 * len(marks)})
