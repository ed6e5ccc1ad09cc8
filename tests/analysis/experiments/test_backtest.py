import json
from unittest import mock

import polars as pl
import pytest

import gsla4rec
from gsla4rec import InputError
from gsla4rec.serving.backtesting import replay
from tests.news import SMALL, day, days
from tests.trained import short_fit

PLAN = {"every": "2d", "start": day(28), "end": day(36), "refresh": "4d", "observe": True}
PLAN |= {"sample": 40, "settings": SMALL}


@pytest.fixture(scope="module")
def result(news, tmp_path_factory):
    with short_fit():
        return gsla4rec.backtest(news, out=tmp_path_factory.mktemp("backtest"), **PLAN)


def test_each_period_is_scored_beside_the_baselines_and_drawn(news, result):
    samples, periods = news.filter(~pl.col("session").is_first_distinct()), result["periods"]
    weighed = sum(row["samples"] * row["metrics"]["model"]["P@20"] for row in periods)
    folder = gsla4rec.Run.load(result["run"]).root.parent

    assert [row["samples"] for row in periods] == [
        len(days(samples, first, first + 2)) for first in range(28, 36, 2)
    ]
    assert result["metrics"]["P@20"] == pytest.approx(weighed / result["samples"])
    assert {"recent popularity", "time-decayed rules"} < result["baselines"].keys()
    assert json.loads((folder / "backtest.json").read_text()) == result
    assert "P@20 over time" in (folder / "backtest.html").read_text()


def test_a_run_that_is_refreshed_less_often_differs_only_while_it_is_staler(result):
    first, second = (row["metrics"] for row in result["periods"][:2])

    assert first["model, updated every 4d"] == first["model"]
    assert second["model, updated every 4d"] != second["model"]
    assert result["variants"]["model, observing"]["metrics"] != result["metrics"]


@short_fit()
def test_scrambled_later_clicks_change_no_earlier_score_and_a_stopped_replay_resumes(
    news, result, tmp_path
):
    is_later = pl.col("time") >= day(34)
    scrambled = news.with_columns(
        item=pl.when(is_later).then(pl.col("item").shuffle(0)).otherwise("item")
    )
    take_in, calls = replay.take_in, iter([True, True, False])

    def stop_at_the_third(*arguments):
        if not next(calls):
            raise KeyboardInterrupt
        return take_in(*arguments)

    with mock.patch.object(replay, "take_in", stop_at_the_third), pytest.raises(KeyboardInterrupt):
        gsla4rec.backtest(scrambled, out=tmp_path, **PLAN)
    with mock.patch.object(replay, "train", side_effect=AssertionError):
        found = gsla4rec.backtest(scrambled, out=tmp_path, **PLAN)

    assert found["periods"][:3] == result["periods"][:3]
    assert found["periods"][3] != result["periods"][3]


@short_fit()
def test_a_period_is_scored_as_evaluate_scores_it_and_an_empty_one_is_skipped(
    news, news_run, cli, tmp_path
):
    pl.concat([days(news, 0, 29), days(news, 30, 31)]).write_parquet(log := tmp_path / "n.parquet")
    words = ["--every", "1d", "--start", "2024-01-29", "--end", "30.5d", "--sample", 0]
    words += [word for key, value in SMALL.items() for word in ("--set", f"{key}={value}")]

    printed = cli("backtest", log, "--out", tmp_path / "out", *words).stdout

    found = json.loads((tmp_path / "out" / "backtest.json").read_text())["metrics"]
    expected = gsla4rec.evaluate(news_run, on=days(news, 0, 29))["metrics"]
    assert found == pytest.approx({name: expected[name] for name in found})
    assert f"{found['P@20']:.2f}" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every": "often"}, "--every must be a duration"),
        ({"every": "1s"}, "the limit is 100,000"),
        ({"refresh": "90m"}, "two or more of --every"),
        ({"start": "2030-01-01"}, "nothing to replay"),
        ({"time": "none"}, "needs clicks with times"),
        ({"settings": {"split.test": 0.2}}, "Leave out split.test"),
    ],
)
def test_a_plan_that_cannot_work_is_refused_before_training(news, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        gsla4rec.backtest(news, out=tmp_path, **options)

    assert not (tmp_path / "data" / "run").exists()
