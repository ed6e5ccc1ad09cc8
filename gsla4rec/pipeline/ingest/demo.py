"""Synthetic clicks in a made-up shop, with structure for a model to learn. Not real data."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

START = np.datetime64("2024-01-01", "ms")
WEEKS = 6
ITEMS_PER_TOPIC = 40
MEAN_CLICKS = 5

# How a visitor chooses the next click, as cumulative shares. The rest go anywhere in the shop.
_FOLLOW_LINK, _GO_BACK, _STAY_IN_TOPIC = 0.45, 0.60, 0.95
_LINKS_PER_ITEM = 3


@dataclass(frozen=True)
class _Shop:
    """Items in runs of one topic, each with a demand that changes from day to day."""

    items: int
    demand: np.ndarray  # running total over (day, item), from 0
    rng: np.random.Generator

    def draw(self, day: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
        """An item for each `day`, by that day's demand: from the topic of `near`, or from all."""
        first = 0 if near is None else near - near % ITEMS_PER_TOPIC
        end = self.items if near is None else np.minimum(first + ITEMS_PER_TOPIC, self.items)
        low, high = self.demand[day * self.items + first], self.demand[day * self.items + end]
        point = low + self.rng.random(len(day)) * (high - low)
        return np.clip(self.demand.searchsorted(point) - 1 - day * self.items, first, end - 1)


def synthetic_clicks(sessions: int = 12_000, items: int = 1_000, seed: int = 0) -> pa.Table:
    """About five clicks a session over six weeks, as `session`, `item` and `time`."""
    rng = np.random.default_rng(seed)
    shop = _open_shop(items, rng)
    start_day = np.sort(rng.random(sessions)) * WEEKS * 7
    lengths = 2 + (_exponential(sessions, rng) * (MEAN_CLICKS - 1.5)).astype(np.int64)
    firsts = np.cumsum(lengths) - lengths
    clicks = _browse(shop, start_day.astype(np.int64), firsts, lengths)

    session = np.repeat(np.arange(sessions), lengths)
    clock = np.cumsum(2_000 + (_exponential(len(clicks), rng) * 40_000).astype(np.int64))
    start = (start_day * 86_400_000).astype(np.int64) - clock[firsts]
    return pa.table(
        {
            "session": _labels("visit-", sessions).take(session),
            "item": _labels("demo-", items).take(clicks),
            "time": pa.array(START + start[session] + clock, pa.timestamp("ms", "UTC")),
        }
    )


def _open_shop(items: int, rng: np.random.Generator) -> _Shop:
    popularity = (rng.random(items).argsort(kind="stable") + 10.0) ** -0.9
    peak_day, trends = rng.random(items) * WEEKS * 7, rng.random(items) < 0.3
    days = np.arange(WEEKS * 7)[:, None]
    season = np.where(trends, 0.05 + 4 * np.exp(-(((days - peak_day) / 5) ** 2)), 1)
    return _Shop(items, np.append(0, np.cumsum(popularity * season)), rng)


def _browse(shop: _Shop, day: np.ndarray, firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every session's items, end to end. All sessions take their nth step together."""
    linking = np.repeat(np.arange(shop.items), _LINKS_PER_ITEM)
    links = shop.draw(np.zeros_like(linking), near=linking).reshape(shop.items, -1)
    clicks = np.empty(lengths.sum(), np.int64)
    clicks[firsts] = shop.draw(day)
    for step in range(1, lengths.max()):
        browsing = lengths > step
        first, today = firsts[browsing], day[browsing]
        move, pick = shop.rng.random((2, len(first)))
        clicks[first + step] = np.select(
            [move < _FOLLOW_LINK, move < _GO_BACK, move < _STAY_IN_TOPIC],
            [
                links[clicks[first + step - 1], (pick**2 * _LINKS_PER_ITEM).astype(np.int64)],
                clicks[first + (pick * step).astype(np.int64)],
                shop.draw(today, near=clicks[first]),
            ],
            shop.draw(today),
        )
    return clicks


def _exponential(count: int, rng: np.random.Generator) -> np.ndarray:
    # From uniform draws, whose stream is the least likely to change between NumPy releases.
    return -np.log1p(-rng.random(count))


def _labels(prefix: str, count: int) -> pa.Array:
    numbers = pa.array(np.arange(1, count + 1)).cast(pa.string())
    return pc.binary_join_element_wise(prefix, pc.utf8_lpad(numbers, len(str(count)), "0"), "")
