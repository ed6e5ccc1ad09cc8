"""A small network that re-orders each sample's shortlist."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsla4rec.model.device import round_rows

JUDGES = 3  # fitted apart; their mean beats each
WIDTH = 64
CPU_BLOCK_SAMPLES = 64  # whose candidates stay in cache from layer to layer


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

    def forward(self, features: Mapping[str, Tensor], samples: Tensor, n_samples: int) -> Tensor:
        """[C]: each candidate's probability within its sample's shortlist."""
        x = self.standardize_(torch.stack([features[name] for name in self.features]).T)
        block = min(CPU_BLOCK_SAMPLES, n_samples) if x.is_cpu else n_samples
        sizes = torch.bincount(samples // block).tolist()
        verdicts = [
            torch.stack([judge(rows, owners, block) for judge in self.judges])
            for rows, owners in zip(x.split(sizes), (samples % block).split(sizes), strict=True)
        ]
        return torch.cat(verdicts, 1).exp().mean(0)

    def standardize_(self, x: Tensor) -> Tensor:
        # The clamp keeps a feature that hardly varied in fitting from taking over later.
        return x.sub_(self.mean).div_(self.spread).clamp_(-10, 10)


class Judge(nn.Module):
    """With x a candidate's standardised features and h = relu(W x):

    c     = Σ softmax(first guess) h        over the shortlist: what the rivals look like
    score = w · relu(U h + V c) + v · x
    """

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.encode = nn.Linear(n_features, WIDTH)
        self.direct = nn.Linear(n_features, 1, bias=False)
        self.guess = nn.Linear(WIDTH, 1, bias=False)
        self.own = nn.Linear(WIDTH, WIDTH)
        self.rivals = nn.Linear(WIDTH, WIDTH, bias=False)
        self.verdict = nn.Linear(WIDTH, 1, bias=False)

    def forward(self, x: Tensor, samples: Tensor, n_samples: int) -> Tensor:
        """Standardised features [C, F] to log-probabilities [C] within each sample."""
        count, x = len(x), round_rows(x) if self.training else x
        # A spare sample takes the added rows.
        samples = F.pad(samples, (0, len(x) - count), value=n_samples)
        h, direct = self.encode(x).relu_(), self.direct(x)[:, 0].float()
        weights = _log_softmax(self.guess(h)[:, 0] + direct, samples, n_samples + 1).exp()
        context = weights.new_zeros(n_samples + 1, WIDTH)
        context.index_add_(0, samples, weights[:, None] * h)
        z = self.own(h).add_(self.rivals(context).index_select(0, samples)).relu_()
        return _log_softmax(self.verdict(z)[:, 0] + direct, samples, n_samples + 1)[:count]


def _log_softmax(scores: Tensor, samples: Tensor, n_samples: int) -> Tensor:
    peaks = scores.new_full((n_samples,), -torch.inf)
    scores = scores - peaks.scatter_reduce_(0, samples, scores.detach(), "amax")[samples]
    totals = scores.new_zeros(n_samples).index_add_(0, samples, scores.exp())
    return scores - totals.index_select(0, samples).log()
