"""Tells whether a prepared folder holds the data that a run was trained on."""

import hashlib
import json
from typing import Any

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
