import json

import numpy as np
import polars as pl
import pytest

import gsla4rec
from gsla4rec import InputError
from tests.news import day, days


@pytest.fixture(scope="module")
def later(news):
    """The sessions of the run's test split."""
    return news.filter(pl.col("time").min().over("session") >= day(28))


@pytest.fixture(scope="module")
def report(news_run, later):
    return gsla4rec.evaluate(news_run, on=later)


def test_every_click_counts_as_a_visitor_would_be_served(news_run, later):
    log, model, ranks = later.tail(250), gsla4rec.Recommender.load(news_run), []
    for (items,) in log.group_by("session").agg("item").drop("session").rows():
        for at in range(1, len(items)):
            found = [entry["item"] for entry in model.recommend(items[:at])]
            ranks.append(found.index(items[at]) + 1 if items[at] in found else np.inf)

    report = gsla4rec.evaluate(news_run, on=log)

    assert report["samples"] == len(ranks) > 1.2 * report["known_items"]["samples"]
    assert report["metrics"]["P@20"] == pytest.approx(100 * np.isfinite(ranks).mean())
    assert report["metrics"]["MRR@20"] == pytest.approx(100 * np.mean(1 / np.array(ranks)))
    assert report["known_items"]["metrics"]["P@20"] > report["metrics"]["P@20"]


def test_the_test_split_gives_what_its_clicks_give_as_a_later_log(news_run, report):
    prepared = gsla4rec.evaluate(news_run)

    assert prepared.keys() == report.keys()
    assert prepared["samples"] == report["samples"]
    assert prepared["metrics"] == pytest.approx(report["metrics"], abs=0.05)
    for name, baseline in prepared["baselines"].items():
        assert baseline["metrics"] == pytest.approx(report["baselines"][name]["metrics"], abs=0.05)


def test_accuracy_falls_as_the_model_ages(report):
    bands = report["by_age"]

    assert sum(band["samples"] for band in bands.values()) == report["samples"]
    assert bands["1-2d"]["metrics"]["P@20"] > bands["8-16d"]["metrics"]["P@20"] + 10


@pytest.mark.parametrize("reading", [{}, {"time": "none"}, {"session": "upper(session)"}])
def test_the_log_that_was_trained_on_is_refused_however_it_is_read(news, news_run, reading):
    with pytest.raises(InputError, match="was trained on 100% of these clicks"):
        gsla4rec.evaluate(news_run, on=days(news, 10, 28), **reading)


def test_clicks_that_were_trained_on_are_left_out_of_a_longer_log(news, news_run):
    report = gsla4rec.evaluate(news_run, on=days(news, 26, 29))

    samples = news.filter(~pl.col("session").is_first_distinct())
    assert report["samples"] == len(days(samples, 28, 29))
    assert any("that were trained on are left out" in note for note in report["notes"])


def test_the_output_says_when_a_baseline_wins(news, news_run):
    top = gsla4rec.recommend(news_run, ["unknown"], k=1)[0]["item"]
    log = days(news, 28, 29).group_by("session").first()
    log = pl.concat([log, log.with_columns(pl.col("time").dt.offset_by("1s"), item=pl.lit(top))])

    notes = gsla4rec.evaluate(news_run, on=log)["notes"]

    assert any("'recent popularity' beats the model in MRR@20" in note for note in notes)


def test_two_runs_meet_on_the_clicks_that_neither_has_learnt(news, news_run, cli, tmp_path):
    tonight = gsla4rec.update(news_run, days(news, 28, 35), out=tmp_path / "tonight")
    days(news, 34, 36).write_csv(tmp_path / "a.csv")
    days(news, 36, 37).write_csv(tmp_path / "b.csv")

    words = "--on", tmp_path / "a.csv", tmp_path / "b.csv", "--json"
    found = json.loads(cli("compare", news_run.root, tonight.root, *words).stdout)

    samples = news.filter(~pl.col("session").is_first_distinct())
    assert found["samples"] == len(days(samples, 35, 37))
    assert found["runs"][1]["lead"]["P@20"]["interval"][0] > 0


def test_a_log_with_no_time_is_scored_too(news_run, later, report):
    untimed = gsla4rec.evaluate(news_run, on=later.drop("time"))

    assert (untimed["metrics"], untimed["by_age"]) == (report["metrics"], {})


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--item", "sku"], "--item goes with --on"), (["--on", "x", "--split", "valid"], "--split")],
)
def test_options_that_do_not_go_together_are_refused(news_run, cli, words, message):
    result = cli("evaluate", news_run.root, *words)

    assert result.exit_code == 2 and message in result.stderr
