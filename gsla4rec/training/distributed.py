"""The ranks that torchrun started, or this process alone."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import silenced
from gsla4rec.common.ranks import is_one_of_several

# The others wait for rank 0 as long as it fits the re-scorer, and in a step while it checkpoints.
HOST_TIMEOUT, STEP_TIMEOUT = timedelta(days=20), timedelta(hours=1)


@dataclass(frozen=True)
class World:
    """Every rank must call the same methods in the same order."""

    rank: int = 0
    size: int = 1
    groups: dict[str, Any] = field(default_factory=dict)  # `host`, and one for `gradients`

    def broadcast[T](self, value: T) -> T:
        """Rank 0's `value`."""
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values, 0, self.groups["host"])
        return values[0]

    def broadcast_tensors(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Rank 0's tensors, which unlike in `broadcast` are not copied to be pickled."""
        kinds = self.broadcast({name: (x.shape, x.dtype) for name, x in tensors.items()})
        if self.rank:
            tensors = {name: torch.empty(size, dtype=kind) for name, (size, kind) in kinds.items()}
        for tensor in tensors.values() if self.size > 1 else ():
            dist.broadcast(tensor, 0, self.groups["host"])
        return tensors

    def sum(self, tensor: Tensor) -> Tensor:
        total = tensor.to("cpu", copy=True)
        if self.size > 1:
            dist.all_reduce(total, group=self.groups["host"])
        return total

    def data_parallel(self, module: nn.Module) -> nn.Module:
        if self.size == 1:
            return module
        # Some variants leave a layer unused. This also keeps the order of the sums, so that a
        # resumed training rounds as an unbroken one does.
        return nn.parallel.DistributedDataParallel(
            module, process_group=self.groups["gradients"], find_unused_parameters=True
        )


@contextmanager
def join_world(device: torch.device) -> Iterator[World]:
    """Under torchrun, wait for the other ranks. Only rank 0 logs, but each raises its own error."""
    if not is_one_of_several():
        yield World()
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    try:
        if not dist.is_initialized():  # a program may have its own, or train twice
            dist.init_process_group("gloo")
    except ValueError as error:
        raise InputError(
            f"WORLD_SIZE is set, but not as torchrun sets it: {error}. Start the ranks with "
            "torchrun, or unset WORLD_SIZE."
        ) from None
    world = World(dist.get_rank(), dist.get_world_size())
    world.groups["host"] = dist.new_group(backend="gloo", timeout=HOST_TIMEOUT)
    backend = "nccl" if device.type == "cuda" else "gloo"
    try:
        if world.broadcast(backend) != backend:
            raise InputError(f"Rank {world.rank} runs on {device.type}, and rank 0 does not.")
        world.groups["gradients"] = dist.new_group(backend=backend, timeout=STEP_TIMEOUT)
        with silenced() if world.rank else nullcontext():
            yield world
        dist.destroy_process_group(world.groups.pop("gradients"))
    except RuntimeError as error:
        if not re.search("Connection (closed|reset) by peer|Broken pipe", str(error)):
            raise
        raise ConnectionError(
            f"Rank {world.rank} of {world.size} stopped because another rank did, whose output "
            "has the cause. The same command resumes from the last checkpoint."
        ) from error
    finally:
        # With its last reference gloo closes its connections, which ends the others' wait.
        # Destroying NCCL's group while another rank waits in it can hang.
        for name in ["host"] if backend == "nccl" else list(world.groups):
            dist.destroy_process_group(world.groups.pop(name))
