from collections import Counter

import numpy as np
import polars as pl
import pytest

import gsla4rec
from gsla4rec.evaluation.evaluate import _session_notes
from gsla4rec.tables.held_out import read_scored
from tests.trained import QUICK


@pytest.fixture(scope="module")
def samples(demo_data):
    return demo_data.sql("SELECT * FROM prefixes WHERE split = 'test'").to_dicts()


def test_the_model_beats_the_simple_baselines_and_its_own_network(demo_report):
    for name in ("popularity", "recently viewed", "network alone"):
        assert (
            demo_report["metrics"]["MRR@20"] > demo_report["baselines"][name]["metrics"]["MRR@20"]
        )


def test_the_baselines_are_what_their_names_say(demo_data, demo_report, samples):
    history = demo_data.sql("SELECT unnest(items) AS item FROM sessions WHERE split != 'test'")
    clicks = Counter(history["item"])
    popular = sorted(clicks, key=lambda item: (-clicks[item], item))

    def by_signal(name):
        found = demo_data.sql(f"""
            SELECT session_id, length, list(item_id ORDER BY {name} DESC, clicks DESC, item_id)
            FROM evidence JOIN items USING (item_id) WHERE {name} > 0 GROUP BY ALL""")
        best = {row[:2]: row[2] for row in found.rows()}
        return lambda s: best.get((s["session_id"], s["length"]), []) + popular

    rankers = {
        "popularity": lambda sample: popular,
        "recently viewed": lambda sample: sample["prefix"][::-1],
        "sequential rules": by_signal("rules"),
        "session kNN": by_signal("votes"),
    }
    for name, rank in rankers.items():
        lists = [list(dict.fromkeys(rank(sample)))[:20] for sample in samples]
        hits = [
            1 / (top.index(s["target"]) + 1)
            for s, top in zip(samples, lists, strict=True)
            if s["target"] in top
        ]
        metrics = demo_report["known_items"]["baselines"][name]["metrics"]
        assert metrics["P@20"] == pytest.approx(100 * len(hits) / len(samples))
        assert metrics["MRR@20"] == pytest.approx(100 * sum(hits) / len(samples))
        coverage = demo_report["baselines"][name]["metrics"]["coverage@20"]
        assert coverage == pytest.approx(100 * len(set().union(*lists)) / len(clicks))


def test_the_breakdowns_part_the_samples(demo_data, demo_report, samples):
    cold = demo_data.sql("SELECT length FROM cold_samples WHERE split = 'test'")["length"]
    lengths = np.array([*(sample["length"] for sample in samples), *cold])
    repeats = sum(sample["target"] in sample["prefix"] for sample in samples)
    by_length, by_target = demo_report["by_length"].values(), demo_report["by_target"].values()

    assert [g["samples"] for g in by_length] == np.histogram(lengths, [1, 7, 13, 999])[0].tolist()
    assert [g["samples"] for g in by_target] == [repeats, len(lengths) - repeats]
    for groups in (by_length, by_target):
        hits = sum(g["samples"] * g["metrics"]["P@10"] for g in groups)
        assert hits / demo_report["samples"] == pytest.approx(demo_report["metrics"]["P@10"])


def test_a_cut_off_past_the_catalogue_finds_every_known_target(demo_run, demo_report):
    report = gsla4rec.evaluate(demo_run, k=[1, 1000])

    metrics = report["metrics"]
    assert report["known_items"]["metrics"]["P@1000"] == metrics["coverage@1000"] == 100
    assert metrics["P@1"] == metrics["MRR@1"]
    assert metrics["MRR@20"] == demo_report["metrics"]["MRR@20"]


def test_with_random_targets_in_duplicated_test_sessions_accuracy_is_chance(demo_data, tmp_path):
    """A model that saw a sample's own session, or its copy, would find the random target there."""
    clicks = demo_data.sql("""
        SELECT session, split, item, position
        FROM (SELECT *, unnest(items) AS item_id, generate_subscripts(items, 1) AS position
              FROM sessions)
        JOIN items USING (item_id) ORDER BY session_id, position""")
    tested = clicks.filter(pl.col("split") == "test")
    names = clicks["item"].unique().sort()
    drawn = names.sample(len(tested), with_replacement=True, seed=0)
    tested = tested.with_columns(item=pl.when(pl.col("position") > 1).then(drawn).otherwise("item"))
    copies = tested.with_columns(pl.col("session") + " again")
    clicks.filter(pl.col("split") != "test").write_parquet(tmp_path / "train.parquet")
    pl.concat([tested, copies]).write_parquet(tmp_path / "test.parquet")
    files = {f"source.{split}": tmp_path / f"{split}.parquet" for split in ("train", "test")}

    report = gsla4rec.run(
        out=tmp_path / "out", order="position", settings=QUICK | files | {"split.valid": 0.2}
    )

    chance, distinct = 20 / len(names), report["samples"] / 2
    margin = 4 * (chance * (1 - chance) / distinct) ** 0.5
    assert "network alone" in report["baselines"]
    for result in (
        report,
        report["baselines"]["network alone"],
        report["baselines"]["session kNN"],
    ):
        assert result["metrics"]["P@20"] / 100 == pytest.approx(chance, abs=margin)


def test_a_held_out_robot_decides_little_and_is_pointed_out(shop_rows, tmp_path):
    robot = [("robot", f"i{click % 30}", 1_800_000_000 + click) for click in range(5000)]
    log = pl.DataFrame(shop_rows + robot, ["session", "item", "time"], orient="row")
    settings = {"split.test": 0, "model.dim": 8, "train.epochs": 1, "prefixes.max_length": 5}
    settings["clean.drop_robots"] = False

    report = gsla4rec.run(log, out=tmp_path, settings=settings)

    chosen = read_scored(gsla4rec.load(tmp_path), "valid", at_most=10**6)
    assert sum(len(shard) for shard, _ in chosen) == 1024
    assert "One session gives 4,999 of" in report["notes"][-1]


def test_a_robot_is_pointed_out_among_few_sessions_too():
    robot, few = _session_notes(np.repeat([1, 2], [2000, 3]))

    assert "2,000 of the 2,003 samples" in robot
    assert "Held-out sessions: 2." in few
