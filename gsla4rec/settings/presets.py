"""Named groups of settings."""

from typing import Any

from gsla4rec.errors import InputError, suggest

_PAPER = {
    "neighbors.rank_by": "overlap",
    "neighbors.threshold": 0.5,
}


def preset_values(preset: str | None, dataset: str | None) -> dict[str, Any]:
    if preset is None:
        return {}
    if preset != "paper":
        raise InputError(f"There is no preset '{preset}'. {suggest(preset, ['paper'])}")
    return _PAPER
