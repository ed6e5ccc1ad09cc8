"""Where the model runs, in what precision, and on how many threads."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.common.threads import map_in_order
from gsla4rec.settings.limits import available_cpus

DEVICES = ("auto", "cpu", "cuda")
MOST_WORKERS = 4  # each holds a group's candidates and features


def choose_device(name: str) -> torch.device:
    if name not in DEVICES:
        raise InputError(f"There is no device '{name}'. {suggest(name, DEVICES)}")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(
            f"--device cuda was given, but torch {torch.__version__} finds no CUDA GPU. "
            "Use --device cpu, or --device auto to take a GPU wherever there is one."
        )
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    # Numbered, because each thread has a current device of its own. torchrun sets LOCAL_RANK.
    number = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
    if number >= (found := torch.cuda.device_count()):
        raise InputError(
            f"Each rank needs a GPU of its own, and this host has {found}. "
            "Lower torchrun's --nproc-per-node, or use --device cpu."
        )
    return torch.device("cuda", number)


def choose_precision(name: str, device: torch.device) -> str:
    """`auto` is bfloat16 where the hardware multiplies in it, and float32 elsewhere."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return name if name != "auto" else "bfloat16" if is_native else "float32"


def autocast_in(precision: str, device: torch.device) -> torch.autocast:
    is_enabled = choose_precision(precision, device) == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, is_enabled)


def autocast_once(x: Tensor) -> Tensor:
    """`x` as autocast multiplies it, where each of several products would cast it again."""
    return x.bfloat16() if torch.is_autocast_enabled(x.device.type) else x


def to_device(value: Any, device: torch.device) -> Any:
    """A tensor, or a named tuple of them, on `device`. Any thread may call this."""
    if device.type == "cpu" or not isinstance(value, Tensor | tuple):
        return value
    if isinstance(value, tuple):
        return type(value)(*(to_device(field, device) for field in value))
    with torch.cuda.device(device):  # a new thread would pin memory through GPU 0
        return value.pin_memory().to(device, non_blocking=True)


def keep_freed_memory() -> None:
    """Free one large block. glibc then keeps such blocks, which spares each step page faults."""
    torch.empty(31 * 2**20, dtype=torch.uint8)


@contextmanager
def torch_threads(threads: int | None) -> Iterator[None]:
    """Set torch's thread count for the block, or keep it within a container's limit."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or min(before, available_cpus()))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def parallel_map[T, R](function: Callable[[T], R], groups: Iterable[T]) -> Iterator[R]:
    """`map` on a few threads. Ranking's small operations gain less from being split themselves."""
    threads = torch.get_num_threads()
    workers = min(threads, MOST_WORKERS)

    def work(group: T) -> R:
        torch.get_num_threads()  # a thread's first call would undo the next line
        torch.set_num_threads(threads // workers)
        return function(group)

    with torch_threads(threads):
        yield from map_in_order(work, groups, workers)
