"""The accuracy of the runs and the baselines in one period."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from gsla4rec.common.progress import silenced
from gsla4rec.evaluation.evaluate import CUTOFFS
from gsla4rec.evaluation.outcomes import MODEL
from gsla4rec.ranking.order import gains, means
from gsla4rec.serving.backtesting.timeline import Period, Timeline
from gsla4rec.serving.logs import clean_clicks
from gsla4rec.serving.periods import TIME
from gsla4rec.serving.recommender import Recommender
from gsla4rec.serving.scoring import score_clicks

OBSERVING = "model, observing"


def score_period(
    models: Mapping[str, Recommender],
    timeline: Timeline,
    period: Period,
    sample: int | None,
    observe: bool,
) -> dict[str, Any]:
    """The figures of up to `sample` of the period's clicks, the same for every recommender."""
    sessions = timeline.sessions_during(period).filter(period.ends > TIME)
    clicks = clean_clicks(sessions, models[MODEL].run)[0]
    is_sample = ~pl.col("session").is_first_distinct() & (period.begins <= TIME)
    targets = clicks.select(is_sample.arg_true()).to_numpy()[:, 0].astype(np.int64)
    scored: dict[str, Any] = {"samples": len(targets), "scored": 0, "metrics": {}}
    if not len(targets):
        return scored
    random = np.random.default_rng(period.begins % 2**63)
    targets = np.sort(random.permutation(targets)[:sample])
    outcomes = {name: score_clicks(models[name], clicks, targets, CUTOFFS[-1]) for name in models}
    ranks = {name: found.ranks[MODEL] for name, found in outcomes.items()}
    if observe:
        ranks[OBSERVING] = _observing(
            models[MODEL], timeline.during(period).clicks, clicks, targets
        )
    return scored | {
        "scored": len(targets),
        "unknown_share": 100 * float(np.mean(outcomes[MODEL].targets == 0)),
        "metrics": {
            name: means(gains(own, CUTOFFS))
            for name, own in (ranks | outcomes[MODEL].ranks).items()
        },
    }


def _observing(
    model: Recommender, arriving: pl.DataFrame, clicks: pl.DataFrame, targets: np.ndarray
) -> np.ndarray:
    """Each target's rank, once every click of `arriving` that came before it has been observed."""
    arriving = arriving.select("session", "item", TIME).sort("time", maintain_order=True)
    rows, times, observed = arriving.rows(), clicks.select(TIME).to_numpy()[:, 0], 0
    firsts = clicks["session"].is_first_distinct().arg_true().to_numpy()
    ranks, k = [], CUTOFFS[-1] + 1
    for target in targets[times[targets].argsort(kind="stable")]:
        while observed < len(rows) and rows[observed][2] < times[target]:
            session, item, time = rows[observed]
            model.observe(session, item, time / 1e6)
            observed += 1
        first = firsts[firsts.searchsorted(target, "right") - 1]
        *prefix, wanted = clicks["item"][int(first) : int(target) + 1]
        with silenced():
            found = model.recommend(prefix, k, times=list(times[first:target] / 1e6))
        own = [entry["score"] for entry in found if entry["item"] == wanted]
        ranks.append(sum(entry["score"] >= own[0] for entry in found) if own else k)
    return np.array(ranks)
