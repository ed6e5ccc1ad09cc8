from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import gsla4rec
from gsla4rec import InputError
from gsla4rec.ranking.counts import Kind
from tests.news import days


@pytest.fixture
def model(news_run):
    return gsla4rec.Recommender.load(news_run)


@pytest.fixture(scope="module")
def lead(news):
    return days(news, 27, 28)["item"].mode().min()


def items_of(recommendations):
    return [entry["item"] for entry in recommendations]


def count(model, kind, *names):
    return model.counts().sums(kind, *model.vocabulary.encode_texts(names)[:, None])[0, -1]


def launch(model, lead, sessions):
    for number in range(sessions):
        model.observe(f"s{number}", lead)
        model.observe(f"s{number}", "brand new")


def test_an_item_is_recommended_soon_after_its_first_clicks(model, lead, news_run):
    launch(model, lead, 1)
    assert "brand new" in items_of(model.recommend([lead], 1000))

    launch(model, lead, 40)
    assert "brand new" in items_of(model.recommend([lead], 5))
    assert sum(entry["score"] for entry in model.recommend([lead], 1000)) == pytest.approx(1, 1e-3)
    assert "brand new" in items_of(model.recommend(["unknown"]))
    assert "brand new" not in items_of(gsla4rec.recommend(news_run, [lead], k=1000))


def test_an_observed_item_obeys_the_options_of_recommend(model, lead, tmp_path):
    launch(model, lead, 40)
    session = ["brand new", lead]

    assert model.recommend(session).unknown == []
    assert items_of(model.recommend([lead], allow=["brand new"])) == ["brand new"]
    assert items_of(model.recommend([lead], allow=[lead])) == [lead]
    assert "brand new" not in items_of(model.recommend(session, 1000, exclude_seen=True))
    assert items_of(model.recommend(session, explain=True)) == items_of(model.recommend(session))
    model.recommend_sessions(
        pl.DataFrame({"session": "s", "item": session}), out=tmp_path / "o.parquet"
    )
    assert [*pl.read_parquet(tmp_path / "o.parquet")["item"]] == items_of(model.recommend(session))


def test_a_click_sent_twice_counts_once(model):
    for item, time in [("a", 1.0), ("b", 2.0), ("a", 1.0), ("b", 2.0), ("b", 3.0)]:
        model.observe("s", item, time)

    assert [count(model, Kind.CLICKS, item) for item in "ab"] == pytest.approx([1, 2], rel=1e-3)
    assert count(model, Kind.FOLLOWED, "b", "a") == pytest.approx(1, rel=1e-3)


def test_no_click_is_lost_beside_recommendations_on_other_threads(model, lead):
    def observe(thread):
        for number in range(1500):
            model.observe(f"{thread}/{number // 2}", f"new {number % 50}")

    def recommend(_):
        return [model.recommend([lead, f"new {number}"]) for number in range(15)]

    with ThreadPoolExecutor(5) as pool:
        observed, answers = pool.map(observe, range(3)), pool.map(recommend, range(2))
        assert len([*observed]) == 3
        scores = [[entry["score"] for entry in found] for some in answers for found in some]

    assert np.shape(scores) == (30, 20) and np.isfinite(scores).all()
    assert (model.counts().observed, len(model.vocabulary)) == (4500, model.n_items + 50)
    assert count(model, Kind.FOLLOWED, "new 1", "new 0") == pytest.approx(90, rel=0.05)


@pytest.mark.parametrize(
    "click", [(None, "a"), ("s", None), ("s", ""), ("s", "Undefined"), ("s", "a", "noon")]
)
def test_a_click_that_lacks_a_part_is_refused(model, click):
    with pytest.raises(InputError):
        model.observe(*click)
