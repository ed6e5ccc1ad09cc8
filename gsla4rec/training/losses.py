"""Cross-entropy (Eq. 25) over the whole catalogue, or over a sample of it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsla4rec.model.batch import GRAPH_COLUMNS, Batch
from gsla4rec.model.network import Network

COLUMNS = [*GRAPH_COLUMNS, "target"]


class Step(NamedTuple):
    """The inputs of one training step. Its items are indices into `item_ids`, candidates first."""

    batch: Batch  # padded
    targets: Tensor  # [B]
    corrections: Tensor  # [candidates] added to their logits, except as a target's
    item_ids: Tensor | None = None  # None for the whole table


class SoftmaxLoss(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, step: Step) -> Tensor:
        vectors = self.network.item_vectors(step.item_ids)
        sessions = self.network.encoder(step.batch, vectors)[:-1]
        logits = F.linear(sessions, vectors[: len(step.corrections)], step.corrections)
        own = torch.arange(len(logits), device=logits.device), step.targets
        logits.index_put_(own, -step.corrections[step.targets].to(logits.dtype), accumulate=True)
        # `cross_entropy` under autocast would copy the step's largest tensor to float32 and back.
        return -logits.log_softmax(1)[own].float().mean()


def full_step(shard: pa.Table, hops: int, n_items: int) -> Step:
    """Every item is a candidate."""
    corrections = F.pad(torch.zeros(n_items), (1, 0), value=-torch.inf)  # row 0 is no item's
    targets = torch.tensor(shard["target"].to_numpy(), dtype=torch.int64)
    return Step(Batch.from_arrow(shard, hops).padded(), targets, corrections)


def sampled_step(
    shard: pa.Table, hops: int, shares: np.ndarray, negatives: int, random: np.random.Generator
) -> Step:
    """The candidates are the batch's targets and uniform negatives, with the logQ correction.

    `shares` is each item's share of the clicks. One with none is never drawn.
    """
    known, targets = np.flatnonzero(shares), np.unique(shard["target"].to_numpy())
    wanted = min(len(shard) + negatives, len(known))
    drawn = random.choice(known, wanted, replace=False)
    drawn = drawn[~np.isin(drawn, targets, kind="table")][: wanted - len(targets)]
    candidates = np.concatenate([targets, drawn])
    not_drawn = 1 - len(drawn) / max(len(known) - len(targets), 1)
    chances = 1 - (1 - shares[candidates]) ** len(shard) * not_drawn

    batch, is_other = Batch.from_arrow(shard, hops), np.zeros(len(shares), bool)
    is_other[batch.adjacent.numpy()], is_other[candidates] = True, False  # a node is its own too
    item_ids, index = np.append(candidates, is_other.nonzero()), np.empty(len(shares), np.int64)
    index[item_ids] = np.arange(len(item_ids))
    nodes, adjacent, labels = (
        torch.from_numpy(index[np.asarray(items)])
        for items in (batch.nodes, batch.adjacent, shard["target"])
    )
    corrections = torch.from_numpy(-np.log(chances, dtype=np.float32))
    batch = batch._replace(nodes=nodes, adjacent=adjacent).padded()
    return Step(batch, labels, corrections, torch.from_numpy(item_ids))
