"""A packed batch: flat index tensors made from the columns of `shards`."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.tables.ragged import Ragged, offsets_of
from gsla4rec.tables.signals import SIGNALS

GRAPH_COLUMNS = ("nodes", "clicks", "degrees", "adjacent")


class Batch(NamedTuple):
    """B samples laid end to end, with T clicks and N nodes in all.

    A sample's nodes are its prefix's distinct items and, past one hop, nearby items of its
    neighbour graph. Nodes are numbered across the batch.
    """

    nodes: Tensor  # [N] each node's item
    adjacent: Tensor  # [A] the items next to each node in the neighbour graph
    adjacent_nodes: Tensor  # [A] the same as nodes; empty for one hop, which has no use for it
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
        samples, indices = clicks.rows, np.arange(len(clicks.values))
        clicked_nodes = clicks.values + nodes.offsets[samples]
        from_start = indices - clicks.offsets[samples]
        steps = np.flatnonzero(from_start)
        last_clicks = clicks.offsets[1:] - 1
        arrays = (
            nodes.values,
            adjacent.values,
            _as_nodes(adjacent, nodes) if hops > 1 else np.empty(0),
            offsets_of(degrees.values),
            np.stack([clicked_nodes[steps - 1], clicked_nodes[steps]]),
            clicked_nodes,
            samples,
            from_start,
            last_clicks[samples] - indices,
            last_clicks,
        )
        tensors = (torch.from_numpy(array.astype(np.int64)) for array in arrays)
        return cls._make([*tensors, int(clicks.lengths.max())])

    def padded(self) -> Self:
        """The batch and a last, meaningless sample, which brings N and T to round numbers."""
        nodes, clicks = (round_up(len(x) + 1) - len(x) for x in (self.nodes, self.clicks))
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
    def clicked(self) -> Tensor:
        """[T] each click's item."""
        return self.nodes[self.clicks]

    def sum_by_sample(self, x: Tensor) -> Tensor:
        """[T, d] to [B, d]."""
        return x.new_zeros(len(self.last_clicks), x.shape[1]).index_add_(0, self.samples, x)


class Queries(NamedTuple):
    """Prefixes to be ranked, with their R rows of `evidence`."""

    batch: Batch
    pauses: np.ndarray  # [T] seconds since the click before; NaN where unknown
    samples: np.ndarray  # [R] each row's sample
    items: np.ndarray  # [R] its candidate
    signals: np.ndarray  # [len(SIGNALS), R]
    clicked: np.ndarray | None = None  # [T], if some are new to the network, and so 0 in `batch`
    session_ids: np.ndarray | None = None  # [B] of held-out samples

    @classmethod
    def from_arrow(cls, shard: pa.Table, evidence: pa.Table, hops: int) -> Self:
        sample_keys, row_keys = (
            table["session_id"].to_numpy().astype(np.int64) << 32 | table["length"].to_numpy()
            for table in (shard, evidence)
        )
        return cls(
            Batch.from_arrow(shard, hops),
            shard["pauses"].combine_chunks().flatten().to_numpy(zero_copy_only=False),
            sample_keys.searchsorted(row_keys),
            evidence["item_id"].to_numpy(),
            np.stack([evidence[name].to_numpy() for name in SIGNALS], dtype=np.float32),
            session_ids=shard["session_id"].to_numpy(),
        )


def round_up(size: int) -> int:
    """A multiple of 16, and at most 6% more. A CPU compiles a matrix product for each new shape."""
    return size + -size % (1 << max(size.bit_length() - 5, 4))


def _as_nodes(adjacent: Ragged, nodes: Ragged) -> np.ndarray:
    """Each adjacent item's node. One past the last hop gets any node, which is never read."""
    keys, wanted = (ragged.rows << 32 | ragged.values for ragged in (nodes, adjacent))
    order = np.argsort(keys)
    return order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
