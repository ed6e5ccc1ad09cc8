"""Where `--out` may write."""

import os
from pathlib import Path

from gsla4rec.errors import InputError


def require_free(path: Path, is_ours: bool, kind: str) -> None:
    """Refuse a `path` that holds anything but an earlier output of this `kind`."""
    if os.path.lexists(path) and not is_ours:
        raise InputError(f"{path} exists, and is not an earlier {kind}. Name another file.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it first.")
