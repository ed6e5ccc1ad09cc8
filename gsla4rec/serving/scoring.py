"""Scores runs on a later log, through the code that serves them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import track
from gsla4rec.evaluation.evaluate import make_report
from gsla4rec.evaluation.outcomes import Outcomes, Samples, Scorer
from gsla4rec.model.batch import Queries
from gsla4rec.model.device import choose_device, torch_threads
from gsla4rec.serving.live import LiveModel
from gsla4rec.serving.logs import Log, clean_clicks, read_log
from gsla4rec.serving.periods import TIME
from gsla4rec.serving.samples import Encoded
from gsla4rec.tables.signals import GROUP_SAMPLES
from gsla4rec.training.run import Run


def read_later(run: Run, sources: Any, **reading: Any) -> Log:
    """The log, read and cleaned as the run's own was."""
    log = read_log(run, sources, **reading)
    log = replace(log, clicks=clean_clicks(log.clicks, run)[0])
    if log.clicks["session"].is_first_distinct().all():
        raise InputError("The log has no session of two clicks, so there is nothing to predict.")
    return log


def assess_on(
    runs: Sequence[Run], log: Log, cutoffs: Sequence[int], device: str, threads: int | None
) -> list[tuple[dict[str, Any], Outcomes]]:
    """Each run's report and outcomes, on the clicks that none of them has learnt."""
    models = [LiveModel(run, choose_device(device)) for run in runs]
    is_sample = ~log.clicks["session"].is_first_distinct().to_numpy()
    is_learnt = np.any([_is_learnt(log, model, is_sample) for model in models], 0) & is_sample
    targets, assessed = np.flatnonzero(is_sample & ~is_learnt), []
    if not len(targets):
        raise InputError("Each click of this log was learnt by one of the runs. Give a later log.")
    with torch_threads(threads):
        for model in models:
            outcomes = score_clicks(model, log.clicks, targets, cutoffs[-1])
            notes = list(_notes(outcomes, int(is_learnt.sum())))
            report = make_report(outcomes, cutoffs, "later", notes)
            unseen = ~log.clicks["item"].is_in(pl.Series(model.vocabulary.column).implode())
            assessed.append(
                (report | {"unseen_click_share": 100 * unseen.to_numpy().mean()}, outcomes)
            )
    return assessed


def score_clicks(
    model: LiveModel, clicks: pl.DataFrame, targets: np.ndarray, deepest: int
) -> Outcomes:
    """Rank the clicks numbered `targets`, each from the clicks before it in its session."""
    encoded = Encoded.of(clicks, model.vocabulary)
    scorer = Scorer(model.ranker, model.ranker.popularity, model.history_counts, deepest)

    def samples(at: np.ndarray) -> Samples:
        return Samples(encoded.rows[at], encoded.lengths[at], encoded.items[at], encoded.times[at])

    def load(at: np.ndarray) -> tuple[Samples, Queries]:
        return samples(at), model.queries(encoded.before(at, model.settings.prefixes.max_length))

    is_ranked = encoded.can_be_ranked[targets]
    ranked = targets[is_ranked]
    groups = [ranked[at : at + GROUP_SAMPLES] for at in range(0, len(ranked), GROUP_SAMPLES)]
    scorer.rank(load, track(groups, "evaluate", len(groups)))
    scorer.rank_cold(samples(targets[~is_ranked]))
    return scorer.outcomes().in_order()  # which is then the same for every run


def _is_learnt(log: Log, model: LiveModel, is_sample: np.ndarray) -> np.ndarray:
    """For each click, whether the run has read it. A log of little else is refused."""
    run, latest, held = model.run, model.history_counts.facts.latest, log.held_by(model.run)
    if log.is_timed and latest:
        # Where sessions or items may go by other names, only the time can show that a click is new.
        until = (run.clicks["window_start"] or 0) - 1 if log.is_read_like(run) else latest
        is_learnt = log.rows_in(held).is_not_null() | log.clicks.select(until >= TIME).to_series()
    else:
        untimed = replace(log, clicks=log.clicks.with_columns(time=0))
        rows = log.clicks.select("session", row=untimed.rows_in(held.with_columns(time=0)))
        # Another session of the same id may share one item by chance.
        is_held = pl.col("row").is_not_null() & (pl.count("row").over("session") > 1)
        is_learnt = rows.select(is_held).to_series()
    share = is_learnt.to_numpy()[is_sample].mean()
    # Unless each click can be matched, the rest may be just those that its cleaning left out.
    is_exact = run.clicks["has_dropped"] and log.is_read_like(run)
    if share == 1 or (share > 0.5 and not is_exact):
        raise InputError(
            f"{run.root} was trained on {share:.0%} of these clicks, so they cannot show how "
            "accurate it is. Give a later log."
        )
    return is_learnt.to_numpy()


def _notes(outcomes: Outcomes, learnt: int) -> Iterator[str]:
    if learnt:
        yield f"{learnt:,} clicks that were trained on are left out."
    if outcomes.ages is not None and (share := (outcomes.ages < 0).mean()) > 0.25:
        yield (
            f"{share:.0%} of these clicks are older than the run's latest. It knows what came "
            "after them, which a live model would not."
        )
