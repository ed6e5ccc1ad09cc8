"""`sweep`: trains every point of a grid, selects on validation, and writes a table and a report."""

import os
from collections.abc import Sequence
from typing import Any

import polars as pl

from gsla4rec.analysis.experiments.plan import read_plan
from gsla4rec.analysis.experiments.results import tabulate
from gsla4rec.analysis.experiments.trials import claim_folder, prepare_points, run_trial
from gsla4rec.analysis.reporting.page import require_writable
from gsla4rec.analysis.reporting.sweep import sweep_page
from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.common.ranks import require_one_process
from gsla4rec.model.device import choose_device
from gsla4rec.settings import Overrides, flatten, source_overrides
from gsla4rec.storage.files import atomic
from gsla4rec.storage.outputs import claim_parquet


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
    require_one_process("sweep")
    given = flatten(settings or {}) | source_overrides(source_keys)
    plan = read_plan(file, sources, catalog, given, seeds)
    choose_device(device)
    root = claim_folder(out)
    table = root / f"{plan.name}.parquet"
    signature = claim_parquet(table, "sweep's table")
    page = require_writable(root / f"{plan.name}.html")

    # Every point is prepared first, so that a fault in a log does not wait for training.
    resources = {"memory_limit": memory_limit, "scratch": scratch, "executor": executor}
    tables = list(prepare_points(plan.points, root, catalog=catalog, threads=threads, **resources))
    trials = []
    for number, (point, data) in enumerate(zip(plan.points, tables, strict=True), 1):
        log.info("Point %d of %d: %s.", number, len(tables), point.label)
        trials.append(run_trial(point, data, root, device, threads))
    if all(trial.error for trial in trials):
        raise InputError(f"Every point failed. {trials[0].error}")

    result = {"title": plan.title, "select": plan.select, **tabulate(trials, plan.select)}
    with atomic(table) as temporary:
        rows = pl.from_dicts(result["runs"], strict=False, infer_schema_length=None)
        rows.write_parquet(temporary, metadata=signature)
    sweep_page(result).write(page)
    return result | {"table": str(table), "report": str(page)}
