"""A timed log whose items come and go, and a run trained on its first four weeks."""

import shutil
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import gsla4rec
from gsla4rec.pipeline.ingest.demo import synthetic_clicks
from tests.trained import QUICK, short_fit

TRAINED_DAYS = 28
SMALL = QUICK | {"prefixes.max_length": 8, "evidence.candidates": 8, "split.valid": 0.25}


def day(number):
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(number)


def days(log, first, end):
    return log.filter(pl.col("time").is_between(day(first), day(end), "left"))


def history_of(run):
    """Each session of a run, as its (raw item, time) pairs."""
    run = gsla4rec.Run.load(run)
    names = [None, *pl.read_parquet(run.files("items")[0])["item"]]
    return {
        session: [(names[item], time) for item, time in zip(items, times, strict=True)]
        for file in run.files("history")
        for session, items, times in pl.read_parquet(file)["session", "items", "times"].rows()
    }


@pytest.fixture(scope="session")
def news():
    """Six weeks, in which each item gives way to a new one every 30 days."""
    log = pl.from_arrow(synthetic_clicks(sessions=3200, items=80, seed=2))
    begun = (pl.col("time").min().over("session") - day(0)).dt.total_days()
    edition = (begun + 7 * pl.col("item").str.slice(5).cast(pl.Int64)) // 30
    log = log.with_columns(item=pl.format("{}/{}", "item", edition))
    return log.with_columns(pl.col("time").dt.cast_time_unit("us"))


@pytest.fixture(scope="session")
def news_run(news, tmp_path_factory):
    """Shared by many tests: use `live` to change it."""
    settings = SMALL | {"split.test": day(TRAINED_DAYS)}
    data = gsla4rec.prepare(news, out=tmp_path_factory.mktemp("news"), settings=settings)
    with short_fit():
        run = gsla4rec.train(data, data.root / "run", device="cpu")
    assert run.record["training"]["rescorer_samples"]
    return run


@pytest.fixture
def live(news_run, tmp_path):
    return shutil.copytree(news_run, tmp_path / "live")
