"""Each item's share of the clicks, for the lists that are the same for every session."""

import numpy as np

from gsla4rec.ranking.counts import HALF_LIVES, Counts
from gsla4rec.tables.signals import POPULARITY


def overall_shares(popularity: np.ndarray) -> np.ndarray:
    """By item id, over the whole history."""
    clicks = popularity[POPULARITY.index("clicks")].astype(np.float64)
    return clicks / clicks.sum()


def recent_shares(popularity: np.ndarray, counts: Counts) -> np.ndarray:
    """By item id, with each click decayed by its age. The overall share breaks ties."""
    half_life, overall = counts.facts.for_popularity, overall_shares(popularity)
    clicked = np.unique(counts.popular(half_life, None))
    shares = np.pad(1e-6 * overall, (0, max(clicked.max(initial=0) + 1 - len(overall), 0)))
    shares[clicked] += counts.shares(clicked)[:, half_life]
    return shares


def fallback_shares(popularity: np.ndarray, counts: Counts | None) -> np.ndarray:
    """For a session with no known item: the recent shares, unless popularity hardly changes."""
    if counts is None:
        return overall_shares(popularity)
    does_change = counts.facts.latest and counts.facts.for_popularity < len(HALF_LIVES) - 1
    is_recent = does_change or counts.observed
    return recent_shares(popularity, counts) if is_recent else overall_shares(popularity)
