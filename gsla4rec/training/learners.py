"""One training step, under the full softmax or a sampled one.

Both run the network on just the item rows that a batch touches. They differ in which items
compete with the target, and in how the item table is updated.

Every rank plans the same step from the whole batch, and takes its own share of the samples. So the
ranks touch the same rows, and need only add up their gradients for them.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gsla4rec.model.adam import Adam
from gsla4rec.model.device import autocast
from gsla4rec.model.network.architectures import Network
from gsla4rec.model.network.batch import GRAPH_COLUMNS, Batch
from gsla4rec.model.weights import named
from gsla4rec.settings.training import Train
from gsla4rec.tables.ragged import Ragged
from gsla4rec.training.team import Team

COLUMNS = (*GRAPH_COLUMNS, "target")
# A larger batch is cut into pieces, which cores take side by side. The cut does not depend on the
# cores, so that the model does not either.
CPU_PIECE_SAMPLES = 512

Map = Callable[..., Iterable[Any]]


class Piece(NamedTuple):
    """Some of a step's samples."""

    batch: Batch  # padded; its items are places in the step's `rows`
    labels: Tensor  # [B] each target's place among the competitors
    seed: int  # of its dropout


class Step(NamedTuple):
    pieces: list[Piece]  # this rank's
    n_samples: int  # of all ranks
    rows: Tensor  # the item ids touched
    competitors: Tensor  # places in `rows`; empty when every item competes
    corrections: Tensor  # added to the competitors' logits


class Learner(ABC):
    adam: Adam

    def __init__(
        self, network: Network, settings: Train, precision: torch.dtype, team: Team
    ) -> None:
        self.network, self.settings, self.precision, self.team = network, settings, precision, team
        self.layers = [tensor for tensor in network.parameters() if tensor is not network.items]
        # By piece, and reused to spare page faults.
        self.logits = defaultdict[int, Tensor](lambda: network.items.new_empty(0, dtype=precision))

    def expect(self, clicks: np.ndarray) -> None:
        """Take each item's clicks in the samples to come."""
        self.known, self.shares = np.flatnonzero(clicks), clicks / clicks.sum()

    def count_pieces(self, n_samples: int) -> int:
        """On each rank."""
        share = n_samples / self.team.size
        return math.ceil(share / CPU_PIECE_SAMPLES) if self.network.items.is_cpu else 1

    @abstractmethod
    def plan(self, shard: pa.Table, random: np.random.Generator) -> Step:
        """The part of a step that needs no weights, so that it can be done ahead."""

    @abstractmethod
    def learn(self, step: Step, pace: float, spread: Map = map) -> Tensor:
        """Take a step at `pace` times the learning rates, and return the batch's mean loss.

        `spread` maps a function over the pieces.
        """

    def state(self) -> dict[str, Tensor]:
        """All that training changes: the tensors themselves."""
        adam = {f"adam.{name}": value for name, value in self.adam.state().items()}
        return named("network", self.network) | adam

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])

    def _step(
        self,
        shard: pa.Table,
        labels: np.ndarray,
        competitors: np.ndarray,
        corrections: np.ndarray,
        random: np.random.Generator,
    ) -> Step:
        touched = np.zeros(len(self.network.items), bool)
        touched[Ragged.from_arrow(shard["adjacent"]).values] = True  # a node is next to itself
        touched[competitors] = True
        rows = np.flatnonzero(touched)
        place = np.empty(len(touched), np.int64)
        place[rows] = np.arange(len(rows))

        def places(items: Tensor | np.ndarray) -> Tensor:
            return torch.from_numpy(place[np.asarray(items)])

        def piece(start: int, end: int) -> Piece:
            batch = Batch.from_arrow(shard[start:end], self.network.hops)
            batch = batch._replace(nodes=places(batch.nodes), adjacent=places(batch.adjacent))
            return Piece(batch.padded(), torch.from_numpy(labels[start:end]), seed + start)

        seed, each = int(random.integers(2**62)), self.count_pieces(len(shard))
        cuts = np.arange(self.team.rank * each, (self.team.rank + 1) * each + 1)
        bounds = pairwise((cuts * len(shard) // (self.team.size * each)).tolist())
        pieces = [piece(start, end) for start, end in bounds if start < end]
        tensors = torch.from_numpy(rows), places(competitors), torch.from_numpy(corrections)
        return Step(pieces, len(shard), *tensors)

    def _backward(
        self, step: Step, vectors: Tensor, competitors: Tensor, spread: Map
    ) -> list[Tensor]:
        """This rank's part of the loss and of its gradients for competitors, vectors and layers."""
        if not step.pieces:  # an epoch's last batch may have fewer samples than there are ranks
            return [
                vectors.new_zeros(()),
                *map(torch.zeros_like, (competitors, vectors, *self.layers)),
            ]
        work = partial(self._backward_piece, step, vectors.detach().requires_grad_(), competitors)
        by_piece = spread(work, range(len(step.pieces)))
        return [reduce(torch.add, terms) for terms in zip(*by_piece, strict=True)]

    def _backward_piece(self, step: Step, vectors: Tensor, h: Tensor, at: int) -> list[Tensor]:
        """Cross-entropy (Eq. 25), whose gradient for the logits is softmax − one-hot.

        Writing that out spares autograd's several passes over the largest tensor of the step.
        """
        batch, labels, seed = step.pieces[at]
        with autocast(h.device, self.precision):
            sessions = self.network(batch, vectors, torch.Generator(h.device).manual_seed(seed))[
                :-1
            ]
        with torch.no_grad():
            s = sessions.to(self.precision)
            # Indexed, because in bfloat16 `scatter_` copies the whole tensor to float32 and back.
            targets = torch.arange(len(s), device=s.device), labels
            logits = self.logits[at].resize_(len(s), len(h))
            if len(corrections := step.corrections.to(self.precision)):
                torch.addmm(corrections, s, h.T, out=logits)
                logits[targets] -= corrections[labels]  # a target always competes
            else:
                torch.mm(s, h.T, out=logits)
            errors = torch.softmax(logits, 1, out=logits)
            chances = errors[targets]
            errors[targets] = chances - 1
            loss = (chances.float() + 1e-30).log().sum() / -step.n_samples
            for_sessions = (errors @ h).to(sessions.dtype) / step.n_samples
            for_competitors = errors.T @ (s / step.n_samples)
        inputs = [vectors, *self.layers]
        rest = torch.autograd.grad(sessions, inputs, for_sessions, materialize_grads=True)
        return [loss, for_competitors, *rest]


class FullSoftmax(Learner):
    """Every item competes, and Adam updates the whole table."""

    def __init__(
        self, network: Network, settings: Train, precision: torch.dtype, team: Team
    ) -> None:
        super().__init__(network, settings, precision, team)
        self.adam = Adam([network.items, *self.layers], settings.l2)
        # Allocating tables of this size at every step would cost more than filling them.
        self.gradient = torch.empty_like(network.items)
        self.competitors = torch.empty_like(network.items[1:], dtype=precision)

    def plan(self, shard: pa.Table, random: np.random.Generator) -> Step:
        labels = shard["target"].to_numpy().astype(np.int64) - 1
        return self._step(shard, labels, np.empty(0, np.int64), np.empty(0, np.float32), random)

    def learn(self, step: Step, pace: float, spread: Map = map) -> Tensor:
        table, gradient = self.network.item_vectors(), self.gradient
        vectors = table.detach().index_select(0, step.rows)
        competitors = self.competitors.copy_(table.detach()[1:])
        loss, gradient[1:], for_vectors, *for_layers = self._backward(
            step, vectors, competitors, spread
        )
        gradient[0].zero_()
        gradient.index_add_(0, step.rows, for_vectors)
        loss, gradient, *for_layers = self.team.total([loss, gradient, *for_layers])
        if not table.is_leaf:
            (gradient,) = torch.autograd.grad(table, self.network.items, gradient)
        self.adam.step([gradient, *for_layers], pace * self.settings.learning_rate)
        return loss


class SampledSoftmax(Learner):
    """The batch's targets and a uniform draw compete, and only touched rows are updated.

    Each logit is corrected by the log of the chance that its item competes. The rows follow
    Adagrad with one accumulator each, so the optimiser holds no second copy of the table.
    """

    def __init__(
        self, network: Network, settings: Train, precision: torch.dtype, team: Team
    ) -> None:
        super().__init__(network, settings, precision, team)
        self.adam = Adam(self.layers, settings.l2)
        self.squares = torch.zeros_like(network.items[:, 0])

    def state(self) -> dict[str, Tensor]:
        return super().state() | {"items.squares": self.squares}

    def plan(self, shard: pa.Table, random: np.random.Generator) -> Step:
        targets, labels = np.unique(shard["target"].to_numpy(), return_inverse=True)
        wanted = min(len(shard) + self.settings.negatives, len(self.known))
        drawn = random.choice(self.known, wanted, replace=False)
        drawn = drawn[~np.isin(drawn, targets, kind="table")][: wanted - len(targets)]
        competitors = np.concatenate([targets, drawn])
        passed_over = 1 - len(drawn) / max(len(self.known) - len(targets), 1)
        chance = 1 - (1 - self.shares[competitors]) ** len(shard) * passed_over
        return self._step(shard, labels, competitors, -np.log(chance, dtype=np.float32), random)

    def learn(self, step: Step, pace: float, spread: Map = map) -> Tensor:
        table, squares = self.network.items.detach(), self.squares
        rows = table.index_select(0, step.rows)
        vectors = self.network.item_vectors(rows)
        competitors = vectors.index_select(0, step.competitors).to(self.precision)
        loss, for_competitors, gradient, *for_layers = self._backward(
            step, vectors, competitors, spread
        )
        gradient.index_add_(0, step.competitors, for_competitors.float())
        loss, gradient, *for_layers = self.team.total([loss, gradient, *for_layers])
        self.adam.step(for_layers, pace * self.settings.learning_rate)

        if self.network.unit_items:  # only a turn changes a unit vector
            gradient.addcmul_(vectors, torch.linalg.vecdot(gradient, vectors)[:, None], value=-1)
        if self.settings.l2:
            gradient.add_(rows, alpha=self.settings.l2)
        squares.index_add_(0, step.rows, gradient.norm(dim=1).square() / table.shape[1])
        sizes = (squares[step.rows] + 1e-20).rsqrt() * (-pace * self.settings.item_learning_rate)
        table.index_add_(0, step.rows, gradient.mul_(sizes[:, None]))
        return loss
