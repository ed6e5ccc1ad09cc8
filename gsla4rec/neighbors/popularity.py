"""How much, and how lately, each item was clicked in a history."""

import numpy as np

from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.jit import kernel
from gsla4rec.tables.ragged import Ragged
from gsla4rec.tables.signals import POPULARITY

CLICKS, SESSIONS, FRESH, _, _, FIRST, LAST, BEGINNINGS, ENDINGS, LENGTH = range(len(POPULARITY))


def measure_popularity(history: History) -> dict[str, np.ndarray]:
    """The columns of `popularity`, one entry per item."""
    figures = _sum_up(history.clicks, history.freshness, history.n_items)[1:]
    sessions = figures[:, SESSIONS]
    figures[:, LENGTH] = np.exp(figures[:, LENGTH] / sessions.clip(min=1)) * (sessions > 0)
    columns = dict(zip(POPULARITY, figures.T.astype(np.float32, order="C"), strict=True))
    return {"item_id": np.arange(1, history.n_items + 1, dtype=np.int32)} | columns


@kernel
def _sum_up(clicks: Ragged, freshness: np.ndarray, n_items: int) -> np.ndarray:
    """[item, column], with the logarithms of the sessions' lengths still summed."""
    figures = np.zeros((n_items + 1, len(POPULARITY)))
    for session in range(len(freshness) - 1, -1, -1):
        start, end = clicks.offsets[session], clicks.offsets[session + 1]
        share_since, log_length = 1 - session / len(freshness), np.log(end - start)
        figures[clicks.values[start], BEGINNINGS] += 1
        figures[clicks.values[end - 1], ENDINGS] += 1
        for at in range(start, end):
            item = clicks.values[at]
            figures[item, CLICKS] += 1
            if figures[item, FIRST] == share_since:  # a repeat within the session
                continue
            if not figures[item, SESSIONS]:
                figures[item, LAST] = share_since
            figures[item, FIRST] = share_since
            figures[item, SESSIONS] += 1
            figures[item, LENGTH] += log_length
            for half_life in range(freshness.shape[1]):
                figures[item, FRESH + half_life] += freshness[session, half_life]
    return figures
