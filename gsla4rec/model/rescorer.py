"""A small network that re-orders each shortlist, fitted on held-out samples."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsla4rec.model.device import autocast, round_rows
from gsla4rec.progress import track

WIDTH = 64
STEP_SAMPLES = 128
EPOCHS = 4
FEWEST_STEPS = 150
LEARNING_RATE = 1e-2


class Lesson(NamedTuple):
    """The shortlists of a few samples, each of which holds its target."""

    features: Tensor  # [C, F]
    samples: Tensor  # [C] from 0
    answers: Tensor  # [B] each target's place among the C


class Rescorer(nn.Module):
    """With x a candidate's standardised features and h = relu(W x):

    c     = Σ softmax(first guess) h        over the shortlist: what the rivals look like
    score = w · relu(U h + V c) + v · x
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_features))
        self.register_buffer("spread", torch.ones(n_features))
        self.encode = nn.Linear(n_features, WIDTH)
        self.direct = nn.Linear(n_features, 1, bias=False)
        self.guess = nn.Linear(WIDTH, 1, bias=False)
        self.own = nn.Linear(WIDTH, WIDTH)
        self.rivals = nn.Linear(WIDTH, WIDTH, bias=False)
        self.verdict = nn.Linear(WIDTH, 1, bias=False)

    def standardize(self, features: Tensor) -> Tensor:
        # The clamp keeps a feature that hardly varied in fitting from taking over later.
        return ((features - self.mean) / self.spread).clamp_(-10, 10)

    def forward(self, x: Tensor, samples: Tensor, n_samples: int) -> Tensor:
        """Standardised features [C, F] to log-probabilities [C] within each sample."""
        x = round_rows(x)
        samples, count = F.pad(samples, (0, len(x) - len(samples)), value=n_samples), len(samples)
        h, direct = F.relu(self.encode(x)), self.direct(x)[:, 0].float()
        weights = _log_softmax(self.guess(h)[:, 0] + direct, samples, n_samples + 1).exp()
        context = weights.new_zeros(n_samples + 1, WIDTH).index_add_(
            0, samples, weights[:, None] * h
        )
        z = F.relu(self.own(h) + self.rivals(context).index_select(0, samples))
        return _log_softmax(self.verdict(z)[:, 0] + direct, samples, n_samples + 1)[:count]


def fit_rescorer(lessons: Sequence[Lesson], precision: torch.dtype) -> Rescorer:
    """Minimise the listwise cross-entropy. The lessons' features are standardised in place."""
    some = torch.cat([lesson.features for lesson in lessons[:: len(lessons) // 32 + 1]]).float()
    rescorer = Rescorer(some.shape[1]).to(some.device)
    rescorer.mean, spread = some.mean(0), some.std(0)
    rescorer.spread = torch.where(spread > 1e-4, spread, torch.inf)  # a constant taught nothing
    for lesson in lessons:
        lesson.features.copy_(rescorer.standardize(lesson.features))

    epochs = max(EPOCHS, FEWEST_STEPS // len(lessons))
    order = torch.cat([torch.randperm(len(lessons)) for _ in range(epochs)]).tolist()
    optimizer = torch.optim.AdamW(rescorer.parameters(), fused=True)
    for step, at in enumerate(track(order, "re-scorer", len(order))):
        features, samples, answers = lessons[at]
        with autocast(some.device, precision):
            log_probs = rescorer(features.to(precision), samples, len(answers))
        optimizer.zero_grad()
        (-log_probs[answers].sum() / STEP_SAMPLES).backward()
        pace = min((step + 1) / 30, 1) * (1 - step / len(order))
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * pace
        optimizer.step()
    return rescorer


def _log_softmax(scores: Tensor, samples: Tensor, n_samples: int) -> Tensor:
    peaks = scores.new_full((n_samples,), -torch.inf)
    scores = scores - peaks.scatter_reduce_(0, samples, scores.detach(), "amax")[samples]
    totals = scores.new_zeros(n_samples).index_add_(0, samples, scores.exp())
    return scores - totals.index_select(0, samples).log()
