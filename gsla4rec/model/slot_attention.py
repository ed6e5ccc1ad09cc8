"""Gated-slot linear attention over packed clicks, and the paper's two ablations of it."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsla4rec.model.device import autocast_once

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
        n_clicks, x, from_start = len(x), _padded(autocast_once(x)), _padded(from_start[:, None])
        # Three products, since slices of one would be copied for each batched product below.
        q, k, v = (_chunked(F.silu(F.linear(x, weight))) for weight in self.qkv.weight.chunk(3))
        gates, from_start = _chunked(self.gate(x).float()), _chunked(from_start)
        if self.forget_gate:
            log_a = F.logsigmoid(gates) / DAMPING
            write = -torch.expm1(log_a)
        elif self.slots:
            log_a, write = _cumulative_softmax_gates(gates, from_start == 0, longest)
        else:
            log_a = torch.zeros_like(gates)
        if self.slots:
            memory = _Memory(log_a, write, from_start, longest)
            keys, values = memory.carried(k, v)
            o = memory.read(memory.match(q, k, keys).softmax(1), v, values)
        else:
            memory = _Memory(log_a, k, from_start, longest)
            o = memory.read(q.mT, v, *memory.carried(v))
        return o.flatten(0, 1)[:n_clicks]


class _Memory:
    """The recurrence M_t = diag(a_t) M_{t−1} + write_t y_tᵀ, without ever forming each M_t.

    The clicks are cut into n chunks of C, regardless of samples. Inside a chunk the sum over a
    sample's earlier clicks is a matrix product, and only the state at each chunk's end is carried
    on, so the cost is linear in T.
    """

    def __init__(self, log_a: Tensor, write: Tensor, from_start: Tensor, longest: int) -> None:
        """log_a and write are [n, C, m], and from_start [n, C, 1]."""
        n_chunks, size, _ = log_a.shape
        steps = torch.arange(size, device=log_a.device)
        back = steps[:, None] - steps  # [t, s]
        is_hidden = (back < 0) | (back > from_start)  # s is later than t, or of an earlier sample
        decay = log_a.mT.cumsum(2) / math.log(2)  # exp2 is several times quicker than exp
        spans = (decay[..., None] - decay[:, :, None]).add_(-1e30 * is_hidden[:, None])
        # [n, m, t, s]: the weight of y_s in M_t
        self.weights = spans.exp2_() * write.mT.contiguous()[:, :, None]
        self.reach = min(math.ceil((longest - 1) / size), n_chunks - 1)  # in earlier chunks
        if self.reach:  # [n, m, t]: the weight of the carried state in M_t
            self.kept = decay.exp2() * (from_start.mT > steps)

    def carried(self, *ys: Tensor) -> tuple[Tensor | None, ...]:
        """For each y, the state M at the start of each chunk, [n, m, d], by a parallel scan."""
        if not self.reach:
            return (None,) * len(ys)
        last, kept, reach = self.weights[:, :, -1], self.kept[:, :, -1:], 1
        state = torch.stack([last @ y for y in ys])
        while reach < self.reach:
            state = torch.addcmul(state, kept, _shifted(state, reach))
            kept, reach = kept * _shifted(kept, reach), 2 * reach
        return _shifted(state, 1).unbind()

    def match(self, q: Tensor, k: Tensor, carried: Tensor | None) -> Tensor:
        """K_t q_t, [n, m, C]."""
        inside = (self.weights * (q @ k.mT)[:, None]).sum(3)
        if carried is None:
            return inside
        return torch.addcmul(inside, self.kept, carried @ q.mT)

    def read(self, p: Tensor, v: Tensor, carried: Tensor | None) -> Tensor:
        """V_tᵀ p_t, [n, C, d], for p [n, m, C]."""
        inside = torch.bmm((self.weights * p[..., None]).sum(1), v)
        return inside if carried is None else inside + torch.bmm((p * self.kept).mT, carried)


def _cumulative_softmax_gates(gates: Tensor, first: Tensor, longest: int) -> tuple[Tensor, Tensor]:
    """log a_t and 1 − a_t for a_t = Z_{t−1} / Z_t, where Z_t sums exp(gate) over the sample so far.

    That gate leaves y_s with the weight exp(gate_s) / Z_t: the cumulative softmax.
    """
    log_z, whole, reach = gates.view(-1, 1, gates.shape[2]), first.view(-1, 1, 1), 1
    while reach < min(longest, len(log_z)):
        log_z = torch.where(whole, log_z, torch.logaddexp(log_z, _shifted(log_z, reach)))
        whole, reach = whole | _shifted(whole, reach), reach * 2
    odds = _shifted(log_z, 1).view_as(gates) - gates
    return F.logsigmoid(odds).masked_fill(first, 0), torch.sigmoid(-odds).masked_fill(first, 1)


def _padded(rows: Tensor) -> Tensor:
    return F.pad(rows, (0, 0, 0, -len(rows) % CHUNK)) if len(rows) % CHUNK else rows


def _chunked(rows: Tensor) -> Tensor:
    return rows.unflatten(0, (-1, CHUNK))


def _shifted(matrices: Tensor, by: int) -> Tensor:
    """Matrix i becomes matrix i + by, with zeros in front."""
    return F.pad(matrices, (0, 0, 0, 0, by, -by))
