"""Each command parses, calls `gsla4rec.NAME`, and prints.

That name imports its module on first use, so `train` and `evaluate` need none of the pipeline.
"""

import sys
from collections.abc import Callable
from typing import Any

import click
from click import IntRange, argument, option

import gsla4rec
from gsla4rec.cli import options, views
from gsla4rec.cli.options import EVALUATION, LOG, PATH, RESOURCES, TORCH
from gsla4rec.cli.printing import print_line, print_table, show
from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.common.ranks import is_first_rank

COMMANDS: list[click.Command] = []  # in the order of --help

data_argument = argument("data", metavar="DIR", type=PATH)


def command(*shared: Callable[[Any], Any]) -> Callable[[Callable[..., None]], click.Command]:
    """List a command, and give it the `shared` options and `--json` after its own."""

    def register(function: Callable[..., None]) -> click.Command:
        COMMANDS.append(made := click.command(cls=options.Command)(function))
        for add_option in (*shared, options.json_option):
            add_option(made)
        return made

    return register


@command(*LOG, options.preset_option, *RESOURCES)
@argument("sources", metavar="SOURCE...", nargs=-1)
@option("--out", type=PATH, required=True, help="The folder for the tables.")
def prepare(sources: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Turn a click log into Parquet tables, ready to train on.

    SOURCE is a catalog dataset's name, or files, folders or globs. Work that --out already holds
    is reused, so the same command also resumes a job that was stopped.
    """
    show(gsla4rec.inspect(gsla4rec.prepare(*sources, **arguments)), as_json, views.print_summary)


@command()
@data_argument
@argument("table", required=False)
@option("--session", metavar="RAW_ID", help="Trace one session through every stage.")
@option("--length", type=int, help="With --session: the prefix to open. Default: the last.")
@option("--rows", type=IntRange(1), help="Default: 10 of a table, 50 of a session.")
def inspect(as_json: bool, **arguments: Any) -> None:
    """Show the funnel and the tables, one TABLE, or one session."""
    found = gsla4rec.inspect(**arguments)
    view = views.print_description if "table" in found else views.print_summary
    show(found, as_json, views.print_trace if "session" in found else view)


@command()
@data_argument
@argument("query")
@option("--rows", type=IntRange(1), default=100, help="The most that a table shows.")
@option("--csv", "as_csv", is_flag=True, help="Print every row as CSV.")
@option("--out", type=PATH, help="Write every row to this Parquet file.")
def sql(rows: int, as_csv: bool, as_json: bool, **arguments: Any) -> None:
    """Run a DuckDB query in which every table is a view."""
    arguments |= {"csv": sys.stdout if as_csv else None, "json": sys.stdout if as_json else None}
    if preview := gsla4rec.sql(**arguments, preview=rows + 1):
        header, *first = preview
        print_table(header, first[:rows])
        if len(first) > rows:
            log.warning("These are the first %s rows. --csv, --json and --out give all.", rows)


@command(*TORCH)
@argument("source", metavar="DIR|RUN", type=PATH)
@option("--out", type=PATH, required=True, help="The HTML file to write.")
@option("--data", type=PATH, help="With a RUN: the prepared folder, if it has moved.")
@option("--no-run", is_flag=True, help="With a DIR: leave out the run in DIR/run.")
def report(as_json: bool, **arguments: Any) -> None:
    """Draw a prepared folder or a run on one HTML page that works offline."""
    show(written := gsla4rec.report(**arguments), as_json, views.print_findings)
    log.info("The report is in %s.", written["report"])


@command()
@data_argument
def verify(as_json: bool, **arguments: Any) -> None:
    """Check every table's files against their checksums."""
    show(result := gsla4rec.verify(**arguments), as_json)
    if damaged := result["damaged"]:
        raise InputError(
            f"{len(damaged):,} of {result['files']:,} files are missing or damaged, first "
            f"{damaged[0]}. Run `gsla4rec prepare` again to rebuild them."
        )
    if not as_json:
        print_line(f"All {result['files']:,} files match their checksums.")


@command()
@data_argument
@option("--keep", type=IntRange(1), help="In a folder of runs: delete all but the latest so many.")
def prune(as_json: bool, **arguments: Any) -> None:
    """Delete superseded outputs, except those that a running job reads.

    DIR is a prepared folder, a run, or a folder of runs. A run that promote made live stays.
    """
    show(pruned := gsla4rec.prune(**arguments), as_json)
    if not as_json:
        print_line(f"Removed {pruned['files']:,} files, {pruned['bytes'] / 1e6:,.1f} MB.")


@command(*LOG, options.preset_option, options.device_option, *RESOURCES)
@argument("sources", metavar="SOURCE...", nargs=-1)
@option("--out", type=PATH, required=True, help="For the tables, and OUT/run.")
def run(sources: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Prepare, train and evaluate: from a click log to a recommender.

    SOURCE is a catalog dataset's name, or files, folders or globs.
    """
    result = gsla4rec.run(*sources, **arguments)
    show(result, as_json, views.print_evaluation if "metrics" in result else None)
    log.info("The run is in %s.", result["run"])


@command(options.preset_option, options.settings_option, *TORCH)
@data_argument
@option("--out", type=PATH, required=True, help="The folder for the run.")
def train(as_json: bool, **arguments: Any) -> None:
    """Train on a prepared folder. The same command resumes a training that was stopped."""
    trained = gsla4rec.train(**arguments)
    if is_first_rank():
        show({"run": str(trained.root), **trained.record["training"]}, as_json)
        log.info("The run is in %s.", trained.root)


@command(*EVALUATION)
@argument("run", type=PATH)
def evaluate(as_json: bool, **arguments: Any) -> None:
    """Measure a run's accuracy over the full catalogue, beside the baselines.

    RUN may also be any tool's predictions for the prepared folder --data: a Parquet, CSV or TSV
    file with the columns session, length, item, and rank or score.
    """
    show(gsla4rec.evaluate(**arguments), as_json, views.print_evaluation)


@command(*LOG, options.device_option, *RESOURCES)
@argument("run", type=PATH)
@argument("items", metavar="[ITEM]...", nargs=-1)
@option("-k", type=IntRange(1), default=20, show_default=True, help="How many items.")
@option("--exclude-seen", is_flag=True, help="Leave out the session's own items.")
@option("--allow", type=PATH, help="A file of the only items to recommend, one id on each line.")
@option("--explain", is_flag=True, help="Show the signals and sessions behind each item.")
@option("--sessions", metavar="FILE", multiple=True, help="A log, instead of ITEMs.")
@option("--out", type=PATH, help="With --sessions: the Parquet file to write.")
def recommend(as_json: bool, **arguments: Any) -> None:
    """Recommend what follows the ITEMs, given in click order, or each session of a log."""
    view = views.print_recommendations if arguments["items"] else None
    show(gsla4rec.recommend(**arguments), as_json, view)


@command(*LOG, options.device_option, *RESOURCES)
@argument("run", type=PATH)
@argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@option("--out", type=PATH, help="Write the result here, and leave RUN as it is.")
@option("--hold-out", metavar="0.1|3h|DATE", help="Leave out the log's end, to score on.")
def update(run: Any, sources: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Take new clicks into a run. Clicks that it has read before change nothing."""
    updated = gsla4rec.update(run, *sources, **arguments)
    show({"run": str(updated.root), **updated.summary}, as_json, views.print_update)


@command(*LOG, options.device_option, *RESOURCES)
@argument("new", type=PATH)
@argument("live", type=PATH)
@option("--on", metavar="SOURCE...", multiple=True, required=True, help="A later log to score on.")
def promote(as_json: bool, **arguments: Any) -> None:
    """Replace the run in LIVE with NEW in one step, unless NEW is significantly worse."""
    show(gsla4rec.promote(**arguments), as_json, views.print_promotion)


@command()
@argument("live", type=PATH)
def rollback(live: Any, as_json: bool) -> None:
    """Put back the run that the last promote replaced."""
    show({"live": str(gsla4rec.rollback(live).root)}, as_json)
    log.info("The previous run is live again in %s.", live)


@command(*LOG, options.preset_option, options.device_option, *RESOURCES)
@argument("sources", metavar="SOURCE...", nargs=-1)
@option("--out", type=PATH, required=True, help="For the results, the page and the runs.")
@option("--every", metavar="1h", default="1h", help="A period's length.")
@option("--start", metavar="DATE|1d", help="Where scoring starts. Default: after about a day.")
@option("--end", metavar="DATE|5d", help="Where it ends. Default: at the log's end.")
@option("--refresh", metavar="1d", multiple=True, help="Also a run updated so often. Repeatable.")
@option("--observe", is_flag=True, help="Also the run as it observes clicks between updates.")
@option("--sample", type=IntRange(0), default=1000, help="Clicks scored in a period. 0 for all.")
def backtest(sources: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Replay a log: score each period beside the baselines, and then update with it.

    The same command resumes a backtest that was stopped.
    """
    show(result := gsla4rec.backtest(*sources, **arguments), as_json, views.print_backtest)
    log.info("The chart is in %s.", result["report"])


@command(*LOG, options.device_option, *RESOURCES)
@argument("file", type=PATH)
@argument("sources", metavar="[SOURCE]...", nargs=-1)
@option("--out", type=PATH, required=True, help="A folder that sweeps may share.")
@option("--seed", "seeds", type=int, multiple=True, help="Instead of the file's. Repeatable.")
def sweep(file: Any, sources: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Train every point of the grid in the YAML FILE, and select on validation.

    SOURCE replaces the file's datasets: catalog names, or the files of one log. What --out already
    holds is reused, so the same command also resumes a sweep that was stopped.
    """
    show(result := gsla4rec.sweep(file, *sources, **arguments), as_json, views.print_sweep)
    log.info("Wrote %s and %s.", result["table"], result["report"])


@command(*EVALUATION)
@argument("runs", metavar="RUN...", nargs=-1, required=True, type=PATH)
def compare(runs: tuple[Any, ...], as_json: bool, **arguments: Any) -> None:
    """Set runs side by side, each with a paired test against the first.

    A RUN may also be a file of any tool's predictions, as for evaluate.
    """
    show(gsla4rec.compare(*runs, **arguments), as_json, views.print_comparison)


@command()
@data_argument
@option("--format", type=click.Choice(["recbole", "session-rec"]), required=True)
@option("--out", type=PATH, required=True, help="A folder. It names the dataset.")
def export(as_json: bool, **arguments: Any) -> None:
    """Write a prepared folder's splits in another tool's format."""
    show(result := gsla4rec.export(**arguments), as_json)
    log.info("Wrote %d files to %s.", len(result["files"]), arguments["out"])
