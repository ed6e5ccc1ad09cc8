"""Every step's speed beside its peer, as one Markdown table.

The catalog must name diginetica, tmall, nowplaying and globo. Run it on a quiet machine.
"""

import argparse
import os
import sys
from pathlib import Path

from benchmarks import markdown
from benchmarks.bench import RECBOLE_MAX_LENGTH, Bench
from benchmarks.comparisons import COMPARISONS
from benchmarks.processes import open_runner
from benchmarks.rows import HEADER


def main() -> None:
    options = _parse()
    steps = [step for step in options.only if step not in options.skip]
    rows = []
    with open_runner(options.threads) as runner:
        bench = Bench(runner, options.catalog, options.run)
        for step in steps:
            for row in COMPARISONS[step](bench):
                rows.append(row.cells())
                print(*rows[-1], sep=" | ", file=sys.stderr)  # kept even if a later step fails

    print(markdown.table(HEADER, rows))
    print(
        f"\nEach side runs on the CPU with {options.threads} threads, in a process of its own. "
        "Times leave out imports, and memory is the process's peak with them. RecBole keeps the "
        f"latest {RECBOLE_MAX_LENGTH} items of a prefix, fewer than we do, and works in float32. "
        "To train and evaluate it holds only part of the sessions, which lowers its memory.\n"
    )
    for step in steps:
        print(f"- `{step}`:", *str(COMPARISONS[step].__doc__).split())


def _parse() -> argparse.Namespace:
    def path(text: str) -> Path:
        if not Path(text).exists():
            raise argparse.ArgumentTypeError(f"{text} does not exist")
        return Path(text).absolute()

    steps = list(COMPARISONS)
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed", description=__doc__, epilog=f"Steps: {', '.join(steps)}."
    )
    parser.add_argument("--catalog", type=path, required=True, metavar="FILE")
    parser.add_argument("--only", nargs="+", choices=steps, default=steps, metavar="STEP")
    parser.add_argument("--skip", nargs="+", choices=steps, default=[], metavar="STEP")
    parser.add_argument(
        "--run", type=path, help="a finished default run of Diginetica, to evaluate and serve"
    )
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    return parser.parse_args()


if __name__ == "__main__":
    main()
