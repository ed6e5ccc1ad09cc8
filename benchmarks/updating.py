"""What an update costs beside retraining, and how accurate many updates leave a run.

Each command takes one Parquet file of clicks, with the columns session, item and time.
"""

import os
import shutil
import tempfile
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import click
import polars as pl

import gsla4rec
from benchmarks import markdown
from benchmarks.processes import open_runner
from benchmarks.timing import p90_seconds, timed

log_argument = click.argument("log", type=click.Path(exists=True, path_type=Path))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@log_argument
@click.option("--hour", type=click.DateTime(), required=True, help="Its start, in UTC.")
@click.option("--days", default=2, show_default=True, help="Of history before it.")
def cost(log: Path, hour: datetime, days: int) -> None:
    """Time `update` with one hour beside `prepare` and `train`, and then `observe`."""
    history, new = _between(log, hour, -days, 0), _between(log, hour, 0, 1 / 24)
    with open_runner(os.process_cpu_count() or 1) as runner:
        history.write_parquet(runner.scratch / "history.parquet")
        new.write_parquet(runner.scratch / "new.parquet")
        retraining = sum(
            runner.cli(*words.split()).seconds
            for words in ("prepare history.parquet --out d --set split.test=0", "train d --out run")
        )
        updates = [runner.cli("update", "run", "new.parquet", "--out", n).seconds for n in "abc"]
        run = runner.scratch / "run"
        in_python = [
            timed(partial(gsla4rec.update, run, new, out=run / name))[0] for name in ("a", "b", "c")
        ]
        observing, counting = _observe(gsla4rec.Recommender.load(run), new.sort("time").rows())
    seconds = {
        f"`prepare` and `train` on {len(history):,} clicks": retraining,
        f"`update` with {len(new):,} clicks, median of three": sorted(updates)[1],
        "The same in a running Python program": sorted(in_python)[1],
    }
    rows = [[k, markdown.duration(v), f"{v / retraining:.3f}"] for k, v in seconds.items()]
    rows.append(["`observe`, mean", markdown.duration(observing), ""])
    rows.append(["`observe`, counted at once, p90", markdown.duration(counting), ""])
    click.echo(markdown.table(["", "Time", "Share of retraining"], rows))


@main.command()
@log_argument
@click.option("--start", type=click.DateTime(), required=True, help="Of the first update, in UTC.")
@click.option("--updates", default=30, show_default=True, help="One a day.")
@click.option("--scored", default=14, show_default=True, help="The days after the last.")
def drift(log: Path, start: datetime, updates: int, scored: int) -> None:
    """Score a run after daily updates, beside one trained from scratch on the same clicks."""
    with tempfile.TemporaryDirectory() as scratch:
        runs = {}
        for name, end in {"From scratch": updates, "Never updated": 0}.items():
            clicks, out = _between(log, start, -36_500, end), Path(scratch, name)
            data = gsla4rec.prepare(clicks, out=out, settings={"split.test": 0})
            runs[name] = Path(gsla4rec.train(data, out / "run"))
        runs["Updated daily"] = Path(scratch, "updated")
        shutil.copytree(runs["Never updated"], runs["Updated daily"])
        for day in range(updates):
            gsla4rec.update(runs["Updated daily"], _between(log, start, day, day + 1))
        found = gsla4rec.compare(*runs.values(), on=_between(log, start, updates, updates + scored))
    rows = [
        [name, *(f"{row['metrics'][measure]:.2f}" for measure in ("P@20", "MRR@20"))]
        for name, row in zip(runs, found["runs"], strict=True)
    ]
    click.echo(markdown.table([f"{found['samples']:,} samples", "P@20", "MRR@20"], rows))


def _observe(model: gsla4rec.Recommender, clicks: list[tuple]) -> tuple[float, float]:
    """The mean seconds for a click, and their 90th percentile if `recommend` follows each."""

    def count(rows: list[tuple]) -> None:
        for row in rows:
            model.observe(*row)
        model.counts()

    mean = timed(partial(count, clicks))[0] / len(clicks)
    return mean, p90_seconds([partial(count, [row[:2]]) for row in clicks[:2000]])


def _between(log: Path, moment: datetime, first: float, end: float) -> pl.DataFrame:
    """The clicks from `first` to `end` days after `moment`."""
    bounds = moment + timedelta(first), moment + timedelta(end)
    is_within = pl.col("time").dt.replace_time_zone(None).is_between(*bounds, "left")
    return pl.scan_parquet(log).filter(is_within).select("session", "item", "time").collect()


if __name__ == "__main__":
    main()
