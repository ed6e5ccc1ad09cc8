"""The re-scorer's features of each candidate.

No feature is given a target. They see the prefix, and the sessions before the sample's split.
A stored re-scorer names the features that it reads, so a name never changes its meaning.
"""

import numpy as np
import torch
import torch.nn.functional as F

from gsla4rec.ranking.shortlist import Items, Shortlist
from gsla4rec.settings.training import Model
from gsla4rec.tables.signals import POPULARITY, SIGNALS

LAST_CLICKS = 8
SHORTEST = 1e-12  # a vector of no length has no direction, and stays zero

# Counts are read on a log scale, which flattens out below a floor.
SIGNAL_FLOORS = (
    dict.fromkeys(SIGNALS, 0.003)
    | dict.fromkeys(("rules", "followed_any", "preceded_any"), 0.1)
    | dict.fromkeys(("together", "followed", "preceded", "continued"), 1.0)
)
POPULARITY_FLOORS = dict.fromkeys(POPULARITY, 0.05) | {"first_seen": 0.002, "last_seen": 0.002}
# A rate is shrunk towards its usual value, as if that had been seen in a few more sessions.
PRIOR_SESSIONS = 3
USUAL_PER_SESSION = {"clicks": 1.1, "beginnings": 0.2, "endings": 0.2, "period_sessions": 0.33}

type Features = dict[str, np.ndarray]  # each [C], in float32


def compute_features(shortlist: Shortlist, items: Items, settings: Model) -> Features:
    """Each function returns a group of features by name. A new re-scorer is fitted on them all."""
    return (
        _from_network(shortlist, items)
        | _from_contexts(shortlist, items)
        | _from_evidence(shortlist)
        | _from_prefix(shortlist)
        | _from_revisits(shortlist)
        | _from_popularity(shortlist, items.popularity)
        | (_from_pauses(shortlist) if settings.pauses else {})
    )


def _from_network(shortlist: Shortlist, items: Items) -> Features:
    """Dot products of a candidate's vector with its sample's probes: the session vector, the sums
    of the prefix's items and of two kinds of votes, and each of the last clicks."""
    prefixes, vectors = shortlist.prefixes, items.vectors
    votes = shortlist.signals[[SIGNALS.index("rare_votes"), SIGNALS.index("rules")]]
    votes[:, shortlist.of_clicks] = 0
    recent = prefixes.last_clicks[:, None] - np.arange(LAST_CLICKS)
    probes = np.empty((len(recent), 4 + LAST_CLICKS, vectors.shape[1]), np.float32)
    probes[:, 0] = shortlist.retrieved.sessions
    probes[:, 1] = _bag(vectors, prefixes.rows, prefixes.first_clicks)
    probes[:, 2] = _bag(vectors, shortlist.rows, shortlist.starts, votes[0])
    probes[:, 3] = _bag(vectors, shortlist.rows, shortlist.starts, votes[1])
    probes[:, 4:] = vectors[prefixes.rows[np.maximum(recent, prefixes.first_clicks[:, None])]]
    probes[:, 1:] = _unit(probes[:, 1:])
    products = shortlist.dot(vectors, probes)

    log_probs = products[0] - shortlist.repeat(shortlist.retrieved.log_totals)
    ranks = np.full(len(log_probs), 4.5, np.float32)  # the log of a rank past the network's best
    ranks[shortlist.of_best] = np.log1p(np.arange(len(shortlist.of_best.T)))
    best = shortlist.repeat(shortlist.retrieved.best.scores[:, 0])
    return {
        "log_probability": np.maximum(log_probs, -25),
        "behind_best": np.maximum(log_probs - best, -20),
        "network_rank": ranks,
        "norm": np.log(items.norms[shortlist.rows]),
        "like_last": products[4],
        "like_second_last": products[5],
        "like_third_last": products[6],
        "like_any_recent": products[4:].max(0),
        "like_prefix": products[1],
        "like_votes": products[2],
        "like_rules": products[3],
        "last_two_alike": shortlist.repeat(np.vecdot(probes[:, 4], probes[:, 5])),
        "last_like_prefix": shortlist.repeat(np.vecdot(probes[:, 4], probes[:, 1])),
    }


def _from_contexts(shortlist: Shortlist, items: Items) -> Features:
    prefixes, contexts, focus = shortlist.prefixes, items.contexts, items.focus[shortlist.rows]
    weights = prefixes.back**-0.7 / np.maximum(focus[shortlist.of_clicks], SHORTEST)
    probes = np.empty((len(shortlist.sizes), 3, contexts.shape[1]), np.float32)
    probes[:, 0] = shortlist.retrieved.sessions
    probes[:, 1] = contexts[shortlist.rows[shortlist.of_last]]
    probes[:, 2] = _bag(contexts, prefixes.rows, prefixes.first_clicks, weights)
    likeness = shortlist.dot(contexts, _unit(probes)) / (focus + 1e-6)
    return {
        "context_like_session": likeness[0],
        "context_like_last": likeness[1],
        "context_like_prefix": likeness[2],
        "context_focus": focus,
        "last_context_focus": shortlist.repeat(focus[shortlist.of_last]),
    }


def _from_evidence(shortlist: Shortlist) -> Features:
    signals, floors = shortlist.signals, _column(SIGNAL_FLOORS)
    highest = shortlist.repeat(np.maximum.reduceat(signals, shortlist.starts, 1) + floors)
    names = [*SIGNALS, *(f"{name}_share" for name in SIGNALS)]
    return dict(
        zip(names, [*np.log(signals / floors + 1), *np.sqrt(signals / highest)], strict=True)
    )


def _from_prefix(shortlist: Shortlist) -> Features:
    prefixes, over_clicks = shortlist.prefixes, shortlist.over_clicks
    position, back = prefixes.position, prefixes.back
    on_last, is_second_last = prefixes.clicked == prefixes.at_last(prefixes.clicked), back == 2
    repeats = over_clicks(np.ones(len(back), np.float32))
    of_sample = {
        "length": np.log(prefixes.lengths),
        "distinct": np.log(prefixes.total(1 / repeats[shortlist.of_clicks])),
        "last_repeats": np.log(repeats[shortlist.of_last]),
        "just_repeated": prefixes.total(on_last & is_second_last),
    }
    return _per_candidate(shortlist, of_sample) | {
        "repeats": np.log1p(repeats),
        "recent_repeats": over_clicks(1 / back),
        "lately": over_clicks(back**-0.5, np.maximum),
        "early": over_clicks(position**-0.5, np.maximum),
        "is_last": over_clicks(back == 1),
        "is_second_last": over_clicks(is_second_last),
        "came_after_last": np.log1p(over_clicks(np.roll(on_last, 1) & (position > 1))),
        "came_before_last": np.log1p(over_clicks(np.roll(on_last, -1) & (back > 1))),
    }


def _from_revisits(shortlist: Shortlist) -> Features:
    """How often the prefix revisits items. A stay repeats the click before; a return does not."""
    prefixes, over_clicks = shortlist.prefixes, shortlist.over_clicks
    position, back, total = prefixes.position, prefixes.back, prefixes.total
    is_latest = over_clicks(position, np.maximum)[shortlist.of_clicks] == position
    is_revisit = over_clicks(back, np.maximum)[shortlist.of_clicks] != back
    is_stay = (prefixes.clicked == np.roll(prefixes.clicked, 1)) & (position > 1)
    is_return = is_revisit & ~is_stay
    so_far = is_latest.cumsum()
    items_since = prefixes.at_last(so_far) - so_far
    last_visit = over_clicks(position * (back > 1), np.maximum)[shortlist.of_last][prefixes.samples]
    nearness = 1 / np.where(
        (last_visit > 0) & (position != last_visit), position - last_visit, np.inf
    )
    weights = total(1 / back) + 1
    of_sample = {
        "stay_rate": total(is_stay) / prefixes.lengths,
        "return_rate": total(is_return) / prefixes.lengths,
        "recent_stay_rate": total(is_stay / back) / weights,
        "recent_return_rate": total(is_return / back) / weights,
        "just_returned": is_return[prefixes.last_clicks],
    }
    return _per_candidate(shortlist, of_sample) | {
        "returns": np.log1p(over_clicks(is_return)),
        "recent_returns": over_clicks(is_return / np.sqrt(back)),
        "items_since": over_clicks(is_latest * np.log(items_since + 2)),
        "after_last_visit": over_clicks(nearness, np.maximum),
        "before_last_visit": over_clicks(-nearness, np.maximum),
    }


def _from_popularity(shortlist: Shortlist, popularity: np.ndarray) -> Features:
    counts = popularity.take(shortlist.rows, 1)
    features = dict(zip(POPULARITY, np.log(counts + _column(POPULARITY_FLOORS)), strict=True))
    sessions = counts[POPULARITY.index("sessions")] + PRIOR_SESSIONS
    for name, usual in USUAL_PER_SESSION.items():
        count = counts[POPULARITY.index(name)] + PRIOR_SESSIONS * usual
        features[f"{name}_per_session"] = np.log(count / sessions)
    of_last = ("clicks", "sessions", "fresh_sessions", "session_length", "clicks_per_session")
    return features | _per_candidate(
        shortlist, {f"last_{name}": features[name][shortlist.of_last] for name in of_last}
    )


def _from_pauses(shortlist: Shortlist) -> Features:
    prefixes = shortlist.prefixes
    is_known = ~np.isnan(prefixes.pauses) & (prefixes.position > 1)
    seconds = np.maximum(np.where(is_known, prefixes.pauses, 0), 0)
    of_sample = {
        "is_timed": prefixes.total(is_known) > 0,
        "last_pause": np.log1p(seconds[prefixes.last_clicks]),
        "duration": np.log1p(prefixes.total(seconds)),
    }
    stays = np.roll(np.log1p(seconds), -1)
    return _per_candidate(shortlist, of_sample) | {
        "longest_stay": shortlist.over_clicks(stays, np.maximum)
    }


def _per_candidate(shortlist: Shortlist, of_sample: dict[str, np.ndarray]) -> Features:
    rows = shortlist.repeat(np.array([*of_sample.values()], np.float32))
    return dict(zip(of_sample, rows, strict=True))


def _bag(
    table: np.ndarray, rows: np.ndarray, starts: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """[B, d]: each sample's weighted sum of rows."""
    wanted, vectors, offsets = map(torch.from_numpy, (rows, table, starts))
    shares = None if weights is None else torch.from_numpy(weights)
    return F.embedding_bag(wanted, vectors, offsets, mode="sum", per_sample_weights=shares).numpy()


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), SHORTEST)[..., None]


def _column(by_name: dict[str, float]) -> np.ndarray:
    return np.array([*by_name.values()], np.float32)[:, None]
