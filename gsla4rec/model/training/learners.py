"""One training step, under the full softmax or a sampled one.

Both run the network on just the item rows that a batch touches. They differ in which items
compete with the target, and in how the item table is updated.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gsla4rec.model.device import autocast
from gsla4rec.model.network.architectures import Network
from gsla4rec.model.network.batch import Batch
from gsla4rec.model.weights import named, under
from gsla4rec.settings.training import Train


class Step(NamedTuple):
    batch: Batch  # its items are places in `rows`
    rows: Tensor  # the item ids touched
    labels: Tensor  # [B] each target's place among the competitors
    competitors: Tensor  # places in `rows`; empty when every item competes
    corrections: Tensor  # added to the competitors' logits


class Learner(ABC):
    def __init__(self, network: Network, settings: Train, precision: torch.dtype) -> None:
        self.network, self.settings, self.precision = network, settings, precision
        self.optimizer = torch.optim.Adam(
            network.parameters(), settings.learning_rate, weight_decay=settings.l2, fused=True
        )
        self.item_state: dict[str, Tensor] = {}
        self.logits = network.items.new_empty(0, dtype=precision)  # reused, to spare page faults

    def expect(self, clicks: np.ndarray) -> None:
        """Take each item's clicks in the samples to come."""
        self.known, self.shares = np.flatnonzero(clicks), clicks / clicks.sum()

    @abstractmethod
    def plan(self, shard: pa.Table, random: np.random.Generator) -> Step:
        """The part of a step that needs no weights, so that it can be done ahead."""

    @abstractmethod
    def learn(self, step: Step, pace: float) -> Tensor:
        """Take a step at `pace` times the learning rates, and return the batch's mean loss."""

    def state(self) -> dict[str, Tensor]:
        """All that training has changed."""
        adam = self.optimizer.state_dict()["state"]
        return (
            named("network", self.network)
            | {f"adam.{at}.{name}": value for at in adam for name, value in adam[at].items()}
            | {f"items.{name}": value for name, value in self.item_state.items()}
        )

    def restore(self, state: dict[str, Tensor]) -> None:
        self.network.load_state_dict(under("network", state))
        adam: dict[int, dict[str, Tensor]] = {}
        for key, value in under("adam", state).items():
            at, name = key.split(".")
            adam.setdefault(int(at), {})[name] = value.clone()
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": adam})
        for name, value in under("items", state).items():
            self.item_state[name].copy_(value)

    def _touch(self, shard: pa.Table, competitors: np.ndarray) -> tuple[Batch, Tensor, Tensor]:
        """The batch over its touched rows, those rows, and the competitors' places in them."""
        batch = Batch.from_arrow(shard, self.network.hops)
        items = (batch.nodes.numpy(), batch.adjacent.numpy(), competitors)
        touched = np.zeros(len(self.network.items), bool)
        touched[np.concatenate(items)] = True
        rows = np.flatnonzero(touched)
        place = np.empty(len(touched), np.int64)
        place[rows] = np.arange(len(rows))
        nodes, adjacent, places = (torch.from_numpy(place[ids]) for ids in items)
        return batch._replace(nodes=nodes, adjacent=adjacent), torch.from_numpy(rows), places

    def _backward(self, step: Step, vectors: Tensor, competitors: Tensor) -> tuple[Tensor, Tensor]:
        """Cross-entropy (Eq. 25) and its gradient for `competitors`; the rest goes to `.grad`.

        The gradient of the logits is softmax − one-hot. Writing that out spares autograd's
        several passes over the largest tensor of the step.
        """
        self.optimizer.zero_grad()
        with autocast(vectors.device, self.precision):
            sessions = self.network(step.batch, vectors)
        with torch.no_grad():
            s, h = sessions.to(self.precision), competitors.to(self.precision)
            # Indexed, because in bfloat16 `scatter_` copies the whole tensor to float32 and back.
            targets = torch.arange(len(s), device=s.device), step.labels
            logits = self.logits.resize_(len(s), len(h))
            if len(corrections := step.corrections.to(self.precision)):
                torch.addmm(corrections, s, h.T, out=logits)
                logits[targets] -= corrections[step.labels]  # a target always competes
            else:
                torch.mm(s, h.T, out=logits)
            errors = torch.softmax(logits, 1, out=logits)
            chances = errors[targets]
            errors[targets] = chances - 1
            for_sessions, for_competitors = (errors @ h) / len(s), errors.T @ (s / len(s))
        sessions.backward(for_sessions.to(sessions.dtype))
        return -(chances.float() + 1e-30).log().mean(), for_competitors

    def _adam_step(self, pace: float) -> None:
        self.optimizer.param_groups[0]["lr"] = pace * self.settings.learning_rate
        self.optimizer.step()


class FullSoftmax(Learner):
    """Every item competes, and Adam updates the whole table."""

    def __init__(self, network: Network, settings: Train, precision: torch.dtype) -> None:
        super().__init__(network, settings, precision)
        # Allocating tables of this size at every step would cost more than filling them.
        self.gradient = torch.empty_like(network.items)
        self.competitors = torch.empty_like(network.items[1:], dtype=precision)

    def plan(self, shard: pa.Table, random: np.random.Generator) -> Step:
        batch, rows, nothing = self._touch(shard, np.empty(0, np.int64))
        labels = torch.from_numpy(shard["target"].to_numpy().astype(np.int64) - 1)
        return Step(batch, rows, labels, nothing, nothing)

    def learn(self, step: Step, pace: float) -> Tensor:
        table, gradient = self.network.item_vectors(), self.gradient
        vectors = table.detach().index_select(0, step.rows).requires_grad_()
        competitors = self.competitors.copy_(table.detach()[1:])
        loss, for_competitors = self._backward(step, vectors, competitors)
        gradient[0], gradient[1:] = 0, for_competitors
        assert vectors.grad is not None
        gradient.index_add_(0, step.rows, vectors.grad)
        if table.is_leaf:
            table.grad = gradient
        else:
            table.backward(gradient)
        self._adam_step(pace)
        return loss


class SampledSoftmax(Learner):
    """The batch's targets and a uniform draw compete, and only touched rows are updated.

    Each logit is corrected by the log of the chance that its item competes. The rows follow
    Adagrad with one accumulator each, so the optimiser holds no second copy of the table.
    """

    def __init__(self, network: Network, settings: Train, precision: torch.dtype) -> None:
        super().__init__(network, settings, precision)
        self.item_state["squares"] = torch.zeros_like(network.items[:, 0])

    def plan(self, shard: pa.Table, random: np.random.Generator) -> Step:
        targets, labels = np.unique(shard["target"].to_numpy(), return_inverse=True)
        wanted = min(len(shard) + self.settings.negatives, len(self.known))
        drawn = random.choice(self.known, wanted, replace=False)
        drawn = drawn[~np.isin(drawn, targets, kind="table")][: wanted - len(targets)]
        competitors = np.concatenate([targets, drawn])
        passed_over = 1 - len(drawn) / max(len(self.known) - len(targets), 1)
        chance = 1 - (1 - self.shares[competitors]) ** len(shard) * passed_over
        batch, rows, places = self._touch(shard, competitors)
        corrections = torch.from_numpy(-np.log(chance, dtype=np.float32))
        return Step(batch, rows, torch.from_numpy(labels), places, corrections)

    def learn(self, step: Step, pace: float) -> Tensor:
        table, squares = self.network.items.detach(), self.item_state["squares"]
        rows = table.index_select(0, step.rows)
        vectors = self.network.item_vectors(rows).detach()
        competitors = vectors.index_select(0, step.competitors)
        loss, for_competitors = self._backward(step, vectors.requires_grad_(), competitors)
        self._adam_step(pace)
        with torch.no_grad():
            assert vectors.grad is not None
            gradient = vectors.grad.index_add_(0, step.competitors, for_competitors.float())
            if self.network.unit_items:  # only a turn changes a unit vector
                gradient.addcmul_(
                    vectors, torch.linalg.vecdot(gradient, vectors)[:, None], value=-1
                )
            if self.settings.l2:
                gradient.add_(rows, alpha=self.settings.l2)
            squares.index_add_(0, step.rows, gradient.norm(dim=1).square() / table.shape[1])
            sizes = (squares[step.rows] + 1e-20).rsqrt()[:, None]
            rows.addcmul_(gradient, sizes, value=-pace * self.settings.item_learning_rate)
            table.index_copy_(0, step.rows, rows)
        return loss
