"""Refuses settings that a log cannot meet, and a log that cleaning would ruin."""

from collections import Counter
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log as logger
from gsla4rec.pipeline.clean.rules import RULES
from gsla4rec.pipeline.ingest import Events
from gsla4rec.settings.cleaning import Clean, Split, kind_of

WORKING_COLUMNS = "partition_number split_time period_end item_clicks first_row click_index"
FEW_CLICKS = 500  # a share of fewer shows nothing


def check_overlap(clicks: Counter[str]) -> None:
    """`clicks` are the sums of `ordering.count_overlap`."""
    if clicks["repeated"] >= max(10, 0.8 * clicks["resumed"]):
        raise InputError(
            f"The log's files overlap: {clicks['repeated']:,} clicks repeat the session, item and "
            "time of a click in an earlier file. The times are too coarse to tell such copies "
            "from real repeats. Export each period once, name a finer column with --time, or "
            "keep every row with clean.drop_duplicates=false."
        )


def check_drops(counts: dict[str, Any], clean: Clean, early: Counter[str]) -> None:
    """Shares are of the window's clicks. `early` are the drops made before the cuts were found."""
    dropped = Counter(counts["dropped"])
    # The early drops are of the whole log, so the window is charged its share of them.
    in_window = 1 - dropped["before_window"] / (counts["read"] - early.total())
    read = round(in_window * counts["read"])
    for rule in RULES:
        share = (dropped[rule.reason] - (1 - in_window) * early[rule.reason]) / read
        limit = max(clean.max_dropped, rule.usual_share)
        if rule.cause and share > limit and read >= FEW_CLICKS:
            raise InputError(
                f"Cleaning would drop {share:.0%} of the {read:,} clicks as "
                f"{rule.reason}: each {rule.meaning}. {rule.cause}. To go on without these "
                "clicks, set clean.max_dropped=1."
            )


def check_settings(events: Events, clean: Clean, split: Split) -> None:
    if not {None, "train"} & set(events.splits):
        raise InputError("There are no training events. Name their files in source.train.")
    if not events.counts["kept"]:
        rows = events.counts["read"]
        advice = f"all {rows:,} of its rows were left out. Check --where"
        raise InputError(f"The log has no clicks: {advice if rows else 'it has no rows'}.")
    if clean.recipe == "literature" and None not in events.splits:
        raise InputError(
            "clean.recipe=literature cuts the log itself, but these files are already split. "
            "Name them all in source.path, or use clean.recipe=strict."
        )
    for name in (*WORKING_COLUMNS.split(), *(f"target_{name}" for name in events.kept)):
        if name.lower() in map(str.lower, events.kept):
            raise InputError(
                f"source.keep names '{name}', but the pipeline makes a column of that name. "
                "Leave it out, or rename it in the log."
            )
    for name, size in (("test", split.test), ("valid", split.valid)):
        if isinstance(size, str) and events.columns["time"] is None:
            raise InputError(
                f"split.{name}={size} is a {kind_of(size)}, but the log has no time. Name its time "
                f"column with --time, or give a share such as split.{name}=0.1."
            )
    if split.window and events.columns["time"] is None:
        raise InputError(
            f"split.window={split.window} is a duration, but the log has no time. Name its time "
            "column with --time, or leave split.window out."
        )


def check_splits(clicks: Counter[str], counts: dict[str, Any], wanted: dict[Any, Any]) -> None:
    if not clicks["train"]:
        reasons = ", ".join(f"{n:,} as {reason}" for reason, n in counts["dropped"].items())
        raise InputError(
            f"No training session is left after cleaning. Of {counts['read']:,} clicks it dropped "
            f"{reasons or 'none'}. Check that --session and --item name the right columns, or "
            "lower clean.min_item_clicks, clean.min_session_length, split.test or split.valid."
            + (" Or make split.window longer." if "before_window" in counts["dropped"] else "")
        )
    for name in ("valid", "test"):
        if wanted[name] and not clicks[name]:
            logger.warning("No %s session is left after cleaning: the split is empty.", name)
