"""Logs of any size, written a file at a time: a seeded shop, or a real log repeated over time."""

import json
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import gsla4rec
from gsla4rec.tables.held_out import count_scored

SEED = 7
FILE_CLICKS = 2_000_000
CLICKS_PER_ITEM = 80
DAYS = 60
# How a visitor chooses the next click, as cumulative shares. The rest go anywhere in the shop.
FOLLOW_LINK, GO_BACK, STAY_IN_TOPIC = 0.40, 0.55, 0.85
TOPIC_ITEMS = 200
FILES_KEPT = {"train": 8, "valid": 4, "test": 4}
RECENT_CLICKS = 50_000


def write_shop(clicks: int, folder: str) -> None:
    _write(_shop_files(clicks), clicks, folder)


def write_repeated(clicks: int, folder: str, data: str) -> None:
    """A prepared folder's events again and again: later, with new sessions but the same items."""
    events = gsla4rec.load(data).scan("events").select("session", "item", "time")
    log = events.sort("time", maintain_order=True).collect()
    period = log["time"].quantile(0.99) - log["time"].min()  # type: ignore[operator]
    repeats = (
        log.with_columns(pl.col("session") + f"-{repeat}", pl.col("time") + repeat * period)
        for repeat in range(clicks // len(log) + 1)
    )
    _write(repeats, clicks, folder)


def thin_out(data: str, log: str, recent: str) -> dict[str, Any]:
    """Leave a manifest only the first files of samples, and write the log's latest clicks apart."""
    whole = gsla4rec.load(data)
    for name in ("shards", "evidence"):
        kept = [part for split, n in FILES_KEPT.items() for part in whole.parts(name, split)[:n]]
        table, is_kept = whole.manifest["tables"][name], [p in kept for p in whole.parts(name)]
        table |= {key: list(compress(table[key], is_kept)) for key in ("files", "parts")}
    (Path(data) / "manifest.json").write_text(json.dumps(whole.manifest))
    clicks = pl.read_parquet(max(Path(log).iterdir())).tail(RECENT_CLICKS)
    clicks.write_parquet(recent)
    return {
        "train": sum(part.rows for part in whole.parts("shards", "train")),
        "test": count_scored(whole, "test"),
        "sessions": clicks["session"].n_unique(),
        "items": clicks["item"].value_counts().top_k(3, by=["count", "item"])["item"].to_list(),
    }


def _write(files: Iterator[pl.DataFrame], clicks: int, folder: str) -> None:
    Path(folder).mkdir()
    for number, file in enumerate(files):
        file.head(clicks).write_parquet(Path(folder) / f"{number:04}.parquet")
        if (clicks := clicks - len(file)) <= 0:
            return


def _shop_files(clicks: int) -> Iterator[pl.DataFrame]:
    """Demand follows Zipf's law, in the shop and within each topic. A session's length is
    log-normal: half have up to 3 clicks, and one in a hundred has over 23."""
    random, n_items = np.random.default_rng(SEED), clicks // CLICKS_PER_ITEM
    names, n_sessions = random.permutation(n_items), FILE_CLICKS // 4
    first_session = 0
    while True:
        lengths = 2 + random.lognormal(0.5, 1.1, n_sessions).clip(max=500).astype(np.int64)
        sessions = first_session + np.repeat(np.arange(n_sessions), lengths)
        clock = np.cumsum(2_000 + random.exponential(40_000, len(sessions)).astype(np.int64))
        clock -= np.repeat(clock[np.cumsum(lengths) - lengths], lengths)
        started = 1_704_067_200_000 + sessions * (DAYS * 86_400_000 * 4.6 / clicks)
        yield pl.DataFrame(
            {
                "session": sessions,
                "item": names[_browse(lengths, n_items, random)],
                "time": (started.astype(np.int64) + clock).astype("datetime64[ms]"),
            }
        )
        first_session += n_sessions


def _browse(lengths: np.ndarray, n_items: int, random: np.random.Generator) -> np.ndarray:
    """Every session's items by rank, end to end. All sessions take their nth step together."""
    n_topics = max(n_items // TOPIC_ITEMS, 1)

    def anywhere(draws: np.ndarray) -> np.ndarray:
        return (10 * (1 + n_items / 10) ** draws - 10).astype(np.int64).clip(max=n_items - 1)

    def in_topic_of(items: np.ndarray, draws: np.ndarray) -> np.ndarray:
        ranks = (TOPIC_ITEMS + 1.0) ** draws - 1
        return (items % n_topics + ranks.astype(np.int64) * n_topics) % n_items

    firsts = np.cumsum(lengths) - lengths
    items = np.empty(lengths.sum(), np.int64)
    items[firsts] = anywhere(random.random(len(firsts)))
    for step in range(1, lengths.max()):
        firsts, lengths = firsts[lengths > step], lengths[lengths > step]
        move, pick = random.random((2, len(firsts)))
        last = items[firsts + step - 1]
        link = (3 * last + (3 * pick**2).astype(np.int64)) * 0.6180339887 % 1  # three per item
        items[firsts + step] = np.select(
            [move < FOLLOW_LINK, move < GO_BACK, move < STAY_IN_TOPIC],
            [
                in_topic_of(last, link),
                items[firsts + (pick * step).astype(np.int64)],
                in_topic_of(items[firsts], pick),
            ],
            anywhere(pick),
        )
    return items
