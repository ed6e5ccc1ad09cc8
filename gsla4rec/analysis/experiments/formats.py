"""A prepared folder's splits in the files that other tools read.

Both hold `session_id` and `item_id`, not raw ids: session-rec reads whole numbers only, and
RecBole splits a list at its spaces.
"""

from pathlib import Path

import polars as pl
import yaml

from gsla4rec.common.progress import log
from gsla4rec.tables.artifacts import SPLITS, Artifacts


def write_recbole(data: Artifacts, folder: Path, out: Path) -> None:
    """RecBole's benchmark form, one row per sample, which it neither filters nor splits again."""
    splits = [split for split in SPLITS if data.parts("prefixes", split)]
    if absent := [split for split in SPLITS if split not in splits]:
        log.warning("There is no %s split, and RecBole's data_preparation needs one.", absent[0])
    columns = {
        "session_id:token": pl.col("session_id"),
        "item_id_list:token_seq": pl.col("prefix").cast(pl.List(pl.String)).list.join(" "),
        "item_id:token": pl.col("target"),
        "length:float": pl.col("length"),
    }
    for split in splits:
        samples = data.scan("prefixes").filter(split=split)
        write_tsv(samples.select(**columns), folder / f"{out.name}.{split}.inter")
    write_recbole_items(data, folder / f"{out.name}.item")
    config = {
        "data_path": str(out.parent),
        "benchmark_filename": splits,
        "USER_ID_FIELD": "session_id",
        "alias_of_item_id": ["item_id_list"],
        "load_col": {"inter": [name.split(":")[0] for name in columns], "item": ["item_id"]},
        "MAX_ITEM_LIST_LENGTH": data.manifest["settings"]["prefixes"]["max_length"],
        "train_neg_sample_args": None,
        "eval_args": {"order": "TO", "mode": "full"},
    }
    (folder / f"{out.name}.yaml").write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")


def write_recbole_items(data: Artifacts, path: Path) -> None:
    write_tsv(data.scan("items").select(pl.col("item_id").alias("item_id:token")), path)


def write_session_rec(data: Artifacts, folder: Path, out: Path) -> None:
    """session-rec tunes on `train_tr` and `train_valid`, then trains on `train_full` to test."""
    clicks = _timed_clicks(data)
    train, valid, test = (clicks.filter(split=split).drop("split") for split in SPLITS)
    # Its models look up every held-out item in what they were trained on.
    known = valid.join(train, on="ItemId", how="semi", maintain_order="left")
    known = known.filter(pl.len().over("SessionId") > 1)
    files = {"train_tr": train, "train_valid": known, "train_full": pl.concat([train, valid])}
    for name, rows in (files | {"test": test}).items():
        write_tsv(rows, folder / f"{out.name}_{name}.txt")
    kept = known.select(pl.len()).collect().item()
    if dropped := data.manifest["splits"]["valid"]["clicks"] - kept:
        log.info("train_valid leaves out %s clicks, for items that train_tr lacks.", f"{dropped:,}")


def write_tsv(rows: pl.LazyFrame, path: Path) -> None:
    rows.sink_csv(path, separator="\t", float_scientific=False)


def _timed_clicks(data: Artifacts) -> pl.LazyFrame:
    """session-rec orders a session by `Time`, so a click is at least 1 ms after the one before."""
    sessions = data.scan("sessions").select("split", SessionId="session_id", ItemId="items")
    if data.manifest["columns"]["time"] is None:
        return sessions.explode("ItemId").with_columns(Time=pl.int_range(pl.len()))
    clicks = pl.concat([sessions, data.scan("sessions").select(Time="times")], how="horizontal")
    position, milliseconds = pl.int_range(pl.len()), pl.col("Time").dt.epoch("ms")
    rising = ((milliseconds - position).cum_max() + position).over("SessionId")
    return clicks.explode("ItemId", "Time").with_columns(Time=rising / 1000)
