"""The model's shape, and how it is trained. docs/model.md explains each key."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

from gsla4rec.common.errors import InputError
from gsla4rec.settings.section import Count, Range, Section, Share

Rate = Annotated[float, Range(0)]


@dataclass(frozen=True)
class Model(Section):
    architecture: Literal["residual", "paper"] = "residual"
    dim: Annotated[int, Range(1, 2048)] = 96
    session_graph: bool = True
    neighbor_graph: bool = True
    aggregation: Literal["sum", "mean", "concat"] = "sum"
    attention: bool = True
    slots: Annotated[int, Range(0, 256)] = 3
    forget_gate: bool = True
    dropout: Annotated[float, Range(0, 0.95)] = 0.15
    rescorer: bool = True
    pauses: bool = False


@dataclass(frozen=True)
class Train(Section):
    seed: Annotated[int, Range(0, 2**63 - 1)] = 0
    epochs: Count | None = None  # None: sized to the data
    batch_size: Count | None = None  # likewise
    patience: Count = 3
    softmax: Literal["sampled", "full"] = "sampled"
    negatives: Count = 2048
    learning_rate: Rate = 3e-3
    item_learning_rate: Rate = 0.2
    schedule: Literal["linear", "step"] = "linear"
    l2: Share = 0.0
    refit: bool = True
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    def sized(self, samples: int, ranks: int) -> Self:
        """With what was left open filled in: enough steps for a small log, no more for a large."""
        if samples < ranks:
            raise InputError(f"There are {ranks} ranks, but only {samples} samples. Start fewer.")
        for_each_rank = 2 ** min(max(round(math.log2(samples / 100)), 6), 10)
        batch_size = self.batch_size or for_each_rank * ranks
        epochs = self.epochs or min(max(round(1200 * batch_size / samples), 5), 10)
        return replace(self, batch_size=batch_size, epochs=epochs)
