"""The commands that make, read and maintain a prepared folder."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from gsla4rec.cli import options, views
from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log, track
from gsla4rec.storage.requests import AT_ONCE
from gsla4rec.storage.urls import Location
from gsla4rec.tables.artifacts import Artifacts, Part

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

folder_argument = click.argument("folder", metavar="DIR", type=options.PATH)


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
    """Turn a click log into Parquet tables, ready to train on.

    SOURCE is a catalog dataset's name, or files, folders or globs. Work that --out already holds
    is reused, so the same command also resumes a job that was stopped.
    """
    from gsla4rec.analysis.inspection.summary import summarize
    from gsla4rec.pipeline.prepare import prepare

    show = options.print_json if as_json else views.print_summary
    show(summarize(prepare(*sources, **arguments)))


@click.command()
@folder_argument
@click.argument("table", required=False)
@click.option("--session", metavar="RAW_ID", help="Trace one session through every stage.")
@click.option("--length", type=int, help="With --session: the prefix to open. Default: the last.")
@click.option("--rows", type=click.IntRange(1), help="Default: 10 of a table, 50 of a session.")
@options.json_option
def inspect(
    folder: Location,
    table: str | None,
    session: str | None,
    length: int | None,
    rows: int | None,
    as_json: bool,
) -> None:
    """Show the funnel and the tables, one TABLE, or one session."""
    if session is None and length is not None:
        raise click.UsageError("--length needs --session.")
    if session is not None and table is not None:
        raise click.UsageError("Give a TABLE or --session, not both.")
    artifacts = Artifacts.load(folder)
    show: Callable[[dict[str, Any]], None]
    if session is not None:
        from gsla4rec.analysis.inspection.trace import trace_session

        document, show = trace_session(artifacts, session, length, rows or 50), views.print_trace
    elif table is not None:
        from gsla4rec.analysis.inspection.table import describe_table

        document, show = describe_table(artifacts, table, rows or 10), views.print_description
    else:
        from gsla4rec.analysis.inspection.summary import summarize

        document, show = summarize(artifacts), views.print_summary
    (options.print_json if as_json else show)(document)


@click.command()
@folder_argument
@click.argument("query")
@click.option("--rows", type=click.IntRange(1), default=100, help="The most that a table shows.")
@click.option("--csv", "as_csv", is_flag=True, help="Print every row as CSV.")
@options.json_option
@click.option("--out", type=options.PATH, help="Write every row to this Parquet file.")
def sql(
    folder: Location, query: str, rows: int, as_csv: bool, as_json: bool, out: Location | None
) -> None:
    """Run a DuckDB query in which every table is a view."""
    from gsla4rec.analysis.inspection import export
    from gsla4rec.analysis.inspection.queries import open_tables
    from gsla4rec.tables.database import user_query

    if as_csv + as_json + (out is not None) > 1:
        raise click.UsageError("Give only one of --csv, --json and --out.")
    with open_tables(Artifacts.load(folder)) as connection, user_query():
        result = connection.sql(query)
        if result is None:
            raise InputError("The query has no result. End it with a SELECT.")
        if out:
            log.info("Wrote %s rows to %s.", f"{export.write_parquet(result, out):,}", out)
        elif as_csv:
            _print_csv(result)
        elif as_json:
            _print_json_rows(result)
        else:
            first = list(islice(export.text_rows(result), rows + 1))
            options.print_table(result.columns, first[:rows])
            if len(first) > rows:
                log.warning("These are the first %s rows. --csv, --json and --out give all.", rows)


@click.command()
@click.argument("source", metavar="DIR|RUN", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, help="The HTML file to write.")
@click.option("--data", type=options.PATH, help="With a RUN: the prepared folder, if it has moved.")
@click.option("--no-run", is_flag=True, help="With a DIR: leave out the run in DIR/run.")
@options.device_option
@options.threads_option
@options.json_option
def report(as_json: bool, **arguments: Any) -> None:
    """Draw a prepared folder or a run on one HTML page that works offline."""
    from gsla4rec.analysis.reporting.report import report

    written = report(**arguments)
    (options.print_json if as_json else views.print_findings)(written)
    log.info("The report is in %s.", written["report"])


@click.command()
@folder_argument
@options.json_option
def verify(folder: Location, as_json: bool) -> None:
    """Check every table's files against their checksums."""
    from gsla4rec.common.threads import map_in_order

    artifacts = Artifacts.load(folder)
    parts = artifacts.all_parts
    intact = track(map_in_order(Part.is_intact, parts, AT_ONCE), "verify", len(parts))
    damaged = [str(part.location) for part, whole in zip(parts, intact, strict=True) if not whole]
    if as_json:
        options.print_json({"files": len(parts), "damaged": damaged})
    elif not damaged:
        options.print_line(f"All {len(parts):,} files match their checksums.")
    if damaged:
        raise InputError(
            f"{len(damaged):,} of {len(parts):,} files are missing or damaged, first {damaged[0]}. "
            "Run `gsla4rec prepare` again to rebuild them."
        )


@click.command()
@folder_argument
@options.json_option
def prune(folder: Location, as_json: bool) -> None:
    """Delete superseded outputs, except those that a running job reads."""
    from gsla4rec.pipeline.runner.folder import prune

    pruned = prune(folder)
    if as_json:
        options.print_json(asdict(pruned))
    else:
        options.print_line(f"Removed {pruned.files:,} files, {pruned.bytes / 1e6:,.1f} MB.")
    if pruned.in_use:
        log.info("Some superseded files stay, because a running job reads them.")


def _print_csv(result: "DuckDBPyRelation") -> None:
    from gsla4rec.analysis.inspection.export import text_rows, write_csv

    rows: Any = text_rows(result)
    if sys.stdout.isatty():
        rows = ([cell and options.printable(cell) for cell in row] for row in rows)
    write_csv(result.columns, rows, sys.stdout)


def _print_json_rows(result: "DuckDBPyRelation") -> None:
    """Nothing is printed until the last row is made, so a late fault leaves no half document."""
    import shutil
    import tempfile

    from gsla4rec.analysis.inspection.export import json_rows

    with tempfile.TemporaryFile("w+") as document:
        before = "["
        for row in json_rows(result):
            document.write(f"{before}\n{json.dumps(row)}")
            before = ","
        document.write("[]\n" if before == "[" else "\n]\n")
        document.seek(0)
        shutil.copyfileobj(document, sys.stdout)


COMMANDS = [prepare, inspect, sql, report, verify, prune]
