"""A column that no stage reads stays with its click, from `events` to `shards`."""

import random

import polars as pl
import pytest

from gsla4rec import InputError, prepare
from gsla4rec.analysis.inspection.table import describe_table
from gsla4rec.pipeline import buckets

EPOCH = 1_700_000_000
SETTINGS = {"clean.min_item_clicks": 2, "clean.collapse_repeats": True, "prefixes.max_length": 3}


def write_log(folder, role, name="colour"):
    """Shuffled clicks in three files. The made-up column holds the click's time, or a null."""
    rng = random.Random(0)
    times = rng.sample(range(EPOCH, EPOCH + 9000), 400)
    rows = [
        (
            f"s{(time - EPOCH) // 600}-{rng.randrange(4)}",
            rng.choice([*"abcde", f"rare{time}"]),
            time,
            colour(time),
        )
        for time in times
    ]
    log = pl.DataFrame(rows, schema=[role, "item", "time", name], orient="row")
    folder.mkdir()
    for number, part in enumerate(log.iter_slices(150)):
        part.write_parquet(folder / f"{number}.parquet")
    return folder


def colour(time):
    return f"c{time}" if time % 5 else None


@pytest.mark.parametrize(("role", "bucket_size"), [("session", 999), ("session", 70), ("user", 70)])
def test_a_made_up_column_stays_with_its_click(tmp_path, monkeypatch, role, bucket_size):
    monkeypatch.setattr(buckets, "EVENTS_PER_BUCKET", bucket_size)
    log = write_log(tmp_path / "log", role)

    data = prepare(log, out=tmp_path / "out", settings=SETTINGS, keep=["colour"], gap="3m")

    assert {"rare_item", "repeat"} <= data.manifest["funnel"]["sessions"]["dropped"].keys()
    sessions = data.scan("sessions").collect()
    colours = [[colour(int(time.timestamp())) for time in times] for times in sessions["times"]]
    assert sessions["colour"].to_list() == colours
    expected = [
        (session_id, length, clicks[:length][-3:], clicks[length])
        for session_id, clicks in enumerate(colours)
        for length in range(1, len(clicks))
    ]
    for table in ("prefixes", "shards"):
        samples = data.scan(table).select("session_id", "length", "colour", "target_colour")
        assert samples.sort("session_id", "length").collect().rows() == expected


@pytest.mark.parametrize("name", ["position", "a b.c", "^c.*$", "*"])
def test_a_carried_column_may_have_any_name_and_can_be_inspected(tmp_path, name):
    log = write_log(tmp_path / "log", "session", name)

    data = prepare(log, out=tmp_path / "out", settings=SETTINGS, keep=[name])

    for table in ("sessions", "prefixes", "shards"):
        described = {c["name"]: c["type"] for c in describe_table(data, table)["columns"]}
        assert described[name] == "VARCHAR[]"
    assert described[f"target_{name}"] == "VARCHAR"


@pytest.mark.parametrize("keep", [["first_row"], ["colour", "Target_colour"]])
def test_a_name_that_the_pipeline_makes_is_refused(tmp_path, keep):
    log = pl.DataFrame({"session": ["s", "s"], "item": ["a", "b"]} | dict.fromkeys(keep, "x"))
    with pytest.raises(InputError, match="the pipeline makes a column of that name"):
        prepare(log, out=tmp_path, keep=keep)
