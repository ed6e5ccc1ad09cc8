"""Options that several commands share. Each has the name of the Python argument that it sets."""

__lazy_modules__ = ["yaml"]  # for a quick start

from collections.abc import Sequence
from typing import Any

import click
import yaml
from click import Choice, option

from gsla4rec.common.errors import InputError
from gsla4rec.storage.requests import without_secrets
from gsla4rec.storage.urls import Location, locate


class _Path(click.ParamType):
    """A local path or a URL."""

    name = "path"

    def convert(self, value: Any, *_: Any) -> Location:
        return locate(value)

    def shell_complete(self, *arguments: Any) -> list[Any]:
        return click.Path().shell_complete(*arguments)


PATH = _Path()


class Command(click.Command):
    """`--on` takes every word up to the next option, as a shell's glob gives them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words, is_listing = list[str](), False
        for word in args:
            if word.startswith("-"):
                is_listing = word.partition("=")[0] == "--on"
            elif is_listing and words[-1] != "--on":
                words.append("--on")
            words.append(word)
        return super().parse_args(ctx, words)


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


settings_option = option(
    "--set",
    "settings",
    metavar="SECTION.KEY=VALUE",
    multiple=True,
    callback=_parse_settings,
    help="Override a setting. The value is YAML. Repeatable.",
)
json_option = option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout.")
catalog_option = option(
    "--catalog", type=PATH, help="A catalog. Default: ./data_catalog.yaml, then the built-in one."
)
preset_option = option("--preset", metavar="paper", help="Start from the paper's settings.")
LOG = (
    option("--session", metavar="COLUMN", help="The session id: a column or SQL expression."),
    option("--item", metavar="COLUMN", help="The item id."),
    option("--time", metavar="COLUMN", help="The time of the click."),
    option("--order", metavar="COLUMN", help="Orders clicks in a session, ahead of time."),
    option("--user", metavar="COLUMN", help="The user id, for a log with no session id."),
    option("--where", metavar="SQL", help="Keep only the rows that meet this condition."),
    option("--gap", metavar="30m", help="The pause that ends a session."),
    catalog_option,
    settings_option,
)
device_option = option(
    "--device", type=Choice(["auto", "cpu", "cuda"]), default="auto", help="Default: a GPU if any."
)
threads_option = option("--threads", type=click.IntRange(1), help="Default: every core.")
TORCH = (device_option, threads_option)
EVALUATION = (
    option("--split", type=Choice(["test", "valid"]), default="test", show_default=True),
    option("--on", metavar="SOURCE...", multiple=True, help="Score this later log instead."),
    option("-k", type=int, multiple=True, help="A cut-off beside 10 and 20. Repeatable."),
    option("--data", type=PATH, help="The prepared folder: for predictions, or if moved."),
    *LOG,
    *TORCH,
)
RESOURCES = (
    threads_option,
    option("--memory-limit", metavar="2GB", help="Run fewer tasks at once, and spill."),
    option("--scratch", type=PATH, help="Where to spill. Default: the temporary folder."),
    option("--executor", default="threads", help="threads, dask, or a scheduler's address."),
)
