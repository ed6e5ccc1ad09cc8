"""Turn click logs into a next-item recommender.

Each name is imported on first use, so that preparing never loads torch, and training never loads
DuckDB, Polars or numba.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from gsla4rec.errors import InputError

if TYPE_CHECKING:
    from gsla4rec.artifacts import Artifacts
    from gsla4rec.experiments.compare import compare
    from gsla4rec.experiments.export import export
    from gsla4rec.experiments.sweep import sweep
    from gsla4rec.job import run
    from gsla4rec.model.evaluation.evaluate import evaluate
    from gsla4rec.model.run import Run
    from gsla4rec.model.training.train import train
    from gsla4rec.pipeline.prepare import prepare
    from gsla4rec.reporting.report import report
    from gsla4rec.serving.recommender import Recommender

    load = Artifacts.load

_HOMES = {
    "Artifacts": "artifacts:Artifacts",
    "Recommender": "serving.recommender:Recommender",
    "Run": "model.run:Run",
    "compare": "experiments.compare:compare",
    "evaluate": "model.evaluation.evaluate:evaluate",
    "export": "experiments.export:export",
    "load": "artifacts:Artifacts.load",
    "prepare": "pipeline.prepare:prepare",
    "report": "reporting.report:report",
    "run": "job:run",
    "sweep": "experiments.sweep:sweep",
    "train": "model.training.train:train",
}

__all__ = [
    "Artifacts",
    "InputError",
    "Recommender",
    "Run",
    "compare",
    "evaluate",
    "export",
    "load",
    "prepare",
    "report",
    "run",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gsla4rec' has no attribute '{name}'")
    return resolve_name(f"gsla4rec.{_HOMES[name]}")
