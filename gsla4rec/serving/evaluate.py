"""`evaluate`: on a prepared folder's held-out split, or on a later log."""

from collections.abc import Iterable
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.evaluation.evaluate import Subject, assess, cutoffs_with, data_of, load_subject
from gsla4rec.evaluation.outcomes import Outcomes
from gsla4rec.tables.artifacts import Data
from gsla4rec.training.run import Run


def evaluate(
    run: Any,
    split: str = "test",
    *,
    on: Any = None,
    k: int | Iterable[int] = (),
    data: Data | None = None,
    device: str = "auto",
    threads: int | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """A run's accuracy in percent, at the cut-offs 10, 20 and `k`.

    `on` gives the sources of a later log, which `reading` may adjust as for `prepare`. Without it,
    `run` may also be any tool's predictions, as a file or a frame, and `data` names the prepared
    folder: for predictions, or if it is no longer where the run was trained from.
    """
    cutoffs, subject = cutoffs_with(k), load_subject(run)
    if later := assess_later([subject], on, split, data, cutoffs, device, threads, reading):
        return later[0][0]
    return assess(subject, data_of(subject, data), split, cutoffs, device, threads)[0]


def assess_later(
    subjects: list[Subject],
    on: Any,
    split: str,
    data: Data | None,
    cutoffs: list[int],
    device: str,
    threads: int | None,
    reading: dict[str, Any],
) -> list[tuple[dict[str, Any], Outcomes]]:
    """Each run's report and outcomes on the log `on`, or nothing if there is no such log."""
    if on is None or (isinstance(on, list | tuple) and not on):
        if given := [key for key, value in reading.items() if value]:
            raise InputError(f"--{given[0].replace('settings', 'set')} goes with --on.")
        return []
    runs = [subject for subject in subjects if isinstance(subject, Run)]
    if len(runs) < len(subjects) or data or split != "test":
        raise InputError("--on scores runs on a log of its own: no predictions, --data or --split.")
    from gsla4rec.serving.scoring import assess_on, read_later  # a GPU host may lack Polars

    log = read_later(runs[0], on, threads=threads, **reading)
    return assess_on(runs, log, cutoffs, device, threads)
