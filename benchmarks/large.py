"""Time, memory and disk of `prepare` from 1 to 100 million clicks, and the model on the largest.

It needs about 25 GB in the temporary folder. Run it on a quiet machine.
"""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

from benchmarks import markdown
from benchmarks.processes import Runner, open_runner

TABLES = ("events", "sessions", "prefixes", "neighbors", "shards", "evidence")
ONE_EPOCH = ("--set", "train.epochs=1")


def measure_prepare(runner: Runner, log: str, out: Path, memory_limit: str) -> dict[str, str]:
    limits = ["--memory-limit", memory_limit, "--threads", runner.threads]
    finished = runner.cli("prepare", log, "--out", out, *limits)
    manifest = json.loads((out / "manifest.json").read_text())
    tables, clicks = manifest["tables"], manifest["tables"]["events"]["rows"]
    index = sum((out / array["file"]).stat().st_size for array in manifest["index"].values())
    folder = sum(file.stat().st_size for file in out.rglob("*.*"))
    return {
        "Items": f"{tables['items']['rows']:,}",
        "Time": markdown.duration(finished.seconds),
        "Peak memory": markdown.memory(finished.peak_bytes),
        "Disk": f"{folder / 1e9:.2f} GB",
        "Bytes a click": f"{folder / clicks:.0f}",
        **{
            f"`{name}`": f"{markdown.duration(tables[name]['seconds'])}, "
            f"{tables[name]['bytes'] / clicks:.0f} B"
            for name in TABLES
        },
        "The index": f"{index / clicks:.0f} B",
    }


def measure_model(runner: Runner, data: Path, log: str) -> str:
    """With the whole catalogue and history, but only the first files of samples."""
    facts = runner.call("large_logs:thin_out", data=data, log=log, recent="recent.parquet").answer
    run, compute = data / "run", ["--device", "cpu", "--threads", runner.threads]
    in_bulk = ["--sessions", "recent.parquet", "--out", data / "recommended.parquet"]
    steps: dict[str, list[object]] = {
        f"`train` on {facts['train']:,} samples": ["train", data, "--out", run, *ONE_EPOCH],
        f"`evaluate` on {facts['test']:,} samples": ["evaluate", run],
        "`recommend`, with loading": ["recommend", run, *facts["items"]],
        f"`recommend --sessions` for {facts['sessions']:,}": ["recommend", run, *in_bulk],
    }
    finished = {name: runner.cli(*words, *compute) for name, words in steps.items()}
    rows = (
        [name, markdown.duration(done.seconds), markdown.memory(done.peak_bytes)]
        for name, done in finished.items()
    )
    return markdown.table(["Command", "Time", "Peak memory"], rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.large", description=__doc__)
    parser.add_argument("--millions", nargs="+", type=int, default=[1, 10, 100], help="of clicks")
    parser.add_argument("--repeat", type=Path, metavar="DIR", help="a prepared folder's log")
    parser.add_argument("--model", action="store_true", help="also train and use a model")
    parser.add_argument("--memory-limit", default="4GB")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    columns: dict[str, dict[str, str]] = {}
    with open_runner(options.threads) as runner:
        log, out = runner.scratch / "log", runner.scratch / "out"
        for millions in options.millions:
            for folder in (log, out):
                shutil.rmtree(folder, ignore_errors=True)
            size = {"clicks": millions * 10**6, "folder": log}
            if options.repeat:
                runner.call("large_logs:write_repeated", data=options.repeat.absolute(), **size)
            else:
                runner.call("large_logs:write_shop", **size)
            column = measure_prepare(runner, str(log), out, options.memory_limit)
            print(columns.setdefault(f"{millions}M clicks", column), file=sys.stderr)
        rows = ([name, *(cells[name] for cells in columns.values())] for name in column)
        print(markdown.table(["", *columns], rows), end="\n\n", flush=True)
        if options.model:
            print(measure_model(runner, out, str(log)))


if __name__ == "__main__":
    main()
