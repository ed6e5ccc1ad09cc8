"""Scores another tool's predictions on a prepared folder. A tie or a gap counts against it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from gsla4rec.common.errors import InputError
from gsla4rec.evaluation.outcomes import MODEL, Outcomes
from gsla4rec.evaluation.predictions_file import Predictions
from gsla4rec.evaluation.samples import positions, rank_samples, read_columns
from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.held_out import read_items


def score_predictions(
    predictions: Predictions, artifacts: Artifacts, split: str, deepest: int
) -> tuple[Outcomes, list[str]]:
    """The outcomes, the baselines' among them, and a note on each shortfall of the predictions."""
    lists = _numbered(predictions.table["session"]) << 32 | predictions.table["length"].to_numpy()
    _refuse_duplicates(predictions, lists)
    effective = _effective_ranks(predictions, lists)
    outcomes = rank_samples(None, artifacts, split, deepest)
    samples = _samples(predictions, artifacts, split, outcomes)
    vocabulary, n_samples = read_items(artifacts), int(outcomes.is_known.sum())
    items = positions(predictions.table["item"], vocabulary) + 1
    is_asked, is_known = samples >= 0, items > 0
    for kind, found in (("sample", is_asked), ("item", is_known)):
        if not found.any():
            raise InputError(
                f"No row of {predictions.name} names any {kind} of the {split} split of "
                f"{artifacts.root}. Give raw ids, as in the log, and check --split, --data and "
                f"scored.{split}."
            )

    counted = is_asked & is_known
    is_hit = counted & (items == outcomes.targets[samples])
    ranks = np.full(n_samples, deepest + 1)
    ranks[samples[is_hit]] = effective[is_hit]
    best_ranks = np.full(len(vocabulary), deepest + 1)
    np.minimum.at(best_ranks, items[counted] - 1, effective[counted])
    listed = np.bincount(samples[is_asked], minlength=n_samples)
    shortfalls = {
        "Samples with no prediction, which count as misses": listed == 0,
        f"Samples with fewer than {deepest:,} items": (listed > 0) & (listed < deepest),
        f"Rows for no scored {split} sample, which are left out": ~is_asked,
        "Rows of unknown items, which keep their ranks": is_asked & ~is_known,
    }
    notes = [f"{what}: {it.sum():,} of {len(it):,}." for what, it in shortfalls.items() if it.any()]
    # Cold samples are in no table that another tool reads, so they get the list that a run gives.
    ranks = np.append(ranks, outcomes.ranks.get(MODEL, ranks[:0]))
    best_ranks = np.minimum(best_ranks, outcomes.best_ranks.get(MODEL, best_ranks))
    scored = replace(
        outcomes,
        ranks=outcomes.ranks | {MODEL: ranks},
        best_ranks=outcomes.best_ranks | {MODEL: best_ranks},
    )
    return scored, notes


def _refuse_duplicates(predictions: Predictions, lists: np.ndarray) -> None:
    items = _numbered(predictions.table["item"])
    order = np.lexsort((items, lists))
    repeats = order[1:][(np.diff(lists[order]) == 0) & (np.diff(items[order]) == 0)]
    if len(repeats):
        predictions.refuse(int(repeats.min()), "this sample lists the item twice. Keep one row.")


def _effective_ranks(predictions: Predictions, lists: np.ndarray) -> np.ndarray:
    """Each row's rank in its list: behind all that tie with it, and never above the given."""
    table = predictions.table
    ranks = table["rank"].to_numpy() if "rank" in table.column_names else np.zeros_like(lists)
    scores = table["score"].to_numpy() if "score" in table.column_names else -ranks
    order = np.lexsort((-scores, ranks, lists))
    lists, ranks, scores = lists[order], ranks[order], scores[order]
    is_same_list = lists[1:] == lists[:-1]
    if len(rising := order[1:][is_same_list & (scores[1:] > scores[:-1])]):
        predictions.refuse(
            int(rising.min()), "a better rank has a lower score. The best score is the highest."
        )
    is_tied = (scores[1:] == scores[:-1]) | ((ranks[1:] == ranks[:-1]) & (ranks[1:] > 0))
    tie_ends = np.flatnonzero(np.append(~(is_same_list & is_tied), True))
    last_tied = tie_ends[np.searchsorted(tie_ends, np.arange(len(order)))]
    effective = np.empty_like(order)
    effective[order] = np.maximum(last_tied - np.searchsorted(lists, lists) + 1, ranks[last_tied])
    return effective


def _samples(
    predictions: Predictions, artifacts: Artifacts, split: str, outcomes: Outcomes
) -> np.ndarray:
    """The sample that each row is for, or −1."""
    sessions = read_columns(artifacts, "sessions", split, "session_id", "session")
    session_ids = np.append(sessions["session_id"].to_numpy().astype(np.int64), -1)
    named = session_ids[positions(predictions.table["session"], sessions["session"])]
    return positions(
        pa.array(named << 32 | predictions.table["length"].to_numpy()),
        pa.array((outcomes.session_ids << 32 | outcomes.lengths)[outcomes.is_known]),
    )


def _numbered(ids: pa.ChunkedArray) -> np.ndarray:
    return positions(ids, ids.unique())
