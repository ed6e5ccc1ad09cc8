"""The commands that make, read and maintain a prepared folder."""

from typing import Any

import click

from gsla4rec.cli import options


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1)
@click.option("--out", type=options.PATH, required=True, help="The folder for the tables.")
@options.source_options
@options.catalog_option
@options.preset_option
@options.settings_option
@options.resource_options
@options.json_option
def prepare(sources: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Turn a click log into Parquet tables, ready to train on."""
    from gsla4rec.pipeline.prepare import prepare

    options.print_json(prepare(*sources, **arguments).manifest["splits"])


COMMANDS = [prepare]
