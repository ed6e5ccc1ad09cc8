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
    """How the log was read and cleaned, with the columns that were found by name."""
    manifest, settings = artifacts.manifest, artifacts.manifest["settings"]
    source = {k: v for k, v in settings["source"].items() if k not in (*PATH_KEYS, "download")}
    source |= {role: name for role, name in manifest["columns"].items() if name}
    if "missing_ids" not in source and source["session"]:  # up to 0.2, a gap cut only users' clicks
        source["gap"] = None
    if source["session"] and manifest["columns"]["user"]:  # a short log may not show it
        source["sessions_per_user"] = True
    window = settings["split"].get("window")
    return {
        "source": source,
        "clean": settings["clean"],
        "robot_limits": manifest.get("robot_limits"),
        "has_dropped": "dropped" in artifacts.tables,
        "window": window,
        "window_start": manifest["cuts"]["window"] // 1000 if window else None,  # microseconds
    }
