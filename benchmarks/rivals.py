"""RecBole's session models beside ours, on the same samples and under the same scoring.

`python -m benchmarks.rivals yoochoose-sample --out DIR`. Each model trains on one thread, and one
that DIR holds already is not trained again.
"""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import gsla4rec
from benchmarks import markdown, peers
from benchmarks.accuracy import MEASURES
from benchmarks.processes import Runner
from gsla4rec.cli import options
from gsla4rec.storage.files import write_json

OURS = {"paper": "Ours, `--preset paper`", "default": "Ours, default"}
RIVALS = {"GRU4Rec": "GRU4Rec", "NARM": "NARM", "STAMP": "STAMP", "SRGNN": "SR-GNN"}
# The paper's sizes, with our default's learning rate and patience. None is tuned.
RECBOLE = {
    "embedding_size": 100,
    "hidden_size": 100,
    "train_batch_size": 150,
    "learning_rate": 0.003,
    "epochs": 30,
    "stopping_step": 2,  # it stops once past this
}
# RecBole pads every prefix to the longest, which would waste most of its time.
SHARED = {"prefixes.max_length": 10}


@click.command(help=__doc__)
@click.argument("dataset")
@click.option("--out", type=options.PATH, required=True, help="Keeps the runs and predictions.")
@options.catalog_option
def main(dataset: str, out: Path, catalog: Path | None) -> None:
    out = out.absolute() / dataset
    jobs: dict[Path, Callable[[], dict[str, Any]]] = {}
    for name in OURS:
        preset = None if name == "default" else name
        data = gsla4rec.prepare(
            dataset, out=out / name, preset=preset, catalog=catalog, settings=SHARED, threads=1
        )
        jobs[out / name / "run"] = partial(train_ours, data)
    gsla4rec.export(data, out / "exported", format="recbole")
    for model in RIVALS:
        jobs[out / f"{model}.csv"] = partial(train_rival, model, out)

    efforts = [_once(job, result.with_suffix(".effort.json")) for result, job in jobs.items()]
    comparison = gsla4rec.compare(*jobs, threads=1)
    header = [cell for measure in MEASURES for cell in (measure, "Lead, 95%")]
    rows = [
        [label, *cells(run, effort)]
        for label, run, effort in zip(
            (OURS | RIVALS).values(), comparison["runs"], efforts, strict=True
        )
    ]
    click.echo(markdown.table(["Model", *header, "Best epoch", "CPU time", "An epoch"], rows))
    click.echo(f"{comparison['samples']:,} test samples from {comparison['sessions']:,} sessions.")
    for run in comparison["runs"]:
        for note in run["notes"]:
            click.echo(f"{run['name']}: {note}")


def train_ours(data: gsla4rec.Artifacts) -> dict[str, Any]:
    started = time.process_time()
    training = gsla4rec.train(data, data.root / "run", device="cpu", threads=1).record["training"]
    seconds, epochs = time.process_time() - started, len(training["epochs"])
    return {"cpu_seconds": seconds, "epochs": epochs, "best_epoch": training["best_epoch"]}


def train_rival(model: str, out: Path) -> dict[str, Any]:
    finished = Runner(out, threads=1).call(
        "peers.recbole_training:train_and_predict",
        peers.interpreter("recbole"),
        folder=out / "exported",
        model=model,
        out=out / f"{model}.csv",
        settings=RECBOLE,
    )
    return finished.answer


def cells(run: dict[str, Any], effort: dict[str, Any]) -> list[str]:
    accuracy = []
    for measure in MEASURES:
        lead = (
            "{:+.2f} to {:+.2f}".format(*run["lead"][measure]["interval"]) if "lead" in run else ""
        )
        accuracy += [f"{run['metrics'][measure]:.2f}", lead]
    seconds, epochs = effort["cpu_seconds"], effort["epochs"]
    times = map(markdown.duration, (seconds, seconds / epochs))
    return [*accuracy, f"{effort['best_epoch']} of {epochs}", *times]


def _once(job: Callable[[], dict[str, Any]], answer: Path) -> dict[str, Any]:
    if not answer.exists():
        write_json(answer, job())
    return json.loads(answer.read_text())


if __name__ == "__main__":
    main()
