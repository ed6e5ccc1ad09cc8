"""Gated-slot linear attention over packed clicks, and the paper's two ablations of it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsla4rec.model.device import round_rows

DAMPING = 8  # τ
CHUNK = 16


class SlotAttention(nn.Module):
    """Eq. 17–22, with K and V of shape m × d starting at zero:

        q_t, k_t, v_t = swish(W_q x_t), swish(W_k x_t), swish(W_v x_t)
        a_t = σ(W_a x_t)^(1/τ)
        K_t = diag(a_t) K_{t−1} + (1 − a_t) k_tᵀ        V_t likewise, with v_t
        o_t = V_tᵀ softmax(K_t q_t)

    With no slots, o_t = S_tᵀ q_t for S_t = diag(a_t) S_{t−1} + k_t v_tᵀ (Eq. 6–7).
    With no forget gate, slots are written by a cumulative softmax of W_a x_t (Eq. 2–5).
    """

    def __init__(self, dim: int, slots: int, forget_gate: bool) -> None:
        super().__init__()
        self.slots, self.forget_gate = slots, forget_gate
        self.qkv = nn.Linear(dim, 3 * dim, bias=False)
        self.gate = nn.Linear(dim, slots or dim, bias=False)

    def forward(self, x: Tensor, from_start: Tensor, longest: int) -> Tensor:
        """x [T, d] to o [T, d]. A sample starts where `from_start` [T] is 0."""
        chunks, first = _chunked(x), _chunked(from_start[:, None]) == 0
        # Three products, since slices of one would be copied for each batched product below.
        q, k, v = (F.silu(F.linear(chunks, weight)) for weight in self.qkv.weight.chunk(3))
        gates = self.gate(chunks).float()
        if self.forget_gate:
            log_a = F.logsigmoid(gates) / DAMPING
        elif not self.slots:
            log_a = torch.zeros_like(gates)
        else:
            log_a = _cumulative_softmax_decay(gates, first, longest)
        log_a, write = log_a.masked_fill(first, -torch.inf), -torch.expm1(log_a)
        if self.slots:
            memory = _Memory(log_a, write, longest)
            o = memory.read(memory.match(q, k).softmax(-1), v)
        else:
            o = _Memory(log_a, k, longest).read(q, v)
        return o.flatten(0, 1)[: len(x)]


class _Memory:
    """The recurrence M_t = diag(a_t) M_{t−1} + write_t y_tᵀ, without ever forming each M_t.

    The clicks are cut into n chunks of C, regardless of samples: a_t = 0 at a sample's first click
    parts it from the one before. Inside a chunk the sum over earlier clicks is a matrix product,
    and only the state at each chunk's end is carried on, so the cost is linear in T.
    """

    def __init__(self, log_a: Tensor, write: Tensor, longest: int) -> None:
        """log_a and write are [n, C, m]."""
        causal = torch.ones(CHUNK, CHUNK, device=log_a.device).tril()
        log_a, write = log_a.mT, write.mT
        # Masking before the sum, not subtracting sums after it, is exact with −inf among them.
        spans = torch.where(causal.tril(-1).bool(), log_a[..., None], 0).cumsum(2)
        self.weights = spans.exp() * causal * write[:, :, None]  # [n, m, t, s]: y_s's part in M_t
        self.kept = log_a.cumsum(2).exp()  # [n, m, t]: the carried state's part in M_t
        self.chunks_spanned = (longest - 1) // CHUNK + 1

    def match(self, q: Tensor, k: Tensor) -> Tensor:
        """K_t q_t, [n, C, m]."""
        inside = (self.weights * (q @ k.mT)[:, None]).sum(3)
        return (inside + self.kept * (self._carried(k) @ q.mT)).mT

    def read(self, p: Tensor, v: Tensor) -> Tensor:
        """V_tᵀ p_t, [n, C, d]."""
        inside = (self.weights * p.mT[..., None]).sum(1) @ v
        return inside + (p * self.kept.mT) @ self._carried(v)

    def _carried(self, y: Tensor) -> Tensor:
        """M as each chunk begins, [n, m, d], by a scan that doubles its reach each round."""
        state, kept, reach = self.weights[:, :, -1] @ y, self.kept[:, :, -1:], 1
        while reach < self.chunks_spanned:
            state, kept = state + kept * _shifted(state, reach), kept * _shifted(kept, reach)
            reach *= 2
        return _shifted(state, 1)


def _cumulative_softmax_decay(gates: Tensor, first: Tensor, longest: int) -> Tensor:
    """log a_t for a_t = Z_{t−1} / Z_t, where Z_t sums exp(gate) over the sample so far.

    That gate leaves y_s with the weight exp(gate_s) / Z_t: the cumulative softmax.
    """
    log_z, whole, reach = gates.flatten(0, 1), first.flatten(0, 1), 1
    while reach < longest:
        log_z = torch.where(whole, log_z, torch.logaddexp(log_z, _shifted(log_z, reach)))
        whole, reach = whole | _shifted(whole, reach), reach * 2
    before = _shifted(log_z, 1).view_as(gates)
    return F.logsigmoid(before - gates).masked_fill(first, -torch.inf)


def _chunked(rows: Tensor) -> Tensor:
    return round_rows(rows, CHUNK).unflatten(0, (-1, CHUNK))


def _shifted(rows: Tensor, by: int) -> Tensor:
    """Row i becomes row i + by, with zeros in front."""
    return torch.cat([torch.zeros_like(rows[:by]), rows[:-by]])
