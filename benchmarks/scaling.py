"""Start-up times, growth with ten times the clicks, and every command on five synthetic logs."""

import argparse
import os
from dataclasses import dataclass
from typing import Any, Self

from benchmarks import markdown
from benchmarks.processes import Finished, Runner, open_runner

WORKLOADS = ("small", "large", "hot-item", "long-sessions", "million-items")
# Of the smaller log: enough that fixed costs do not hide the growth.
GROWTH_SCALES = {"large": 0.1, "hot-item": 0.7, "long-sessions": 0.5}
STAGES = ("events", "sessions", "prefixes", "neighbors", "shards", "evidence", "popularity")
QUERY = "SELECT target, count(*) AS n FROM prefixes GROUP BY target ORDER BY n DESC LIMIT 10"
START_UP_TRIES = 5


@dataclass(frozen=True)
class Log:
    """A workload's files, by their names in the scratch folder."""

    name: str
    file: str
    recent: str
    facts: dict[str, Any]

    @classmethod
    def write(cls, runner: Runner, workload: str, scale: float) -> Self:
        name = f"{workload}-{scale:g}"
        file, recent = f"{name}.parquet", f"{name}-recent.parquet"
        made = runner.call(
            "workloads:write_log", name=workload, scale=scale, log=file, recent=recent
        )
        return cls(name, file, recent, made.answer)

    def preparing(self, out: str, threads: int) -> list[object]:
        """The arguments of `prepare` and `run`."""
        settings = [f"--set={key}={value}" for key, value in self.facts["settings"].items()]
        return [self.file, "--out", out, "--threads", threads, *settings]


def start_up(runner: Runner, options: argparse.Namespace) -> str:
    log = Log.write(runner, "small", 1)
    prepare = ["prepare", *log.preparing("start-up", runner.threads)]
    runner.cli(*prepare)
    commands = {
        "`import duckdb`": lambda: runner.python("-c", "import duckdb"),
        "`--help`": lambda: runner.cli("--help"),
        "`inspect`": lambda: runner.cli("inspect", "start-up"),
        "`prepare`, all cached": lambda: runner.cli(*prepare),
    }
    best = {
        name: min(command().seconds for _ in range(START_UP_TRIES))
        for name, command in commands.items()
    }
    rows = (
        [name, markdown.duration(seconds), markdown.ratio(seconds / best["`import duckdb`"])]
        for name, seconds in best.items()
    )
    return markdown.table([f"Best of {START_UP_TRIES}", "Time", "Against the import"], rows)


def growth(runner: Runner, options: argparse.Namespace) -> str:
    """On one thread, since a small log has too few partitions to fill more."""
    header, columns = ["Ten times the clicks, one thread"], []
    for workload in (name for name in GROWTH_SCALES if name in options.workloads):
        scale = options.scale * GROWTH_SCALES[workload]
        logs = [Log.write(runner, workload, factor * scale) for factor in (1, 10)]
        files = [log.file for log in logs]
        fewer, more = runner.call("ours.preparing:time_tables", logs=files, tables=STAGES).answer
        header.append(f"{workload}, from {logs[0].facts['clicks']:,} clicks")
        columns.append(
            [
                f"{markdown.ratio(after / before)} ({markdown.duration(after)})"
                for before, after in zip(fewer, more, strict=True)
            ]
        )
    return markdown.table(header, zip([*STAGES, "all of `prepare`"], *columns, strict=True))


def commands(runner: Runner, options: argparse.Namespace) -> str:
    """Training is for one epoch. A command pays for its imports, and its Python twin does not."""
    header, columns, names = ["Command (its peak memory) / Python"], [], []
    for workload in options.workloads:
        log = Log.write(runner, workload, options.scale)
        typed, called = _run_commands(runner, log), _call_twins(runner, log)
        header.append(f"{workload}: {log.facts['clicks']:,} clicks, {log.facts['items']:,} items")
        names = [f"`{name}`" for name in typed]
        columns.append(
            [
                f"{markdown.duration(command.seconds)} ({markdown.memory(command.peak_bytes)}) / "
                f"{markdown.duration(called[name])}"
                for name, command in typed.items()
            ]
        )
    return markdown.table(header, zip(names, *columns, strict=True))


def _run_commands(runner: Runner, log: Log) -> dict[str, Finished]:
    out = f"typed-{log.name}"
    run, compute = f"{out}/run", ["--device", "cpu", "--threads", runner.threads]
    in_bulk = ["--sessions", log.recent, "--out", f"{out}.parquet"]
    lines: dict[str, list[object]] = {
        "prepare": ["prepare", *log.preparing(out, runner.threads)],
        "inspect": ["inspect", out],
        "sql": ["sql", out, QUERY],
        "verify": ["verify", out],
        "train": ["train", out, "--out", run, *compute],
        "evaluate": ["evaluate", run, *compute],
        "recommend": ["recommend", run, *log.facts["popular"], *compute],
        "recommend --sessions": ["recommend", run, *in_bulk, *compute],
        "run, all cached": ["run", *log.preparing(out, runner.threads), "--device", "cpu"],
        "prune": ["prune", out],
    }
    return {name: runner.cli(*words) for name, words in lines.items()}


def _call_twins(runner: Runner, log: Log) -> dict[str, float]:
    return runner.call(
        "ours.verbs:time_verbs",
        log=log.file,
        recent=log.recent,
        out=f"called-{log.name}",
        settings=log.facts["settings"],
        items=log.facts["popular"],
        query=QUERY,
        threads=runner.threads,
    ).answer


def main() -> None:
    parts = {"start-up": start_up, "growth": growth, "commands": commands}
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each log's sessions")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    with open_runner(options.threads) as runner:
        for part in options.only:
            print(parts[part](runner, options), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
