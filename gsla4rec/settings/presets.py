"""Named groups of settings. Their values for single datasets are in the catalog."""

from typing import Any

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.settings.catalog import PRESET_NAMES, PresetValues, built_in_catalog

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


def preset_values(
    preset: str | None, dataset: str | None, stated: PresetValues | None = None
) -> dict[str, Any]:
    """The preset, then the built-in catalog's values for `dataset`, then those of its own entry."""
    if preset is None:
        return {}
    if preset not in PRESET_NAMES:
        raise InputError(f"There is no preset '{preset}'. {suggest(preset, PRESET_NAMES)}")
    catalog = built_in_catalog()
    built_in = catalog.entry(dataset).presets if dataset in catalog.datasets else {}
    return _PAPER | built_in.get(preset, {}) | (stated or {}).get(preset, {})
