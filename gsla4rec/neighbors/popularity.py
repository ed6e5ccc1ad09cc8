"""How much, and how lately, each item was clicked in a history."""

import numpy as np

from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.jit import kernel
from gsla4rec.tables.ragged import Ragged
from gsla4rec.tables.signals import POPULARITY

CLICKS, SESSIONS, FRESH, _, _, FIRST, LAST, BEGINNINGS, ENDINGS, LENGTH = range(len(POPULARITY))


def measure_popularity(history: History) -> dict[str, np.ndarray]:
    """The columns of `popularity`, one entry per item."""
    sums = _sum_up(history.clicks, history.freshness, history.n_items)[1:]
    sessions = sums[:, SESSIONS]
    sums[:, LENGTH] = np.exp(sums[:, LENGTH] / sessions.clip(min=1)) * (sessions > 0)
    columns = dict(zip(POPULARITY, sums.T.astype(np.float32, order="C"), strict=True))
    return {"item_id": np.arange(1, history.n_items + 1, dtype=np.int32)} | columns


@kernel
def _sum_up(clicks: Ragged, freshness: np.ndarray, n_items: int) -> np.ndarray:
    """[item, column] of `popularity`, but LENGTH is the sum of the sessions' log lengths."""
    sums = np.zeros((n_items + 1, len(POPULARITY)))
    for session in range(len(freshness) - 1, -1, -1):
        start, end = clicks.offsets[session], clicks.offsets[session + 1]
        share_since, log_length = 1 - session / len(freshness), np.log(end - start)
        sums[clicks.values[start], BEGINNINGS] += 1
        sums[clicks.values[end - 1], ENDINGS] += 1
        for at in range(start, end):
            item = clicks.values[at]
            sums[item, CLICKS] += 1
            if sums[item, FIRST] == share_since:  # a repeat within the session
                continue
            if not sums[item, SESSIONS]:
                sums[item, LAST] = share_since
            sums[item, FIRST] = share_since
            sums[item, SESSIONS] += 1
            sums[item, LENGTH] += log_length
            for half_life in range(freshness.shape[1]):
                sums[item, FRESH + half_life] += freshness[session, half_life]
    return sums
