"""Scores every item for each session, a tile at a time, and keeps the best."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.model.products import product
from gsla4rec.model.ranking import Barred, Ranking, split_keys

# A tile bounds the memory that scoring takes, whatever the catalogue's size.
TILE_ITEMS = 2**16
CPU_TILE_SESSIONS = 64
GPU_TILE_SESSIONS = 512
GROUP = 16
LOG2_E = math.log2(math.e)


class Guess(NamedTuple):
    """What the network alone makes of B samples."""

    sessions: Tensor  # [B, d]
    best: Ranking  # by log-probability
    log_totals: Tensor  # [B] log Σ exp(logit) over the catalogue


class Catalogue:
    def __init__(self, vectors: Tensor) -> None:
        """Row 0 of `vectors` belongs to no item."""
        self.tiles = vectors[1:].split(TILE_ITEMS)

    def rank(self, sessions: Tensor, k: int, barred: Barred | None = None) -> Guess:
        """The best k, or all if there are fewer. A barred item scores −inf."""
        step = CPU_TILE_SESSIONS if sessions.is_cpu else GPU_TILE_SESSIONS
        found = None
        for at, tile in enumerate(self.tiles):
            blocks = []
            for start in range(0, len(sessions), step):
                logits = self._logits(tile, sessions[start : start + step])
                struck = _struck(barred, logits, 1 + at * TILE_ITEMS, start) if barred else None
                blocks.append(_Found.of(logits, k, struck))
            here = _Found(*map(torch.cat, zip(*blocks, strict=True))) if blocks[1:] else blocks[0]
            found = found.joined(here, at * TILE_ITEMS, k) if found else here
        assert found
        best = Ranking(found.places + 1, found.logits - found.log_totals[:, None])
        return Guess(sessions, best, found.log_totals)

    def _logits(self, tile: Tensor, sessions: Tensor) -> Tensor:
        """[items, sessions]."""
        if not tile.is_cpu:
            return (sessions @ tile.T).T  # laid out for `topk`
        if len(sessions) == 1 and len(self.tiles) == 1:
            # A weighted sum of a few long rows streams from cache three times as fast as `mm`.
            dimensions, rows, start = self._by_dimension
            return F.embedding_bag(
                dimensions, rows, start, mode="sum", per_sample_weights=sessions[0]
            ).T
        return product(tile, sessions)

    @cached_property
    def _by_dimension(self) -> tuple[Tensor, Tensor, Tensor]:
        """A transposed copy, as one bag of all its rows."""
        rows = self.tiles[0].T.contiguous()
        dimensions = torch.arange(len(rows))
        return dimensions, rows, dimensions[:1]


class _Found(NamedTuple):
    """Of some items: each session's highest logits, best first, and log Σ exp over them all."""

    logits: Tensor  # [B, k]
    places: Tensor  # [B, k]
    log_totals: Tensor  # [B]

    @classmethod
    def of(cls, logits: Tensor, k: int, struck: Tensor | None) -> "_Found":
        """`logits` [items, B] is overwritten. `struck` is the same, with −inf where barred."""
        best, places = _top(logits if struck is None else struck, min(k, len(logits)))
        peaks = best[:, 0] if struck is None else logits.amax(0)
        # `exp2` is four times as fast as `exp`.
        shares = torch.add(peaks * -LOG2_E, logits, alpha=LOG2_E, out=logits).exp2_()
        return cls(best, places, shares.sum(0).log_().add_(peaks))

    def joined(self, later: "_Found", offset: int, k: int) -> "_Found":
        logits = torch.cat([self.logits, later.logits], 1)
        logits, at = logits.topk(min(k, logits.shape[1]))
        places = torch.cat([self.places, later.places + offset], 1).gather(1, at)
        return _Found(logits, places, self.log_totals.logaddexp(later.log_totals))


def _struck(barred: Barred, logits: Tensor, first_item: int, first_sample: int) -> Tensor:
    samples, items = split_keys(barred.pairs)
    rows, columns = items - first_item, samples - first_sample
    here = (rows >= 0) & (rows < len(logits)) & (columns >= 0) & (columns < logits.shape[1])
    penalties = np.where(barred.to_all[first_item : first_item + len(logits), None], -np.inf, 0)
    struck = logits + logits.new_tensor(penalties)
    struck[rows[here], columns[here]] = -torch.inf
    return struck


def _top(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`logits.T.topk(k)`, many times faster: the best k lie in the k highest groups."""
    n_groups = len(logits) // GROUP
    if n_groups < 4 * k or not logits.is_cpu:
        return logits.T.topk(k)
    n_items, n_sessions = logits.shape
    grouped, rows = GROUP * n_groups, np.arange(n_sessions)[:, None]
    peaks = logits[:grouped].view(GROUP, n_groups, n_sessions).amax(0).T.contiguous().numpy()
    highest = peaks.argpartition(-k)[:, -k:]
    members = np.empty((n_sessions, k * GROUP + n_items - grouped), np.int64)
    members[:, : k * GROUP] = (highest[..., None] + np.arange(0, grouped, n_groups)).reshape(
        n_sessions, -1
    )
    members[:, k * GROUP :] = np.arange(grouped, n_items)
    values = logits.numpy().ravel().take(members * n_sessions + rows)
    at = values.argpartition(-k)[:, -k:]
    at = at[rows, (-values[rows, at]).argsort()]
    return torch.from_numpy(values[rows, at]), torch.from_numpy(members[rows, at])
