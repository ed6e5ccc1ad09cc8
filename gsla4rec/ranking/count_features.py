"""The re-scorer's candidates and features that come from counts as of a moment.

They need no vector, so they cover items that the network has never seen. A name that ends in a
number is decayed with that half-life, in clicks.
"""

import numpy as np

from gsla4rec.ranking.counts import HALF_LIVES, PACE_CLICKS, PRIOR_TRANSITIONS, Counts, Kind
from gsla4rec.ranking.features import Features
from gsla4rec.ranking.order import Scored, pair_keys
from gsla4rec.ranking.shortlist import Prefixes, Shortlist

POPULAR_CANDIDATES = {1: 30, 3: 70}  # by the half-life's index
FOLLOWER_CANDIDATES, FOLLOWER_HALF_LIFE = 30, 3
EARLIER_CLICKS = 3  # of a prefix, before its last
FLOOR = 0.1  # counts are read on a log scale, which flattens out below this
ALL, MIDDLE, LONG = slice(None), slice(2, None), slice(3, None)


def count_candidates(counts: Counts, prefixes: Prefixes) -> np.ndarray:
    """Keys of (sample, item): the most clicked lately, and the last item's followers."""
    last = prefixes.clicked[prefixes.last_clicks]
    popular = np.unique(np.concatenate([counts.popular(*it) for it in POPULAR_CANDIDATES.items()]))
    samples, items, _ = counts.followers(last, FOLLOWER_HALF_LIFE, FOLLOWER_CANDIDATES)
    return np.append(pair_keys(np.arange(len(last))[:, None], popular), pair_keys(samples, items))


def count_features(counts: Counts, shortlist: Shortlist, is_new: np.ndarray) -> Features:
    """`is_new` marks the candidates that the neighbours' history has no click on."""
    return (
        _of_items(counts, shortlist, is_new)
        | _of_pairs(counts, shortlist)
        | _of_moment(counts, len(is_new))
    )


def rule_scores(counts: Counts, last: np.ndarray) -> Scored:
    """The log-probability of likely successors to each of the `last` items, by the counts alone."""
    popular = counts.popular(counts.facts.for_popularity, FOLLOWER_CANDIDATES)
    samples, items, _ = counts.followers(last, counts.facts.for_rules, FOLLOWER_CANDIDATES)
    samples = np.append(samples, np.arange(len(last)).repeat(len(popular)))
    items = np.append(items, np.tile(popular, len(last)))
    prior = counts.shares(items)[:, [counts.facts.for_popularity]]
    chances = counts.chances(items, last[samples], prior)[:, counts.facts.for_rules]
    return Scored(samples, items, np.log(chances + 1e-12))


def _of_items(counts: Counts, shortlist: Shortlist, is_new: np.ndarray) -> Features:
    items, indices = np.unique(shortlist.items, return_inverse=True)
    clicks, arrivals, departures = (
        _log(counts.sums(kind, items)) - np.log(counts.totals + 1)
        for kind in (Kind.CLICKS, Kind.ARRIVALS, Kind.DEPARTURES)
    )
    of_item = {
        **_by_half_life("clicks", clicks, ALL),
        **_by_half_life("arrivals", arrivals, ALL),
        "departure_rate": departures[:, 3] - clicks[:, 3],
        "arrival_rate": arrivals[:, 3] - clicks[:, 3],
        "quick_trend": clicks[:, 1] - clicks[:, 2],
        "trend": clicks[:, 2] - clicks[:, 4],
        "age": np.log(counts.ages(items) + 30, dtype=np.float32),
    }
    features = dict(zip(of_item, np.array([*of_item.values()]).take(indices, 1), strict=True))
    features["is_new"] = is_new.astype(np.float32)
    of_last = ("age", "trend", "is_new", "clicks_1024", "clicks_65536")
    return features | {
        f"last_{name}": shortlist.repeat(features[name][shortlist.of_last]) for name in of_last
    }


def _of_pairs(counts: Counts, shortlist: Shortlist) -> Features:
    prefixes, items = shortlist.prefixes, shortlist.items
    last, totals = prefixes.clicked[prefixes.last_clicks], counts.totals + 1

    def for_candidates(by_sample: np.ndarray) -> np.ndarray:
        return by_sample.repeat(shortlist.sizes, 0)

    followed = counts.sums(Kind.FOLLOWED, items, for_candidates(last))
    near = counts.sums(Kind.NEAR, items, for_candidates(last))
    departures = for_candidates(counts.sums(Kind.DEPARTURES, last))
    # The share that a candidate had while the last item was being clicked, in bands of age. A pair
    # is judged against that, since both may have been far more or less popular than they are now.
    shares = _bands(counts.sums(Kind.ARRIVALS, items)) / (_bands(totals) + 1)
    expected = (_bands(departures) * shares).cumsum(1)

    def expected_near(others: np.ndarray) -> np.ndarray:
        return (for_candidates(_bands(counts.sums(Kind.CLICKS, others))) * shares).cumsum(1)

    near_earlier, expected_earlier = np.zeros_like(near), np.zeros_like(near)
    for back in range(1, min(EARLIER_CLICKS + 1, int(prefixes.lengths.max()))):
        earlier = prefixes.clicked[prefixes.last_clicks - back] * (prefixes.lengths > back)
        near_earlier += counts.sums(Kind.NEAR, items, for_candidates(earlier))
        expected_earlier += expected_near(earlier)
    chances = (followed + PRIOR_TRANSITIONS * shares[:, [2]]) / (departures + PRIOR_TRANSITIONS)
    return {
        **_by_half_life("followed", _log(followed), ALL),
        **_by_half_life("last_departures", _log(departures), MIDDLE),
        **_by_half_life("chance", np.log(chances + 1e-4), MIDDLE),
        **_by_half_life("followed_lift", _lift(followed, expected), LONG),
        **_by_half_life("near_lift", _lift(near, expected_near(last)), LONG),
        **_by_half_life("earlier_lift", _lift(near_earlier, expected_earlier), LONG),
        "near_last": _log(near[:, -2]),
        "near_earlier": _log(near_earlier[:, -2]),
    }


def _of_moment(counts: Counts, size: int) -> Features:
    """How many clicks pass before the next update, and whether any are being observed."""
    values = {"observed": np.log1p(counts.observed) / 4} | {
        f"seconds_for_{clicks}_clicks": np.log1p(span / 1e6)
        for clicks, span in zip(PACE_CLICKS, counts.facts.spans, strict=True)
    }
    return {name: np.full(size, value, np.float32) for name, value in values.items()}


def _by_half_life(name: str, values: np.ndarray, chosen: slice) -> Features:
    names = (f"{name}_{half_life}" for half_life in HALF_LIVES[chosen])
    return dict(zip(names, values.T[chosen], strict=True))


def _bands(sums: np.ndarray) -> np.ndarray:
    """What each half-life counts beyond the next shorter one."""
    return np.maximum(np.diff(sums, prepend=np.float32(0)), 0)


def _lift(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.log((found + 1) / (expected + 1))


def _log(counts: np.ndarray) -> np.ndarray:
    return np.log(counts + FLOOR)
