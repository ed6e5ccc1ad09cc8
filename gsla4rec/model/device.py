"""Where the model runs, and in what precision."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.common.errors import InputError, suggest
from gsla4rec.common.threads import map_in_order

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


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 where the hardware multiplies in it, and float32 elsewhere."""
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if is_native else torch.float32


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == torch.bfloat16)


def lowered(x: Tensor) -> Tensor:
    """`x` as autocast multiplies it: cast once, where each product would cast it again."""
    return x.bfloat16() if torch.is_autocast_enabled(x.device.type) else x


def keep_freed_memory() -> None:
    """Spare each step the page faults of fetching its tensors' memory from the system anew.

    glibc keeps twice as much freed memory as the largest block that was freed, up to 32 MB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


@contextmanager
def borrowed_torch(threads: int | None) -> Iterator[None]:
    """Leave the caller's thread count as it was."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class OneThread:
    """`borrowed_torch(1)` for calls that may overlap.

    A new thread starts with the count that was set last, so only the first call can tell the usual.
    """

    def __init__(self) -> None:
        self._counting, self._calls, self._usual = Lock(), 0, 1

    def __enter__(self) -> None:
        with self._counting:
            own = torch.get_num_threads()  # a thread's first call would undo the setting below
            self._usual, self._calls = self._usual if self._calls else own, self._calls + 1
            torch.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self._counting:
            self._calls -= 1
            torch.set_num_threads(self._usual)


one_thread = OneThread()


@contextmanager
def shared_threads(jobs: int, divide: bool = False) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` for `jobs` at a time, again and again. Each has one thread, so its sums round the
    same on any machine's count of them, unless we `divide` all of torch's threads among the jobs.
    """
    threads = torch.get_num_threads()
    workers = min(jobs, threads)
    # A thread takes on torch's thread count when it first asks for it.
    pool = ThreadPoolExecutor(workers, initializer=torch.get_num_threads)
    with borrowed_torch(threads // workers if divide else 1), pool:
        yield pool.map if workers > 1 else map


def side_by_side[T, R](function: Callable[[T], R], groups: Iterable[T]) -> Iterator[R]:
    """`map`, with torch's threads shared out among a few groups at once.

    Ranking is many small operations, which a thread runs faster alone than split with others.
    """
    threads = torch.get_num_threads()
    workers = min(threads, MOST_WORKERS)

    def work(group: T) -> R:
        torch.get_num_threads()  # a thread's first call would undo the next line
        torch.set_num_threads(threads // workers)
        return function(group)

    try:
        yield from map_in_order(work, groups, workers)
    finally:
        torch.set_num_threads(threads)


def send[T](value: T, device: torch.device) -> T:
    """A tensor, or lists and named tuples of them, on `device`."""
    moved: Any = value
    if device.type != "cpu" and isinstance(value, Tensor):
        moved = _copy_alongside(value, device)
    elif device.type != "cpu" and isinstance(value, tuple):
        moved = type(value)(*(send(field, device) for field in value))
    elif device.type != "cpu" and isinstance(value, list):
        moved = [send(entry, device) for entry in value]
    return moved


def _copy_alongside(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy on a stream of its own, so that neither the host nor queued kernels wait for it."""
    copying, computing = _copy_stream(device), torch.cuda.current_stream(device)
    with torch.cuda.stream(copying):
        moved = tensor.pin_memory().to(device, non_blocking=True)
    computing.wait_stream(copying)
    moved.record_stream(computing)  # or its memory could be reused while kernels still read it
    return moved


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def round_rows(rows: Tensor) -> Tensor:
    return F.pad(rows, (0, 0, 0, spare)) if (spare := spare_rows(len(rows))) else rows


def spare_rows(count: int, multiple: int = 1) -> int:
    """How many rows to add: at most 6%, or enough to reach a `multiple` (a power of two).

    A CPU compiles a bfloat16 matrix product for each new shape, so shapes are made to recur.
    """
    return -count % max(multiple, 1 << max(count.bit_length() - 5, 0))
