"""From each sample's outcome to the figures of an evaluation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gsla4rec.evaluation.bootstrap import Bootstrap
from gsla4rec.evaluation.outcomes import MODEL, NETWORK, Outcomes
from gsla4rec.ranking.order import gains, means

LENGTH_BANDS = {"1-6": (1, 6), "7-12": (7, 12), "over 12": (13, math.inf)}
# By the hours at which each ends.
AGE_BANDS = {"0-1h": 1, "1-2h": 2, "2-4h": 4, "4-8h": 8, "8-24h": 24, "1-2d": 48, "2-4d": 96}
AGE_BANDS |= {"4-8d": 192, "8-16d": 384, "16-32d": 768, "over 32d": 2**62}


def summarize(outcomes: Outcomes, cutoffs: Sequence[int]) -> dict[str, Any]:
    bootstrap = Bootstrap(outcomes.session_ids)
    ours = gains(outcomes.ranks[MODEL], cutoffs)

    def results(name: str) -> dict[str, Any]:
        # Worked out for one recommender at a time: each is several numbers for every sample.
        own = ours if name == MODEL else gains(outcomes.ranks[name], cutoffs)
        coverage = {f"coverage@{k}": 100.0 * (outcomes.best_ranks[name] <= k) for k in cutoffs}
        return {
            "metrics": means(own | coverage),
            "intervals": {key: bootstrap.interval(values) for key, values in own.items()},
        }

    baselines = {name: results(name) for name in outcomes.ranks if name != MODEL}
    others = [name for name in baselines if name != NETWORK]
    best = {key: max(others, key=lambda name: baselines[name]["metrics"][key]) for key in ours}
    tests = {}
    for name in dict.fromkeys(best.values()):
        for key, values in gains(outcomes.ranks[name], cutoffs).items():
            if best[key] == name:
                tests[key] = {"baseline": name} | bootstrap.paired_test(ours[key] - values)

    def figures(chosen: np.ndarray, name: str = MODEL) -> dict[str, Any]:
        return {"metrics": means(gains(outcomes.ranks[name][chosen], cutoffs))}

    def within(groups: dict[str, np.ndarray], beside: Sequence[str] = ()) -> dict[str, Any]:
        return {
            label: {"samples": int(chosen.sum()), **figures(chosen)}
            | ({"baselines": {name: figures(chosen, name) for name in beside}} if beside else {})
            for label, chosen in groups.items()
            if chosen.any()
        }

    lengths, is_repeat, ages = outcomes.lengths, outcomes.is_repeat, outcomes.ages
    bands = {band: (lo <= lengths) & (lengths <= hi) for band, (lo, hi) in LENGTH_BANDS.items()}
    band_of = np.digitize([] if ages is None else ages / 3600, list(AGE_BANDS.values()), True)
    return {
        "samples": len(lengths),
        "sessions": len(np.unique(outcomes.session_ids)),
        **results(MODEL),
        "deviations": {key: bootstrap.deviation(values) for key, values in ours.items()},
        "baselines": baselines,
        "against_best_baseline": {key: tests[key] for key in ours},
        **within({"known_items": outcomes.is_known}, list(baselines)),
        "by_length": within(bands),
        "by_target": within({"repeat": is_repeat, "new": ~is_repeat}),
        "by_age": within({band: band_of == at for at, band in enumerate(AGE_BANDS)}, others),
    }
