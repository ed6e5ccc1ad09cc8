"""`promote` and `rollback`: replace the run that is served, and take that back."""

import os
from contextlib import ExitStack
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.evaluation.bootstrap import Bootstrap
from gsla4rec.evaluation.evaluate import CUTOFFS
from gsla4rec.evaluation.outcomes import MODEL
from gsla4rec.ranking.order import gains
from gsla4rec.serving.logs import Log
from gsla4rec.serving.scoring import assess_on, read_later
from gsla4rec.storage.files import atomic
from gsla4rec.storage.urls import locate
from gsla4rec.tables.artifacts import RUN_RECORD
from gsla4rec.training.run import LIVE, PREVIOUS, Run
from gsla4rec.training.run_folder import RunFolder

MEASURE, SIGNIFICANCE = "NDCG@20", 0.05
LEAST_KNOWN = 0.01  # of the samples, for the live run, or the log's ids are probably broken


def promote(
    new: Run | str | os.PathLike[str],
    live: Run | str | os.PathLike[str],
    *,
    on: Any,
    device: str = "auto",
    **reading: Any,
) -> dict[str, Any]:
    """Copy `new` over `live` in one step, unless it is significantly worse on the log `on`.

    The run that is replaced stays in `live`/previous. `reading` is as for `prepare`.
    """
    candidate = Run.load(new)
    if candidate.root.resolve() == locate(live).resolve():
        raise InputError(f"NEW and LIVE are both {candidate.root}. Make NEW with `update --out`.")
    if locate(live).is_file():
        raise InputError(f"LIVE must be a run's folder, and {live} is a file.")
    log = read_later(candidate, on, **reading)
    with ExitStack() as stack:
        folder = RunFolder(live, stack)
        current = folder.existing()
        result: dict[str, Any] = {"live": str(folder.folder.root), "promoted": True}
        if current and current.record["files"] == candidate.record["files"]:
            return result | {"reason": "The new run is live already."}
        result |= _judge(candidate, current, log, device, reading.get("threads"))
        if result["promoted"]:
            files = folder.adopt_files(candidate)  # first, since this refuses a damaged run
            with atomic(folder.folder.root / LIVE) as marker:
                marker.touch()
            if current:
                RunFolder(current.root / PREVIOUS, stack).copy_run(current)
            folder.replace(candidate.record, files)
    return result


def rollback(live: Run | str | os.PathLike[str]) -> Run:
    """Serve again the run that the last `promote` replaced."""
    root = locate(live).absolute()
    if not (root / PREVIOUS / RUN_RECORD).is_file():
        raise InputError(f"{root} has no previous run: `gsla4rec promote` has replaced none there.")
    with ExitStack() as stack:
        return RunFolder(root, stack).copy_run(Run.load(root / PREVIOUS))


def _judge(
    candidate: Run, current: Run | None, log: Log, device: str, threads: int | None
) -> dict[str, Any]:
    runs = [candidate, current] if current else [candidate]
    (report, ours), *others = assess_on(runs, log, CUTOFFS, device, threads)
    result = {key: report[key] for key in ("samples", "sessions", "notes")}
    result["metrics"] = {"new": report["metrics"]}
    if not others:
        return result | {"reason": "There was no live run, so the new run is live now."}
    [(live_report, theirs)] = others
    if (known := (theirs.targets > 0).mean()) < LEAST_KNOWN:
        raise InputError(
            f"The live run knows the item of only {known:.1%} of these clicks, so it stays. Check "
            "that the log spells its ids as before. If they have changed for good, move the live "
            "run away first."
        )
    new, old = (gains(outcomes.ranks[MODEL], CUTOFFS)[MEASURE] for outcomes in (ours, theirs))
    test = Bootstrap(ours.session_ids).paired_test(new - old)
    is_worse = test["difference"] < 0 and test["p_value"] < SIGNIFICANCE
    verdict = "is significantly worse, so the live run stays" if is_worse else "is live now"
    figures = f"{MEASURE} {new.mean():.2f} against {old.mean():.2f}, p = {test['p_value']:.4f}"
    return result | {
        "promoted": not is_worse,
        "reason": f"The new run {verdict}: {figures}.",
        "metrics": result["metrics"] | {"live": live_report["metrics"]},
        "lead": {"measure": MEASURE} | test,
    }
