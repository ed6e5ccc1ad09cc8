"""The commands that set many models side by side."""

from typing import Any

import click

import gsla4rec
from gsla4rec.cli import model_views, options
from gsla4rec.common.progress import log
from gsla4rec.storage.urls import Location


@click.command()
@click.argument("file", type=options.PATH)
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option("--out", type=options.PATH, required=True, help="A folder that sweeps may share.")
@click.option("--seed", "seeds", type=int, multiple=True, help="Instead of the file's. Repeatable.")
@options.source_options
@options.catalog_option
@options.settings_option
@options.device_option
@options.resource_options
@options.json_option
def sweep(file: Location, sources: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Train every point of the grid in the YAML FILE, and select on validation.

    SOURCE replaces the file's datasets: catalog names, or the files of one log. What --out already
    holds is reused, so the same command also resumes a sweep that was stopped.
    """
    result = gsla4rec.sweep(file, *sources, **arguments)
    (options.print_json if as_json else model_views.print_sweep)(result)
    log.info("Wrote %s and %s.", result["table"], result["report"])


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=options.PATH)
@options.evaluation_options
def compare(runs: tuple[Location, ...], as_json: bool, **arguments: Any) -> None:
    """Set runs side by side, each with a paired test against the first.

    A RUN may also be a file of any tool's predictions, as for evaluate.
    """
    show = options.print_json if as_json else model_views.print_comparison
    show(gsla4rec.compare(*runs, **arguments))


@click.command()
@click.argument("data", metavar="DIR", type=options.PATH)
@click.option("--format", type=click.Choice(["recbole", "session-rec"]), required=True)
@click.option("--out", type=options.PATH, required=True, help="A folder. It names the dataset.")
@options.json_option
def export(as_json: bool, **arguments: Any) -> None:
    """Write a prepared folder's splits in another tool's format."""
    result = gsla4rec.export(**arguments)
    if as_json:
        options.print_json(result)
    log.info("Wrote %d files to %s.", len(result["files"]), arguments["out"])


COMMANDS = [sweep, compare, export]
