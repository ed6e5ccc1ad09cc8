"""An ensemble of small networks that re-orders each sample's shortlist."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsla4rec.model.device import autocast_once
from gsla4rec.model.linear import Linear

MEMBERS = 3
WIDTH = 64


class Member(nn.Module):
    """With x a candidate's standardised features and h = relu(W x):

    c     = Σ softmax(a · h + v · x) h      over the shortlist, which c summarises
    score = w · relu(U h + V c) + v · x
    """

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.encode = Linear(n_features, WIDTH)
        self.direct = nn.Linear(n_features, 1, bias=False)
        self.attention = nn.Linear(WIDTH, 1, bias=False)
        self.hidden = Linear(WIDTH, WIDTH)
        self.context = nn.Linear(WIDTH, WIDTH, bias=False)
        self.output = nn.Linear(WIDTH, 1, bias=False)

    def forward(self, x: Tensor, is_padding: Tensor) -> Tensor:
        """x [B, L, F] and is_padding [B, L] to log-probabilities [B, L]."""
        h = self.encode(x).relu_()
        direct = self.direct(x)[..., 0].float().masked_fill(is_padding, -torch.inf)
        summary = (self.attention(h)[..., 0] + direct).softmax(1)[:, None] @ h
        hidden = self.hidden(h).add_(self.context(summary)).relu_()
        return (self.output(hidden)[..., 0] + direct).log_softmax(1)


class Rescorer(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, features: Sequence[str]) -> None:
        super().__init__()
        self.features = list(features)
        self.register_buffer("mean", torch.zeros(len(features)))
        self.register_buffer("std", torch.ones(len(features)))
        self.members = nn.ModuleList(Member(len(features)) for _ in range(MEMBERS))

    def forward(self, features: Tensor, is_padding: Tensor, without: int | None = None) -> Tensor:
        """B shortlists padded to length L, [B, L, F], to log-probabilities [members, B, L]."""
        # The clamp keeps a feature that hardly varied in fitting from taking over later.
        x = features.to(torch.float32, copy=True).sub_(self.mean).div_(self.std).clamp_(-10, 10)
        x = autocast_once(x)
        members = (member for at, member in enumerate(self.members) if at != without)
        return torch.stack([member(x, is_padding) for member in members])

    @torch.no_grad()
    def add_features(self, names: Sequence[str], mean: Tensor, std: Tensor) -> None:
        """Read further features, with weights of 0, so that no score changes until it is fitted."""
        self.features += names
        self.mean, self.std = torch.cat([self.mean, mean]), torch.cat([self.std, std])
        for layer in self._first_layers():
            layer.weight = nn.Parameter(F.pad(layer.weight, (0, len(names))))

    @torch.no_grad()
    def ignore(self, is_constant: Tensor) -> None:
        """Give weights of 0 to features that have not varied. They are learnt once they do."""
        self.std = torch.where(is_constant, 1, self.std)
        for layer in self._first_layers():
            layer.weight[:, is_constant] = 0

    def _first_layers(self) -> list[nn.Linear]:
        members = [module for module in self.members if isinstance(module, Member)]
        return [layer for member in members for layer in (member.encode, member.direct)]
