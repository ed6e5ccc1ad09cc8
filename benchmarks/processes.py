"""Runs each measurement in a process of its own, for its wall time and peak memory.

On Linux a child's peak starts at its parent's, so the parent must never load data or torch.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


@dataclass(frozen=True)
class Finished:
    seconds: float  # of the whole process
    peak_bytes: int
    answer: Any = None


@dataclass(frozen=True)
class Runner:
    scratch: Path
    threads: int
    source: Path = ROOT  # the checkout whose package runs

    def python(self, *words: object, interpreter: Path | str = sys.executable) -> Finished:
        """Run a Python command line. Its output is shown only if it fails."""
        command = [str(word) for word in (interpreter, *words)]
        variables = dict.fromkeys(THREAD_VARIABLES, str(self.threads)) | {
            "PYTHONPATH": str(self.source)
        }
        with tempfile.TemporaryFile("w+") as output:
            started = time.perf_counter()
            process = subprocess.Popen(
                command, stdout=output, stderr=output, cwd=self.scratch, env=os.environ | variables
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                output.seek(0)
                sys.exit(f"{output.read()}\nExit status {process.returncode}: {' '.join(command)}")
        return Finished(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))

    def cli(self, *words: object) -> Finished:
        return self.python("-m", "gsla4rec", *words)

    def call(
        self, function: str, /, interpreter: Path | str = sys.executable, **arguments: Any
    ) -> Finished:
        """Call `module:function` of this package. Arguments and answer travel as JSON."""
        answer = self.scratch / "answer.json"
        words = (f"benchmarks.{function}", json.dumps(arguments, default=str), answer)
        finished = self.python("-m", "benchmarks.worker", *words, interpreter=interpreter)
        return replace(finished, answer=json.loads(answer.read_text()))


@contextmanager
def open_runner(threads: int) -> Iterator[Runner]:
    """A runner whose kernels are compiled already, as they are after a user's first run."""
    with tempfile.TemporaryDirectory(prefix="gsla4rec-benchmark-") as scratch:
        runner = Runner(Path(scratch), threads)
        runner.call("workloads:warm_up")
        yield runner
