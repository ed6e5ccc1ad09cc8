"""Item representations from the session graph and the neighbour global graph."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsla4rec.model.batch import Batch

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
        folded = (self.relations[..., None] * self.matrices[:, None]).sum(3).permute(1, 2, 0, 3)
        # Each of the four terms is [direction × N].
        as_i, as_j, own_i, own_j = F.linear(h, folded.flatten(0, 2)).T.reshape(4, -1).float()
        own = F.leaky_relu(own_i + own_j, LEAKY_SLOPE)

        i, j = edges.flip(0).view(-1), edges.view(-1)  # [direction × E]
        group, source = i.clone(), j.clone()
        group[edges.shape[1] :], source[edges.shape[1] :] = edges + len(h)
        across = as_i.index_select(0, group) + as_j.index_select(0, source)
        scores = torch.where(i == j, own.index_select(0, group), F.leaky_relu(across, LEAKY_SLOPE))

        peak = own.detach().scatter_reduce(0, group, scores.detach(), "amax")
        own, scores = (own - peak).exp(), (scores - peak.index_select(0, group)).exp()
        total = own.index_add(0, group, scores)
        messages = (scores / total.index_select(0, group))[:, None] * h.index_select(0, j)
        return ((own / total).view(2, -1, 1).sum(0) * h).index_add_(0, i, messages)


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
            mean = F.embedding_bag(adjacent, states, batch.adjacent_offsets[:-1], mode="mean")
            h = self.cell(self.message(mean), h).float()
            adjacent, states = batch.adjacent_nodes, h
        return h
