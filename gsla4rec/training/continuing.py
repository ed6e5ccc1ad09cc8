"""A trained network goes on learning, from the samples of an update."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import torch
from torch import nn

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import track
from gsla4rec.model.device import to_device
from gsla4rec.model.encoders import SCALE_PER_LOG_ITEM, WEIGHT_SD
from gsla4rec.model.network import Network
from gsla4rec.settings.training import Train
from gsla4rec.training.losses import NegativeSampler, SoftmaxLoss, full_step, sampled_step
from gsla4rec.training.optimizers import RowAdagrad, build_optimizers, take_step

LAYER_RATE, ITEM_RATE = 0.15, 0.5  # of the learning rates of training, at the first step
WARM_UP_STEPS = 3
MOST_CLICKS = 100  # an item with more learns as fast as one with this many, so it can still change


def add_items(network: Network, n_items: int) -> None:
    """Draw rows for the items that the table lacks."""
    known = network.items.weight.detach()
    drawn = torch.normal(0, WEIGHT_SD, (n_items + 1 - len(known), known.shape[1]))
    table = torch.cat([known, drawn.to(known.device)])
    network.items = nn.Embedding.from_pretrained(table, freeze=False)


def continue_network(
    network: Network,
    train: Train,
    shards: Iterable[pa.Table],
    n_steps: int,
    earlier_clicks: np.ndarray,
    targets: np.ndarray,
    autocast: torch.autocast,
) -> None:
    """One step for each of `shards`. `earlier_clicks` and `targets` count by item."""
    device, hops, n_items = network.items.weight.device, network.encoder.hops, len(targets) - 1
    network.items.sparse = train.softmax == "sampled"
    model, optimizers = SoftmaxLoss(network).train(), build_optimizers(network, train)
    sampler = NegativeSampler(targets + 1e-3 * (earlier_clicks > 0), train.negatives)
    random = np.random.default_rng(int(torch.randint(2**62, ())))
    for number, shard in enumerate(track(shards, "network", n_steps)):
        if train.softmax == "full":
            step = full_step(shard, hops, n_items)
        else:
            step = sampled_step(shard, hops, sampler, random)
        if not number and isinstance(optimizers[-1], RowAdagrad):
            # A run keeps no optimizer state. This is about what one click adds to an accumulator.
            per_click = (SCALE_PER_LOG_ITEM * np.log(n_items + 1) / len(shard)) ** 2
            clicks = earlier_clicks.clip(1, MOST_CLICKS) / network.items.embedding_dim
            optimizers[-1].sums.copy_(torch.from_numpy(per_click * clicks))
        with autocast:
            loss = model(to_device(step, device))
        factor = min((number + 1) / WARM_UP_STEPS, 1) * (1 - number / n_steps)
        take_step(loss, optimizers, [LAYER_RATE * factor, ITEM_RATE * factor])
    if not all(weight.isfinite().all() for weight in network.eval().parameters()):
        raise InputError("The weights turned NaN or infinite, so the run stays as it was.")
