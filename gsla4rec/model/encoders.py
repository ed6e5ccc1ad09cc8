"""Encoders map a batch and item vectors to session vectors s [B, d]. Item j's logit is s · h_j."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsla4rec.model.batch import Batch
from gsla4rec.model.graph_layers import NeighborGraphNetwork, SessionGraphAttention
from gsla4rec.model.slot_attention import SlotAttention
from gsla4rec.settings.training import Model

WEIGHT_SD = 0.1
POSITIONS = 50  # earlier clicks share the last
SCALE_PER_LOG_ITEM = 1.25  # a larger catalogue needs sharper logits to single one item out


class Encoder(nn.Module):
    """A subclass defines `forward(batch, vectors)`. The batch's items are rows of `vectors`."""

    unit_items = False  # whether the item vectors are scaled to length 1

    def __init__(self, settings: Model, n_items: int, hops: int) -> None:
        super().__init__()
        self.settings, self.hops = settings, hops


class _GraphEncoder(Encoder):
    """The layers of GSLA4Rec that the settings switch on."""

    def __init__(self, settings: Model, n_items: int, hops: int) -> None:
        super().__init__(settings, n_items, hops)
        dim = settings.dim
        self.dropout = nn.Dropout(settings.dropout)
        if settings.session_graph:
            self.session_graph = SessionGraphAttention(dim)
        if settings.neighbor_graph:
            self.neighbor_graph = NeighborGraphNetwork(dim, hops)
        if settings.session_graph and settings.neighbor_graph and settings.aggregation == "concat":
            self.merge = nn.Linear(2 * dim, dim)
        if settings.attention:
            self.attention = SlotAttention(dim, settings.slots, settings.forget_gate)
            self.output = nn.Linear(dim, dim, bias=False)
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=WEIGHT_SD)

    def graph_terms(self, h: Tensor, vectors: Tensor, batch: Batch) -> list[Tensor]:
        """h^sg and dropout(h^ngg), each [N, d], or those of them that are switched on."""
        terms = []
        if self.settings.session_graph:
            terms.append(self.session_graph(h, batch.edges))
        if self.settings.neighbor_graph:
            terms.append(self.dropout(self.neighbor_graph(h, vectors, batch)))
        return terms

    def aggregate(self, terms: list[Tensor]) -> Tensor:
        """Eq. 16."""
        if len(terms) == 1:
            return terms[0]
        if self.settings.aggregation == "concat":
            return self.merge(torch.cat(terms, 1)).float()
        total = terms[0] + terms[1]
        return total / 2 if self.settings.aggregation == "mean" else total


class PaperEncoder(_GraphEncoder):
    """x_i = h_i^sg + dropout(h_i^ngg), and s = mean over t of W_o o_t (Eq. 16, 23)."""

    def forward(self, batch: Batch, vectors: Tensor) -> Tensor:
        h = vectors.index_select(0, batch.nodes)
        x = self.aggregate(self.graph_terms(h, vectors, batch) or [h]).index_select(0, batch.clicks)
        if self.settings.attention:
            x = self.attention(x, batch.from_start, batch.longest).float()
        mean = batch.sum_by_sample(x) / (batch.from_start[batch.last_clicks, None] + 1)
        return self.output(mean) if self.settings.attention else mean


class ResidualEncoder(_GraphEncoder):
    """The same layers, each added to its input, over unit item vectors:

    x_t = h + Σ g · graph term + p_t                p_t: the position, counted from the end
    y_t = x_t + W_o o_t
    u   = unit(Σ_t σ(b_t + y_t · W_u y_T) y_t)      b_t: a bias for the position
    s   = 1.25 ln(items) · unit(u + W_s [u ‖ y_T])
    """

    unit_items = True

    def __init__(self, settings: Model, n_items: int, hops: int) -> None:
        super().__init__(settings, n_items, hops)
        dim, self.scale = settings.dim, SCALE_PER_LOG_ITEM * math.log(n_items + 1)
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.GRUCell):
                layer.reset_parameters()
        self.gains = nn.Parameter(torch.full((2,), 0.2))
        self.positions = nn.Parameter(0.02 * torch.randn(POSITIONS, dim))
        self.position_bias = nn.Parameter(torch.zeros(POSITIONS))
        self.query = nn.Linear(dim, dim)
        self.blend = nn.Parameter(torch.zeros(2 * dim, dim))

    def forward(self, batch: Batch, vectors: Tensor) -> Tensor:
        sqrt_dim = self.settings.dim**0.5  # scales a unit vector's entries to a variance of 1
        x = self.dropout(vectors.index_select(0, batch.nodes))
        if terms := self.graph_terms(x, vectors, batch):
            x = x + self.aggregate([g * term for g, term in zip(self.gains, terms, strict=False)])
        back = batch.from_end.clamp(max=POSITIONS - 1)
        y = x.index_select(0, batch.clicks) + self.positions.index_select(0, back)
        if self.settings.attention:
            o = self.attention(y * sqrt_dim, batch.from_start, batch.longest)
            y = y.add(self.output(o), alpha=1 / sqrt_dim)

        last = y.index_select(0, batch.last_clicks)
        query = self.query(last * sqrt_dim).float().index_select(0, batch.samples)
        weights = torch.sigmoid(4 * self.position_bias.index_select(0, back) + (query * y).sum(1))
        pooled = F.normalize(batch.sum_by_sample(weights[:, None] * y))
        return self.scale * F.normalize(pooled + torch.cat([pooled, last], 1) @ self.blend)


# By `model.architecture`.
ENCODERS: dict[str, type[Encoder]] = {"residual": ResidualEncoder, "paper": PaperEncoder}
