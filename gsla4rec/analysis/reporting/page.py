"""A page of titled cards, and its one HTML file. All text given here is shown as text."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from types import NoneType
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from gsla4rec.storage.files import atomic
from gsla4rec.storage.outputs import require_free, start_of
from gsla4rec.storage.urls import Location, locate

# Every page opens with this, which tells an earlier report from a file of the user's.
_SIGNATURE = "<!DOCTYPE html>\n<!-- Written by gsla4rec -->\n"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Card:
    """A titled chart, or a table of rows. Two fit side by side, unless they are `wide`."""

    title: str
    body: Figure | list[dict[str, Any]]
    caption: str = ""
    wide: bool = False

    def columns(self) -> dict[str, bool]:
        """The table's columns that are not blank, and whether each holds a number."""
        kinds = {name: {type(row[name]) for row in self.body} for name in self.body[0]}
        return {name: bool(own & {int, float}) for name, own in kinds.items() if own != {NoneType}}


@dataclass(frozen=True)
class Section:
    title: str
    cards: Sequence[Card]
    text: str = ""


@dataclass(frozen=True)
class Finding:
    """Something that deserves attention: what was found, and what it means or what to do."""

    headline: str
    advice: str = ""


@dataclass(frozen=True)
class Page:
    """`figures` are (label, value) pairs. With `findings` None, the page has no such list."""

    title: str
    sections: Sequence[Section]
    subtitle: str = ""
    figures: Sequence[tuple[str, Any]] = ()
    findings: Sequence[Finding] | None = None

    def write(self, out: str | os.PathLike[str]) -> Location:
        numbers = count(1)  # Plotly would name each chart at random

        def draw(chart: Figure) -> Markup:
            config = {"displayModeBar": False, "showTips": False}
            options = {"include_plotlyjs": False, "full_html": False, "config": config}
            return Markup(chart.to_html(div_id=f"chart-{next(numbers)}", **options))

        names = {"draw": draw, "library": Markup(get_plotlyjs()), "cell": _cell}
        html = _SIGNATURE + _TEMPLATES.get_template("page.html").render(page=self, **names)
        with atomic(path := require_writable(out)) as temporary:
            temporary.write_text(html, "utf-8", errors="backslashreplace")
        return path


def require_writable(out: str | os.PathLike[str]) -> Location:
    """`out`, if it is new or an earlier page. Call this before slow work, to refuse early."""
    path = locate(out)
    require_free(path, start_of(path, len(_SIGNATURE)) == _SIGNATURE.encode(), "report")
    return path


def legible(text: str, characters: int) -> str:
    """An id with its control characters spelled out. A long one keeps its two ends."""
    if not text.isprintable():
        text = repr(text)[1:-1]
    if len(text) <= characters:
        return text
    return f"{text[: characters // 2]}…{text[1 - characters // 2 :]}"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}"
    if type(value) is int:
        return f"{value:,}"
    return "" if value is None else str(value)
