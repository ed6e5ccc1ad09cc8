"""From each sample's outcome to the figures of an evaluation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gsla4rec.evaluation.bootstrap import Bootstrap
from gsla4rec.evaluation.outcomes import MODEL, NETWORK, Outcomes
from gsla4rec.ranking.order import gains, means

LENGTH_BANDS = {"1-6": (1, 6), "7-12": (7, 12), "over 12": (13, math.inf)}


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

    def within(groups: dict[str, np.ndarray]) -> dict[str, Any]:
        return {
            label: {
                "samples": int(chosen.sum()),
                "metrics": means(gains(outcomes.ranks[MODEL][chosen], cutoffs)),
            }
            for label, chosen in groups.items()
            if chosen.any()
        }

    lengths, is_repeat = outcomes.lengths, outcomes.is_repeat
    bands = {band: (lo <= lengths) & (lengths <= hi) for band, (lo, hi) in LENGTH_BANDS.items()}
    return {
        "samples": len(lengths),
        "sessions": len(np.unique(outcomes.session_ids)),
        **results(MODEL),
        "deviations": {key: bootstrap.deviation(values) for key, values in ours.items()},
        "baselines": baselines,
        "against_best_baseline": {key: tests[key] for key in ours},
        "by_length": within(bands),
        "by_target": within({"repeat": is_repeat, "new": ~is_repeat}),
    }
