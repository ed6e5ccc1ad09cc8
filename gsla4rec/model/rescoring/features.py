"""What the re-scorer knows about each candidate.

No feature is handed a target. They see the prefix, and the sessions before the sample's split.
A stored re-scorer names the features that it reads, so a name never changes its meaning.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.artifacts import Part
from gsla4rec.model.rescoring.shortlist import Shortlist
from gsla4rec.ragged import Ragged
from gsla4rec.signals import POPULARITY, SIGNALS

LAST_CLICKS = 8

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

Features = dict[str, Tensor]  # each [C]


class Items(NamedTuple):
    """By item id."""

    vectors: Tensor
    norms: Tensor  # of the rows before they are made unit: it grows as training pulls a row about
    popularity: Tensor  # [len(POPULARITY), n_items + 1]
    contexts: Tensor
    focus: Tensor  # the length of each context: high when an item keeps one kind of company


def item_contexts(vectors: Tensor, popularity: Tensor, sessions: Sequence[Part]) -> Tensor:
    """For each item, the mean vector of the sessions around its clicks, shrunk if they are few.

    It places a rare or new item, which training has hardly moved, by the company it keeps.
    """
    totals, table = torch.zeros(vectors.shape), vectors.detach().cpu()
    for part in sessions:
        for block in part.parquet().iter_batches(4096, columns=["items"]):
            clicks = Ragged.from_arrow(block["items"])
            items, starts = torch.tensor(clicks.values).long(), torch.tensor(clicks.offsets[:-1])
            means = F.embedding_bag(items, table, starts, mode="mean")
            totals.index_add_(0, items, means.index_select(0, torch.from_numpy(clicks.rows)))
    return totals / (popularity[POPULARITY.index("clicks"), :, None].cpu() + 1)


def describe(shortlist: Shortlist, items: Items, pauses: bool) -> Features:
    return (
        _from_network(shortlist, items)
        | _from_contexts(shortlist, items)
        | _from_evidence(shortlist)
        | _from_prefix(shortlist)
        | _from_revisits(shortlist)
        | _from_popularity(shortlist, items.popularity)
        | (_from_pauses(shortlist) if pauses else {})
    )


def _from_network(shortlist: Shortlist, items: Items) -> Features:
    batch, clicked, guess, vectors = (
        shortlist.batch,
        shortlist.clicked,
        shortlist.guess,
        items.vectors,
    )
    back = torch.arange(LAST_CLICKS, device=vectors.device).minimum(batch.lengths[:, None] - 1)
    is_new = shortlist.over_clicks(torch.ones_like(clicked)) == 0
    centres = [_bag(vectors, clicked, batch.first_clicks)] + [
        _bag(vectors, shortlist.items, shortlist.starts, shortlist.signals[at] * is_new)
        for at in map(SIGNALS.index, ("rare_votes", "rules"))
    ]
    latest = F.normalize(F.embedding(clicked[batch.last_clicks[:, None] - back], vectors), dim=2)
    probes = torch.cat([torch.stack([guess.sessions, *centres], 1), latest], 1)
    logits, like_prefix, like_votes, like_rules, *like_clicks = shortlist.products(vectors, probes)

    log_probs = logits - shortlist.spread(guess.log_totals)
    ranks = torch.arange(1, guess.best.items.shape[1] + 1, device=vectors.device).log()
    ranks = ranks.repeat(shortlist.n_samples)
    return {
        "log_probability": log_probs.clamp(min=-25),
        "behind_best": (log_probs - shortlist.spread(guess.best.scores[:, 0])).clamp(min=-20),
        "network_rank": torch.full_like(logits, 4.5).index_copy_(0, shortlist.of_best, ranks),
        "norm": items.norms[shortlist.items].log(),
        "like_last": like_clicks[0],
        "like_second_last": like_clicks[1],
        "like_third_last": like_clicks[2],
        "like_any_recent": torch.stack(like_clicks).amax(0),
        "like_prefix": like_prefix,
        "like_votes": like_votes,
        "like_rules": like_rules,
        "last_two_alike": shortlist.spread(torch.linalg.vecdot(latest[:, 0], latest[:, 1])),
        "last_like_prefix": shortlist.spread(torch.linalg.vecdot(latest[:, 0], centres[0])),
    }


def _from_contexts(shortlist: Shortlist, items: Items) -> Features:
    batch, clicked = shortlist.batch, items.contexts.index_select(0, shortlist.clicked)
    places, weights = (
        torch.arange(len(clicked), device=clicked.device),
        (batch.from_end + 1.0) ** -0.7,
    )
    prefix = _bag(F.normalize(clicked), places, batch.first_clicks, weights)
    last = clicked[batch.last_clicks]
    probes = torch.stack([F.normalize(shortlist.guess.sessions), F.normalize(last), prefix], 1)
    focus = items.focus[shortlist.items]
    like_session, like_last, like_prefix = shortlist.products(items.contexts, probes) / (
        focus + 1e-6
    )
    return {
        "context_like_session": like_session,
        "context_like_last": like_last,
        "context_like_prefix": like_prefix,
        "context_focus": focus,
        "last_context_focus": shortlist.spread(last.norm(dim=1)),
    }


def _from_evidence(shortlist: Shortlist) -> Features:
    signals = shortlist.signals
    floors = signals.new_tensor(list(SIGNAL_FLOORS.values()))[:, None]
    peaks = signals.new_zeros(len(SIGNALS), shortlist.n_samples)
    peaks.scatter_reduce_(1, shortlist.samples.expand_as(signals), signals, "amax")
    shares = (signals / (peaks + floors).gather(1, shortlist.samples.expand_as(signals))).sqrt_()
    names = [*SIGNALS, *(f"{name}_share" for name in SIGNALS)]
    return dict(zip(names, [*(signals / floors).add_(1).log_(), *shares], strict=True))


def _from_prefix(shortlist: Shortlist) -> Features:
    batch, clicked, over_clicks = shortlist.batch, shortlist.clicked, shortlist.over_clicks
    back, on_last = batch.from_end + 1.0, clicked == clicked[batch.last_clicks][batch.samples]
    repeats = over_clicks(torch.ones_like(back))
    of_sample = {
        "length": batch.lengths.log(),
        "distinct": shortlist.over_prefix(1 / repeats[shortlist.of_clicks]).log(),
        "last_repeats": shortlist.over_prefix(on_last).log(),
        "just_repeated": shortlist.over_prefix(on_last & (back == 2)),
    }
    return {name: shortlist.spread(values) for name, values in of_sample.items()} | {
        "repeats": repeats.log1p(),
        "recent_repeats": over_clicks(1 / back),
        "lately": over_clicks(back.rsqrt(), "amax"),
        "early": over_clicks((batch.from_start + 1.0).rsqrt(), "amax"),
        "is_last": over_clicks(back == 1),
        "is_second_last": over_clicks(back == 2),
        "came_after_last": over_clicks(on_last.roll(1) & (batch.from_start > 0)).log1p(),
        "came_before_last": over_clicks(on_last.roll(-1) & (back > 1)).log1p(),
    }


def _from_revisits(shortlist: Shortlist) -> Features:
    """How this visitor goes back to items, and where a candidate lies on that way."""
    batch, clicked, over_clicks = shortlist.batch, shortlist.clicked, shortlist.over_clicks
    place, back = batch.from_start + 1.0, batch.from_end + 1.0
    is_latest = over_clicks(place, "amax")[shortlist.of_clicks] == place
    is_revisit = over_clicks(1 / place, "amax")[shortlist.of_clicks] != 1 / place
    is_stay = (clicked == clicked.roll(1)) & (place > 1)
    is_return = is_revisit & ~is_stay
    so_far = is_latest.cumsum(0)
    items_since = so_far[batch.last_clicks][batch.samples] - so_far
    last = shortlist.of_clicks[batch.last_clicks]
    last_visit = over_clicks(place * (back > 1), "amax")[last][batch.samples]
    offset = torch.where((last_visit > 0) & (place != last_visit), place - last_visit, torch.inf)
    weights = shortlist.over_prefix(1 / back) + 1
    of_sample = {
        "stay_rate": shortlist.over_prefix(is_stay) / batch.lengths,
        "return_rate": shortlist.over_prefix(is_return) / batch.lengths,
        "recent_stay_rate": shortlist.over_prefix(is_stay / back) / weights,
        "recent_return_rate": shortlist.over_prefix(is_return / back) / weights,
        "just_returned": is_return[batch.last_clicks].float(),
    }
    return {name: shortlist.spread(values) for name, values in of_sample.items()} | {
        "returns": over_clicks(is_return).log1p(),
        "recent_returns": over_clicks(is_return / back.sqrt()),
        "items_since": over_clicks(is_latest * (items_since + 2).log()),
        "after_last_visit": over_clicks(1 / offset, "amax"),
        "before_last_visit": over_clicks(-1 / offset, "amax"),
    }


def _from_popularity(shortlist: Shortlist, popularity: Tensor) -> Features:
    floors = popularity.new_tensor(list(POPULARITY_FLOORS.values()))[:, None]

    def logs(items: Tensor) -> Features:
        rows = popularity.gather(1, items.expand(len(POPULARITY), -1))
        counts = dict(zip(POPULARITY, rows, strict=True))
        sessions = counts["sessions"] + PRIOR_SESSIONS
        return dict(zip(POPULARITY, (rows + floors).log_(), strict=True)) | {
            f"{name}_per_session": ((counts[name] + PRIOR_SESSIONS * usual) / sessions).log_()
            for name, usual in USUAL_PER_SESSION.items()
        }

    last = logs(shortlist.clicked[shortlist.batch.last_clicks])
    of_last = ("clicks", "sessions", "fresh_sessions", "session_length", "clicks_per_session")
    return logs(shortlist.items) | {
        f"last_{name}": shortlist.spread(last[name]) for name in of_last
    }


def _from_pauses(shortlist: Shortlist) -> Features:
    batch, pauses = shortlist.batch, shortlist.queries.pauses
    is_known = ~pauses.isnan() & (batch.from_start > 0)
    seconds = torch.where(is_known, pauses, 0).clamp(min=0)
    return {
        "is_timed": shortlist.spread(shortlist.over_prefix(is_known).clamp(max=1)),
        "last_pause": shortlist.spread(seconds[batch.last_clicks].log1p()),
        "duration": shortlist.spread(shortlist.over_prefix(seconds).log1p()),
        "longest_stay": shortlist.over_clicks(seconds.log1p().roll(-1), "amax"),
    }


def _bag(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor | None = None) -> Tensor:
    """[B, d]: the direction of each sample's weighted sum of rows."""
    return F.normalize(F.embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights))
