from collections import Counter

import pytest

import gsla4rec
from gsla4rec.analysis.reporting.measures import measure


@pytest.fixture(scope="module")
def shop(shop_artifacts):
    return measure(shop_artifacts, threads=1)


def test_the_timeline_holds_each_event_once(shop, shop_rows):
    clicks = Counter()
    for row in shop.timeline["clicks"]:
        clicks[row["split"]] += row["clicks"]
    kept = {name: split["clicks"] for name, split in shop.splits.items()}
    assert clicks == kept | {"dropped": len(shop_rows) - sum(kept.values())}


def test_lengths_fall_in_doubling_bands(shop, shop_artifacts):
    sessions = shop_artifacts.sql("FROM sessions WHERE split = 'test'")["items"].to_list()
    bands = Counter({2: 2, 3: 4, 4: 4, 5: 8, 6: 8}[len(items)] for items in sessions)
    found = {row["up_to"]: row["share"] for row in shop.session_lengths if row["split"] == "test"}
    assert found == pytest.approx({up_to: n / len(sessions) for up_to, n in bands.items()})


def test_training_clicks_rank_the_items_of_every_split(shop, shop_artifacts):
    query = "FROM (SELECT split, unnest(items) AS item_id FROM sessions) JOIN items USING (item_id)"
    clicks = shop_artifacts.sql(query).to_dicts()
    train, test = (Counter(c["item"] for c in clicks if c["split"] == s) for s in ("train", "test"))
    ranked = sorted(train, key=lambda item: (-train[item], item))
    rows = [row for row in shop.popularity if row["split"] == "test"]
    assert rows[-1]["rank"] == len(ranked)
    for row in rows:
        head = ranked[: row["rank"]]
        assert row["item"] == head[-1]
        assert row["share"] == pytest.approx(sum(test[item] for item in head) / test.total())


@pytest.mark.parametrize("rank_by", ["jaccard", "overlap"])
def test_the_curve_gives_what_preparing_at_each_threshold_would(shop_log, out, rank_by):
    def prepare(threshold):
        neighbors = {"top": 3, "threshold": threshold, "rank_by": rank_by}
        return gsla4rec.prepare(shop_log, out=out, settings={"neighbors": neighbors}, threads=1)

    measures = measure(prepare(0.5), threads=1)
    for threshold in (0, 0.4, 0.5, 0.6):
        shares = prepare(threshold).sql(
            "SELECT split, avg((len(jaccard) > 0)::INT) "
            "FROM neighbors JOIN sessions USING (session_id) GROUP BY split"
        )
        found = {split: measures.neighbor_share(split, threshold) for split in measures.splits}
        assert found == pytest.approx(dict(shares.rows()))
