"""Logs of any size, written a file at a time: a seeded shop, or a real log repeated over time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

SEED = 7
FILE_CLICKS = 2_000_000
CLICKS_PER_ITEM = 90
DAYS = 60
# How a visitor chooses the next click, as cumulative shares. The rest go anywhere in the shop.
FOLLOW_LINK, GO_BACK, STAY_IN_TOPIC = 0.40, 0.55, 0.85
TOPIC_ITEMS = 200


def write_shop(clicks: int, folder: str) -> None:
    _write(_shop_files(clicks), clicks, folder)


def write_repeated(clicks: int, folder: str, events: list[str]) -> None:
    """`events` again and again, later each time, with new sessions but the same items."""
    log = pl.read_parquet(events, columns=["session", "item", "time"]).sort("time", "session")
    period = log["time"].quantile(0.99) - log["time"].min()  # type: ignore[operator]
    repeats = (
        log.with_columns(pl.col("session") + f"-{repeat}", pl.col("time") + repeat * period)
        for repeat in range(clicks // len(log) + 1)
    )
    _write(repeats, clicks, folder)


def _write(files: Iterator[pl.DataFrame], clicks: int, folder: str) -> None:
    Path(folder).mkdir()
    for number, file in enumerate(files):
        file.head(clicks).write_parquet(Path(folder) / f"{number:04}.parquet")
        if (clicks := clicks - len(file)) <= 0:
            return


def _shop_files(clicks: int) -> Iterator[pl.DataFrame]:
    """Demand follows Zipf's law, so the top item has about 1% of the clicks. A session's length is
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
                "item": names[browse(lengths, n_items, random)],
                "time": (started.astype(np.int64) + clock).astype("datetime64[ms]"),
            }
        )
        first_session += n_sessions


def browse(lengths: np.ndarray, n_items: int, random: np.random.Generator) -> np.ndarray:
    """Every session's items by rank, end to end. All sessions take their nth step together."""
    n_topics = max(n_items // TOPIC_ITEMS, 1)

    def anywhere(draws: np.ndarray) -> np.ndarray:
        return (10 * (1 + n_items / 10) ** draws - 10).astype(np.int64).clip(max=n_items - 1)

    def in_topic_of(items: np.ndarray, draws: np.ndarray) -> np.ndarray:
        places = (TOPIC_ITEMS + 1.0) ** draws - 1
        return (items % n_topics + places.astype(np.int64) * n_topics) % n_items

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
