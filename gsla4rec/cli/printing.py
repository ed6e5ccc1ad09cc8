"""Prints lines, tables and JSON, in which the user's text stays text."""

__lazy_modules__ = ["rich.box", "rich.console", "rich.table", "rich.text"]  # for a quick start

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table
from rich.text import Text


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that an id cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_line(text: str = "") -> None:
    click.echo(printable(text))


def show(document: Any, as_json: bool, view: Callable[[Any], None] | None = None) -> None:
    """Print a command's result as JSON, or else through its view, if it has one."""
    if as_json:
        click.echo(json.dumps(document, indent=2, default=str))
    elif view:
        view(document)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    """Numbers are aligned to the right and grouped by thousands. Everything else is literal."""
    rows, table = list(rows), Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for at, name in enumerate(header):
        is_numeric = any(type(row[at]) in (int, float) for row in rows)
        heading = Text(printable(name))
        table.add_column(heading, justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # a pipe gets one line per row
    if title:
        console.print(Text(printable(title), style="bold"))
    console.print(table, "")


def _cell(value: Any) -> str:
    if type(value) is int:
        return f"{value:,}"
    if type(value) is float:
        return f"{value:,.2f}"
    return "" if value is None else printable(str(value))
