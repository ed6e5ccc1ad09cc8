"""The training loop. Under torchrun every rank runs it, and rank 0 alone has the run's folder."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log, track
from gsla4rec.common.threads import prefetch
from gsla4rec.model.batch import Batch
from gsla4rec.model.device import (
    autocast_in,
    choose_precision,
    keep_freed_memory,
    parallel_map,
    to_device,
)
from gsla4rec.model.network import Network
from gsla4rec.ranking.order import gains, means
from gsla4rec.ranking.ranker import Ranker
from gsla4rec.ranking.retrieval import retrieve
from gsla4rec.settings import Settings
from gsla4rec.tables.artifacts import Artifacts
from gsla4rec.tables.held_out import read_popularity, read_scored
from gsla4rec.tables.signals import POPULARITY
from gsla4rec.training.checkpoints import Progress, Tensors, with_prefix, without_prefix
from gsla4rec.training.distributed import World
from gsla4rec.training.loader import ShardLoader
from gsla4rec.training.losses import (
    COLUMNS,
    NegativeSampler,
    SoftmaxLoss,
    Step,
    full_step,
    sampled_step,
)
from gsla4rec.training.optimizers import build_optimizers, rate_factors, take_step
from gsla4rec.training.run_folder import RunFolder

VALIDATION_SAMPLES = 20_000  # after each epoch
CUTOFF = 20
LOG_STEPS = 100  # reading the loss makes the host wait for a GPU
CHECKPOINT_SECONDS = 300
REFIT_PASSES = 2
REFIT_RATE = 0.7  # of the learning rates, at its first step


class Trainer:
    """Randomness depends on the seed, epoch, step and rank alone, so no checkpoint holds it."""

    def __init__(
        self,
        data: Artifacts,
        settings: Settings,
        device: torch.device,
        world: World,
        folder: RunFolder | None,
    ) -> None:
        self.data, self.train, self.device = data, settings.train, device
        self.settings, self.world, self.folder = settings, world, folder
        self.popularity = {split: read_popularity(data, split) for split in ("valid", "test")}
        self.precision = choose_precision(self.train.precision, device)
        self.autocast = autocast_in(self.train.precision, device)
        torch.manual_seed(self.train.seed)
        self.n_items, self.hops = data.parts("items")[0].rows, settings.neighbors.hops
        self.network = Network(settings.model, self.n_items, self.hops).to(device)
        can_be_sparse = world.size == 1 or device.type == "cpu"  # NCCL adds no sparse tensors
        self.network.items.sparse = can_be_sparse and self.train.softmax == "sampled"
        self.optimizers = build_optimizers(self.network, self.train)
        self.best: Tensors = {}  # rank 0's copy of the best epoch's weights
        keep_freed_memory()

    def fit(self, progress: Progress) -> None:
        """Train until the epochs or the patience run out. Rank 0 ends with the best weights."""
        train, world = self.train, self.world
        assert train.epochs and train.batch_size
        model = world.data_parallel(SoftmaxLoss(self.network))
        shards = self.data.parts("shards", "train")
        loader = ShardLoader(shards, train.batch_size, world.rank, world.size)
        while len(progress.epochs) < min(train.epochs, progress.best_epoch + train.patience):
            epoch = len(progress.epochs) + 1
            factors = rate_factors(train, epoch, loader.n_steps)
            started, saved = time.perf_counter() - progress.seconds, time.perf_counter()
            for step, loss in self._steps(model, loader, factors, epoch, progress.step):
                progress.loss += loss * (step - progress.step)
                progress.step, progress.seconds = step, time.perf_counter() - started
                self._plot((epoch - 1) * loader.n_steps + step, {"step/loss": loss})
                if step < loader.n_steps and time.perf_counter() - saved > CHECKPOINT_SECONDS:
                    self._save(progress)
                    saved = time.perf_counter()
            self._finish_epoch(progress, loader.n_samples)
        if self.folder:
            self.network.load_state_dict(without_prefix("best", self.best))
            self.best.clear()

    def refit(self) -> None:
        """With every choice made, rank 0 learns the validation sessions, which are the latest."""
        assert self.train.batch_size
        self.world, shards = World(), self.data.parts("shards", "valid")
        loader = ShardLoader(shards * REFIT_PASSES, self.train.batch_size)
        factors = np.linspace(REFIT_RATE, 0, loader.n_steps + 2)[1:-1].tolist()
        list(self._steps(SoftmaxLoss(self.network), loader, factors, epoch=0))

    def restore(self, tensors: Tensors) -> None:
        """Bring every rank to the state of rank 0's checkpoint."""
        self.best = {name: tensors.pop(name) for name in list(tensors) if name.startswith("best.")}
        tensors = self.world.broadcast_tensors(tensors)
        self.network.load_state_dict(without_prefix("network", tensors))
        for at, optimizer in enumerate(self.optimizers):
            saved = without_prefix(f"optimizer{at}", tensors)
            state = {int(n): without_prefix(n, saved) for n in {k.split(".")[0] for k in saved}}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    def _steps(
        self,
        model: nn.Module,
        loader: ShardLoader,
        factors: Sequence[float],
        epoch: int,
        start: int = 0,
    ) -> Iterator[tuple[int, float]]:
        """One pass, or for epoch 0 the refit. Yields the step and the mean loss now and then."""
        title, seed = f"epoch {epoch}" if epoch else "the refit", [self.train.seed, epoch]
        clicks = self.popularity["valid" if epoch else "test"][POPULARITY.index("clicks")]
        prepare = partial(self._prepare, NegativeSampler(clicks, self.train.negatives), seed)
        numbers, losses = range(start + 1, loader.n_steps + 1), []
        inputs = prefetch(map(prepare, numbers, loader.batches(COLUMNS, seed, start)))
        model.train()
        for number, dropout_seed, step in track(inputs, title, len(numbers)):
            torch.manual_seed(dropout_seed)
            with self.autocast:
                loss = model(step)
            take_step(loss, self.optimizers, repeat(factors[number - 1]))
            losses.append(loss.detach())
            if number % LOG_STEPS == 0 or number == loader.n_steps:
                mean, losses = self.world.sum(torch.stack(losses).mean()) / self.world.size, []
                self._require_finite(title, mean, *self.network.parameters())
                yield number, mean.item()

    def _prepare(
        self, sampler: NegativeSampler, seed: list[int], number: int, shard: pa.Table
    ) -> tuple[int, int, Step]:
        """The part of a step that needs no weights, so that another thread can do it ahead."""
        random = np.random.default_rng([*seed, number, self.world.rank + 1])
        if self.train.softmax == "full":
            step = full_step(shard, self.hops, self.n_items)
        else:
            step = sampled_step(shard, self.hops, sampler, random)
        return number, int(random.integers(2**63)), to_device(step, self.device)

    def _finish_epoch(self, progress: Progress, n_samples: int) -> None:
        epoch, loss = len(progress.epochs) + 1, progress.loss / progress.step
        valid, seconds = self._validate(), progress.seconds
        progress.epochs.append({"epoch": epoch, "loss": loss, "seconds": seconds, "valid": valid})
        progress.step, progress.loss, progress.seconds = 0, 0, 0
        if self.folder and progress.best_epoch == epoch:
            self.best.clear()  # first, so that there are never two copies
            self.best |= with_prefix("best", self.network.state_dict(), copy=True)
        speed = n_samples / seconds
        self._plot(epoch, {"epoch/loss": loss, "epoch/samples_per_second": speed})
        self._plot(epoch, {f"valid/{name}": value for name, value in valid.items()})
        self._save(progress)
        figures = "".join(f", valid {name} {value:.2f}" for name, value in valid.items())
        log.info("Epoch %d: loss %.3f%s, %s samples/s.", epoch, loss, figures, f"{speed:,.0f}")

    def _validate(self) -> dict[str, float]:
        """The ranks share the samples, and all get the same figures."""
        if not self.data.parts("shards", "valid"):
            return {}
        ranker = Ranker(self.network, self.popularity["valid"])

        def count_ranks(group: tuple[pa.Table, pa.Table]) -> np.ndarray:
            sessions = ranker.encode(Batch.from_arrow(group[0], self.hops))
            _, best, log_totals = retrieve(sessions, ranker.vectors, CUTOFF + 1, None)
            counts = np.bincount(best.target_ranks(group[0]["target"].to_numpy()), None, CUTOFF + 2)
            return counts if np.isfinite(log_totals).all() else counts * np.nan

        share = slice(self.world.rank, None, self.world.size)
        groups = read_scored(self.data, "valid", VALIDATION_SAMPLES, share)
        own = sum(parallel_map(count_ranks, groups), np.zeros(CUTOFF + 2))
        counts = self.world.sum(torch.from_numpy(own))
        self._require_finite("validation", counts)
        return means(gains(torch.repeat_interleave(counts.long()).numpy(), [CUTOFF]))

    def _plot(self, step: int, values: dict[str, float]) -> None:
        if self.folder:
            self.folder.plot(step, values)

    def _save(self, progress: Progress) -> None:
        if self.folder:
            tensors = with_prefix("network", self.network.state_dict()) | self.best
            for at, optimizer in enumerate(self.optimizers):
                for index, state in optimizer.state_dict()["state"].items():
                    tensors |= with_prefix(f"optimizer{at}.{index}", state)
            self.folder.save_checkpoint(progress, tensors)

    def _require_finite(self, title: str, *tensors: Tensor) -> None:
        # The extremes tell, and unlike `isfinite` they make no tensor the size of the item table.
        if not all(torch.stack(tensor.detach().aminmax()).isfinite().all() for tensor in tensors):
            path = self.folder and self.folder.checkpoint
            kept = f" The last good checkpoint is {path}." if path and path.exists() else ""
            raise InputError(
                f"The loss turned NaN or infinite in {title}, so training stopped.{kept} "
                "Lower train.learning_rate or train.item_learning_rate."
            )
