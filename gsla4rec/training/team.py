"""The processes that train one model together: torchrun's ranks, or this process alone."""

import atexit
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.common.ranks import is_one_of_several

# The others may wait for rank 0 as long as it works. A rank that dies closes its connections,
# which ends any wait at once.
ENDLESS = timedelta(days=20)


class Team:
    """A team of one. Every rank must call the same methods in the same order."""

    rank, size = 0, 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def hear(self, value: Any) -> Any:
        """The leader's `value`, which JSON can hold."""
        return value

    def follow_(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite the tensors with the leader's."""

    def total(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Each tensor's sum over the ranks, the same to the bit on all of them."""
        return tensors


class _Ranks(Team):
    """What may be long in coming goes through gloo on the host, where waiting costs nothing."""

    def __init__(self, device: torch.device) -> None:
        if not dist.is_initialized():  # a program may have its own, or train twice
            try:
                dist.init_process_group("gloo")
            except ValueError as error:
                raise InputError(
                    f"WORLD_SIZE is set, but not as torchrun sets it: {error}. Start the ranks "
                    "with torchrun, or unset WORLD_SIZE."
                ) from None
            atexit.register(_shut_down)
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.groups: dict[str, Any] = {"cpu": dist.new_group(backend="gloo", timeout=ENDLESS)}
        if device.type == "cuda":
            self.groups["cuda"] = dist.new_group(backend="nccl")

    def hear(self, value: Any) -> Any:
        text = torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)
        length = self._from_leader(torch.tensor(len(text)))
        text = self._from_leader(text if self.is_leader else text.new_empty(int(length)))
        return json.loads(text.numpy().tobytes())

    def follow_(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            tensor.copy_(self._from_leader(tensor.cpu()))

    def total(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        with self._in_touch():
            dist.all_reduce(flat, group=self.groups[flat.device.type])
        parts = flat.split([tensor.numel() for tensor in tensors])
        return [part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True)]

    def leave(self) -> None:
        while self.groups:
            dist.destroy_process_group(self.groups.popitem()[1])

    def _from_leader(self, tensor: Tensor) -> Tensor:
        with self._in_touch():
            dist.broadcast(tensor, 0, self.groups["cpu"])
        return tensor

    @contextmanager
    def _in_touch(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise ConnectionError(
                f"Rank {self.rank} of {self.size} stopped because another rank did. "
                "The same command resumes from the last finished epoch."
            ) from error


@contextmanager
def join_team(device: torch.device) -> Iterator[Team]:
    """Under torchrun, wait for the other ranks. Only the leader logs."""
    if not is_one_of_several():
        yield Team()
        return
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        team = _Ranks(device)
        stack.callback(team.leave)
        if not team.is_leader:
            log.addFilter(_hush)
            stack.callback(log.removeFilter, _hush)
        yield team


def _hush(record: logging.LogRecord) -> bool:
    return False


def _shut_down() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
