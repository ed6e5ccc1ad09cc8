"""The training loop: epochs with early stopping, then the re-scorer, then the refit.

All the ranks run the epochs. The leader alone has the run's folder, and does what follows them.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log, track
from gsla4rec.common.threads import prefetch
from gsla4rec.evaluation.metrics import gains, means, target_ranks
from gsla4rec.model.device import (
    choose_precision,
    keep_freed_memory,
    send,
    shared_threads,
    side_by_side,
)
from gsla4rec.model.network.architectures import build_network
from gsla4rec.model.queries import HeldOut, held_out, read_popularity
from gsla4rec.model.ranker import Ranker
from gsla4rec.model.rescoring.features import item_contexts
from gsla4rec.model.rescoring.fitting import fit_rescorer
from gsla4rec.model.weights import copied, named, under
from gsla4rec.settings import Settings
from gsla4rec.tables.artifacts import Artifacts, Part
from gsla4rec.tables.signals import POPULARITY
from gsla4rec.training.curves import Plot, epoch_curves
from gsla4rec.training.learners import COLUMNS, FullSoftmax, SampledSoftmax
from gsla4rec.training.run_folder import RunFolder
from gsla4rec.training.stream import shuffled_batches
from gsla4rec.training.team import Team

VALIDATION_SAMPLES = 20_000  # after each epoch
CUTOFF = 20
RESCORER_SAMPLES = 80_000
WARM_UP_STEPS = 50
REFIT_PASSES = 2
REFIT_PACE = 0.7
CHECK_STEPS = 100  # reading the loss makes the host wait for a GPU


class Trainer:
    def __init__(
        self,
        artifacts: Artifacts,
        settings: Settings,
        device: torch.device,
        team: Team,
        folder: RunFolder | None,
    ) -> None:
        self.artifacts, self.settings = artifacts, settings
        self.device, self.team, self.folder = device, team, folder
        self.train, self.valid = (artifacts.parts("shards", split) for split in ("train", "valid"))
        self.popularity = {split: read_popularity(artifacts, split) for split in ("valid", "test")}
        self.precision = choose_precision(settings.train.precision, device)
        self._reseed(0)
        n_items = artifacts.manifest["tables"]["items"]["rows"]
        self.network = build_network(settings.model, n_items, settings.neighbors.hops).to(device)
        kind = FullSoftmax if settings.train.softmax == "full" else SampledSoftmax
        self.learner = kind(self.network, settings.train, self.precision, team)
        keep_freed_memory()

    def run_epochs(self) -> list[dict[str, Any]]:
        """The record of each epoch. The leader's network is left at the best one."""
        settings = self.settings.train
        assert settings.epochs
        epochs, best = self._resume()
        while len(epochs) < min(settings.epochs, _best_epoch(epochs) + settings.patience):
            epochs.append(self._run_epoch(len(epochs) + 1))
            if self.folder:
                if _best_epoch(epochs) == len(epochs):
                    best.clear()  # first, so that there are never two
                    best |= copied(named("best", self.network))
                self.folder.save_checkpoint(self.learner.state() | best, epochs)
        if self.folder:
            self.network.load_state_dict(under("best", best))
        return epochs

    def finish(self, epochs: list[dict[str, Any]]) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The run's tensors, and the record of how they were made.

        Tensors under `test` are the finished model's. Those under `valid` take their place when
        the validation split is scored, and hold nothing that was learnt from it.
        """
        self.learner.team = Team()
        weights = {f"{split}.popularity": table for split, table in self.popularity.items()}
        rescorer, fitted_on = None, 0
        if self.settings.model.rescorer:
            self._reseed(0)
            weights["valid.contexts"] = self._contexts("valid")
            rescorer, fitted_on = fit_rescorer(
                Ranker(self.network, self.popularity["valid"], weights["valid.contexts"]),
                held_out(self.artifacts, "valid", RESCORER_SAMPLES),
                self.precision,
            )
        if self.valid and self.settings.train.refit:
            weights |= copied(named("valid.network", self.network))
            self._refit()
        if rescorer:
            weights |= named("rescorer", rescorer) | {"test.contexts": self._contexts("test")}
        return weights | named("test.network", self.network), {
            "device": self.device.type,
            "ranks": self.team.size,
            "precision": str(self.precision).removeprefix("torch."),
            "epochs": epochs,
            "best_epoch": _best_epoch(epochs),
            "rescorer_samples": fitted_on,
            "rescorer_features": rescorer.features if rescorer else [],
        }

    def _resume(self) -> tuple[list[dict[str, Any]], dict[str, Tensor]]:
        """Bring every rank to the leader's state. The epochs so far, and the leader's best one."""
        state, epochs = (self.folder and self.folder.load_checkpoint()) or ({}, [])
        if state:
            log.info("Resuming after epoch %d.", len(epochs))
            self.learner.restore(state)
        self.team.follow_(self.learner.state().values())
        best = {key: value for key, value in state.items() if key.startswith("best.")}
        return self.team.hear(epochs), best

    def _run_epoch(self, epoch: int) -> dict[str, Any]:
        self.learner.expect(self._clicks("valid"))
        curves = epoch_curves(self.folder.curves, epoch) if self.folder else nullcontext(_no_plot)
        with curves as plot:
            started = time.perf_counter()
            loss = self._pass(f"epoch {epoch}", epoch, self.train, self._schedule(epoch), plot)
            seconds = time.perf_counter() - started
            speed = sum(shard.rows for shard in self.train) / seconds
            valid = self._validate() if self.valid else {}
            plot(epoch, {"epoch/loss": loss, "epoch/samples_per_second": speed})
            plot(epoch, {f"valid/{name}": value for name, value in valid.items()})
        figures = "".join(f", valid {name} {value:.2f}" for name, value in valid.items())
        log.info("Epoch %d: loss %.3f%s, %s samples/s.", epoch, loss, figures, f"{speed:,.0f}")
        return {"epoch": epoch, "loss": loss, "seconds": seconds, "valid": valid}

    def _pass(
        self,
        title: str,
        phase: int,
        shards: Sequence[Part],
        pace: Callable[[int, int], float],
        plot: Plot,
    ) -> float:
        """One pass over `shards`, at `pace(step, n_steps)` times the learning rates."""
        batch_size = self.settings.train.batch_size
        assert batch_size
        n_steps = math.ceil(sum(shard.rows for shard in shards) / batch_size)
        random = self._reseed(phase)
        steps = prefetch(
            send(self.learner.plan(batch, random), self.device)
            for batch in shuffled_batches(shards, COLUMNS, batch_size, random)
        )
        if self.team.is_leader:
            steps = track(steps, title, n_steps)
        total, plotted = torch.zeros((), device=self.device), 0.0
        # The products with the whole catalogue are too large to leave to one thread.
        is_full = isinstance(self.learner, FullSoftmax)
        with shared_threads(self.learner.count_pieces(batch_size), divide=is_full) as spread:
            for number, step in enumerate(steps, 1):
                total += self.learner.learn(step, pace(number, n_steps), spread)
                if number % CHECK_STEPS == 0:
                    self._require_finite(title, [total])
                    lately, plotted = (total.item() - plotted) / CHECK_STEPS, total.item()
                    plot((phase - 1) * n_steps + number, {"step/loss": lately})
        self._require_finite(title, [total, *self.network.parameters()])
        return total.item() / n_steps

    def _schedule(self, epoch: int) -> Callable[[int, int], float]:
        settings = self.settings.train

        def pace(step: int, n_steps: int) -> float:
            if settings.schedule == "step":
                return 0.1 ** ((epoch - 1) // 3)
            assert settings.epochs
            taken = (epoch - 1) * n_steps + step
            return min(taken / WARM_UP_STEPS, 1) * (1 - 0.95 * taken / (settings.epochs * n_steps))

        return pace

    def _validate(self) -> dict[str, float]:
        """The ranks take turns at the samples, and all get the same figures."""
        ranker = Ranker(self.network, self.popularity["valid"])

        @torch.inference_mode()
        def count_places(group: HeldOut) -> Tensor:
            guess = ranker.guess(group.queries, CUTOFF + 1)
            places = target_ranks(guess.best, send(group.targets, self.device))
            # NaN if any score is, so that every rank stops.
            return places.bincount(minlength=CUTOFF + 2).cpu() + 0 * guess.log_totals.sum().cpu()

        groups = held_out(self.artifacts, "valid", VALIDATION_SAMPLES)
        own = side_by_side(count_places, islice(groups, self.team.rank, None, self.team.size))
        (counts,) = self.team.total([sum(own, torch.zeros(CUTOFF + 2))])
        self._require_finite("validation", [counts])
        return means(gains(np.repeat(np.arange(len(counts)), counts.long().numpy()), [CUTOFF]))

    def _refit(self) -> None:
        """With every choice made, take in the validation sessions, which are the freshest."""

        def pace(step: int, n_steps: int) -> float:
            return REFIT_PACE * (1 - step / (n_steps + 1))

        self.learner.expect(self._clicks("test"))
        self._pass("refit", 0, self.valid * REFIT_PASSES, pace, _no_plot)

    def _contexts(self, split: str) -> Tensor:
        sessions = self.artifacts.history(split)
        return item_contexts(self.network.item_vectors(), self.popularity[split], sessions)

    def _clicks(self, split: str) -> np.ndarray:
        """Each item's clicks before `split`."""
        return self.popularity[split][POPULARITY.index("clicks")].numpy().astype(np.float64)

    def _reseed(self, phase: int) -> np.random.Generator:
        """Randomness depends on the seed and the phase alone, so a checkpoint need not hold it."""
        random = np.random.default_rng([self.settings.train.seed, phase])
        torch.manual_seed(int(random.integers(2**63)))
        return random

    def _require_finite(self, title: str, tensors: Sequence[Tensor]) -> None:
        # Its extremes tell, and unlike `isfinite` they make no tensor the size of the item table.
        if not all(torch.stack(tensor.detach().aminmax()).isfinite().all() for tensor in tensors):
            path = self.folder and self.folder.checkpoint
            kept = f" The last good checkpoint is {path}." if path and path.exists() else ""
            raise InputError(
                f"The loss turned NaN or infinite in {title}, so training stopped.{kept} "
                "Lower train.learning_rate or train.item_learning_rate."
            )


def _no_plot(step: int, values: Mapping[str, float]) -> None:
    pass


def _best_epoch(epochs: Sequence[dict[str, Any]]) -> int:
    """By NDCG@20, which weighs hits and their rank. With no validation, the latest."""
    best = max(reversed(epochs), key=lambda epoch: epoch["valid"].get("NDCG@20", 0), default=None)
    return best["epoch"] if best else 0
