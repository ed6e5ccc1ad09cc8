"""Fits the re-scorer on validation samples, with the network frozen.

Training samples would not do: the network has memorised their targets, so a re-scorer fitted on
them would trust it too much.
"""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.common.progress import log, track
from gsla4rec.model.batch import Queries, round_up
from gsla4rec.model.device import parallel_map, to_device
from gsla4rec.model.rescorer import MEMBERS, Rescorer
from gsla4rec.ranking.ranker import Ranker
from gsla4rec.tables.artifacts import Part
from gsla4rec.tables.ragged import Ragged
from gsla4rec.tables.signals import POPULARITY

FEWEST_SAMPLES, MOST_SAMPLES = 1000, 80_000
MOST_NEW_CLICKS = 0.25  # as a share of a usable prefix
BATCH_SIZE = 128
IGNORED = -100  # the target of a padding sample, which `nll_loss` skips
EPOCHS, FEWEST_STEPS, WARM_UP_STEPS = 5, 150, 30
LEARNING_RATE = WEIGHT_DECAY = 1e-2


class _Batch(NamedTuple):
    names: list[str]
    features: np.ndarray  # [B, L, F]
    is_padding: np.ndarray  # [B, L]
    targets: np.ndarray  # [B] among the L


def fit_rescorer(
    ranker: Ranker, groups: Iterable[tuple[pa.Table, pa.Table]], autocast: torch.autocast
) -> tuple[Rescorer | None, int]:
    """The re-scorer and the number of samples that it was fitted on, or None if there are few."""
    with TemporaryFile() as file:  # the features come to a gigabyte or two
        batches, offsets, some = [], [], []
        for batch in chain.from_iterable(parallel_map(partial(_batches, ranker), groups)):
            offsets.append(file.tell())
            np.save(file, batch.features)
            some.append(batch.features[~batch.is_padding][::32].copy())
            batches.append(batch._replace(features=np.empty(0)))
        if (
            n_samples := sum(np.count_nonzero(batch.targets != IGNORED) for batch in batches)
        ) < FEWEST_SAMPLES:
            log.warning(
                f"Too little validation data for a re-scorer ({n_samples} usable samples, "
                f"{FEWEST_SAMPLES} needed). The model is the network alone. split.valid and "
                "scored.valid set how much there is."
            )
            return None, 0
        log.info("Fitting the re-scorer on %s validation samples.", f"{n_samples:,}")

        rescorer, device = Rescorer(batches[0].names), ranker.vectors.device
        std, rescorer.mean = torch.std_mean(torch.from_numpy(np.concatenate(some)).float(), 0)
        rescorer.std = torch.where(std > 1e-4, std, torch.inf)  # a constant feature becomes 0
        weights = rescorer.to(device).parameters()
        optimizer = torch.optim.AdamW(weights, weight_decay=WEIGHT_DECAY, fused=True)
        epochs = max(EPOCHS, FEWEST_STEPS // len(batches))
        order = torch.cat([torch.randperm(len(batches)) for _ in range(epochs)]).tolist()
        for step, index in enumerate(track(order, "re-scorer", len(order))):
            file.seek(offsets[index])
            arrays = np.load(file), batches[index].is_padding, batches[index].targets
            x, is_padding, targets = (to_device(torch.from_numpy(a), device) for a in arrays)
            with autocast:
                log_probs = rescorer(x, is_padding)
            loss = F.nll_loss(log_probs.flatten(0, 1), targets.repeat(MEMBERS), reduction="sum")
            (loss / BATCH_SIZE).backward()
            factor = min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / len(order))
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * factor
            optimizer.step()
            optimizer.zero_grad()
    return rescorer.eval(), int(n_samples)


def item_contexts(vectors: Tensor, popularity: np.ndarray, sessions: Sequence[Part]) -> Tensor:
    """For each item, the mean vector of the sessions that hold it, shrunk if they are few.

    It says something of a rare or new item, whose own vector training has hardly moved.
    """
    totals, table = torch.zeros(vectors.shape), vectors.detach().cpu()
    for part in sessions:
        for block in part.parquet().iter_batches(4096, columns=["items"]):
            clicks = Ragged.from_arrow(block["items"])
            items, starts = torch.tensor(clicks.values).long(), torch.tensor(clicks.offsets[:-1])
            means = F.embedding_bag(items, table, starts, mode="mean")
            totals.index_add_(0, items, means.index_select(0, torch.from_numpy(clicks.rows)))
    return totals.div_(torch.from_numpy(popularity[POPULARITY.index("clicks"), :, None] + 1))


def _batches(ranker: Ranker, group: tuple[pa.Table, pa.Table]) -> list[_Batch]:
    """Those of a group's samples whose target is on the shortlist."""
    shortlist, features = ranker.shortlist(Queries.from_arrow(*group, ranker.network.encoder.hops))
    table = torch.stack([torch.from_numpy(x).half() for x in features.values()]).T.contiguous()
    # A test or live session has lost its clicks on unknown items, so learn from samples like it.
    is_new, prefixes = ranker.popularity[POPULARITY.index("clicks")] == 0, shortlist.prefixes
    targets, is_new_click = group[0]["target"].to_numpy(), is_new[prefixes.clicked]
    is_usable = prefixes.total(is_new_click) <= MOST_NEW_CLICKS * prefixes.lengths
    is_usable &= ~is_new_click[prefixes.last_clicks] & ~is_new[targets]
    hits = np.flatnonzero(shortlist.items == shortlist.repeat(targets * is_usable))
    hits = hits[shortlist.sizes[shortlist.samples[hits]].argsort(kind="stable")]  # less padding
    batches = []
    for own in np.array_split(hits, math.ceil(len(hits) / BATCH_SIZE)) if len(hits) else []:
        padded = np.resize(own, round_up(len(own)))
        grid, is_padding = shortlist.grid(shortlist.samples[padded])
        labels = np.where(np.arange(len(padded)) < len(own), padded - grid[:, 0], IGNORED)
        batches.append(_Batch(list(features), table.numpy()[grid], is_padding, labels))
    return batches
