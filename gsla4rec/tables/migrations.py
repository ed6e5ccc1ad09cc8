"""Brings what earlier releases stored up to the current formats, in memory.

Prepared folders of format 1 lack the index, and runs of format 1 that and `valid_weights`. Readers
take both for empty, so they need no migration. A run before format 4 has no counts, which serving
makes from its history.
"""

import re
from typing import Any

# Format 3 of runs renamed tensors. Each pattern is replaced in turn.
_TENSOR_NAMES = {
    r"\.network\.(?!items$)": ".network.encoder.",
    r"\.network\.items$": ".network.items.weight",
    r"^rescorer\.spread$": "rescorer.std",
    r"^rescorer\.judges\.": "rescorer.members.",
    r"(?<=\d)\.guess\.": ".attention.",
    r"(?<=\d)\.own\.": ".hidden.",
    r"(?<=\d)\.rivals\.": ".context.",
    r"(?<=\d)\.verdict\.": ".output.",
}


def clicks_record(stored: dict[str, Any]) -> dict[str, Any]:
    """Today's form of a run's record of how its log was read. Format 4 added the cleaning."""
    if "clean" in stored:
        return stored
    return {
        "source": stored.get("source") or {"where": stored["where"]},
        "clean": {"collapse_repeats": stored["collapse_repeats"]},
        "has_dropped": False,
    } | dict.fromkeys(["robot_limits", "window", "window_start"])


def tensor_name(stored: str, format_version: int) -> str:
    """Today's name for a tensor of a run."""
    if format_version < 3:
        for pattern, replacement in _TENSOR_NAMES.items():
            stored = re.sub(pattern, replacement, stored)
    return stored
