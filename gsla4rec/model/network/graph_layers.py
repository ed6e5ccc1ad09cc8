"""Item representations from the session graph and the neighbour global graph."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsla4rec.model.device import round_rows
from gsla4rec.model.network.batch import Batch

LEAKY_SLOPE = 0.2


class SessionGraphAttention(nn.Module):
    """Weighted bidirectional graph attention (Eq. 10–14). For each direction, in and out:

        e_ij = LeakyReLU(rᵀ [W₁ h_i ‖ W₂ h_j])      one r for neighbours, one for the self edge
        α_ij = softmax over j of (e_ij + log w_ij)
        h_i' = Σ_j α_ij^in h_j + Σ_j α_ij^out h_j

    An edge taken w times is listed w times, which equals adding log w.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.matrices = nn.Parameter(torch.empty(2, 2, dim, dim))  # [direction, i or j]
        self.relations = nn.Parameter(torch.empty(2, 2, 2, dim))  # [direction, self edge?, i or j]

    def forward(self, h: Tensor, edges: Tensor) -> Tensor:
        """h [N, d] and edges [2, E] to [N, d]."""
        # rᵀW is folded first, so that a node costs eight dot products and no matrix product.
        folded = torch.einsum("alsd,asde->alse", self.relations, self.matrices)
        terms = (round_rows(h) @ folded.flatten(0, 2).T)[: len(h)].float().unflatten(1, (2, 2, 2))
        own = F.leaky_relu(terms[:, :, 1].sum(2), LEAKY_SLOPE).flatten()  # [N × direction]
        as_i, as_j = terms[:, :, 0, 0].flatten(), terms[:, :, 0, 1].flatten()

        i, j = edges.flip(0), edges  # [direction, E]
        direction = torch.arange(2, device=h.device)[:, None]
        group, source = (2 * i + direction).flatten(), (2 * j + direction).flatten()
        across = F.leaky_relu(
            as_i.index_select(0, group) + as_j.index_select(0, source), LEAKY_SLOPE
        )
        scores = torch.where(group == source, own.index_select(0, group), across)

        peak = own.detach().scatter_reduce(0, group, scores.detach(), "amax")
        own, scores = (own - peak).exp(), (scores - peak[group]).exp()
        total = own.index_add(0, group, scores)
        messages = (scores / total.index_select(0, group))[:, None] * h.index_select(0, j.flatten())
        return ((own / total).view(-1, 2).sum(1, keepdim=True) * h).index_add_(
            0, i.flatten(), messages
        )


class NeighborGraphNetwork(nn.Module):
    """A gated graph network over the neighbour global graph (Eq. 15). Once per hop:

    a_i = mean of h_j over i and its adjacent items, times W, plus b
    h_i ← GRUCell(a_i, h_i)
    """

    def __init__(self, dim: int, hops: int) -> None:
        super().__init__()
        self.hops = hops
        self.message = nn.Linear(dim, dim)
        self.cell = nn.GRUCell(dim, dim)

    def forward(self, h: Tensor, embeddings: Tensor, batch: Batch) -> Tensor:
        """h [N, d], the nodes' rows of `embeddings`, to [N, d]."""
        adjacent, states = batch.adjacent, embeddings
        for _ in range(self.hops):
            mean = F.embedding_bag(adjacent, states, batch.adjacent_offsets, mode="mean")
            h = self.cell(self.message(round_rows(mean)), round_rows(h))[: len(h)].float()
            adjacent, states = batch.adjacent_nodes, h
        return h
