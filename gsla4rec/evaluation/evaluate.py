"""Ranks every held-out sample over the full catalogue, beside the baselines."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gsla4rec.common.errors import InputError
from gsla4rec.evaluation.baselines import DECAYED, RECENT
from gsla4rec.evaluation.outcomes import Outcomes
from gsla4rec.evaluation.predictions import score_predictions
from gsla4rec.evaluation.predictions_file import Predictions, is_predictions_name
from gsla4rec.evaluation.samples import count_samples, rank_samples, require_samples
from gsla4rec.evaluation.summary import summarize
from gsla4rec.model.device import choose_device, torch_threads
from gsla4rec.ranking.ranker import Ranker
from gsla4rec.storage.urls import locate
from gsla4rec.tables.artifacts import Artifacts, Data, loaded
from gsla4rec.tables.signals import GROUP_SAMPLES
from gsla4rec.training.run import Run

CUTOFFS = (10, 20)
LARGEST_CUTOFF = 10_000
FEWEST_SESSIONS = 30  # for resampling to be trusted

type Subject = Run | Predictions


def cutoffs_with(k: int | Iterable[int]) -> list[int]:
    cutoffs = sorted({*CUTOFFS, *map(int, k if isinstance(k, Iterable) else [k])})
    if not 1 <= cutoffs[0] <= cutoffs[-1] <= LARGEST_CUTOFF:
        raise InputError(f"A cut-off must be from 1 to {LARGEST_CUTOFF:,}.")
    return cutoffs


def load_subject(given: Any) -> Subject:
    if isinstance(given, str | os.PathLike):
        path = locate(given)
        if path.is_dir() or not (path.is_file() or is_predictions_name(path)):
            return Run.load(path)
    return Predictions.read(given)


def data_of(subject: Subject, data: Data | None) -> Artifacts:
    if isinstance(subject, Run):
        return subject.artifacts(data)
    if data is None:
        raise InputError(f"{subject.name} holds predictions. Name the prepared folder with --data.")
    return loaded(data)


def assess(
    subject: Subject,
    artifacts: Artifacts,
    split: str,
    cutoffs: Sequence[int],
    device: str,
    threads: int | None,
) -> tuple[dict[str, Any], Outcomes]:
    """The report that `evaluate` returns, and the outcomes behind it."""
    require_samples(artifacts, split)
    with torch_threads(threads):
        if isinstance(subject, Run):
            ranker = subject.ranker(choose_device(device), split)
            outcomes = rank_samples(ranker, artifacts, split, cutoffs[-1])
            notes = _run_notes(subject, split, ranker)
        else:
            outcomes, notes = score_predictions(subject, artifacts, split, cutoffs[-1])
    if (scored := len(outcomes.targets)) < (total := count_samples(artifacts, split)):
        notes.append(
            f"These are {scored:,} of the {total:,} samples, in evenly spaced periods. "
            f"The intervals are for those periods. To score all, prepare with "
            f"--set scored.{split}=null."
        )
    unseen = 100 * artifacts.manifest["unseen_test_share"]
    if unseen and split == "test" and "cold_samples" not in artifacts.tables:
        notes.append(
            f"{unseen:.1f}% of the test clicks are on items never seen before, and are left out. "
            "They count as misses with --on, and in a raw log that this release has prepared."
        )
    report = make_report(outcomes, cutoffs, split, notes)
    return report | ({"unseen_click_share": unseen} if split == "test" else {}), outcomes


def make_report(
    outcomes: Outcomes, cutoffs: Sequence[int], split: str, notes: list[str]
) -> dict[str, Any]:
    report = {"split": split} | summarize(outcomes, cutoffs)
    return report | {"notes": [*notes, *_defeats(report), *_session_notes(outcomes.session_ids)]}


def _defeats(report: dict[str, Any]) -> Iterator[str]:
    for measure in ("P@20", "MRR@20"):
        test, ours = report["against_best_baseline"][measure], report["metrics"][measure]
        if test["difference"] < 0:
            is_fresher = test["baseline"] in (RECENT, DECAYED)
            yield (
                f"The baseline '{test['baseline']}' beats the model in {measure}: "
                f"{ours - test['difference']:.2f} against {ours:.2f} (p = {test['p_value']:.4f})."
                + " `gsla4rec update` gives a run newer clicks."
                * is_fresher
            )


def _run_notes(run: Run, split: str, ranker: Ranker) -> list[str]:
    if run.settings.model.rescorer and not ranker.rescorer:
        return ["There was too little validation data for a re-scorer: this is the network alone."]
    if split == "valid" and ranker.rescorer and not ranker.is_cross_fitted:  # before format 4
        fitted = run.record["training"]["rescorer_samples"]
        return [f"The re-scorer was fitted on {fitted:,} of these samples, which flatters it."]
    return []


def _session_notes(session_ids: np.ndarray) -> Iterator[str]:
    sizes = np.unique(session_ids, return_counts=True)[1]
    if (most := sizes.max()) >= max(GROUP_SAMPLES, len(session_ids) / 20):
        yield (
            f"One session gives {most:,} of the {len(session_ids):,} samples. "
            "If it is a robot's, drop it with clean.max_session_length."
        )
    if len(sizes) < FEWEST_SESSIONS:
        yield f"Held-out sessions: {len(sizes)}. With so few, the intervals are too narrow."
