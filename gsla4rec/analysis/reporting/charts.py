"""Line, bar and dot charts in one style. All text given here is shown as text."""

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import plotly.graph_objects as go

from gsla4rec.analysis.inspection.queries import Row

BLUE, ORANGE, GREEN, PURPLE = "#2f6fd0", "#e08a1e", "#1f9d84", "#8e5bc0"
GREY, INK, RULE = "#98a2b3", "#344054", "#eaecf0"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, "#d1495b", "#4cb3d9", "#8c6d3f", GREY)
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
        "hoverlabel": {"namelength": -1},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
)


@dataclass(frozen=True)
class Series:
    """The value `y` at each `x`, which is a number, a time or a label.

    `intervals` holds (low, high) or None for each value, and `notes` a line to show on hover.
    """

    name: str
    x: Sequence[Any]
    y: Sequence[float | None]
    intervals: Sequence[Sequence[float] | None] | None = None
    notes: Sequence[str] | None = None
    color: str | None = None


def by_split(rows: Sequence[Row], x: Callable[[Row], Any], y: str = "share") -> list[Series]:
    """A series for each split in `rows`, in that split's colour. A share is drawn in percent."""
    scale = 100 if y == "share" else 1
    return [
        Series(split, [*map(x, own)], [scale * row[y] for row in own], color=color)
        for split, color in SPLIT_COLORS.items()
        if (own := [row for row in rows if row["split"] == split])
    ]


def line_chart(
    series: Sequence[Series], x_title: str = "", y_title: str = "", *, lines: bool = True
) -> go.Figure:
    """Without `lines`, this is a scatter plot."""
    chart = _with_axes(series, x_title, y_title)
    for one, color in _colored(series):
        mode = "markers" if not lines else "lines+markers" if len(one.x) <= 30 else "lines"
        chart.add_scatter(**_trace(one, color), mode=mode, line={"color": color, "width": 2})
    return chart


def bar_chart(series: Sequence[Series], x_title: str = "", y_title: str = "") -> go.Figure:
    chart = _with_axes(series, x_title, y_title)
    for one, color in _colored(series):
        chart.add_bar(**_trace(one, color))
    return chart.update_layout(legend_traceorder="normal").update_xaxes(showgrid=False)


def dot_chart(series: Sequence[Series], value_title: str = "") -> go.Figure:
    """One row for each label in `x`, from the top down, with a dot at its value."""
    labels = dict.fromkeys(label for one in series for label in one.x)
    chart = blank_chart(height=90 + 32 * len(labels))
    for one, color in _colored(series):
        trace = _trace(one, color, across=True)
        chart.add_scatter(**trace, mode="markers", marker_size=7, orientation="h")
    chart.update_xaxes(title=literal(value_title), hoverformat=",.2f")
    return chart.update_yaxes(type="category", autorange="reversed")


def blank_chart(height: int = 270) -> go.Figure:
    """For a chart of another kind. Put every text that goes on it through `literal`."""
    return go.Figure(layout={"template": _STYLE, "height": height})


def literal(text: str) -> str:
    """Plotly reads tags, entities and $formulas$ in any text."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def _with_axes(series: Sequence[Series], x_title: str, y_title: str) -> go.Figure:
    chart = blank_chart()
    if any(isinstance(x, str) for one in series for x in one.x):
        chart.update_xaxes(type="category")  # or `007` is taken for a number
    chart.update_xaxes(title=literal(x_title))
    return chart.update_yaxes(title=literal(y_title), hoverformat=",.2~f")


def _colored(series: Sequence[Series]) -> list[tuple[Series, str]]:
    return [(one, one.color or color) for one, color in zip(series, cycle(PALETTE))]


def _trace(series: Series, color: str, across: bool = False) -> dict[str, Any]:
    label, value = "yx" if across else "xy"
    trace: dict[str, Any] = {
        "name": literal(series.name),
        label: [literal(x) if isinstance(x, str) else x for x in series.x],
        value: list(series.y),
        "hovertext": series.notes and [literal(note) for note in series.notes],
        "marker_color": color,
    }
    if series.intervals:
        spans = list(zip(series.y, series.intervals, strict=True))
        above, below = (
            [abs(span[end] - y) if span and y is not None else None for y, span in spans]
            for end in (1, 0)
        )
        trace[f"error_{value}"] = {"array": above, "arrayminus": below, "thickness": 1.5}
    return trace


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
