"""Scores the whole catalogue for each session, a tile at a time, and keeps the best items."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gsla4rec.model.linear import linear
from gsla4rec.ranking.order import Excluded, Ranking, split_keys

# A tile bounds the memory that scoring takes, whatever the catalogue's size.
TILE_ITEMS = 2**16
TILE_SESSIONS = {"cpu": 64, "cuda": 512}
GROUP = 16
LOG2_E = math.log2(math.e)


class Retrieved(NamedTuple):
    """The network's output for B samples."""

    sessions: np.ndarray  # [B, d]
    best: Ranking  # by log-probability
    log_totals: np.ndarray  # [B] log Σ exp(logit) over the catalogue


@torch.inference_mode()
def retrieve(sessions: Tensor, vectors: Tensor, k: int, excluded: Excluded | None) -> Retrieved:
    """The best k items, or all if there are fewer. An excluded item scores −inf."""
    step, blocks = TILE_SESSIONS[sessions.device.type], []
    for first_sample in range(0, len(sessions), step):
        best, items, log_totals = [], [], []
        for first_item in range(1, len(vectors), TILE_ITEMS):
            logits = linear(vectors[first_item:][:TILE_ITEMS], sessions[first_sample:][:step])
            peaks = logits.amax(0)
            shares = torch.add(-LOG2_E * peaks, logits, alpha=LOG2_E).exp2_()  # quicker than exp
            log_totals.append(shares.sum(0).log() + peaks)
            if excluded:
                _exclude_(logits, excluded, first_item, first_sample)
            values, indices = _top(logits, min(k, len(logits)))
            best.append(values)
            items.append(indices + first_item)
        values, indices = torch.cat(best, 1).topk(min(k, len(vectors) - 1))
        log_total = torch.stack(log_totals).logsumexp(0)
        blocks.append((torch.cat(items, 1).gather(1, indices), values, log_total))
    ids, scores, totals = (torch.cat(part).numpy(force=True) for part in zip(*blocks, strict=True))
    return Retrieved(sessions.numpy(force=True), Ranking(ids, scores - totals[:, None]), totals)


def _exclude_(logits: Tensor, excluded: Excluded, first_item: int, first_sample: int) -> None:
    samples, items = split_keys(excluded.pairs)
    rows, columns = items - first_item, samples - first_sample
    here = (rows >= 0) & (rows < len(logits)) & (columns >= 0) & (columns < logits.shape[1])
    logits[rows[here], columns[here]] = -torch.inf
    for_all = excluded.for_all.take(np.arange(len(logits)) + first_item, mode="clip")
    logits[np.flatnonzero(for_all)] = -torch.inf


def _top(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`logits.T.topk(k)`, several times faster: the best k lie in the k groups of highest peak."""
    n_groups = len(logits) // GROUP
    if n_groups < 4 * k:
        return logits.T.topk(k)
    indices, grouped = torch.arange(len(logits), device=logits.device), GROUP * n_groups
    highest = logits[:grouped].view(GROUP, n_groups, -1).amax(0).T.topk(k, sorted=False).indices
    members = (highest[..., None] + indices[:grouped:n_groups]).flatten(1)
    members = torch.cat([members, indices[grouped:].expand(len(members), -1)], 1)
    values, among = logits.T.gather(1, members).topk(k)
    return values, members.gather(1, among)
