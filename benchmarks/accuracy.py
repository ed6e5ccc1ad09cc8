"""The default model's test accuracy over several seeds: `python -m benchmarks.accuracy NAME...`."""

import json
import logging
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import click

import gsla4rec

MEASURES = ("P@20", "MRR@20")
PARTS = {"Network alone": "network alone", "Evidence alone": "session kNN"}


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True)
@click.option("--catalog", type=click.Path(exists=True, path_type=Path))
@click.option("--preset")
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the runs and reports here.")
def main(
    datasets: tuple[str, ...],
    catalog: Path | None,
    preset: str | None,
    seeds: int,
    keep: Path | None,
) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    header = ["P@20 / MRR@20", "Model", *PARTS, "Best baseline", "Wall time"]
    click.echo(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    with tempfile.TemporaryDirectory(dir=keep and keep.parent) as scratch:
        for dataset in datasets:
            folders = [(keep or Path(scratch)) / f"{dataset}-{seed}" for seed in range(seeds)]
            reports = [
                measure(
                    dataset, folder, catalog=catalog, preset=preset, settings={"train.seed": seed}
                )
                for seed, folder in enumerate(folders)
            ]
            click.echo(f"| {' | '.join([dataset, *cells(reports)])} |")


def measure(dataset: str, folder: Path, **options: Any) -> dict[str, Any]:
    """The whole job into an empty folder, so that its time includes every stage."""
    folder.mkdir(parents=True)
    started = time.perf_counter()
    report = gsla4rec.run(dataset, out=folder, **options)
    report["seconds"] = time.perf_counter() - started
    (folder / "report.json").write_text(json.dumps(report, indent=2))
    return report


def cells(reports: list[dict[str, Any]]) -> list[str]:
    first = reports[0]
    best = {measure: first["against_best_baseline"][measure]["baseline"] for measure in MEASURES}
    return [
        mean_and_sd(reports),
        *(mean_and_sd([r["baselines"].get(name, r) for r in reports]) for name in PARTS.values()),
        " / ".join(
            f"{first['baselines'][name]['metrics'][measure]:.2f} ({name})"
            for measure, name in best.items()
        ),
        f"{statistics.mean(report['seconds'] for report in reports):.0f} s",
    ]


def mean_and_sd(results: list[dict[str, Any]]) -> str:
    """Each measure's mean, and its standard deviation where the seeds differ."""

    def one(values: list[float]) -> str:
        deviation = f" ± {statistics.stdev(values):.2f}" if len(set(values)) > 1 else ""
        return f"{statistics.mean(values):.2f}{deviation}"

    return " / ".join(one([r["metrics"][measure] for r in results]) for measure in MEASURES)


if __name__ == "__main__":
    main()
