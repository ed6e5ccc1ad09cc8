"""The re-scorer and then the network learn an update's clicks.

In that order the re-scorer meets them as the run would have served them: new to the network, and
with the neighbours and counts of the last update.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import torch

from gsla4rec.model.device import autocast_in, parallel_map
from gsla4rec.neighbors.graphs import build_graphs
from gsla4rec.neighbors.search import search_neighbors
from gsla4rec.ranking.counts import Counts
from gsla4rec.ranking.ranker import Ranker
from gsla4rec.serving.live import LiveModel
from gsla4rec.serving.samples import Encoded
from gsla4rec.tables.clicks import Clicks
from gsla4rec.tables.ragged import Ragged
from gsla4rec.tables.signals import GROUP_SAMPLES, POPULARITY
from gsla4rec.training.contexts import item_contexts
from gsla4rec.training.continuing import add_items, continue_network
from gsla4rec.training.rescorer_fit import FEWEST_SAMPLES, Fitted, continue_rescorer, fit_rescorer
from gsla4rec.training.rescorer_samples import MOST_SAMPLES, Replay, RescorerBatch, make_batches

ALL_UP_TO, SHARE_BEYOND = 1536, 0.1  # of the new samples, those that the re-scorer is fitted on
OBSERVED_SHARE, OBSERVED_RUN = 0.6, 64  # as many again, in runs, with the counts of their moment
FEWEST_STEPS, SMALLEST_BATCH = 24, 128
EARLIER_SHARE = 0.5  # samples from the history for each new one, so that it is not forgotten


def learn_rescorer(
    model: LiveModel, new: Encoded, targets: np.ndarray, clicks: Clicks, random: np.random.Generator
) -> Fitted:
    """`targets` number the clicks of `new` to learn. `clicks` are all that the counts lack."""
    ranker, counts, device = model.ranker, model.history_counts, model.ranker.vectors.device
    autocast, known = autocast_in(model.settings.train.precision, device), new.within(model.n_items)
    targets = targets[new.times[targets] > counts.facts.latest]  # the counts know what followed
    stale = targets[known.can_be_ranked[targets]]
    if not ranker.rescorer:
        if not model.settings.model.rescorer or len(stale) < FEWEST_SAMPLES:
            return Fitted(None)
        contexts = item_contexts(ranker.vectors, [model.history.clicks])
        model.ranker = ranker = Ranker(ranker.network, ranker.popularity, contexts)

    def batches(job: tuple[Encoded, np.ndarray, Counts]) -> list[RescorerBatch]:
        encoded, at, counts = job
        queries = model.queries(encoded.before(at, model.settings.prefixes.max_length))
        return make_batches(ranker, queries, encoded.items[at], counts)

    wanted = min(max(ALL_UP_TO, int(SHARE_BEYOND * len(stale))), len(stale), MOST_SAMPLES)
    chosen = random.choice(stale, wanted, replace=False)
    runs = _pieces(targets[new.times[targets].argsort(kind="stable")], OBSERVED_RUN)
    n_runs = min(math.ceil(OBSERVED_SHARE * wanted / OBSERVED_RUN), len(runs))
    replay = Replay(counts, clicks.take(clicks.times > counts.facts.latest))
    jobs = chain(
        ((known, at, counts) for at in _pieces(chosen, GROUP_SAMPLES)),
        (
            (new, runs[number], replay.before(new.times[runs[number][0]]))
            for number in np.sort(random.choice(len(runs), n_runs, replace=False))
        ),
    )
    made = chain.from_iterable(parallel_map(batches, jobs))
    if ranker.rescorer:
        return continue_rescorer(ranker.rescorer, made, autocast)
    return fit_rescorer(made, device, autocast)


def learn_network(
    model: LiveModel, new: Encoded, targets: np.ndarray, n_items: int, random: np.random.Generator
) -> None:
    """The network gains rows up to `n_items`, and learns `targets` among some earlier samples."""
    settings, network, history = model.settings, model.ranker.network, model.history
    add_items(network, n_items)
    if not len(targets):
        return
    offsets, items = history.clicks
    drawn = random.integers(len(items), size=int(2 * EARLIER_SHARE * len(targets)))
    sessions = offsets.searchsorted(drawn, "right") - 1
    earlier = np.flatnonzero(drawn > offsets[sessions])[: int(EARLIER_SHARE * len(targets))]
    # Each sample is a row: whether it is new, where its session starts, its target, and the
    # sessions that it may match.
    samples = np.concatenate(
        [
            np.broadcast_arrays(1, targets - new.lengths[targets], targets, history.n_sessions),
            np.broadcast_arrays(0, offsets[sessions[earlier]], drawn[earlier], sessions[earlier]),
        ],
        axis=1,
    ).T
    grown = replace(history, n_items=n_items)

    def shard(clicked: np.ndarray, rows: np.ndarray) -> pa.Table:
        _, starts, ends, before = rows.T.copy()
        starts = np.maximum(starts, ends - settings.prefixes.max_length)
        prefixes = Ragged.of_slices(clicked, starts, ends).frozen()
        found = search_neighbors(history, model.searchable(prefixes), before, settings.neighbors)
        graphs = build_graphs(grown, prefixes, found.neighbor_ids, settings.neighbors.hops)
        return pa.table(graphs.to_arrow() | {"target": clicked[ends]})

    def shards(batches: list[np.ndarray]) -> Iterator[pa.Table]:
        for rows in batches:
            sources = (items, rows[rows[:, 0] == 0]), (new.items, rows[rows[:, 0] == 1])
            yield pa.concat_tables([shard(*source) for source in sources if len(source[1])])

    assert settings.train.batch_size
    size = min(max(len(samples) // FEWEST_STEPS, SMALLEST_BATCH), settings.train.batch_size)
    batches = _pieces(random.permutation(samples), size)
    clicks = model.ranker.popularity[POPULARITY.index("clicks")]
    continue_network(
        network,
        settings.train,
        shards(batches),
        len(batches),
        np.pad(clicks, (0, n_items + 1 - len(clicks))),
        np.bincount(np.append(new.items[targets], items[drawn[earlier]]), minlength=n_items + 1),
        autocast_in(settings.train.precision, network.items.weight.device),
    )


def learn_contexts(model: LiveModel, new: Encoded) -> torch.Tensor:
    """The items' contexts, with the sessions of `new` added."""
    ranker = model.ranker
    assert ranker.contexts is not None
    earlier = ranker.contexts, torch.from_numpy(ranker.popularity[POPULARITY.index("clicks")])
    blocks = map(new.sessions.take, _pieces(np.arange(len(new.sessions.lengths)), 4096))
    return item_contexts(ranker.network.item_vectors(), blocks, earlier)


def _pieces(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Of about equal size, and at most `size`."""
    return np.array_split(rows, math.ceil(len(rows) / size)) if len(rows) else []
