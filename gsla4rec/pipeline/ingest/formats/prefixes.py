"""Rebuilds sessions from samples, each of which is a prefix followed by its target."""

from collections.abc import Sequence
from typing import Any

from gsla4rec.common.errors import InputError

type Sessions = dict[int, list[Any]]  # the index of a session's longest sample: its items


def rebuild_sessions(samples: list[list[Any]], ids: Sequence[Any] = ()) -> Sessions:
    """Samples are the prefixes of each session in turn, either way round, or else sessions."""
    if not (lengths := list(map(len, samples))):
        return {}
    has_ids = len(set(ids)) < len(ids)  # some files number the samples instead
    ids = ids if has_ids else [None] * len(samples)
    # Prefixes may be cut to a greatest length. Two clicks alone are too little to tell.
    window = max(lengths) if has_ids or max(lengths) > 2 else 0
    indices = range(len(samples))
    chained = min((_chain(samples, ids, way, window) for way in (indices, indices[::-1])), key=len)
    shortest = min(lengths)
    longer = [sample for sample in samples if len(sample) > shortest]
    if has_ids or len(samples) - len(chained) > len(longer or samples) / 2:
        sessions = dict(sorted(chained.items()))
    else:
        sessions = dict(enumerate(samples))
    known = set(map(tuple, samples))
    if len(samples) - len(sessions) < len(longer) / 2 and (
        sum(tuple(sample[:-1]) in known for sample in longer) > 0.8 * len(longer)
    ):
        raise InputError(
            "Its samples are prefixes of sessions, but not of each session in turn, so the "
            "sessions cannot be rebuilt. Use the file of whole sessions, often all_train_seq.txt."
        )
    return sessions


def _chain(samples: list[list[Any]], ids: Sequence[Any], order: range, window: int) -> Sessions:
    """Joins each sample to the one before it in `order`, if it adds one item to that."""
    sessions: Sessions = {}
    before = None
    for index in order:
        *prefix, target = sample = samples[index]
        session = sessions[before] if before is not None and ids[before] == ids[index] else None
        if session and prefix == (session[-len(prefix) :] if len(sample) == window else session):
            sessions.popitem()
            session.append(target)
            sessions[index] = session
        else:
            sessions[index] = list(sample)
        before = index
    return sessions
