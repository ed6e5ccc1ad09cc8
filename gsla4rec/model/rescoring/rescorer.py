"""A small network that re-orders each sample's shortlist."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsla4rec.model.device import round_rows
from gsla4rec.model.products import FEWEST_ROWS, product
from gsla4rec.model.ranking import on_host

JUDGES = 3  # fitted apart; their mean beats each
WIDTH = 64
CPU_BLOCK_SAMPLES = 32  # whose candidates stay in cache from layer to layer


class Rescorer(nn.Module):
    """Standardises the features, and averages the chances that its judges give."""

    mean: Tensor
    spread: Tensor

    def __init__(self, features: Sequence[str]) -> None:
        super().__init__()
        self.features = list(features)
        self.register_buffer("mean", torch.zeros(len(features)))
        self.register_buffer("spread", torch.ones(len(features)))
        self.judges = nn.ModuleList(Judge(len(features)) for _ in range(JUDGES))

    def chances(self, features: Mapping[str, np.ndarray], offsets: np.ndarray) -> np.ndarray:
        """[C]: each candidate's probability within its shortlist, which `offsets` delimit."""
        columns, device = [features[name] for name in self.features], self.mean.device
        step = CPU_BLOCK_SAMPLES if device.type == "cpu" else len(offsets)
        chances = []
        for start in range(0, len(offsets) - 1, step):
            bounds = offsets[start : start + step + 1]
            rows = slice(int(bounds[0]), int(bounds[-1]))
            table = np.array([column[rows] for column in columns])
            samples = np.arange(len(bounds) - 1).repeat(bounds[1:] - bounds[:-1])
            x = self.standardize_(torch.from_numpy(table).to(device).T)
            log_probs = self._panel.judge(x, torch.from_numpy(samples).to(device), len(bounds) - 1)
            chances.append(np.exp(on_host(log_probs)).T.sum(0) / JUDGES)
        return np.concatenate(chances)

    def standardize_(self, x: Tensor) -> Tensor:
        # The clamp keeps a feature that hardly varied in fitting from taking over later.
        return x.sub_(self.mean).div_(self.spread).clamp_(-10, 10)

    @cached_property
    def _panel(self) -> "Panel":
        return Panel.of(self.judges)


class Judge(nn.Module):
    """One judge's weights. `Panel` has the equations."""

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.encode = nn.Linear(n_features, WIDTH)
        self.direct = nn.Linear(n_features, 1, bias=False)
        self.guess = nn.Linear(WIDTH, 1, bias=False)
        self.own = nn.Linear(WIDTH, WIDTH)
        self.rivals = nn.Linear(WIDTH, WIDTH, bias=False)
        self.verdict = nn.Linear(WIDTH, 1, bias=False)


class Panel(NamedTuple):
    """J judges, with their weights stacked so that they share each operation.

    With x a candidate's standardised features and h = relu(W x), each works out:

    c     = Σ softmax(first guess) h        over the shortlist: what the rivals look like
    score = w · relu(U h + V c) + v · x
    """

    encode: Tensor
    encode_bias: Tensor
    direct: Tensor
    guess: Tensor
    own: Tensor
    own_bias: Tensor
    rivals: Tensor
    verdict: Tensor

    @classmethod
    def of(cls, judges: Iterable[nn.Module]) -> Self:
        """The fields are in the order of a judge's parameters."""
        return cls(*map(torch.cat, zip(*(judge.parameters() for judge in judges), strict=True)))

    def judge(self, x: Tensor, samples: Tensor, n_samples: int) -> Tensor:
        """Standardised features [C, F] to log-probabilities [C, J] within each sample."""
        count, judges = len(x), len(self.direct)
        if count >= FEWEST_ROWS:  # a spare sample takes the added rows
            x = round_rows(x)
            samples, n_samples = F.pad(samples, (0, len(x) - count), value=n_samples), n_samples + 1
        h, direct = (
            product(x, self.encode, self.encode_bias).relu_(),
            product(x, self.direct).float(),
        )
        weights = _log_softmax(product(h, self.guess, None, judges) + direct, samples, n_samples)
        weighted = (h.view(-1, judges, WIDTH) * weights.exp()[..., None]).flatten(1)
        context = weighted.new_zeros(n_samples, judges * WIDTH).index_add_(0, samples, weighted)
        rivals = product(context, self.rivals, None, judges).index_select(0, samples)
        z = product(h, self.own, self.own_bias, judges).add_(rivals).relu_()
        scores = product(z, self.verdict, None, judges) + direct
        return _log_softmax(scores, samples, n_samples)[:count]


def _log_softmax(scores: Tensor, samples: Tensor, n_samples: int) -> Tensor:
    """[C, J], within each sample."""
    if n_samples == 1:
        return scores.log_softmax(0)
    owners, shape = samples[:, None].expand_as(scores), (n_samples, scores.shape[1])
    peaks = scores.new_full(shape, -torch.inf).scatter_reduce_(0, owners, scores.detach(), "amax")
    scores = scores - peaks.gather(0, owners)
    return scores - scores.new_zeros(shape).scatter_add_(0, owners, scores.exp()).log().gather(
        0, owners
    )
