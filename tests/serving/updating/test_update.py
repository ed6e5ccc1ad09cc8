import json
import shutil
import subprocess
import sys
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest

import gsla4rec
from gsla4rec import InputError
from tests.news import SMALL, day, days, history_of

FORMATS = sorted(path.parent for path in Path(__file__).parents[2].glob("formats/*/expected.json"))


def files_of(run):
    return gsla4rec.Run.load(run).record["files"]


def sessions_of(log):
    return {name: rows["item", "time"].rows() for (name,), rows in log.group_by("session")}


def clicks(*rows):
    """Of (session, item, minutes into day 28)."""
    timed = [(session, item, day(28) + timedelta(minutes=at)) for session, item, at in rows]
    return pl.DataFrame(timed, ["session", "item", "time"], orient="row")


@pytest.fixture(scope="module")
def updated(news, news_run, tmp_path_factory):
    return gsla4rec.update(news_run, days(news, 28, 36), out=tmp_path_factory.mktemp("updated"))


def test_new_items_and_sessions_are_taken_in_and_every_click_is_accounted_for(
    news, news_run, updated
):
    given, summary = days(news, 28, 36), updated.summary
    before, after = (
        set(gsla4rec.Recommender.load(r).vocabulary.column) for r in (news_run, updated)
    )
    whole = news.filter(pl.col("time").min().over("session").is_between(day(28), day(35.9)))

    assert sessions_of(whole).items() <= history_of(updated).items()
    assert history_of(news_run).keys() < history_of(updated).keys()
    assert {name.as_py() for name in after} >= set(whole["item"])
    assert summary["new_items"] == len(after - before) > 10
    assert summary["read"] == len(given) == summary["new_clicks"] + sum(summary["skipped"].values())


def test_the_updated_run_and_its_network_are_better_on_the_next_days(news, news_run, updated):
    old, new = (gsla4rec.evaluate(run, on=days(news, 36, 39)) for run in (news_run, updated))

    assert new["metrics"]["P@20"] > old["metrics"]["P@20"] + 10
    networks = [report["baselines"]["network alone"]["metrics"]["P@20"] for report in (old, new)]
    assert networks[1] > networks[0] + 3


def test_clicks_that_the_run_has_read_change_nothing(news, updated, tmp_path):
    copy = shutil.copytree(updated, tmp_path / "run")

    again = gsla4rec.update(copy, days(news, 0, 36))

    assert again.record == updated.record
    assert again.summary["skipped"] == {"already_read": len(days(news, 0, 36))}


def test_an_export_with_only_a_header_changes_nothing(news, news_run, live, cli, tmp_path):
    news.clear().write_csv(tmp_path / "empty.csv")

    result = cli("update", live, tmp_path / "empty.csv", "--hold-out", "1h")

    assert (result.exit_code, files_of(live)) == (0, files_of(news_run))


def test_files_that_overlap_or_come_twice_give_the_run_of_one_clean_file(
    news, news_run, updated, tmp_path
):
    for name, (first, end) in {"a": (31, 36), "b": (20, 33), "c": (20, 33)}.items():
        days(news, first, end).write_csv(tmp_path / f"{name}.csv")

    found = gsla4rec.update(news_run, tmp_path / "*.csv", out=tmp_path / "run")

    assert files_of(found) == files_of(updated)


def test_a_late_file_gives_the_same_history(news, updated, live):
    gsla4rec.update(live, days(news, 32, 36))
    gsla4rec.update(live, days(news, 28, 32))

    assert history_of(live) == history_of(updated)


def test_a_session_continues_across_updates_even_from_a_single_click(live):
    rows = [("s", "new a", 1), ("s", "new b", 2), ("s", "new c", 3)]

    gsla4rec.update(live, clicks(rows[0]))
    assert "s" not in history_of(live)
    for row in rows[1:]:
        gsla4rec.update(live, clicks(row))

    assert history_of(live)["s"] == sessions_of(clicks(*rows))["s"]


def test_an_order_column_goes_ahead_of_time_in_a_session_that_comes_again(live):
    log = clicks(("s", "a", 3), ("s", "b", 1), ("s", "c", 1)).with_row_index("step")

    gsla4rec.update(live, log[1:], order="step")
    gsla4rec.update(live, log.reverse(), order="step")
    gsla4rec.update(live, clicks(("s", "d", 9)))

    assert [item for item, _ in history_of(live)["s"]] == ["a", "b", "c", "d"]


def test_a_dropped_repeat_and_a_dropped_robot_stay_out(news, tmp_path):
    robot = clicks(*(("robot", f"r{n}", n / 100 - 40_000) for n in range(3000)))
    settings = SMALL | {"clean.collapse_repeats": True, "split.test": 0, "model.rescorer": False}
    data = gsla4rec.prepare(pl.concat([days(news, 0, 9), robot]), out=tmp_path, settings=settings)
    run, rows = (
        gsla4rec.train(data, tmp_path / "run"),
        [("s", "a", 0), ("s", "a", 5), ("s", "b", 5)],
    )

    gsla4rec.update(run, pl.concat([robot.tail(30), clicks(*rows)]))
    gsla4rec.update(run, clicks(("s", "c", 9)))

    assert [item for item, _ in history_of(run)["s"]] == ["a", "b", "c"]
    assert "robot" not in history_of(run)
    assert gsla4rec.update(run, clicks(*rows)).summary["skipped"] == {"already_read": 3}


def test_sessions_that_pauses_end_continue_and_part_as_in_one_log(news, tmp_path):
    visitor = pl.col("session").str.slice(-2).alias("user")
    log, settings = news.select(visitor, "item", "time"), SMALL | {"model.rescorer": False}
    settings |= {"split.test": 0, "clean.min_item_clicks": 1, "train.epochs": 1}
    moments = log["time"].sort().gather([3000, 3002, 3500, 4000])

    def trained(end, name):
        part = log.filter(pl.col("time") < end)
        data = gsla4rec.prepare(part, out=tmp_path / name, settings=settings)
        return gsla4rec.train(data, data.root / "run")

    run = trained(moments[0], "stepwise")
    for first, end in pairwise(moments):
        gsla4rec.update(run, log.filter(pl.col("time").is_between(first, end, "left")))

    assert history_of(run) == history_of(trained(moments[-1], "at once"))


def test_a_window_bounds_the_sessions_the_vocabulary_and_the_files(news, live):
    gsla4rec.update(live, days(news, 28, 35), settings={"split.window": "8d"})
    run = gsla4rec.update(live, days(news, 35, 43))

    history, model = history_of(run), gsla4rec.Recommender.load(run)
    used = {item for session in history.values() for item, _ in session}
    assert min(session[-1][1] for session in history.values()) > day(33.9)
    assert sessions_of(days(news, 36, 43).filter(pl.len().over("session") > 1)).keys() <= set(
        history
    )
    assert len(used) <= len(model.vocabulary) <= 1.25 * len(used) < news["item"].n_unique()
    listed = {name for role in run.record["files"].values() for name in role}
    assert {file.name for file in live.glob("[!.]*.*")} == {"run.json", *listed}
    pair = next(session for session in reversed(history.values()) if len(session) > 4)
    assert pair[-1][0] in [
        entry["item"] for entry in model.recommend([i for i, _ in pair[:-1]], 40)
    ]


def test_the_end_of_a_log_can_be_held_out_to_score_on(news, live):
    log = days(news, 28, 31)

    summary = gsla4rec.update(live, log, hold_out=day(30)).summary

    assert summary["skipped"]["held_out"] == len(days(news, 30, 31))
    assert gsla4rec.evaluate(live, on=log)["samples"] == len(
        days(log.filter(~pl.col("session").is_first_distinct()), 30, 31)
    )


def test_a_share_is_held_out_of_the_new_clicks_even_if_all_have_one_time(news, live):
    dated = days(news, 28, 29).with_columns(time=day(28)).unique(maintain_order=True)

    skipped = gsla4rec.update(live, pl.concat([dated, days(news, 20, 22)]), hold_out=0.25).summary[
        "skipped"
    ]

    assert skipped["held_out"] == pytest.approx(len(dated) / 4, abs=1)


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_run_of_any_released_format_is_updated(folder, tmp_path):
    rows = [(f"s{n}", item, 30_000 + n) for n in range(60) for item in ("demo-03", "brand new")]

    run = gsla4rec.update(folder / "run", clicks(*rows), out=tmp_path)

    assert history_of(folder / "run").items() < history_of(run).items()
    assert "brand new" in [entry["item"] for entry in gsla4rec.recommend(run, ["demo-03"])]


def test_a_kill_leaves_the_old_run_and_the_rerun_gives_the_new_one(news, live, updated, tmp_path):
    days(news, 28, 36).write_parquet(log := tmp_path / "new.parquet")
    before, session = gsla4rec.Run.load(live).record, news["item"][:2].to_list()
    expected = gsla4rec.recommend(live, session)
    # Every other file is in place by then, so no earlier kill leaves more behind.
    script = f"""
import os, sys, gsla4rec
sys.addaudithook(
    lambda event, args: event == "os.rename" and str(args[1]).endswith("run.json") and os._exit(9)
)
gsla4rec.update({str(live)!r}, {str(log)!r})"""

    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9

    assert gsla4rec.Run.load(live).record == before
    assert gsla4rec.recommend(live, session) == expected
    assert files_of(gsla4rec.update(live, log)) == files_of(updated)


def test_an_updated_run_is_not_scored_on_the_clicks_that_it_learnt(updated, news_run):
    with pytest.raises(InputError, match="has been updated"):
        gsla4rec.evaluate(updated, data=news_run.root.parent)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--time", "none"], "needs each click's time"),
        (["--hold-out", "soon"], "--hold-out must be"),
        (["--set", "model.dim=8"], "settled in training"),
        (["--set", "split.window=1h"], "would keep none"),
    ],
)
def test_a_refused_update_leaves_the_run_alone(news, live, cli, tmp_path, words, message):
    days(news, 30, 31).write_csv(tmp_path / "new.csv")
    before = (live / "run.json").read_text()

    result = cli("update", live, tmp_path / "new.csv", *words)

    assert (result.exit_code, (live / "run.json").read_text()) == (2, before)
    assert message in result.stderr


def test_a_few_far_times_are_rejected_and_a_log_from_the_future_is_refused(news, live):
    log = days(news, 28, 30)
    future = log.with_columns(pl.col("time").dt.offset_by("100y"))

    with pytest.raises(InputError, match="in the future"):
        gsla4rec.update(live, future)
    gsla4rec.update(live, pl.concat([log, future[:10].with_columns(session=pl.lit("stray"))]))

    assert "stray" not in history_of(live)


def test_the_command_prints_its_account(news, live, cli, tmp_path):
    days(news, 27, 29).write_csv(tmp_path / "new.csv")

    first = json.loads(cli("update", live, tmp_path / "new.csv", "--json").stdout)
    second = cli("update", live, tmp_path / "new.csv").stdout

    assert first["skipped"]["already_read"] == len(days(news, 27, 28))
    assert ["learnt", "0"] in map(str.split, second.splitlines())
