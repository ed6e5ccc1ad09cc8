"""`sweep`: trains every point of a grid, selects on validation, and writes a table and a report."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from gsla4rec.errors import InputError
from gsla4rec.experiments.folder import SweepFolder
from gsla4rec.experiments.plan import read_plan
from gsla4rec.experiments.results import tabulate
from gsla4rec.experiments.trials import prepare_points, run_trials
from gsla4rec.files import atomic
from gsla4rec.model.device import choose_device
from gsla4rec.outputs import require_free
from gsla4rec.reporting.page import require_writable
from gsla4rec.reporting.sweep import sweep_page
from gsla4rec.settings import Overrides, flatten

_SIGNATURE = "gsla4rec-sweep"  # in the metadata of a table that may be replaced


def sweep(
    file: str | os.PathLike[str],
    *sources: Any,
    out: str | os.PathLike[str],
    catalog: str | os.PathLike[str] | None = None,
    settings: Overrides | None = None,
    seeds: Sequence[int] = (),
    device: str = "auto",
    threads: int | None = None,
    memory_limit: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
    executor: str = "threads",
    **source_keys: Any,
) -> dict[str, Any]:
    """Run the sweep in the YAML `file`, reusing whatever `out` holds of any earlier sweep.

    `sources` and `seeds` replace the file's `datasets` and `seeds`, and `settings` is laid over
    its `settings`. The other options are those of `prepare` and `train`.
    """
    reading = {f"source.{key}": value for key, value in source_keys.items() if value is not None}
    plan = read_plan(file, sources, catalog, flatten(settings or {}) | reading, seeds)
    choose_device(device)
    folder = SweepFolder.claim(out)
    table = folder.root / f"{plan.name}.parquet"
    require_free(table, _is_sweep_table(table), "sweep's table")
    page = require_writable(folder.root / f"{plan.name}.html")

    resources = {"memory_limit": memory_limit, "scratch": scratch, "executor": executor}
    tables = prepare_points(
        plan.points, folder, resources | {"catalog": catalog, "threads": threads}
    )
    trials = list(run_trials(plan.points, tables, folder, device, threads))
    if all(trial.error for trial in trials):
        raise InputError(f"Every point failed. {trials[0].error}")

    result = {"title": plan.title, "select": plan.select, **tabulate(trials, plan.select)}
    with atomic(table) as temporary:
        rows = pl.from_dicts(result["runs"], strict=False, infer_schema_length=None)
        rows.write_parquet(temporary, metadata={_SIGNATURE: plan.title})
    sweep_page(result).write(page)
    return result | {"table": str(table), "report": str(page)}


def _is_sweep_table(path: Path) -> bool:
    with suppress(OSError, pl.exceptions.PolarsError), path.open("rb") as file:
        return _SIGNATURE in pl.read_parquet_metadata(file)
    return False
