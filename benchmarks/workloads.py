"""Synthetic logs that strain different parts of the pipeline. No default was tuned on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

import gsla4rec
from gsla4rec.pipeline.ingest.demo import synthetic_clicks

SEED = 1
HELD_OUT_CLICKS = 10_000  # for validation and for testing, so that evaluating stays brief


@dataclass(frozen=True)
class Workload:
    sessions: int  # of about five clicks, before any reshaping
    items: int
    reshape: Callable[[pl.DataFrame], pl.DataFrame] = lambda clicks: clicks
    settings: dict[str, Any] = field(default_factory=dict)


def _one_hot_item(clicks: pl.DataFrame) -> pl.DataFrame:
    is_hot = (pl.col("session") % 3 == 0) & pl.col("session").is_first_distinct()
    return clicks.with_columns(item=pl.when(is_hot).then(0).otherwise("item"))


def _long_sessions(clicks: pl.DataFrame) -> pl.DataFrame:
    return clicks.with_columns(session=clicks["session"] // 200)


def _mostly_new_items(clicks: pl.DataFrame) -> pl.DataFrame:
    new_item = pl.col("item").max() + 1 + pl.int_range(pl.len())
    return clicks.with_columns(
        item=pl.when(pl.col("session") % 8 == 0).then("item").otherwise(new_item)
    )


WORKLOADS = {
    "small": Workload(2_000, 300),
    "large": Workload(200_000, 30_000),
    "hot-item": Workload(30_000, 10_000, _one_hot_item),  # in a third of all sessions
    "long-sessions": Workload(6_000, 3_000, _long_sessions),  # of about 1,000 clicks
    "million-items": Workload(240_000, 3_000, _mostly_new_items, {"clean.min_item_clicks": 1}),
}


def warm_up() -> None:
    """Compile the kernels of both indexes: with few items, each is clicked enough for pairs."""
    for items in (10, 1_000):
        gsla4rec.prepare(synthetic_clicks(4_000, items), out=f"warm-up-{items}")


def write_log(name: str, scale: float, log: str, recent: str) -> dict[str, Any]:
    """Write a workload with `scale` times its sessions, and apart from it the latest clicks."""
    workload = WORKLOADS[name]
    clicks = pl.DataFrame(synthetic_clicks(round(workload.sessions * scale), workload.items, SEED))
    numbers = pl.col("session", "item").str.extract(r"(\d+)").cast(pl.Int64)
    clicks = workload.reshape(clicks.with_columns(numbers))
    clicks.write_parquet(log)
    clicks.tail(HELD_OUT_CLICKS).write_parquet(recent)
    share = min(HELD_OUT_CLICKS / len(clicks), 0.1)
    return {
        "settings": {"split.test": share, "split.valid": share, "train.epochs": 1}
        | workload.settings,
        "clicks": len(clicks),
        "items": clicks["item"].n_unique(),
        "popular": clicks["item"].value_counts().top_k(3, by=["count", "item"])["item"].to_list(),
    }
