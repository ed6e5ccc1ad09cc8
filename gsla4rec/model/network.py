"""The network: a table of item vectors, and an encoder of sessions."""

import torch
from torch import Tensor, nn

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.model.encoders import ENCODERS, WEIGHT_SD
from gsla4rec.settings.training import Model


class Network(nn.Module):
    def __init__(self, settings: Model, table: Tensor | int, hops: int) -> None:
        """`table` is the item table, whose row 0 is no item's, or the number of items to draw."""
        super().__init__()
        if (name := settings.architecture) not in ENCODERS:
            raise InputError(f"There is no architecture '{name}'. {suggest(name, ENCODERS)}")
        if isinstance(table, int):
            table = torch.normal(0, WEIGHT_SD, (table + 1, settings.dim))
        self.items = nn.Embedding.from_pretrained(table, freeze=False)
        self.encoder = ENCODERS[name](settings, len(table) - 1, hops)

    def item_vectors(self, item_ids: Tensor | None = None) -> Tensor:
        """[items, d]: the vectors of `item_ids`, or of the whole table."""
        rows = self.items.weight if item_ids is None else self.items(item_ids)
        return _unit(rows) if self.encoder.unit_items else rows


def _unit(rows: Tensor) -> Tensor:
    """As `F.normalize`, whose backward pass takes twice as long."""
    return rows * (rows * rows).sum(1, keepdim=True).clamp(min=1e-24).rsqrt()
