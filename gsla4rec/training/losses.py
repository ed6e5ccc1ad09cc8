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


class NegativeSampler:
    """Draws uniformly from the items that have clicks."""

    def __init__(self, clicks: np.ndarray, negatives: int) -> None:
        self.known, self.shares = np.flatnonzero(clicks), clicks / clicks.sum(dtype=np.float64)
        self.negatives = negatives

    def draw(self, targets: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """The distinct targets and then negatives, and each one's chance of being a candidate."""
        distinct, wanted = np.unique(targets), min(len(targets) + self.negatives, len(self.known))
        drawn = random.choice(self.known, wanted, replace=False)
        drawn = drawn[~np.isin(drawn, distinct)][: wanted - len(distinct)]
        candidates = np.concatenate([distinct, drawn])
        not_drawn = 1 - len(drawn) / max(len(self.known) - len(distinct), 1)
        return candidates, 1 - (1 - self.shares[candidates]) ** len(targets) * not_drawn


def sampled_step(
    shard: pa.Table, hops: int, sampler: NegativeSampler, random: np.random.Generator
) -> Step:
    """The candidates are the batch's targets and negatives, with the logQ correction."""
    batch = Batch.from_arrow(shard, hops)
    candidates, chances = sampler.draw(shard["target"].to_numpy(), random)
    # Every node is adjacent to itself, so these include the nodes.
    item_ids = np.append(candidates, np.setdiff1d(batch.adjacent.numpy(), candidates))
    index = np.empty(len(sampler.shares), np.int64)
    index[item_ids] = np.arange(len(item_ids))
    nodes, adjacent, labels = (
        torch.from_numpy(index[np.asarray(items)])
        for items in (batch.nodes, batch.adjacent, shard["target"])
    )
    corrections = torch.from_numpy(-np.log(chances, dtype=np.float32))
    batch = batch._replace(nodes=nodes, adjacent=adjacent).padded()
    return Step(batch, labels, corrections, torch.from_numpy(item_ids))
