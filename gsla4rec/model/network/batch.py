"""A packed batch: flat index tensors made from the columns of `shards`, with no padding."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.model.device import spare_rows
from gsla4rec.model.network.slot_attention import CHUNK
from gsla4rec.tables.ragged import Ragged, offsets_of

GRAPH_COLUMNS = ("nodes", "clicks", "degrees", "adjacent")


class Batch(NamedTuple):
    """B samples with T clicks and N nodes in all. Nodes are numbered across the batch."""

    nodes: Tensor  # [N] each node's item
    adjacent: Tensor  # [E] the items next to each node in the neighbour graph
    adjacent_nodes: Tensor  # [E] the same as nodes; empty for one hop, which has no use for it
    adjacent_offsets: Tensor  # [N + 1] where each node's entries start
    edges: Tensor  # [2, T − B] the session graph: from and to, once per step
    clicks: Tensor  # [T] each click's node
    samples: Tensor  # [T] each click's sample
    from_start: Tensor  # [T] clicks before it in its prefix
    from_end: Tensor  # [T] clicks after it
    last_clicks: Tensor  # [B]
    longest: int

    @classmethod
    def from_arrow(cls, shard: pa.Table, hops: int) -> Self:
        nodes, clicks, degrees, adjacent = (Ragged.from_arrow(shard[n]) for n in GRAPH_COLUMNS)
        return cls.of(nodes, clicks, degrees, adjacent, hops)

    @classmethod
    def of(
        cls, nodes: Ragged, clicks: Ragged, degrees: Ragged, adjacent: Ragged, hops: int
    ) -> Self:
        samples, places = clicks.rows, np.arange(len(clicks.values))
        walk = clicks.values + nodes.offsets[samples]
        from_start = places - clicks.offsets[samples]
        steps = np.flatnonzero(from_start)
        last_clicks = clicks.offsets[1:] - 1
        arrays = (
            nodes.values,
            adjacent.values,
            _as_nodes(adjacent, nodes) if hops > 1 else np.empty(0),
            offsets_of(degrees.values),
            np.stack([walk[steps - 1], walk[steps]]),
            walk,
            samples,
            from_start,
            last_clicks[samples] - places,
            last_clicks,
        )
        tensors = (torch.from_numpy(array.astype(np.int64)) for array in arrays)
        return cls._make([*tensors, int(clicks.lengths.max())])

    def padded(self) -> Self:
        """With one more sample, of no meaning, whose nodes and clicks make the shapes recur."""
        nodes, clicks = (1 + spare_rows(len(x) + 1, CHUNK) for x in (self.nodes, self.clicks))
        return self._replace(
            nodes=F.pad(self.nodes, (0, nodes)),
            adjacent_offsets=F.pad(self.adjacent_offsets, (0, nodes), value=len(self.adjacent)),
            clicks=F.pad(self.clicks, (0, clicks)),
            samples=F.pad(self.samples, (0, clicks), value=len(self.last_clicks)),
            from_start=F.pad(self.from_start, (0, clicks)),
            from_end=F.pad(self.from_end, (0, clicks)),
            last_clicks=F.pad(self.last_clicks, (0, 1), value=len(self.clicks)),
        )

    @property
    def lengths(self) -> Tensor:
        """[B] clicks in each prefix."""
        return self.from_start[self.last_clicks] + 1

    @property
    def clicked(self) -> Tensor:
        """[T] each click's item."""
        return self.nodes[self.clicks]


def _as_nodes(adjacent: Ragged, nodes: Ragged) -> np.ndarray:
    """An item past the last hop is no node, and gets any: it is too far away to matter again."""
    keys, wanted = (ragged.rows << 32 | ragged.values for ragged in (nodes, adjacent))
    order = np.argsort(keys)
    return order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
