"""The least that any full-catalogue recommendation costs."""

from functools import partial
from typing import Any

import torch

from benchmarks.timing import p90_seconds


@torch.inference_mode()
def recommend(n_items: int, dim: int, k: int, calls: int) -> dict[str, Any]:
    items, sessions = torch.randn(n_items, dim), torch.randn(calls, dim)

    def best(session: torch.Tensor) -> list[int]:
        return (items @ session).topk(k).indices.tolist()

    seconds = p90_seconds([partial(best, session) for session in sessions])
    return {"seconds": seconds, "work": {"recommendations": len(best(sessions[0]))}}
