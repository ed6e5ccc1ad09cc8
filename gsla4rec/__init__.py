"""Turn click logs into a next-item recommender.

Each name is imported on first use, so that preparing never loads torch, and training never loads
DuckDB, Polars or numba.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from gsla4rec.common.errors import InputError

if TYPE_CHECKING:
    from gsla4rec.analysis.experiments.compare import compare
    from gsla4rec.analysis.experiments.export import export
    from gsla4rec.analysis.experiments.sweep import sweep
    from gsla4rec.analysis.reporting.report import report
    from gsla4rec.evaluation.evaluate import evaluate
    from gsla4rec.pipeline.prepare import prepare
    from gsla4rec.serving.job import run
    from gsla4rec.serving.recommender import Recommender
    from gsla4rec.tables.artifacts import Artifacts
    from gsla4rec.training.run import Run
    from gsla4rec.training.train import train

    load = Artifacts.load

_HOMES = {
    "Artifacts": "tables.artifacts:Artifacts",
    "Recommender": "serving.recommender:Recommender",
    "Run": "training.run:Run",
    "compare": "analysis.experiments.compare:compare",
    "evaluate": "evaluation.evaluate:evaluate",
    "export": "analysis.experiments.export:export",
    "load": "tables.artifacts:Artifacts.load",
    "prepare": "pipeline.prepare:prepare",
    "report": "analysis.reporting.report:report",
    "run": "serving.job:run",
    "sweep": "analysis.experiments.sweep:sweep",
    "train": "training.train:train",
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
