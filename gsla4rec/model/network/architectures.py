"""GSLA4Rec as the paper gives it, and the residual form that is the default."""

import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from gsla4rec.model.network.batch import Batch
from gsla4rec.model.network.graph_layers import NeighborGraphNetwork, SessionGraphAttention
from gsla4rec.model.network.slot_attention import SlotAttention
from gsla4rec.settings.training import Model

WEIGHT_SD = 0.1
POSITIONS = 50  # earlier clicks share the last
SCALE_PER_LOG_ITEM = 1.25  # a larger catalogue needs sharper logits to single one item out


class Network(nn.Module):
    """Maps a batch to session vectors s [B, d]. Item j's logit is s · h_j (Eq. 24).

    `forward` is handed the item vectors h, so that a training step can pass only the rows that
    it touches, and in training the source of dropout's `noise`. Row 0 of `items` is no item's.
    """

    unit_items = False

    def __init__(self, settings: Model, n_items: int, hops: int) -> None:
        super().__init__()
        dim = settings.dim
        self.settings, self.hops = settings, hops
        self.items = nn.Parameter(torch.empty(n_items + 1, dim))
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

    def item_vectors(self, rows: Tensor | None = None) -> Tensor:
        rows = self.items if rows is None else rows
        return F.normalize(rows) if self.unit_items else rows

    def _graph_terms(
        self, h: Tensor, vectors: Tensor, batch: Batch, noise: Generator | None
    ) -> list[Tensor]:
        """h^sg and dropout(h^ngg), each [N, d], or those of them that are switched on."""
        terms = []
        if self.settings.session_graph:
            terms.append(self.session_graph(h, batch.edges))
        if self.settings.neighbor_graph:
            terms.append(self._dropout(self.neighbor_graph(h, vectors, batch), noise))
        return terms

    def _aggregate(self, terms: list[Tensor]) -> Tensor:
        """Eq. 16."""
        if len(terms) == 1:
            return terms[0]
        if self.settings.aggregation == "concat":
            return self.merge(torch.cat(terms, 1)).float()
        total = terms[0] + terms[1]
        return total / 2 if self.settings.aggregation == "mean" else total

    def _dropout(self, x: Tensor, noise: Generator | None) -> Tensor:
        """`F.dropout`, but drawing 16 bits for each entry: several times faster on a CPU."""
        if noise is None:
            return x
        words = torch.empty(x.numel() // 4 + 1, dtype=torch.int64, device=x.device)
        draws = words.random_(-(2**63), None, generator=noise).view(torch.int16)[: x.numel()]
        rate = self.settings.dropout
        # Arithmetic runs in vector registers, where a comparison and `where` would not.
        is_kept = draws.view(x.shape).float().sub_(int(rate * 2**16) - 2**15 - 1).clamp_(0, 1)
        return x * is_kept.mul_(1 / (1 - rate))


class PaperNetwork(Network):
    """x_i = h_i^sg + dropout(h_i^ngg), and s = mean over t of W_o o_t (Eq. 16, 23)."""

    def forward(self, batch: Batch, vectors: Tensor, noise: Generator | None = None) -> Tensor:
        h = vectors.index_select(0, batch.nodes)
        x = self._aggregate(self._graph_terms(h, vectors, batch, noise) or [h])
        x = x.index_select(0, batch.clicks)
        if self.settings.attention:
            x = self.attention(x, batch.from_start, batch.longest).float()
        mean = _sum_by_sample(x, batch) / batch.lengths[:, None]
        return self.output(mean) if self.settings.attention else mean


class ResidualNetwork(Network):
    """The same layers, each added to its input, over unit item vectors:

    x_t = h + Σ g · graph term + p_t                p_t: the position, counted from the end
    y_t = x_t + W_o o_t
    u   = unit(Σ_t σ(b_t + y_t · W_u y_T) y_t)      b_t: a bias for the position
    s   = 1.25 ln(items) · unit(u + W_s [u ‖ y_T])
    """

    unit_items = True

    def __init__(self, settings: Model, n_items: int, hops: int) -> None:
        super().__init__(settings, n_items, hops)
        dim = settings.dim
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.GRUCell):
                layer.reset_parameters()
        self.gains = nn.Parameter(torch.full((2,), 0.2))
        self.positions = nn.Parameter(0.02 * torch.randn(POSITIONS, dim))
        self.position_bias = nn.Parameter(torch.zeros(POSITIONS))
        self.query = nn.Linear(dim, dim)
        self.blend = nn.Parameter(torch.zeros(2 * dim, dim))

    def forward(self, batch: Batch, vectors: Tensor, noise: Generator | None = None) -> Tensor:
        spread = self.settings.dim**0.5  # gives a unit vector's entries the size that layers expect
        x = self._dropout(vectors.index_select(0, batch.nodes), noise)
        if terms := self._graph_terms(x, vectors, batch, noise):
            x = x + self._aggregate([g * term for g, term in zip(self.gains, terms, strict=False)])
        places = batch.from_end.clamp(max=POSITIONS - 1)
        y = x.index_select(0, batch.clicks) + self.positions.index_select(0, places)
        if self.settings.attention:
            o = self.attention(y * spread, batch.from_start, batch.longest)
            y = y.add(self.output(o), alpha=1 / spread)

        last = y.index_select(0, batch.last_clicks)
        query = self.query(last * spread).float().index_select(0, batch.samples)
        weights = torch.sigmoid(4 * self.position_bias.index_select(0, places) + (query * y).sum(1))
        pooled = F.normalize(_sum_by_sample(weights[:, None] * y, batch))
        scale = SCALE_PER_LOG_ITEM * math.log(len(self.items))
        return scale * F.normalize(pooled + torch.cat([pooled, last], 1) @ self.blend)


def build_network(settings: Model, n_items: int, hops: int) -> Network:
    kind = PaperNetwork if settings.architecture == "paper" else ResidualNetwork
    return kind(settings, n_items, hops)


def _sum_by_sample(x: Tensor, batch: Batch) -> Tensor:
    return x.new_zeros(len(batch.last_clicks), x.shape[1]).index_add_(0, batch.samples, x)
