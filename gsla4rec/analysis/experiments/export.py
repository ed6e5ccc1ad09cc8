"""`export`: writes a prepared folder for another tool, to be compared on the same split."""

import os
import tempfile
from pathlib import Path
from typing import Any

from gsla4rec.analysis.experiments.formats import write_recbole, write_session_rec
from gsla4rec.common.errors import InputError, suggest
from gsla4rec.storage.files import checksum, make_folder, write_json
from gsla4rec.storage.urls import local_only
from gsla4rec.tables.artifacts import Data, loaded, read_record

WRITERS = {"recbole": write_recbole, "session-rec": write_session_rec}
RECORD = "export.json"
_KIND, _VERSION = "gsla4rec-export", 1


def export(data: Data, out: str | os.PathLike[str], *, format: str) -> dict[str, Any]:
    """Write the files of `format` into the folder `out`, whose name becomes the dataset's.

    `item_ids.csv` and `session_ids.csv` lead from the numbers in those files back to raw ids.
    """
    if format not in WRITERS:
        raise InputError(f"There is no format '{format}'. {suggest(format, WRITERS)}")
    artifacts = loaded(data)
    for table in ("items", "sessions", "prefixes"):
        for part in artifacts.parts(table):
            part.verify()
    folder = local_only(out, "An export").resolve()
    make_folder(folder)
    earlier = {}
    if (folder / RECORD).exists():
        earlier = read_record(folder / RECORD, _KIND, _VERSION, "Name another folder.")["files"]

    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as name:
        staging = Path(name)
        WRITERS[format](artifacts, staging, folder)
        for table, kind in (("items", "item"), ("sessions", "session")):
            artifacts.scan(table).select(f"{kind}_id", kind).sink_csv(staging / f"{kind}_ids.csv")
        written = {path.name: checksum(path) for path in sorted(staging.iterdir())}
        for name, new in written.items():
            _require_replaceable(folder / name, {new, earlier.get(name)})
        # What is left of an earlier export would pass for a part of this one.
        for name in earlier.keys() - written.keys():
            if (stale := folder / Path(name).name).is_file() and checksum(stale) == earlier[name]:
                stale.unlink()
        for name in written:
            (staging / name).replace(folder / name)
    write_json(folder / RECORD, {"format": _KIND, "format_version": _VERSION, "files": written})
    return {"format": format, "dataset": folder.name, "files": [str(folder / n) for n in written]}


def _require_replaceable(path: Path, checksums: set[str | None]) -> None:
    if os.path.lexists(path) and not (path.is_file() and checksum(path) in checksums):
        raise InputError(
            f"{path} exists, and is not as an export wrote it. Move it, or name another --out."
        )
