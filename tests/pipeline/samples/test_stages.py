import random

import numpy as np
import polars as pl
import pytest

from gsla4rec import evaluate, prepare
from gsla4rec.pipeline.ingest.demo import synthetic_clicks
from gsla4rec.tables.held_out import read_scored

WHOLE = {"clean.min_item_clicks": 1, "split.test": 0, "split.valid": 0}


def log_of(rows):
    return pl.DataFrame(rows, schema=["session", "item", "time"], orient="row")


def test_a_long_prefix_keeps_its_latest_items_and_no_sample_is_dropped(tmp_path):
    log = log_of([("s", item, 1_700_000_000 + 10 * n * n) for n, item in enumerate("abcd")])

    data = prepare(log, out=tmp_path, settings=WHOLE | {"prefixes.max_length": 2})

    assert data.scan("prefixes").select(
        "length", "prefix", "target", "pauses"
    ).collect().rows() == [
        (1, [1], 2, [None]),
        (2, [1, 2], 3, [None, 10.0]),
        (3, [2, 3], 4, [10.0, 30.0]),
    ]


def test_a_neighbor_is_from_what_its_split_may_see(shop_artifacts):
    pairs = shop_artifacts.sql("""
        SELECT own.split, other.split, bool_and(other.session_id < own.session_id)
        FROM (SELECT session_id, unnest(neighbor_ids) AS id FROM neighbors
              UNION SELECT session_id, neighbor_id FROM evidence) AS found
        JOIN sessions AS own USING (session_id)
        JOIN sessions AS other ON other.session_id = found.id
        GROUP BY ALL""")

    assert set(pairs.rows()) == {
        ("train", "train", True),
        ("valid", "train", True),
        ("test", "train", True),
        ("test", "valid", True),
    }


def test_shards_hold_every_prefix_once_and_are_shuffled_for_training(shop_artifacts):
    prefixes, shards = (shop_artifacts.scan(name).collect() for name in ("prefixes", "shards"))
    walked = shards.with_columns(prefix=pl.col("nodes").list.gather("clicks"))
    columns, is_held_out = (
        ["session_id", "length", "prefix", "target"],
        prefixes["split"] != "train",
    )

    assert walked.select(columns).sort(columns[:2]).equals(prefixes.select(columns))
    assert walked.filter(is_held_out)["session_id"].is_sorted()
    assert (
        abs(
            walked.filter(~is_held_out)
            .with_row_index()
            .select(pl.corr("index", "session_id"))
            .item()
        )
        < 0.2
    )


@pytest.mark.parametrize("table", ["prefixes", "neighbors", "shards", "evidence", "popularity"])
def test_rewriting_the_test_period_changes_nothing_before_it(table, before_and_after):
    before, after = ({p.split: p.checksum for p in data.parts(table)} for data in before_and_after)

    changed = {split for split in before if before[split] != after[split]}

    assert changed == (set() if table == "popularity" else {"test"})


@pytest.fixture(scope="module")
def before_and_after(shop_rows, shop_artifacts, tmp_path_factory):
    tested = set(shop_artifacts.sql("SELECT session FROM sessions WHERE split = 'test'")["session"])
    draw = random.Random(1)
    rows = [(s, f"i{draw.randrange(40)}" if s in tested else i, t) for s, i, t in shop_rows]
    return shop_artifacts, prepare(log_of(rows), out=tmp_path_factory.mktemp("rewritten"))


def test_an_index_of_pairs_built_in_pieces_gives_the_same_tables(
    shop_log, shop_artifacts, tmp_path, monkeypatch
):
    monkeypatch.setattr("gsla4rec.neighbors.search.PAIRS_FROM", 0)
    monkeypatch.setattr("gsla4rec.neighbors.search.MOST_ENTRIES", 1.5)
    monkeypatch.setattr("gsla4rec.neighbors.history.RANGE_ENTRIES", 100)
    monkeypatch.setattr("gsla4rec.neighbors.history.BLOCK_SESSIONS", 100)

    paired = prepare(shop_log, out=tmp_path)

    arrays = {part.table: np.load(part.path) for part in paired.index}
    assert len(arrays["pairs_by_jaccard.entries"]) and len(arrays["long.ids"])
    for table in paired.tables:
        ours, plain = ([p.checksum for p in data.parts(table)] for data in (paired, shop_artifacts))
        assert ours == plain


def test_past_a_limit_evenly_spread_samples_get_the_evidence_they_always_had(tmp_path):
    log, settings = synthetic_clicks(3000, 200), {"split.test": 0.5, "evidence.candidates": 4}
    whole = list(read_scored(prepare(log, out=tmp_path, settings=settings), "test"))

    data = prepare(log, out=tmp_path, settings=settings | {"scored.test": 2000})

    kept = list(read_scored(data, "test"))
    assert len(whole) == 5
    assert [rows.to_pydict() for _, rows in kept] == [rows.to_pydict() for _, rows in whole[1::2]]
    assert [shard for shard, _ in kept] == [shard for shard, _ in whole[1::2]]
    guess = data.sql("""
        SELECT session, 1 AS length, item, 1 AS rank FROM sessions, items
        WHERE split = 'test' AND item_id = 1""")
    report = evaluate(guess, data=data)
    assert report["known_items"]["samples"] == 2048
    known = data.manifest["splits"]["test"]["samples"]
    total = known + len(data.sql("FROM cold_samples WHERE split = 'test'"))
    assert report["samples"] / total == pytest.approx(2048 / known, abs=0.02)
    assert f"{report['samples']:,} of the {total:,}" in " ".join(report["notes"])


def test_long_prefixes_are_shuffled_in_runs_that_compress(tmp_path):
    draw = random.Random(0)
    rows = [
        (s, draw.randrange(500), 1_700_000_000 + 200 * s + n) for s in range(20) for n in range(161)
    ]

    shards = prepare(log_of(rows), out=tmp_path, settings=WHOLE).scan("shards").collect()

    follows = (pl.col("length").diff() == 1) & (pl.col("session_id").diff() == 0)
    lengths = shards.filter(follows)["length"]
    assert shards.select("session_id", "length").n_unique() == len(shards) == 20 * 160
    assert (lengths > 32).sum() == pytest.approx(20 * 128 * 15 / 16, abs=3)
    assert (lengths <= 32).sum() <= 3
