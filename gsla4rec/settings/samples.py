"""What is worked out for each sample: its prefix, neighbours and evidence."""

from dataclasses import dataclass
from typing import Annotated, Literal

from gsla4rec.settings.section import Count, Range, Section, Share


@dataclass(frozen=True)
class Prefixes(Section):
    max_length: Annotated[int, Range(1, 1000)] = 100


@dataclass(frozen=True)
class Neighbors(Section):
    top: Annotated[int, Range(1, 2000)] = 5
    threshold: Share = 0.0
    rank_by: Literal["jaccard", "overlap"] = "jaccard"
    hops: Annotated[int, Range(1, 3)] = 1


@dataclass(frozen=True)
class Evidence(Section):
    sessions_per_item: Annotated[int, Range(1, 10_000)] = 500
    neighbors: Annotated[int, Range(1, 10_000)] = 200
    candidates: Annotated[int, Range(1, 1000)] = 100


@dataclass(frozen=True)
class Scored(Section):
    """The most samples of each held-out split that get evidence, and so can be scored."""

    valid: Count | None = 100_000
    test: Count | None = 250_000
