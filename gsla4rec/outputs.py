"""Files that `--out` names. Each is signed, so that only an earlier one is ever replaced."""

import os
from contextlib import suppress
from pathlib import Path

from gsla4rec.errors import InputError
from gsla4rec.files import make_folder

RECOMMENDATIONS = "file of recommendations"
SWEEP_MARKER = ".gsla4rec-sweeps"

_SIGNATURE = "gsla4rec"


def require_free(path: Path, is_ours: bool, kind: str) -> None:
    """Refuse a `path` that holds anything but an earlier output of this `kind`."""
    if os.path.lexists(path) and not is_ours:
        raise InputError(f"{path} exists, and is not an earlier {kind}. Name another file.")
    make_folder(path.parent)


def claim_parquet(path: Path, kind: str) -> dict[str, str]:
    """Refuse a `path` that is taken, and return the metadata that signs the file to come."""
    if path.suffix.lower() in (".csv", ".tsv", ".json", ".jsonl"):
        raise InputError(f"--out writes Parquet, not {path.suffix}. Name a .parquet file.")
    require_free(path, is_signed(path, kind), kind)
    return {_SIGNATURE: kind}


def is_signed(path: Path, kind: str) -> bool:
    with suppress(OSError, ValueError):
        if path.is_file() and _is_parquet(path):
            import pyarrow.parquet as pq  # slow to import, and most logs are text

            metadata = pq.read_metadata(path).metadata or {}
            return metadata.get(_SIGNATURE.encode()) == kind.encode()
    return False


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"
