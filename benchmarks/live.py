"""Replays a log hour by hour: `python -m benchmarks.live NAME --out DIR`.

Beside the figures of `backtest` it gives those of Transformers4Rec's protocol. The same command
resumes a replay that was stopped.
"""

import logging
import time
from pathlib import Path

import click
import numpy as np
import polars as pl

from benchmarks import markdown
from gsla4rec import Recommender
from gsla4rec.evaluation.outcomes import MODEL
from gsla4rec.ranking.order import gains, means
from gsla4rec.serving.backtesting.replay import Plan, Row, replay
from gsla4rec.serving.backtesting.timeline import Period, Timeline
from gsla4rec.serving.periods import TIME
from gsla4rec.serving.scoring import score_clicks

SAMPLE, LONGEST = 300, 20
PROTOCOLS = {"metrics": ("P@20", "MRR@20"), "last_click": ("P@20", "NDCG@20")}


@click.command(help=__doc__)
@click.argument("dataset")
@click.option("--out", type=click.Path(path_type=Path), required=True)
@click.option("--catalog", type=click.Path(exists=True, path_type=Path))
@click.option("--start", default="1d", show_default=True)
@click.option("--end", default="16d", show_default=True)
@click.option("--tuned", default=96, show_default=True, help="The periods that chose the defaults.")
@click.option("--refresh", multiple=True)
@click.option("--threads", type=click.IntRange(1))
def main(
    dataset: str, out: Path, start: str, end: str, tuned: int, refresh: list[str], **options: object
) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    plan, began = Plan("1h", start, refresh, True, SAMPLE), time.perf_counter()
    rows = replay([dataset], out.absolute(), plan, end, "cpu", options, last_clicks)
    spans = {"All": rows, f"First {tuned}": rows[:tuned], "Later": rows[tuned:]}
    for protocol, measures in PROTOCOLS.items():
        names = next(row[protocol] for row in rows if row[protocol])
        table = [[n, *(_cell(s, protocol, n, measures) for s in spans.values())] for n in names]
        header = f"{protocol}: {' / '.join(measures)}, mean of {len(rows)} periods"
        click.echo(f"{markdown.table([header, *spans], table)}\n")
    click.echo(f"This took {time.perf_counter() - began:,.0f} s.")


def last_clicks(model: Recommender, timeline: Timeline, period: Period) -> Row:
    """The last click of sessions that start in the period, with 2 to 20 clicks less repeats."""
    clicks = timeline.sessions_during(period)
    clicks = clicks.filter(
        TIME.min().over("session") >= period.begins,
        pl.struct("session", "item").rle_id().is_first_distinct(),
    ).filter(pl.len().over("session").is_between(2, LONGEST))
    if not len(last := np.flatnonzero(clicks["session"].is_last_distinct())):
        return {"last_click": {}}
    targets = np.sort(np.random.default_rng(period.begins).permutation(last)[:SAMPLE])
    ranks = score_clicks(model, clicks, targets, 20).ranks
    return {"last_click": {name: means(gains(ranks[name], [20])) for name in (MODEL, *ranks)}}


def _cell(rows: list[Row], protocol: str, name: str, measures: tuple[str, str]) -> str:
    own = [row[protocol][name] for row in rows if name in row[protocol]]
    return " / ".join(f"{np.mean([x[m] for x in own]):.2f}" for m in measures) if own else ""


if __name__ == "__main__":
    main()
