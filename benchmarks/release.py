"""Times `prepare` and `run` beside an earlier release, in turns. Run it on a quiet machine.

The release runs from a clone, with the libraries installed here. That of 0.2.0 needs tensorboardX.
"""

import argparse
import os
import shutil
import statistics
import subprocess
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from benchmarks import markdown
from benchmarks.processes import ROOT, open_runner


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.release", description=__doc__)
    parser.add_argument("commit", help="the release's commit")
    parser.add_argument("jobs", nargs="+", metavar="COMMAND:DATASET", help="such as run:tmall")
    parser.add_argument("--catalog", type=Path, required=True)
    parser.add_argument("--tries", type=int, default=1, help="the median counts")
    options = parser.parse_args()
    rows = []
    with open_runner(os.process_cpu_count() or 1) as ours:
        theirs, out = replace(ours, source=ours.scratch / "release"), ours.scratch / "out"
        subprocess.run(["git", "clone", "--quiet", ROOT, theirs.source], check=True)
        subprocess.run(
            ["git", "checkout", "--quiet", options.commit], cwd=theirs.source, check=True
        )
        theirs.call("workloads:warm_up")
        for job in options.jobs:
            finished = defaultdict(list)
            for runner in (ours, theirs) * options.tries:
                shutil.rmtree(out, ignore_errors=True)
                arguments = ["--catalog", options.catalog.absolute(), "--out", out]
                finished[runner].append(runner.cli(*job.split(":"), *arguments))
            seconds = [statistics.median(f.seconds for f in side) for side in finished.values()]
            peaks = [max(f.peak_bytes for f in side) for side in finished.values()]
            cells = [*map(markdown.duration, seconds), f"{seconds[0] / seconds[1]:.2f}"]
            rows.append([job, *cells, *map(markdown.memory, peaks)])
    header = ["Job", "Time", "The release's", "Ratio", "Memory", "The release's"]
    print(markdown.table(header, rows))


if __name__ == "__main__":
    main()
