import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

import gsla4rec
from gsla4rec import InputError
from gsla4rec.model.batch import Queries
from gsla4rec.model.device import torch_threads
from gsla4rec.ranking.counts import HALF_LIVES
from gsla4rec.tables.held_out import read_scored
from tests.serving.names import names_of
from tests.trained import QUICK


@pytest.fixture(scope="module")
def recommender(demo_run):
    return gsla4rec.Recommender.load(demo_run)


@pytest.fixture(scope="module")
def session(recommender):
    return names_of(recommender)[5:8]


def items_of(recommendations):
    return [entry["item"] for entry in recommendations]


def test_a_test_prefix_is_ranked_exactly_as_evaluate_ranked_it(
    recommender, demo_data, demo_report, tmp_path
):
    clicks = demo_data.sql("""
        SELECT p.session_id || '/' || length AS session, item, time, position, target
        FROM prefixes AS p
        JOIN (SELECT session_id, unnest(items) AS item_id, unnest(times) AS time,
                     generate_subscripts(items, 1) AS position FROM sessions) AS c
          ON c.session_id = p.session_id AND position <= length
        JOIN items USING (item_id)
        WHERE split = 'test' ORDER BY p.session_id, length, position""")
    samples = clicks.group_by("session", "target", maintain_order=True).agg("item", "time")
    queries = [Queries.from_arrow(*group, hops=1) for group in read_scored(demo_data, "test")]
    evaluated = [recommender.ranker.rank(group, 20).model for group in queries]
    expected = np.array(names_of(recommender))[
        np.concatenate([r.items for r in evaluated])
    ].tolist()

    recommender.recommend_sessions(clicks, out=tmp_path / "all.parquet", order="position")
    written = pl.read_parquet(tmp_path / "all.parquet").group_by("session").agg("item")
    in_bulk = (
        samples.select("session").join(written, "session", maintain_order="left")["item"].to_list()
    )

    assert samples["item"].list.len().max() > recommender.settings.prefixes.max_length
    assert in_bulk == expected
    for at in range(0, len(samples), 20):
        _, _, items, times = samples.row(at)
        assert items_of(recommender.recommend(items, times=times)) == expected[at]
    hits = [
        names_of(recommender)[t] in top for t, top in zip(samples["target"], in_bulk, strict=True)
    ]
    assert 100 * np.mean(hits) == pytest.approx(demo_report["known_items"]["metrics"]["P@20"])


def test_unknown_items_are_skipped_and_named(recommender, session, caplog):
    found = recommender.recommend(["new", *session, "new", "007"])

    assert found == recommender.recommend(session)
    assert (found.unknown, found.is_popular) == (["new", "007"], False)
    assert "'new', '007'" in caplog.text


def test_a_session_with_no_known_item_gets_the_items_popular_lately_and_says_so(
    recommender, demo_data, caplog
):
    half_life = HALF_LIVES[recommender.counts().facts.for_popularity]
    popular = demo_data.sql(f"""
        SELECT item FROM (
            SELECT item, 0.5 ** (row_number() OVER (ORDER BY time DESC) / {half_life}) AS weight
            FROM (SELECT unnest(items) AS item_id, unnest(times) AS time
                  FROM sessions WHERE split != 'test') JOIN items USING (item_id))
        GROUP BY item ORDER BY sum(weight) DESC LIMIT 5""")

    found = recommender.recommend(["new"], k=5)

    assert (items_of(found), found.is_popular) == (popular["item"].to_list(), True)
    assert "most popular" in caplog.text


def test_a_large_k_ranks_the_whole_catalogue_once(recommender, session):
    found = recommender.recommend(session, k=10**9)
    scores = [entry["score"] for entry in found]

    assert sorted(items_of(found)) == sorted(names_of(recommender)[1:])
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("exclude_seen", [False, True])
@pytest.mark.parametrize("allowed", [slice(None), slice(0, None, 9), slice(-25, None), slice(3)])
def test_excluded_items_drop_out_and_the_rest_keep_their_order(
    recommender, session, exclude_seen, allowed
):
    everything = items_of(recommender.recommend(session, k=1000))
    allow = everything[allowed]

    found = recommender.recommend(session, exclude_seen=exclude_seen, allow=[*allow, "new"])

    assert items_of(found) == [i for i in allow if not (exclude_seen and i in session)][:20]


def test_an_item_seen_before_the_stored_prefix_is_excluded_too(recommender, session):
    clicks = [session[0], *session[1:] * 20]

    assert session[0] not in items_of(recommender.recommend(clicks, 1000, exclude_seen=True))


def test_an_explanation_names_earlier_sessions_that_hold_the_item(recommender, demo_data, session):
    past = dict(demo_data.sql("SELECT session, items FROM sessions WHERE split != 'test'").rows())

    found = recommender.recommend(session, k=5, explain=True)

    assert items_of(found) == items_of(recommender.recommend(session, k=5))
    for entry in found:
        assert entry["signals"]["viewed"] == session.count(entry["item"])
        assert entry["neighbors"][0]["similarity"] == pytest.approx(
            entry["signals"]["similarity"], rel=0.01
        )
        for neighbor in entry["neighbors"]:
            items = {names_of(recommender)[item] for item in past[neighbor["session"]]}
            assert entry["item"] in items
            assert set(neighbor["shared"]) == items & set(session)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"items": "abc"}, "must be a list"),
        ({"items": ["a"], "k": 0}, "at least 1"),
        ({"items": ["a"], "allow": ["nothing"]}, "no item that the model knows"),
        ({"items": ["a"], "times": [1, 2]}, "1 items but 2 times"),
        ({"items": ["a"], "times": ["noon"]}, "datetime or epoch seconds, not 'noon'"),
    ],
)
def test_a_wrong_argument_is_named(recommender, arguments, message):
    with pytest.raises(InputError, match=message):
        recommender.recommend(**arguments)


def test_a_model_that_never_saw_a_repeat_is_not_shown_one(shop_log, tmp_path):
    settings = {"model.dim": 8, "train.epochs": 1, "clean.collapse_repeats": True}
    data = gsla4rec.prepare(shop_log, out=tmp_path, settings=settings)
    recommender = gsla4rec.Recommender.load(gsla4rec.train(data, tmp_path / "run"))
    a, b = names_of(recommender)[1:3]

    assert recommender.recommend([a, "new", a, b, b, a]) == recommender.recommend([a, b, a])
    assert recommender.recommend([a, b, a]) != recommender.recommend([a, b])


def test_an_item_first_seen_just_before_the_cut_is_recommended_from_evidence_alone(
    demo_clicks, recommender, tmp_path
):
    clicks, lead = (
        pl.from_arrow(demo_clicks).select("session", "item", "time"),
        names_of(recommender)[-1],
    )
    end = clicks["time"].max()
    launch = [(f"launch {n}", item, end) for n in range(6) for item in (lead, "brand new")]
    log = pl.concat([clicks, pl.DataFrame(launch, clicks.schema, orient="row")])
    settings = QUICK | {"split": {"test": 0, "valid": 0.2}, "train.refit": False}
    run = gsla4rec.train(gsla4rec.prepare(log, out=tmp_path, settings=settings), tmp_path / "run")

    found = gsla4rec.Recommender.load(run).recommend([lead], k=3)

    assert "brand new" in items_of(found)


def test_a_run_recommends_from_its_index_without_opening_its_sessions(
    recommender, demo_run, session, tmp_path
):
    copy = shutil.copytree(demo_run, tmp_path / "run")
    for name in demo_run.record["files"]["history"]:
        (copy / name).unlink()

    assert gsla4rec.Recommender.load(copy).recommend(session) == recommender.recommend(session)


def test_threads_change_no_score_and_are_left_as_they_were(recommender):
    def recommend(threads):
        with torch_threads(threads):
            found = [recommender.recommend(names_of(recommender)[1:end]) for end in range(2, 12)]
            assert torch.get_num_threads() == threads
        return found

    assert recommend(1) == recommend(2)


def test_calls_from_several_threads_do_not_disturb_each_other(recommender):
    sessions = [names_of(recommender)[start : start + 4] for start in range(1, 40)]

    with torch_threads(2), ThreadPoolExecutor(4) as pool, ThreadPoolExecutor(1) as later:
        found = list(pool.map(recommender.recommend, sessions))
        assert later.submit(torch.get_num_threads).result() == 2

    assert found == [recommender.recommend(session) for session in sessions]


def test_scores_are_probabilities_whatever_is_allowed(recommender, session):
    everything = {entry["item"]: entry["score"] for entry in recommender.recommend(session, k=1000)}

    found = recommender.recommend(session, allow=list(everything)[::30])

    assert all(0 < score <= 1 for score in everything.values())
    assert sum(everything.values()) == pytest.approx(1, abs=1e-3)
    assert {e["item"]: e["score"] for e in found} == pytest.approx(
        dict([*everything.items()][::30])
    )


def test_an_unknown_allowed_item_is_named_and_an_empty_list_allows_nothing(
    recommender, session, caplog
):
    assert items_of(recommender.recommend(session, allow=["new", session[0]])) == session[:1]
    assert "1 allowed items are unknown" in caplog.text and "'new'" in caplog.text
    assert (
        recommender.recommend(session, allow=[]) == recommender.recommend(["new"], allow=[]) == []
    )


def test_a_loaded_run_explains_after_its_folder_is_replaced(
    recommender, demo_run, session, tmp_path
):
    loaded = gsla4rec.Recommender.load(shutil.copytree(demo_run, tmp_path / "run"))
    shutil.rmtree(tmp_path / "run")

    assert loaded.recommend(session, explain=True) == recommender.recommend(session, explain=True)


def test_damaged_sessions_explain_nothing(demo_run, session, tmp_path):
    copy = shutil.copytree(demo_run, tmp_path / "run")
    next(copy.glob("history-*")).write_bytes(b"PAR1")

    with pytest.raises(InputError, match="does not match its checksum"):
        gsla4rec.Recommender.load(copy).recommend(session, explain=True)


def test_a_missing_time_is_an_unknown_pause_in_a_model_that_reads_pauses():
    run, items = Path(__file__).parents[1] / "formats/v3/run", ["demo-03", "demo-11"]
    start = np.datetime64("2024-01-01T10:00:00")

    def recommend(second):
        return gsla4rec.recommend(run, items, times=np.array([start, second]))

    assert recommend(np.datetime64("NaT", "s")) == gsla4rec.recommend(run, items)
    assert recommend(start + np.timedelta64(900, "s")) != gsla4rec.recommend(run, items)
