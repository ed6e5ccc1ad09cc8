"""One line of the speed table, and the check that both sides did the same work."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from benchmarks import markdown
from benchmarks.processes import Finished

HEADER = ("Step", "Beside", "Ours", "Peer", "Speed-up", "Our memory", "Peer's memory")


@dataclass(frozen=True)
class Side:
    seconds: float
    peak_bytes: int

    @classmethod
    def of(cls, finished: Finished) -> Self:
        return cls(finished.answer["seconds"], finished.peak_bytes)


@dataclass(frozen=True)
class Row:
    step: str
    beside: str
    ours: Side
    peer: Side
    show: Callable[[float], str] = markdown.duration

    def cells(self) -> list[str]:
        sides = (self.ours, self.peer)
        return [
            self.step,
            self.beside,
            *(self.show(side.seconds) for side in sides),
            markdown.ratio(self.peer.seconds / self.ours.seconds),
            *(markdown.memory(side.peak_bytes) for side in sides),
        ]


def require_same_work(
    ours: Mapping[str, Any], peers: Mapping[str, Any], tolerance: float = 0.0
) -> None:
    """Stop unless each count of ours equals the peer's, to within a share of `tolerance`."""
    for name, count in ours.items():
        if not count or not math.isclose(count, peers[name], rel_tol=tolerance):
            sys.exit(f"The two sides did different work: {count:,} {name} against {peers[name]:,}.")
