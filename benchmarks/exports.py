"""Our prepared tables in the forms that the peers read, so that both get the same data."""

from pathlib import Path

import numpy as np
import polars as pl

import gsla4rec
from gsla4rec.analysis.experiments.formats import write_recbole_items, write_tsv
from gsla4rec.tables.ragged import Ragged


def recbole_files(data: str, folder: str, split: str | None, at_most: int | None) -> None:
    """The sessions of one split or all, or a random `at_most` of them, and the whole catalogue.

    These are clicks, not `export`'s samples, since the time to cut them into prefixes is measured.
    """
    artifacts, stem = gsla4rec.load(data), Path(folder) / Path(folder).name
    sessions = _sessions(artifacts, split)
    if at_most and at_most < len(sessions):
        sessions = sessions.sample(at_most, seed=0)
    # RecBole holds times as float32, which would merge real ones. A click's number orders as well.
    clicks = sessions.explode("items").with_row_index()
    columns = {
        "session_id:token": "session_id",
        "item_id:token": "items",
        "timestamp:float": "index",
    }
    stem.parent.mkdir(exist_ok=True)
    write_tsv(clicks.lazy().select(**columns), Path(f"{stem}.inter"))
    write_recbole_items(artifacts, Path(f"{stem}.item"))


def test_log(data: str, file: str) -> None:
    """The test sessions as a click log of raw ids."""
    artifacts = gsla4rec.load(data)
    names = artifacts.scan("items").sort("item_id").collect()["item"]
    clicks = _sessions(artifacts, "test").explode("items")
    log = {"session": clicks["session_id"], "item": names.gather(clicks["items"] - 1)}
    pl.DataFrame(log).write_parquet(file)


def search_arrays(data: str, file: str, n_blocks: int, block_size: int) -> None:
    """The training sessions, and blocks of consecutive prefixes spread evenly over them."""
    artifacts = gsla4rec.load(data)
    prefixes = artifacts.scan("prefixes").filter(split="train").select("session_id", "prefix")
    every = prefixes.collect()
    stride = len(every) // n_blocks
    size = min(block_size, stride // 2)
    chosen = pl.concat(every.slice(at * stride + stride // 2, size) for at in range(n_blocks))
    sessions, queries = (
        Ragged.from_arrow(column.to_arrow())
        for column in (_sessions(artifacts, "train")["items"], chosen["prefix"])
    )
    np.savez(
        file,
        n_items=artifacts.manifest["tables"]["items"]["rows"],
        session_offsets=sessions.offsets,
        session_items=sessions.values,
        prefix_offsets=queries.offsets,
        prefix_items=queries.values,
        before=chosen["session_id"].to_numpy(),
        blocks=size * (np.arange(n_blocks)[:, None] + [0, 1]),
    )


def _sessions(artifacts: gsla4rec.Artifacts, split: str | None) -> pl.DataFrame:
    sessions = artifacts.scan("sessions")
    chosen = sessions.filter(split=split) if split else sessions
    return chosen.select("session_id", "items").collect()
