"""Options that several commands share. Each has the name of the Python argument that it sets."""

__lazy_modules__ = ["yaml"]  # for a quick start

from collections.abc import Callable, Sequence
from typing import Any

import click
import yaml

from gsla4rec.common.errors import InputError
from gsla4rec.storage.requests import without_secrets
from gsla4rec.storage.urls import Location, locate

type Decorator = Callable[[Any], Any]


class _Path(click.ParamType):
    """A local path or a URL."""

    name = "path"

    def convert(self, value: Any, *_: Any) -> Location:
        return locate(value)

    def shell_complete(self, *arguments: Any) -> list[Any]:
        return click.Path().shell_complete(*arguments)


PATH = _Path()


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _parse_settings(_: click.Context, __: click.Parameter, pairs: Sequence[str]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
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
catalog_option = click.option(
    "--catalog", type=PATH, help="A catalog. Default: ./data_catalog.yaml, then the built-in one."
)
preset_option = click.option("--preset", metavar="paper", help="Start from the paper's settings.")
log_options = _together(
    click.option("--session", metavar="COLUMN", help="The session id: a column or SQL expression."),
    click.option("--item", metavar="COLUMN", help="The item id."),
    click.option("--time", metavar="COLUMN", help="The time of the click."),
    click.option("--order", metavar="COLUMN", help="Orders clicks in a session, ahead of time."),
    click.option("--user", metavar="COLUMN", help="The user id, for a log with no session id."),
    click.option("--where", metavar="SQL", help="Keep only the rows that meet this condition."),
    click.option("--gap", metavar="30m", help="With --user: the pause that ends a session."),
    catalog_option,
    settings_option,
)
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    help="Default: a GPU where there is one.",
)
threads_option = click.option("--threads", type=click.IntRange(1), help="Default: every core.")
torch_options = _together(device_option, threads_option)
evaluation_options = _together(
    click.option(
        "--split", type=click.Choice(["test", "valid"]), default="test", show_default=True
    ),
    click.option("-k", type=int, multiple=True, help="A cut-off beside 10 and 20. Repeatable."),
    click.option("--data", type=PATH, help="The prepared folder: for predictions, or if moved."),
    torch_options,
)
resource_options = _together(
    threads_option,
    click.option("--memory-limit", metavar="2GB", help="Run fewer tasks at once, and spill."),
    click.option("--scratch", type=PATH, help="Where to spill. Default: the temporary folder."),
    click.option("--executor", default="threads", help="threads, dask, or a scheduler's address."),
)
