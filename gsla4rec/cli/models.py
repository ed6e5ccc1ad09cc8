"""The commands that train a model and use it."""

from typing import Any

import click

import gsla4rec
from gsla4rec.cli import model_views, options
from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.common.ranks import speaks_for_all
from gsla4rec.storage.urls import Location

LOG_OPTIONS = {"settings": "--set"} | {
    key: f"--{key}" for key in ("session", "item", "time", "order", "user", "where", "gap")
}

run_argument = click.argument("run", type=options.PATH)


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1)
@click.option("--out", type=options.PATH, required=True, help="For the tables, and OUT/run.")
@options.source_options
@options.catalog_option
@options.preset_option
@options.settings_option
@options.device_option
@options.resource_options
@options.json_option
def run(sources: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Prepare, train and evaluate: from a click log to a recommender.

    SOURCE is a catalog dataset's name, or files, folders or globs.
    """
    report = gsla4rec.run(*sources, **arguments)
    if as_json:
        options.print_json(report)
    elif "metrics" in report:
        model_views.print_evaluation(report)
    log.info("The run is in %s.", report["run"])


@click.command()
@click.argument("data", metavar="DIR", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, help="The folder for the run.")
@options.preset_option
@options.settings_option
@options.device_option
@options.threads_option
@options.json_option
def train(as_json: bool, **arguments: Any) -> None:
    """Train on a prepared folder. The same command resumes a training that was stopped."""
    trained = gsla4rec.train(**arguments)
    if not speaks_for_all():
        return
    if as_json:
        options.print_json({"run": str(trained.root), **trained.record["training"]})
    log.info("The run is in %s.", trained.root)


@click.command()
@run_argument
@options.evaluation_options
def evaluate(as_json: bool, **arguments: Any) -> None:
    """Measure a run's accuracy over the full catalogue, beside the baselines.

    RUN may also be any tool's predictions for the prepared folder --data: a Parquet, CSV or TSV
    file with the columns session, length, item, and rank or score.
    """
    show = options.print_json if as_json else model_views.print_evaluation
    show(gsla4rec.evaluate(**arguments))


@click.command()
@run_argument
@click.argument("items", metavar="[ITEM]...", nargs=-1)
@click.option("-k", type=click.IntRange(1), default=20, show_default=True, help="How many items.")
@click.option("--exclude-seen", is_flag=True, help="Leave out the session's own items.")
@click.option(
    "--allow",
    type=options.PATH,
    help="A file of the only items to recommend, one id on each line.",
)
@click.option("--explain", is_flag=True, help="Show the signals and sessions behind each item.")
@click.option("--sessions", metavar="FILE", multiple=True, help="A log, instead of ITEMs.")
@click.option("--out", type=options.PATH, help="With --sessions: the Parquet file to write.")
@options.source_options
@options.catalog_option
@options.settings_option
@options.device_option
@options.resource_options
@options.json_option
def recommend(
    run: Location,
    items: tuple[str, ...],
    k: int,
    exclude_seen: bool,
    allow: Location | None,
    explain: bool,
    sessions: tuple[str, ...],
    out: Location | None,
    device: str,
    as_json: bool,
    **reading: Any,
) -> None:
    """Recommend what follows the ITEMs, given in click order, or each session of a log."""
    if bool(items) == bool(sessions):
        raise click.UsageError("Give the session's ITEMs, or else --sessions FILE.")
    if bool(sessions) != bool(out):
        raise click.UsageError("--sessions and --out go together.")
    if sessions and explain:
        raise click.UsageError("--explain is for one session's ITEMs, not for --sessions.")
    if items and (unused := [key for key in LOG_OPTIONS if reading[key]]):
        raise click.UsageError(f"{LOG_OPTIONS[unused[0]]} is for --sessions, not for ITEMs.")
    choices: dict[str, Any] = {"k": k, "exclude_seen": exclude_seen, "allow": _read_ids(allow)}
    recommender = gsla4rec.Recommender.load(run, device)
    if sessions:
        count = recommender.recommend_sessions(*sessions, out=out, **choices, **reading)
        log.info("Wrote recommendations for %s sessions to %s.", f"{count:,}", out)
        if as_json:
            options.print_json({"sessions": count, "out": str(out)})
    else:
        from gsla4rec.model.device import borrowed_torch

        show = options.print_json if as_json else model_views.print_recommendations
        with borrowed_torch(reading["threads"]):
            show(recommender.recommend(items, explain=explain, **choices))


def _read_ids(path: Location | None) -> list[str] | None:
    if path and not path.is_file():
        raise InputError(f"--allow names {path}, which is not a file.")
    try:
        lines = path.read_bytes().decode("utf-8-sig").splitlines() if path else None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it so, one id on each line.") from None
    return lines and [*lines, *map(str.strip, lines)]  # a text log's ids lose their padding too


COMMANDS = [run, train, evaluate, recommend]
