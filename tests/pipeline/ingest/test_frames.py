import uuid

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

DATA = {"session": [1, 1], "item": ["007", "7"], "time": [1710428966, 1710428967]}
FRAMES = {
    "arrow": pa.table(DATA),
    "arrow views": pa.table(DATA | {"item": pa.array(DATA["item"], pa.string_view())}),
    "polars": pl.DataFrame(DATA),
    "polars lazy": pl.LazyFrame(DATA).with_columns(pl.col("item").cast(pl.Categorical)),
    "polars lists": pl.DataFrame(DATA).group_by("session").agg("item", "time"),
    "pandas": pd.DataFrame(DATA),
    "pandas indexed": pd.DataFrame(DATA).astype({"item": "category"}).set_index("session"),
    "pandas mixed": pd.DataFrame(DATA | {"item": ["007", 7], "unused": [object(), 1]}),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_gives_the_same_bytes_as_a_file(read, kind):
    file = read("session,item,time\n1,007,1710428966\n1,7,1710428967\n")
    frame = read(frames=[FRAMES[kind]], where="item LIKE '%7'")
    assert frame.events.parts[0].checksum == file.events.parts[0].checksum


def test_a_changed_frame_is_read_again(read):
    read(frames=[pa.table(DATA)])
    assert read(frames=[pa.table(DATA | {"item": ["a", "b"]})]).items == ["a", "b"]


def test_whole_numbers_that_pandas_made_floats_are_ids_again(read):
    result = read(frames=[pd.DataFrame({"session": 1, "item": [7, None]})], max_rejected=0.5)
    assert result.items == ["7"]
    assert result.rejects("file", "line", "reason") == [("frame 1", 2, "no_item")]


def test_floats_too_large_to_be_exact_are_refused(refusal):
    frame = pd.DataFrame({"session": 1, "item": [1234567890123456789, None]})
    assert "too large to be exact" in refusal(frames=[frame])


def test_uuids_and_bytes_are_ids(read):
    id = uuid.UUID(int=255)
    frame = pa.table({"session": pa.array([id.bytes], pa.uuid()), "item": ["café".encode()]})
    assert read(frames=[frame]).clicks == [(str(id), "café")]


def test_something_else_is_refused(refusal):
    assert "int is not a source" in refusal(frames=[7])


def test_polars_objects_and_wide_integers_are_ids(read):
    id = uuid.UUID(int=255)
    frame = pl.DataFrame({"session": [id], "item": pl.Series([2**100], dtype=pl.Int128)})
    assert read(frames=[frame]).clicks == [(str(id), str(2**100))]
