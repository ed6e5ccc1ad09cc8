"""Ranks every held-out sample over the full catalogue, beside the baselines."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from gsla4rec.artifacts import Artifacts
from gsla4rec.errors import InputError
from gsla4rec.model.device import borrowed_torch, choose_device, send
from gsla4rec.model.evaluation.baselines import Baselines
from gsla4rec.model.evaluation.metrics import Bootstrap, gains, means, target_ranks
from gsla4rec.model.queries import held_out
from gsla4rec.model.ranker import Ranker
from gsla4rec.model.run import Run
from gsla4rec.model.stream import prefetch
from gsla4rec.progress import track
from gsla4rec.signals import GROUP_SAMPLES

CUTOFFS = (10, 20)
LARGEST_CUTOFF = 10_000
LENGTH_BANDS = {"1-6": (1, 6), "7-12": (7, 12), "over 12": (13, math.inf)}
MODEL, NETWORK = "model", "network alone"


@dataclass(frozen=True)
class Outcomes:
    """One entry per sample, and for each recommender the best place that each item ever took."""

    session_ids: np.ndarray
    lengths: np.ndarray
    is_repeat: np.ndarray
    ranks: dict[str, np.ndarray]
    best_places: dict[str, np.ndarray]


def evaluate(
    run: Run | str | os.PathLike[str],
    split: str = "test",
    *,
    k: int | Iterable[int] = (),
    data: Artifacts | str | os.PathLike[str] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """A run's accuracy in percent, at the cut-offs 10, 20 and `k`.

    `data` names the prepared folder if it is no longer where the run was trained from.
    """
    cutoffs = sorted({*CUTOFFS, *([k] if isinstance(k, int) else k)})
    if not 1 <= cutoffs[0] <= cutoffs[-1] <= LARGEST_CUTOFF:
        raise InputError(f"A cut-off must be from 1 to {LARGEST_CUTOFF:,}.")
    run = run if isinstance(run, Run) else Run.load(run)
    artifacts = run.artifacts(data)
    _require_samples(artifacts, split)
    with borrowed_torch(threads):
        ranker = run.ranker(choose_device(device), split)
        outcomes = _rank_all(ranker, artifacts, split, cutoffs[-1])
    report = {"split": split} | _summarize(outcomes, cutoffs)
    if split == "test":
        report["unseen_click_share"] = 100 * artifacts.manifest["unseen_test_share"]
    return report | {"notes": run.notes(split) + _robot_notes(outcomes.session_ids)}


def _robot_notes(session_ids: np.ndarray) -> list[str]:
    most = np.unique(session_ids, return_counts=True)[1].max()
    if most < max(GROUP_SAMPLES, len(session_ids) / 20):
        return []
    return [
        f"One session gives {most:,} of the {len(session_ids):,} samples. "
        "If it is a robot's, drop it with clean.max_session_length."
    ]


def _require_samples(artifacts: Artifacts, split: str) -> None:
    if split not in ("valid", "test"):
        raise InputError(f"There is no split '{split}' to evaluate. Choose valid or test.")
    if not (shards := artifacts.parts("shards", split)):
        raise InputError(
            f"{artifacts.root} has no {split} samples. Prepare it with split.{split} above 0."
        )
    for part in shards + artifacts.parts("evidence", split):
        part.verify()


def _rank_all(ranker: Ranker, artifacts: Artifacts, split: str, deepest: int) -> Outcomes:
    k = deepest + 1  # one more shows a tie across the cut-off
    baselines = Baselines(ranker.popularity, k)
    facts, ranks = [], defaultdict(list)
    places = torch.arange(1, k + 1, device=ranker.device)
    best_places: dict[str, torch.Tensor] = defaultdict(
        lambda: places.new_full((len(ranker.vectors),), k)
    )
    n_groups = sum(
        math.ceil(part.rows / GROUP_SAMPLES) for part in artifacts.parts("shards", split)
    )
    for group in track(prefetch(held_out(artifacts, split)), f"evaluate {split}", n_groups):
        queries, targets, *_ = send(group, ranker.device)
        model, network = ranker.rank(queries, k)
        rankings = {MODEL: model} | ({NETWORK: network} if ranker.rescorer else {})
        for name, ranking in (rankings | baselines.rank(queries)).items():
            ranks[name].append(target_ranks(ranking, targets).cpu().numpy())
            best_places[name].scatter_reduce_(
                0, ranking.items.flatten(), places.repeat(len(targets)), "amin"
            )
        batch = group.queries.batch
        is_repeat = np.zeros(len(targets), bool)
        is_repeat[batch.samples[batch.clicked == group.targets[batch.samples]].numpy()] = True
        facts.append((group.session_ids.numpy(), group.lengths.numpy(), is_repeat))
    session_ids, lengths, is_repeat = map(np.concatenate, zip(*facts, strict=True))
    return Outcomes(
        session_ids,
        lengths,
        is_repeat,
        {name: np.concatenate(parts) for name, parts in ranks.items()},
        {name: best[1:].cpu().numpy() for name, best in best_places.items()},
    )


def _summarize(outcomes: Outcomes, cutoffs: Sequence[int]) -> dict[str, Any]:
    bootstrap = Bootstrap(outcomes.session_ids)
    earned = {name: gains(ranks, cutoffs) for name, ranks in outcomes.ranks.items()}

    def results(name: str) -> dict[str, Any]:
        coverage = {f"coverage@{k}": 100.0 * (outcomes.best_places[name] <= k) for k in cutoffs}
        return {
            "metrics": means(earned[name] | coverage),
            "intervals": {key: bootstrap.interval(values) for key, values in earned[name].items()},
        }

    def against_best_baseline(measure: str) -> dict[str, Any]:
        rivals = [name for name in earned if name not in (MODEL, NETWORK)]
        best = max(rivals, key=lambda name: earned[name][measure].mean())
        differences = earned[MODEL][measure] - earned[best][measure]
        return {
            "baseline": best,
            "difference": float(differences.mean()),
            "interval": bootstrap.interval(differences),
            "p_value": bootstrap.p_value(differences),
        }

    def within(groups: dict[str, np.ndarray]) -> dict[str, Any]:
        return {
            label: {
                "samples": int(chosen.sum()),
                "metrics": means(gains(outcomes.ranks[MODEL][chosen], cutoffs)),
            }
            for label, chosen in groups.items()
            if chosen.any()
        }

    lengths, is_repeat = outcomes.lengths, outcomes.is_repeat
    return {
        "samples": len(lengths),
        "sessions": len(np.unique(outcomes.session_ids)),
        **results(MODEL),
        "baselines": {name: results(name) for name in earned if name != MODEL},
        "against_best_baseline": {key: against_best_baseline(key) for key in earned[MODEL]},
        "by_length": within(
            {
                band: (low <= lengths) & (lengths <= high)
                for band, (low, high) in LENGTH_BANDS.items()
            }
        ),
        "by_target": within({"repeat": is_repeat, "new": ~is_repeat}),
    }
