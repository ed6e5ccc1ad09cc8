"""From each sample's outcome to the figures of an evaluation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gsla4rec.model.evaluation.metrics import Bootstrap, gains, means
from gsla4rec.model.evaluation.outcomes import MODEL, NETWORK, Outcomes

LENGTH_BANDS = {"1-6": (1, 6), "7-12": (7, 12), "over 12": (13, math.inf)}


def summarize(outcomes: Outcomes, cutoffs: Sequence[int]) -> dict[str, Any]:
    bootstrap = Bootstrap(outcomes.session_ids)
    earned = {name: gains(ranks, cutoffs) for name, ranks in outcomes.ranks.items()}

    def results(name: str) -> dict[str, Any]:
        coverage = {f"coverage@{k}": 100.0 * (outcomes.best_places[name] <= k) for k in cutoffs}
        return {
            "metrics": means(earned[name] | coverage),
            "intervals": {key: bootstrap.interval(values) for key, values in earned[name].items()},
        }

    def against_best_baseline(measure: str) -> dict[str, Any]:
        rivals = [name for name in earned if name not in (MODEL, NETWORK)]
        best = max(rivals, key=lambda name: earned[name][measure].mean())
        differences = earned[MODEL][measure] - earned[best][measure]
        return {"baseline": best} | bootstrap.paired_test(differences)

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
        "deviations": {key: bootstrap.deviation(values) for key, values in earned[MODEL].items()},
        "baselines": {name: results(name) for name in earned if name != MODEL},
        "against_best_baseline": {key: against_best_baseline(key) for key in earned[MODEL]},
        "by_length": within(bands),
        "by_target": within({"repeat": is_repeat, "new": ~is_repeat}),
    }
