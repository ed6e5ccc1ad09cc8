"""Options that several commands share, and printing that leaves the user's text as text.

Each option reaches its command under the name that the Python API gives it, so a command can
pass `**options` straight on.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click

from gsla4rec.common.errors import InputError
from gsla4rec.storage.requests import without_secrets
from gsla4rec.storage.urls import Location, locate

Decorator = Callable[[Any], Any]


class _Place(click.ParamType):
    """A local path or a URL."""

    name = "path"

    def convert(self, value: Any, *_: Any) -> Location:
        return locate(value)

    def shell_complete(self, *arguments: Any) -> list[Any]:
        return click.Path().shell_complete(*arguments)


PATH = _Place()


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _parse_settings(_: click.Context, __: click.Parameter, pairs: Sequence[str]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        import yaml

        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(
                f"--set {without_secrets(pair)} has no value. Write --set section.key=value."
            )
        try:
            is_pattern = value.startswith(("%", "*"))  # for times or files: YAML reserves both
            settings[key.strip()] = value if is_pattern else yaml.safe_load(value)
        except (yaml.YAMLError, ValueError):
            raise InputError(
                f"The value in --set {without_secrets(pair)} is not YAML. "
                f'Put text in quotes: {key}="...".'
            ) from None
    return settings


settings_option = click.option(
    "--set",
    "settings",
    metavar="SECTION.KEY=VALUE",
    multiple=True,
    callback=_parse_settings,
    help="Override a setting. The value is YAML. Repeatable.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document on stdout."
)
catalog_option = click.option(
    "--catalog", type=PATH, help="A catalog. Default: ./data_catalog.yaml, then the built-in one."
)
preset_option = click.option("--preset", metavar="paper", help="Start from the paper's settings.")
source_options = _together(
    click.option("--session", metavar="COLUMN", help="The session id: a column or SQL expression."),
    click.option("--item", metavar="COLUMN", help="The item id."),
    click.option("--time", metavar="COLUMN", help="The time of the click."),
    click.option("--order", metavar="COLUMN", help="Orders clicks in a session, ahead of time."),
    click.option("--user", metavar="COLUMN", help="The user id, for a log with no session id."),
    click.option("--where", metavar="SQL", help="Keep only the rows that meet this condition."),
    click.option("--gap", metavar="30m", help="With --user: the pause that ends a session."),
)
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    help="Default: a GPU where there is one.",
)
threads_option = click.option("--threads", type=click.IntRange(1), help="Default: every core.")
evaluation_options = _together(
    click.option(
        "--split", type=click.Choice(["test", "valid"]), default="test", show_default=True
    ),
    click.option("-k", type=int, multiple=True, help="A cut-off beside 10 and 20. Repeatable."),
    click.option("--data", type=PATH, help="The prepared folder: for predictions, or if moved."),
    device_option,
    threads_option,
    json_option,
)
resource_options = _together(
    threads_option,
    click.option("--memory-limit", metavar="2GB", help="Run fewer tasks at once, and spill."),
    click.option("--scratch", type=PATH, help="Where to spill. Default: the temporary folder."),
    click.option("--executor", default="threads", help="threads, dask, or a scheduler's address."),
)


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that an id cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_line(text: str = "") -> None:
    click.echo(printable(text))


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2, default=str))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None
) -> None:
    """Numbers are aligned to the right and grouped by thousands. Everything else is literal."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    rows = list(rows)
    columns = [
        Column(
            Text(printable(name)),
            justify="right" if any(type(row[at]) in (int, float) for row in rows) else "left",
            overflow="fold",
        )
        for at, name in enumerate(header)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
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
