"""What a run records of its prepared folder: to know it again, and to read new logs alike."""

import hashlib
import json
from typing import Any

from gsla4rec.settings.source import PATH_KEYS
from gsla4rec.tables.artifacts import Artifacts

SAMPLE_SECTIONS = ("prefixes", "neighbors", "evidence")  # serving must repeat these exactly


def describe_data(artifacts: Artifacts, with_vocabulary: bool = True) -> dict[str, Any]:
    """What must match between a run and the prepared folder that it is evaluated on."""
    aspects: dict[str, Any] = {}
    if with_vocabulary:
        (part,) = artifacts.parts("items")
        part.verify()
        items = part.parquet().read(["item"])["item"].to_pylist()
        aspects["vocabulary"] = hashlib.sha256(json.dumps(items).encode()).hexdigest()
    aspects["training sessions"] = [part.checksum for part in artifacts.history()]
    settings = artifacts.manifest["settings"]
    return aspects | {f"{name} settings": settings[name] for name in SAMPLE_SECTIONS}


def describe_reading(artifacts: Artifacts) -> dict[str, Any]:
    """How the log was read: its `source` settings, with the columns that were found by name."""
    settings = artifacts.manifest["settings"]
    source = {k: v for k, v in settings["source"].items() if k not in (*PATH_KEYS, "download")}
    source |= {role: name for role, name in artifacts.manifest["columns"].items() if name}
    if "missing_ids" not in source and source["session"]:  # up to 0.2, a gap cut only users' clicks
        source["gap"] = None
    if source["session"] and artifacts.manifest["columns"]["user"]:  # a short log may not show it
        source["sessions_per_user"] = True
    collapse_repeats = settings["clean"]["collapse_repeats"]
    return {"collapse_repeats": collapse_repeats, "where": source["where"], "source": source}
