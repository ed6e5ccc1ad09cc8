"""A sweep's trials as rows, one for each run, and as points, which average over seeds."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from gsla4rec.analysis.experiments.trials import Trial
from gsla4rec.evaluation.bootstrap import Bootstrap
from gsla4rec.evaluation.evaluate import CUTOFFS
from gsla4rec.evaluation.samples import fingerprint
from gsla4rec.ranking.order import gains


def tabulate(trials: Sequence[Trial], select: str) -> dict[str, Any]:
    """`points`, `runs` and `notes`. A point with a failed seed is left out of `points`."""
    failed = {trial.point.key for trial in trials if trial.error}
    by_point = defaultdict(list)
    for trial in trials:
        if trial.point.key not in failed:
            by_point[trial.point.key].append(trial)

    # Only figures on the same samples can be compared.
    samples_of = cache(fingerprint)
    points, comparable = [], defaultdict(list)
    references: dict[tuple[str, str], list[Trial]] = {}
    for (dataset, _), seeds in by_point.items():
        points.append(point := _point(seeds))
        comparable[dataset, samples_of(seeds[0].data, "valid")].append(point)
        if seeds[0].measurement:
            first = references.setdefault((dataset, samples_of(seeds[0].data, "test")), seeds)
            point |= _test_figures(seeds, first)

    notes = [f"{t.point.label} failed. {t.error}" for t in trials if t.error]
    notes += _select(comparable, select)
    if any(trial.point.settings.model.rescorer for trial in trials):
        notes.append(
            "Validation figures are of the network alone, since the re-scorer is fitted on those "
            "samples. So selection ignores the re-scorer's and the refit's settings."
        )
    notes += [note for t in trials if t.measurement for note in t.measurement.evaluation["notes"]]
    selected = {(point["dataset"], point["point"]) for point in points if point["selected"]}
    return {
        "points": points,
        "runs": [_row(trial, trial.point.key in selected) for trial in trials],
        "notes": list(dict.fromkeys(notes)),
    }


def _select(groups: Mapping[tuple[str, str], list[dict[str, Any]]], measure: str) -> list[str]:
    """Mark the best on validation in each group of comparable points, and return any caveats."""
    notes, datasets = [], [dataset for dataset, _ in groups]
    for (dataset, _), points in groups.items():
        best = max(points, key=lambda point: point["valid"][measure])
        best["selected"] = len(points) > 1 or datasets.count(dataset) == 1
        if tied := [p["point"] for p in points if p is not best and p["valid"] == best["valid"]]:
            notes.append(
                f"On {dataset}, validation cannot tell {best['point']} from {'; '.join(tied)}. "
                "The first listed is selected."
            )
        if datasets.count(dataset) > 1:
            notes.append(
                f"The points of {dataset} differ in their validation samples. "
                "A point is selected only over others with the same samples."
            )
    return notes


def _names(trial: Trial) -> dict[str, Any]:
    point = trial.point
    return {"dataset": point.dataset, "point": point.name, "variant": point.variant or None}


def _point(seeds: Sequence[Trial]) -> dict[str, Any]:
    return {
        **_names(seeds[0]),
        "grid": seeds[0].point.grid,
        "seeds": [trial.point.settings.train.seed for trial in seeds],
        "selected": False,
        "valid": _averaged(trial.valid for trial in seeds),
        **_averaged(_costs(trial) for trial in seeds),
    }


def _test_figures(seeds: Sequence[Trial], reference: Sequence[Trial]) -> dict[str, Any]:
    measured = [trial.measurement for trial in seeds if trial.measurement]
    evaluations = [measurement.evaluation for measurement in measured]
    ours, bootstrap = _gains(seeds), Bootstrap(measured[0].ranks["session_id"].to_numpy())
    figures: dict[str, Any] = {
        "test": _averaged(evaluation["metrics"] for evaluation in evaluations),
        "intervals": {name: bootstrap.interval(values) for name, values in ours.items()},
        "by_length": {
            band: _averaged(evaluation["by_length"][band]["metrics"] for evaluation in evaluations)
            for band in evaluations[0]["by_length"]
        },
    }
    if len(seeds) > 1:
        figures["seed_deviations"] = {
            name: statistics.stdev(e["metrics"][name] for e in evaluations) for name in ours
        }
    if reference is not seeds:
        theirs = _gains(reference)
        figures["reference"] = reference[0].point.name
        figures["lead"] = {m: bootstrap.paired_test(ours[m] - theirs[m]) for m in ours}
    return figures


def _gains(seeds: Sequence[Trial]) -> dict[str, np.ndarray]:
    """Each test sample's contribution to each measure, averaged over seeds."""
    ranks = [trial.measurement.ranks["rank"] for trial in seeds if trial.measurement]
    by_seed = [gains(column.to_numpy(), CUTOFFS) for column in ranks]
    return {name: np.mean([seed[name] for seed in by_seed], 0) for name in by_seed[0]}


def _averaged(figures: Iterable[Mapping[str, float]]) -> dict[str, float]:
    listed = list(figures)
    return {name: statistics.fmean(one[name] for one in listed) for name in listed[0]}


def _costs(trial: Trial) -> dict[str, float]:
    seconds = [epoch["seconds"] for epoch in trial.training["epochs"]]
    return {
        "epochs": len(seconds),
        "best_epoch": trial.training["best_epoch"],
        "epoch_seconds": statistics.median(seconds),
        **(trial.measurement.inference if trial.measurement else {}),
    }


def _row(trial: Trial, is_selected: bool) -> dict[str, Any]:
    row = {
        **_names(trial),
        **trial.point.grid,
        "seed": trial.point.settings.train.seed,
        "selected": is_selected,
        "run": str(trial.run.root) if trial.run else None,
        "data": str(trial.data.root),
        "error": trial.error,
    }
    if trial.run:
        row |= _costs(trial) | {f"valid_{name}": value for name, value in trial.valid.items()}
    if trial.measurement:
        evaluation = trial.measurement.evaluation
        for name, test in evaluation["against_best_baseline"].items():
            row |= {
                f"test_{name}": evaluation["metrics"][name],
                f"sd_{name}": evaluation["deviations"][name],
                f"baseline_{name}": test["baseline"],
                f"lead_{name}": test["difference"],
                f"p_value_{name}": test["p_value"],
            }
    return row
