"""A prepared folder, as its manifest describes it."""

from dataclasses import dataclass
from pathlib import Path

SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Part:
    """One immutable Parquet file of a table."""

    table: str
    split: str | None
    path: Path
    rows: int
    checksum: str

    @property
    def fingerprint(self) -> list[str | None]:
        return [self.checksum, self.split]
