import json
import shutil

import polars as pl
import pytest

import gsla4rec
from gsla4rec import InputError

ROWS = [("a", "i1", 1, "view"), ("a", "i2", 2, "view"), ("a", "i3", 3, "remove")]


def log_of(rows, names=("basket", "thing", "at", "kind")):
    log = pl.DataFrame(rows, list(names), orient="row")
    return log.with_columns(pl.nth(2) + 1_700_000_000)


@pytest.fixture(scope="module")
def run(shop_rows, tmp_path_factory):
    rows = [(session, item, time - 1_700_000_000, "view") for session, item, time in shop_rows]
    columns = {"session": "basket", "item": "lower(thing)", "time": "at", "where": "kind = 'view'"}
    settings = {"model.dim": 8, "train.epochs": 1}
    out = tmp_path_factory.mktemp("odd")
    return gsla4rec.Run.load(
        gsla4rec.run(log_of(rows), out=out, settings=settings, **columns)["run"]
    )


@pytest.fixture
def after(run, tmp_path):
    def recommend(log, run=run, **flags):
        gsla4rec.recommend(run, sessions=log, out=tmp_path / "next.parquet", **flags)
        return pl.read_parquet(tmp_path / "next.parquet")["item"].to_list()

    return recommend


def expected(run, *items):
    return [entry["item"] for entry in gsla4rec.recommend(run, items)]


def test_the_runs_columns_and_filter_apply_unless_flags_say_otherwise(run, after):
    log = log_of(ROWS).with_columns(item=pl.lit("i9"))

    assert after(log) == expected(run, "i1", "i2") != expected(run, "i1", "i2", "i3")
    assert after(log, where="true") == expected(run, "i1", "i2", "i3")
    assert after(log, item="item") == expected(run, "i9", "i9")


@pytest.mark.parametrize(
    "names", [("session", "item", "time", "kind"), ("basket", "sku", "timestamp", "kind")]
)
def test_usual_names_stand_in_for_absent_columns(run, after, names):
    assert after(log_of(ROWS, names)) == expected(run, "i1", "i2")


def test_a_column_named_by_a_flag_must_be_there(after):
    with pytest.raises(InputError, match="no column 'at'"):
        after(log_of(ROWS, ("basket", "thing", "time", "kind")), time="at")


def test_a_filter_whose_column_is_absent_is_named(after):
    with pytest.raises(InputError, match=r"only rows where kind = 'view'.*lacks a column"):
        after(log_of(ROWS).drop("kind"))


def test_a_run_that_stores_only_its_filter_applies_that(run, after, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    clicks = {"where": run.clicks["source"]["where"], "collapse_repeats": False}
    (copy / "run.json").write_text(json.dumps(run.record | {"clicks": clicks}))

    found = after(log_of(ROWS, ("session", "item", "time", "kind")), run=copy)

    assert found == expected(run, "i1", "i2")
