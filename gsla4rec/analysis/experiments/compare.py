"""`compare`: runs and other tools' predictions side by side, each tested against the first."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.evaluation.bootstrap import Bootstrap
from gsla4rec.evaluation.evaluate import assess, cutoffs_with, data_of, load_subject
from gsla4rec.evaluation.outcomes import MODEL
from gsla4rec.evaluation.samples import fingerprint, require_samples
from gsla4rec.ranking.order import gains
from gsla4rec.serving.evaluate import assess_later
from gsla4rec.tables.artifacts import Artifacts, Data, loaded
from gsla4rec.tables.held_out import count_scored
from gsla4rec.training.run import Run


def compare(
    *runs: Any,
    split: str = "test",
    on: Any = None,
    k: int | Iterable[int] = (),
    data: Data | None = None,
    device: str = "auto",
    threads: int | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """The accuracy of each run or set of predictions, and its lead over the first.

    Predictions are scored on `data`, or else on the first run's prepared folder. `data` also
    stands in for a run's folder that has moved. With `on`, a later log, runs are scored on those
    of its clicks that none of them has learnt.
    """
    if len(runs) < 2:
        raise InputError("Give at least two runs or predictions files. For one, use evaluate.")
    cutoffs, subjects = cutoffs_with(k), [load_subject(run) for run in runs]
    names = [
        os.fspath(run) if isinstance(run, str | os.PathLike) else f"frame {number}"
        for number, run in enumerate(runs, 1)
    ]
    assessed = assess_later(subjects, on, split, data, cutoffs, device, threads, reading)
    if not assessed:
        own = (subject.artifacts() for subject in subjects if isinstance(subject, Run))
        data = loaded(data) if data else next(own, None)
        folders = [_folder(subject, data) for subject in subjects]
        _require_same_samples(dict(zip(names, folders, strict=True)), split)
        assessed = [
            assess(subject, folder, split, cutoffs, device, threads)
            for subject, folder in zip(subjects, folders, strict=True)
        ]
    first_report, first = assessed[0]
    bootstrap, reference = Bootstrap(first.session_ids), gains(first.ranks[MODEL], cutoffs)
    rows = []
    for name, (report, outcomes) in zip(names, assessed, strict=True):
        row = {key: report[key] for key in ("metrics", "intervals", "by_length", "notes")}
        if outcomes is not first:
            theirs = gains(outcomes.ranks[MODEL], cutoffs)
            row["lead"] = {m: bootstrap.paired_test(theirs[m] - reference[m]) for m in theirs}
        rows.append({"name": name} | row)
    return {key: first_report[key] for key in ("split", "samples", "sessions")} | {"runs": rows}


def _require_same_samples(folders: dict[str, Artifacts], split: str) -> None:
    (first_name, first), samples_of = next(iter(folders.items())), cache(fingerprint)
    for name, folder in folders.items():
        require_samples(folder, split)
        if folder.root != first.root and samples_of(folder, split) != samples_of(first, split):
            counts = (f"{count_scored(one, split):,}" for one in (first, folder))
            raise InputError(
                f"{first_name} and {name} have different {split} samples ({' and '.join(counts)}), "
                "so they cannot be paired. Prepare both from one log, with the same clean.*, "
                "split.* and scored.* settings."
            )


def _folder(subject: Any, data: Data | None) -> Artifacts:
    """A run's own folder where it has one, since runs may differ in their neighbours."""
    with suppress(InputError):
        return data_of(subject, None)
    return data_of(subject, data)
