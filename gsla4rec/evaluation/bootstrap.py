"""Intervals and paired tests over whole sessions."""

from typing import Any

import numpy as np

RESAMPLES = 2000
MOST_UNITS = 4096  # more sessions than this are resampled in as many groups


class Bootstrap:
    """Resamples whole sessions, since the samples of one session are far from independent."""

    def __init__(self, session_ids: np.ndarray) -> None:
        self.units = np.unique(session_ids, return_inverse=True)[1] % MOST_UNITS
        sizes = np.bincount(self.units)
        random, shape = np.random.default_rng(0), (RESAMPLES, len(sizes))
        self.weights = np.empty(shape)
        for row in self.weights:
            counts = np.bincount(random.integers(len(sizes), size=len(sizes)), minlength=len(sizes))
            row[:] = counts / (counts @ sizes)
        self.signs = np.array([-1.0, 1.0])[random.integers(2, size=shape, dtype=np.int8)]

    def interval(self, values: np.ndarray) -> list[float]:
        """The 95% interval of the mean."""
        return np.quantile(self._means(values), [0.025, 0.975]).tolist()

    def deviation(self, values: np.ndarray) -> float:
        """The standard deviation of the mean."""
        return float(self._means(values).std())

    def paired_test(self, differences: np.ndarray) -> dict[str, Any]:
        """Of one recommender's gains less another's, sample by sample."""
        return {
            "difference": float(differences.mean()),
            "interval": self.interval(differences),
            "p_value": self.p_value(differences),
        }

    def p_value(self, differences: np.ndarray) -> float:
        """Two-sided: how often swapping the two in random sessions gives as large a lead.

        Unlike resampling, this keeps its error rate however few the sessions are.
        """
        leads = np.bincount(self.units, differences)
        as_far = np.abs(self.signs @ leads) >= abs(leads.sum()) * (1 - 1e-9)
        return float((as_far.sum() + 1) / (RESAMPLES + 1))

    def _means(self, values: np.ndarray) -> np.ndarray:
        return self.weights @ np.bincount(self.units, values)
