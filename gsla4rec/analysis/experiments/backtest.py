"""`backtest`: replays a log, and sums its periods up in a table, JSON and a page."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from gsla4rec.analysis.reporting.backtest import backtest_page
from gsla4rec.analysis.reporting.page import require_writable
from gsla4rec.common.errors import InputError
from gsla4rec.common.ranks import require_one_process
from gsla4rec.evaluation.bootstrap import Bootstrap
from gsla4rec.evaluation.outcomes import MODEL, NETWORK
from gsla4rec.serving.backtesting.replay import RESULT, Plan, Row, replay
from gsla4rec.settings.section import to_plain
from gsla4rec.storage.files import write_json
from gsla4rec.storage.urls import locate


def backtest(
    *sources: Any,
    out: str | os.PathLike[str],
    every: str = "1h",
    start: Any = None,
    end: Any = None,
    refresh: str | Sequence[str] = (),
    observe: bool = False,
    sample: int | None = 1000,
    device: str = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Train on the log up to `start`. Then score each period of `every`, and update with it.

    `start` and `end` are dates, or durations from the log's beginning. Up to `sample` clicks of a
    period are scored, or all for None or 0. Each interval in `refresh` adds a run that is updated
    only that often, and `observe` a run that observes every click between its updates. The other
    options are those of `prepare`. The same call resumes a backtest that was stopped.
    """
    require_one_process("backtest")
    root = locate(out).absolute()
    page = require_writable(root / "backtest.html")
    intervals = [refresh] if isinstance(refresh, str) else list(refresh)
    plan = Plan(every, to_plain(start), intervals, observe, sample or None)
    rows = replay(sources, root, plan, end, device, options)
    result = {"every": every, "run": str(root / "run"), "report": str(page)} | summarize(rows)
    write_json(root / RESULT, result)
    backtest_page(root.name, result).write(page)
    return result


def summarize(rows: list[Row]) -> dict[str, Any]:
    """`metrics` weigh each period by its clicks, and `mean_of_periods` weighs all alike."""
    if not (scored := [row for row in rows if row["scored"]]):
        raise InputError("No period has a click to predict. Check --start and --end.")
    weights = np.array([row["samples"] for row in scored], float)
    weights /= weights.mean()
    names = [name for name in scored[0]["metrics"] if all(name in r["metrics"] for r in scored)]
    measures, bootstrap = list(scored[0]["metrics"][MODEL]), Bootstrap(np.arange(len(scored)))

    def values(name: str, measure: str) -> np.ndarray:
        return np.array([row["metrics"][name][measure] for row in scored])

    def figures(name: str) -> Row:
        return {
            "metrics": {m: float(np.mean(weights * values(name, m))) for m in measures},
            "mean_of_periods": {m: float(values(name, m).mean()) for m in measures},
        }

    variants = {name: figures(name) for name in names if name.startswith(f"{MODEL}, ")}
    baselines = {name: figures(name) for name in names if name != MODEL and name not in variants}
    rivals, tests = [name for name in baselines if name != NETWORK], {}
    for measure in measures:
        best = max(rivals, key=lambda name: baselines[name]["metrics"][measure])
        leads = values(MODEL, measure) - values(best, measure)
        tests[measure] = {
            "baseline": best,
            "difference": float(np.mean(weights * leads)),
            "p_value": bootstrap.p_value(weights * leads),
            "periods_lost": int((leads < 0).sum()),
        }
    return {
        "samples": sum(row["samples"] for row in rows),
        "scored": sum(row["scored"] for row in rows),
        "unknown_share": float(np.mean(weights * [row["unknown_share"] for row in scored])),
        **figures(MODEL),
        "variants": variants,
        "baselines": baselines,
        "against_best_baseline": tests,
        "periods": rows,
    }
