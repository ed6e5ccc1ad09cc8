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


@dataclass(frozen=True)
class World:
    """Every rank must call the same methods in the same order."""

    rank: int = 0
    size: int = 1
    groups: dict[str, Any] = field(default_factory=dict)  # by device type. All waits use the CPU's

    def broadcast[T](self, value: T) -> T:
        """Rank 0's `value`."""
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values, 0, self.groups["cpu"])
        return values[0]

    def sum(self, tensor: Tensor) -> Tensor:
        total = tensor.to("cpu", copy=True)
        if self.size > 1:
            dist.all_reduce(total, group=self.groups["cpu"])
        return total

    def data_parallel(self, module: nn.Module) -> nn.Module:
        if self.size == 1:
            return module
        # A static graph allows the layers that a variant of the model leaves unused.
        group = self.groups[next(module.parameters()).device.type]
        return nn.parallel.DistributedDataParallel(module, process_group=group, static_graph=True)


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
    world.groups["cpu"] = dist.new_group(backend="gloo", timeout=timedelta(days=20))
    if device.type == "cuda":
        world.groups["cuda"] = dist.new_group(backend="nccl")
    try:
        with silenced() if world.rank else nullcontext():
            yield world
        if device.type == "cuda":  # never on an error: with a rank still waiting, this can hang
            dist.destroy_process_group(world.groups.pop("cuda"))
    except RuntimeError as error:
        if not re.search("Connection (closed|reset) by peer|Broken pipe", str(error)):
            raise
        raise ConnectionError(
            f"Rank {world.rank} of {world.size} stopped because another rank did, whose output "
            "has the cause. The same command resumes from the last checkpoint."
        ) from error
    finally:  # with its last reference gloo closes the connections, which ends the others' wait
        dist.destroy_process_group(world.groups.pop("cpu"))
