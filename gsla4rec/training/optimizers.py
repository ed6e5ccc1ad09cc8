"""The optimizers of a network, and the schedule of their learning rates."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.optim import Adam, Optimizer

from gsla4rec.model.network import Network
from gsla4rec.settings.training import Train

WARM_UP_STEPS = 50


class RowAdagrad(Optimizer):
    """Adagrad on just the rows that have a gradient, with one accumulator for each row."""

    def __init__(self, table: Tensor, lr: float, l2: float, unit_rows: bool) -> None:
        super().__init__([table], {"lr": lr})
        self.table, self.l2, self.unit_rows = table, l2, unit_rows
        self.state[table]["sum"] = table.new_zeros(len(table))

    @property
    def sums(self) -> Tensor:
        return self.state[self.table]["sum"]

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        assert self.table.grad is not None
        sparse, sums = self.table.grad.to_sparse(1).coalesce(), self.sums
        ids, gradient = sparse.indices()[0], sparse.values()
        rows = self.table.index_select(0, ids)
        if self.unit_rows:  # normalising divides a row's gradient by its length, which grows
            gradient *= rows.norm(dim=1, keepdim=True)
        gradient.add_(rows, alpha=self.l2)
        sums.index_add_(0, ids, gradient.norm(dim=1).square() / rows.shape[1])
        rates = self.param_groups[0]["lr"] * (sums[ids, None] + 1e-20).rsqrt()
        self.table.index_copy_(0, ids, rows.addcmul_(gradient, rates, value=-1))


def build_optimizers(network: Network, train: Train) -> list[Optimizer]:
    """Adam, and under the sampled softmax Adagrad for the item table."""
    table, is_full = network.items.weight, train.softmax == "full"
    dense = [weight for weight in network.parameters() if is_full or weight is not table]
    adam = Adam([{"params": dense}], train.learning_rate, weight_decay=train.l2, fused=True)
    if is_full:
        return [adam]
    return [adam, RowAdagrad(table, train.item_learning_rate, train.l2, network.encoder.unit_items)]


def take_step(loss: Tensor, optimizers: Sequence[Optimizer], factors: Iterable[float]) -> None:
    """Step each optimizer, at its learning rate times its factor."""
    loss.backward()
    for optimizer, factor in zip(optimizers, factors, strict=False):
        optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * factor
        optimizer.step()
        optimizer.zero_grad()


def rate_factors(train: Train, epoch: int, n_steps: int) -> list[float]:
    """What the learning rates are multiplied by at each step of an epoch, counted from 1."""
    if train.schedule == "step":
        return [0.1 ** ((epoch - 1) // 3)] * n_steps
    assert train.epochs
    steps, total = range((epoch - 1) * n_steps + 1, epoch * n_steps + 1), train.epochs * n_steps
    return [min(step / WARM_UP_STEPS, 1) * (1 - 0.95 * step / total) for step in steps]
