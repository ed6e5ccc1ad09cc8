"""Figures and tables, ready to paste into the docs."""

from collections.abc import Iterable, Sequence
from decimal import Decimal


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def duration(seconds: float) -> str:
    return f"{_rounded(seconds)} s" if seconds >= 0.1 else f"{_rounded(1000 * seconds)} ms"


def rate(seconds_each: float) -> str:
    return f"{_rounded(1 / seconds_each)}/s"


def ratio(value: float) -> str:
    return f"{_rounded(value)}×"


def memory(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def _rounded(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{Decimal(f'{value:.3g}'):,f}"
