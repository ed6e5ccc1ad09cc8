"""The logs that a prepared folder's `events` hold."""

from collections.abc import Sequence

from gsla4rec.artifacts import SPLITS, Part
from gsla4rec.pipeline.buckets import Log


def source_logs(parts: Sequence[Part], splits: Sequence[str | None]) -> dict[str | None, Log]:
    """The whole log under None, or one log for each split that the files came in."""
    return {
        split: Log([part for part, given in zip(parts, splits, strict=True) if given == split])
        for split in (None, *SPLITS)
        if split in splits
    }
