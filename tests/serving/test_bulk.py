import subprocess
import sys

import polars as pl
import pytest

import gsla4rec
from gsla4rec import InputError
from tests.serving.names import names_of


@pytest.fixture(scope="module")
def recommender(demo_run):
    return gsla4rec.Recommender.load(demo_run)


@pytest.fixture
def live(recommender, tmp_path):
    """A folder with a log of 60 sessions."""
    rows = [
        f"s{n},{name},{1_700_000_000 + n}\n" for n, name in enumerate(names_of(recommender)[1:61])
    ]
    (tmp_path / "clicks.csv").write_text("session,item,time\n" + "".join(rows))
    return tmp_path


def test_an_unreadable_row_is_named(recommender, live, caplog):
    with (live / "clicks.csv").open("a") as file:
        file.write(f"lost,{names_of(recommender)[1]},yesterday\n")

    assert recommender.recommend_sessions([live], out=live / "next.parquet") == 60
    assert "1 of 61 rows cannot be used (1 unreadable_time). For example, line 62" in caplog.text


def test_earlier_recommendations_are_replaced_and_never_read_as_clicks(recommender, live):
    def recommend():
        recommender.recommend_sessions(live, out=live / "next.parquet")
        return (live / "next.parquet").read_bytes()

    assert recommend() == recommend()


def test_a_file_of_the_users_with_the_same_columns_is_not_replaced(recommender, live):
    recommender.recommend_sessions(live / "clicks.csv", out=live / "next.parquet")
    pl.read_parquet(live / "next.parquet").head(3).write_parquet(live / "mine.parquet")

    with pytest.raises(InputError, match="not an earlier file of recommendations"):
        recommender.recommend_sessions(live / "clicks.csv", out=live / "mine.parquet")
    assert len(pl.read_parquet(live / "mine.parquet")) == 3


def test_one_session_id_in_two_splits_is_refused(recommender, live):
    (live / "later.csv").write_text(
        f"session,item,time\ns7,{names_of(recommender)[1]},1800000000\n"
    )
    files = {"train": str(live / "clicks.csv"), "test": str(live / "later.csv")}

    with pytest.raises(InputError, match="'s7' is in more than one split"):
        recommender.recommend_sessions(out=live / "next.parquet", **files)
    assert not (live / "next.parquet").exists()


def test_a_setting_of_the_model_is_refused(recommender, live):
    with pytest.raises(InputError, match="settled in training"):
        recommender.recommend_sessions(live, out=live / "n.parquet", settings={"neighbors.top": 1})


def test_threads_change_no_recommendation_and_no_figure(
    recommender, demo_clicks, demo_run, tmp_path
):
    def results(threads):
        recommender.recommend_sessions(demo_clicks, out=tmp_path / "n.parquet", threads=threads)
        figures = gsla4rec.evaluate(demo_run, "valid", threads=threads)
        return (tmp_path / "n.parquet").read_bytes(), figures

    assert results(1) == results(2)


def test_unknown_items_are_counted_and_the_commonest_named_first(recommender, live, caplog):
    with (live / "clicks.csv").open("a") as file:
        file.write("s1,a,1800000000\ns2,b,1800000000\ncold,b,1800000000\n")

    assert recommender.recommend_sessions(live, out=live / "next.parquet", k=3) == 61
    assert "Skipped 2 unknown items, most often 'b', 'a'." in caplog.text
    assert len(pl.read_parquet(live / "next.parquet")) == 3 * 61


def test_the_events_of_a_killed_job_go_with_the_next_one(recommender, live, tmp_path_factory):
    scratch, out = tmp_path_factory.mktemp("scratch"), live / "next.parquet"
    program = """
import os, sys, gsla4rec
gsla4rec.Recommender.rank = lambda *_: os._exit(9)
gsla4rec.recommend(sys.argv[1], sessions=sys.argv[2], out=sys.argv[3], scratch=sys.argv[4])
"""
    command = [sys.executable, "-c", program, recommender.run, live, out, scratch]
    assert subprocess.run(command).returncode == 9
    assert list(scratch.rglob("events-*.parquet"))

    recommender.recommend_sessions(live, out=out, scratch=scratch)

    assert not list(scratch.iterdir())
