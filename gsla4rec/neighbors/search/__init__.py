"""Exact top-N search for the earlier sessions most similar to a prefix.

Searching by postings needs the smaller index, but its cost for a prefix grows with the log. So in
a large log the short sessions are searched by pairs of items, and only the long ones, whose pairs
are too many to store, by postings. The result is the same wherever that line is.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gsla4rec.neighbors.history import Arrays, History
from gsla4rec.neighbors.jit import borrowing_kernel
from gsla4rec.neighbors.search.levels import Found, Output
from gsla4rec.neighbors.search.pairs import LARGEST_SIZE, pair_index, search_by_pairs
from gsla4rec.neighbors.search.postings import posting_index, search_by_postings
from gsla4rec.settings.samples import Neighbors
from gsla4rec.tables.ragged import Ragged

PAIRS_FROM = 700  # postings of the mean click's item, from which a pair index repays its cost
MOST_ENTRIES = 3  # of 8 bytes in that index, for each distinct item of a session


def search_neighbors(
    history: History, prefixes: Ragged, before: np.ndarray, settings: Neighbors
) -> Found:
    """The neighbours of each prefix among the sessions with an id below its `before`."""
    if not (paired := _largest_paired(history)):
        return search_by_postings(history, prefixes, before, settings).found()
    by_overlap = settings.rank_by == "overlap"  # then the threshold applies to the merged top N
    each = replace(settings, threshold=0.0) if by_overlap else settings
    short = search_by_pairs(history, prefixes, before, each, paired)
    ids, rest = _longer_sessions(history, paired)
    long = search_by_postings(rest, prefixes, np.searchsorted(ids, before), each)
    merged = Output.empty(len(before), settings.top)
    _merge(short, long, ids, (settings.top, settings.threshold, by_overlap), merged)
    return merged.found()


def build_search_index(history: History, settings: Neighbors) -> None:
    """Put all that `search_neighbors` will read into the history's cache."""
    if paired := _largest_paired(history):
        pair_index(history, settings, paired)
        history = _longer_sessions(history, paired)[1]
    posting_index(history, settings)


def _largest_paired(history: History) -> int:
    """Sessions with up to this many distinct items are searched by pairs."""

    def choose() -> Iterator[Arrays]:
        frequencies, sizes = history.frequencies, np.arange(LARGEST_SIZE + 1)
        sessions = np.bincount(history.sizes, minlength=len(sizes))[: len(sizes)]
        entries = 1 + np.cumsum(sessions * sizes * (sizes - 1) / 2) / frequencies.sum()
        is_worthwhile = np.average(frequencies, weights=frequencies) >= PAIRS_FROM
        yield {"size": sizes[entries <= MOST_ENTRIES][-1:] * is_worthwhile}

    return int(history.arrays("paired", choose)["size"][0])


def _longer_sessions(history: History, size: int) -> tuple[np.ndarray, History]:
    """The ids of the sessions with over `size` distinct items, and those alone as a history."""

    def select() -> Iterator[Arrays]:
        ids = np.flatnonzero(history.sizes > size)
        clicks = history.clicks.take(ids)
        yield {"ids": ids, "offsets": clicks.offsets, "items": clicks.values}

    long = history.arrays("long", select)
    if "long" not in history.subsets:  # kept, for its pool of buffers
        clicks = Ragged(long["offsets"], long["items"])
        history.subsets["long"] = replace(history, clicks=clicks, namespace="among_long_")
    return long["ids"], history.subsets["long"]


@borrowing_kernel
def _merge(
    short: Output, long: Output, long_ids: np.ndarray, rules: tuple[int, float, bool], out: Output
) -> None:
    """Merge each prefix's two ranked lists. `long_ids` maps the ids in `long` to the history's."""
    (top, threshold, by_overlap), written = rules, 0
    for row in range(len(out.offsets) - 1):
        in_short, short_end = short.offsets[row], short.offsets[row + 1]
        in_long, long_end = long.offsets[row], long.offsets[row + 1]
        for _ in range(min(top, short_end - in_short + long_end - in_long)):
            takes_long = in_short == short_end
            if in_short < short_end and in_long < long_end:
                lead = long.jaccards[in_long] - short.jaccards[in_short]
                if by_overlap:
                    lead = long.overlaps[in_long] - short.overlaps[in_short]
                is_later = long_ids[long.ids[in_long]] > short.ids[in_short]
                takes_long = lead > 0 or (lead == 0 and is_later)
            source, at = (long, in_long) if takes_long else (short, in_short)
            out.ids[written] = long_ids[source.ids[at]] if takes_long else source.ids[at]
            out.overlaps[written], out.jaccards[written] = source.overlaps[at], source.jaccards[at]
            written += out.jaccards[written] >= threshold
            in_short, in_long = in_short + (not takes_long), in_long + takes_long
        out.offsets[row + 1] = written
