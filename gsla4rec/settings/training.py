"""The model's shape, and how it is trained."""

from dataclasses import dataclass

from gsla4rec.settings.section import Count, Section


@dataclass(frozen=True)
class Model(Section):
    dim: Count = 100


@dataclass(frozen=True)
class Train(Section):
    epochs: Count = 6
    seed: int = 0
