"""Files that `--out` names. Each is signed, so that only an earlier one is ever replaced."""

import os
from contextlib import suppress

from gsla4rec.common.errors import InputError
from gsla4rec.storage.files import make_folder
from gsla4rec.storage.urls import Location, Url, locate

RECOMMENDATIONS = "file of recommendations"
SWEEP_MARKER = ".gsla4rec-sweeps"

_SIGNATURE = "gsla4rec"


def require_free(path: Location, is_ours: bool, kind: str) -> None:
    """Refuse a `path` that holds anything but an earlier output of this `kind`."""
    if not is_ours and (path.exists() if isinstance(path, Url) else os.path.lexists(path)):
        raise InputError(f"{path} exists, and is not an earlier {kind}. Name another file.")
    make_folder(path.parent)


def claim_parquet(out: str | os.PathLike[str], kind: str) -> dict[str, str]:
    """Refuse an `out` that is taken, and return the metadata that signs the file to come."""
    path = locate(out)
    if path.suffix.lower() in (".csv", ".tsv", ".json", ".jsonl"):
        raise InputError(f"--out writes Parquet, not {path.suffix}. Name a .parquet file.")
    require_free(path, is_signed(path, kind), kind)
    return {_SIGNATURE: kind}


def is_signed(path: Location, kind: str) -> bool:
    if start_of(path, 4) != b"PAR1":
        return False
    import pyarrow.parquet as pq  # slow to import, and most logs are text

    with suppress(OSError, ValueError), path.open("rb") as file:
        metadata = pq.read_metadata(file).metadata or {}
        return metadata.get(_SIGNATURE.encode()) == kind.encode()
    return False


def start_of(path: Location, length: int) -> bytes:
    """A file's first bytes, or none if it is not a file that can be read."""
    with suppress(FileNotFoundError, PermissionError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(length)
    return b""
