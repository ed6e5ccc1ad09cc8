"""An item's context: the mean vector of the sessions that hold it, shrunk if they are few.

It says something of a rare or new item, whose own vector training has hardly moved.
"""

from collections.abc import Iterable, Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.tables.artifacts import Part
from gsla4rec.tables.ragged import Ragged


def item_contexts(
    vectors: Tensor, sessions: Iterable[Ragged], earlier: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """`earlier` are contexts to go on from, and the clicks that each stands for."""
    table = vectors.detach().cpu()
    totals, clicks = torch.zeros(table.shape), torch.ones(len(table))
    if earlier:
        known = len(earlier[0])
        clicks[:known] += earlier[1]
        totals[:known] = earlier[0].cpu() * clicks[:known, None]
    for block in sessions:
        items, starts = torch.tensor(block.values).long(), torch.tensor(block.offsets[:-1])
        means = F.embedding_bag(items, table, starts, mode="mean")
        totals.index_add_(0, items, means.index_select(0, torch.from_numpy(block.rows)))
        clicks.index_add_(0, items, torch.ones(len(items)))
    return totals.div_(clicks[:, None])


def session_blocks(files: Sequence[Part]) -> Iterator[Ragged]:
    for file in files:
        for block in file.parquet().iter_batches(4096, columns=["items"]):
            yield Ragged.from_arrow(block["items"])
