"""Named groups of settings."""

from typing import Any

from gsla4rec.common.errors import InputError, suggest

_PAPER = {
    "neighbors.rank_by": "overlap",
    "neighbors.threshold": 0.5,
    "neighbors.top": 100,
    "model.architecture": "paper",
    "model.dim": 100,
    "model.slots": 3,
    "model.dropout": 0.3,
    "model.rescorer": False,
    "train.epochs": 30,
    "train.batch_size": 150,
    "train.softmax": "full",
    "train.learning_rate": 1e-3,
    "train.schedule": "step",
    "train.l2": 1e-5,
    "train.refit": False,
}
_PAPER_BY_DATASET: dict[str | None, dict[str, Any]] = {
    "tmall": {"train.batch_size": 300, "model.dropout": 0.2},
    "nowplaying": {"model.dropout": 0.5},
}


def preset_values(preset: str | None, dataset: str | None) -> dict[str, Any]:
    if preset is None:
        return {}
    if preset != "paper":
        raise InputError(f"There is no preset '{preset}'. {suggest(preset, ['paper'])}")
    return _PAPER | _PAPER_BY_DATASET.get(dataset, {})
