"""What the re-scorer knows about each item, whoever asks."""

from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from gsla4rec.model.ranking import on_host
from gsla4rec.tables.signals import POPULARITY

TRENDING_CANDIDATES = 10


class Items(NamedTuple):
    """By item id, on the host."""

    vectors: np.ndarray
    norms: np.ndarray  # before the rows are made unit: it grows as training pulls a row about
    contexts: np.ndarray
    focus: np.ndarray  # the length of each context: high when an item keeps one kind of company
    popularity: np.ndarray  # [len(POPULARITY), n_items + 1]
    trending: np.ndarray  # a few item ids

    @classmethod
    def of(cls, rows: Tensor, vectors: Tensor, contexts: Tensor, popularity: Tensor) -> Self:
        fresh = popularity[POPULARITY.index("fresh_sessions"), 1:]
        trending = fresh.topk(min(TRENDING_CANDIDATES, len(fresh))).indices + 1
        tables = vectors, rows.norm(dim=1), contexts, contexts.norm(dim=1), popularity, trending
        return cls(*map(on_host, tables))
