"""Fits the re-scorer, with the network frozen.

Training samples would not do: the network has memorised their targets, so a re-scorer fitted on
them would trust it too much.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.common.progress import log, track
from gsla4rec.model.device import to_device
from gsla4rec.model.rescorer import Rescorer
from gsla4rec.training.checkpoints import Tensors, with_prefix
from gsla4rec.training.rescorer_samples import BATCH_SIZE, IGNORED, RescorerBatch

FEWEST_SAMPLES = 1000
CROSS_FITTED_EPOCHS, FEWEST_STEPS, WARM_UP_STEPS = 6, 210, 30
LEARNING_RATE = WEIGHT_DECAY = 1e-2
UPDATE_EPOCHS, UPDATE_LEARNING_RATE, UPDATE_WARM_UP_STEPS = 2, 7e-4, 5


class Fitted(NamedTuple):
    rescorer: Rescorer | None
    samples: int = 0
    cross_fitted: Tensors | None = None  # its weights while each member had missed one fold


@dataclass
class Spilled:
    """Batches whose features wait in a file, since they come to a gigabyte or two."""

    file: IO[bytes]
    batches: list[tuple[RescorerBatch, int]] = field(default_factory=list)
    some: list[np.ndarray] = field(default_factory=list)  # of the candidates' features
    n_samples: int = 0

    def append(self, batch: RescorerBatch) -> None:
        self.batches.append((batch._replace(features=np.empty(0)), self.file.tell()))
        np.save(self.file, batch.features)
        self.some.append(batch.features[~batch.is_padding][::32].copy())
        self.n_samples += int(np.count_nonzero(batch.targets != IGNORED))

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> RescorerBatch:
        batch, offset = self.batches[index]
        self.file.seek(offset)
        return batch._replace(features=np.load(self.file))

    def order(self, epochs: int) -> list[int]:
        return torch.cat([torch.randperm(len(self)) for _ in range(epochs)]).tolist()


def fit_rescorer(
    batches: Iterable[RescorerBatch], device: torch.device, autocast: torch.autocast
) -> Fitted:
    """A new re-scorer, or None if there are few samples.

    Until the last epoch each member skips the batches of one fold, which it can then be judged on.
    """
    with _spilled(batches) as spilled:
        if spilled.n_samples < FEWEST_SAMPLES:
            log.warning(
                f"Too little validation data for a re-scorer ({spilled.n_samples} usable samples, "
                f"{FEWEST_SAMPLES} needed). The model is the network alone. split.valid and "
                "scored.valid set how much there is."
            )
            return Fitted(None)
        log.info("Fitting the re-scorer on %s validation samples.", f"{spilled.n_samples:,}")
        rescorer = Rescorer(spilled[0].names)
        std, rescorer.mean = torch.std_mean(_some_features(spilled), 0)
        rescorer.std = std
        rescorer.ignore(std < 1e-4)
        first = spilled.order(max(CROSS_FITTED_EPOCHS, FEWEST_STEPS // len(spilled)))
        order, cross_fitted = first + spilled.order(1), None
        steps = _Steps(rescorer.to(device), autocast, LEARNING_RATE, WARM_UP_STEPS, len(order))
        for step, index in enumerate(track(order, "re-scorer", len(order))):
            if step == len(first):
                cross_fitted = with_prefix("valid.rescorer", rescorer.state_dict(), copy=True)
            steps.take(batch := spilled[index], batch.fold if step < len(first) else None)
    return Fitted(rescorer.eval(), spilled.n_samples, cross_fitted)


def continue_rescorer(
    rescorer: Rescorer, batches: Iterable[RescorerBatch], autocast: torch.autocast
) -> Fitted:
    """Go on from its weights. It gains any feature that it lacks."""
    with _spilled(batches) as spilled:
        if not spilled.n_samples:
            return Fitted(rescorer)
        names, device = spilled[0].names, rescorer.mean.device
        added = [name for name in names if name not in rescorer.features]
        std, mean = torch.std_mean(_some_features(spilled).to(device), 0, correction=0)
        columns = list(map(names.index, added))
        rescorer.add_features(added, mean[columns], std[columns].clamp(min=0.3))
        rescorer.ignore(rescorer.std.isinf())  # as format 3 marks a constant feature
        order = spilled.order(UPDATE_EPOCHS)
        steps = _Steps(rescorer, autocast, UPDATE_LEARNING_RATE, UPDATE_WARM_UP_STEPS, len(order))
        for index in track(order, "re-scorer", len(order)):
            steps.take(spilled[index])
    return Fitted(rescorer.eval(), spilled.n_samples)


class _Steps:
    """AdamW, with a learning rate that warms up and then falls to 0 over `total` steps."""

    def __init__(
        self, rescorer: Rescorer, autocast: torch.autocast, rate: float, warm_up: int, total: int
    ) -> None:
        self.rescorer, self.autocast = rescorer, autocast
        self.rates = (rate * min((at + 1) / warm_up, 1) * (1 - at / total) for at in range(total))
        weights = rescorer.parameters()
        self.optimizer = torch.optim.AdamW(weights, weight_decay=WEIGHT_DECAY, fused=True)

    def take(self, batch: RescorerBatch, without: int | None = None) -> None:
        features, device = _in_order(batch, self.rescorer.features), self.rescorer.mean.device
        arrays = features, batch.is_padding, batch.targets
        x, is_padding, targets = (to_device(torch.from_numpy(array), device) for array in arrays)
        with self.autocast:
            log_probs = self.rescorer(x, is_padding, without)
        loss = F.nll_loss(log_probs.flatten(0, 1), targets.repeat(len(log_probs)), reduction="sum")
        (loss / BATCH_SIZE).backward()
        self.optimizer.param_groups[0]["lr"] = next(self.rates)
        self.optimizer.step()
        self.optimizer.zero_grad()


@contextmanager
def _spilled(batches: Iterable[RescorerBatch]) -> Iterator[Spilled]:
    with TemporaryFile() as file:
        spilled = Spilled(file)
        for batch in batches:
            spilled.append(batch)
        yield spilled


def _some_features(spilled: Spilled) -> Tensor:
    return torch.from_numpy(np.concatenate(spilled.some)).float()


def _in_order(batch: RescorerBatch, names: Sequence[str]) -> np.ndarray:
    """A stored re-scorer may list the features in another order than today's."""
    if batch.names == names:
        return batch.features
    return batch.features.take(list(map(batch.names.index, names)), -1)
