"""A judge's gradients, written out: autograd takes half as long again."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.model.rescoring.rescorer import Panel


def judge_gradients(judge: Panel, x: Tensor, samples: Tensor, answers: Tensor) -> Panel:
    """Of the answers' summed cross-entropy under `Panel.judge`, for one judge, in x's precision.

    x is [C, F] and answers [B]. `samples` [C] rises from 0, and is B for spare rows.
    """
    w = Panel(*(weight.detach().to(x.dtype) for weight in judge))
    rows = torch.arange(len(x), device=x.device)
    starts = torch.searchsorted(samples, torch.arange(len(answers) + 1, device=x.device))

    def by_sample(table: Tensor, weights: Tensor | None = None) -> Tensor:
        return F.embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights)

    def softmax(scores: Tensor) -> Tensor:
        peaks = scores.new_full(starts.shape, -torch.inf).scatter_reduce_(
            0, samples, scores, "amax"
        )
        shares = scores.sub_(peaks.index_select(0, samples)).exp_()
        totals = torch.zeros_like(peaks).scatter_add_(0, samples, shares)
        return shares.div_(totals.index_select(0, samples))

    h, direct = F.linear(x, w.encode, w.encode_bias).relu_(), F.linear(x, w.direct)[:, 0].float()
    first_guess = softmax(F.linear(h, w.guess)[:, 0] + direct)
    context = by_sample(h, first_guess.to(x.dtype))
    z = F.linear(context, w.rivals, w.own_bias).index_select(0, samples).addmm_(h, w.own.T).relu_()
    errors = softmax(F.linear(z, w.verdict)[:, 0] + direct).masked_fill_(samples == len(answers), 0)
    errors[answers] -= 1

    for_scores = errors.to(x.dtype)[:, None]
    for_verdict = for_scores.T @ z
    for_z = _through_relu(for_scores @ w.verdict, z)
    for_rivals = by_sample(for_z)
    for_context = for_rivals @ w.rivals
    for_h = for_context.index_select(0, samples)
    pull = torch.mul(for_h, h, out=z).sum(1).float()
    usual = torch.linalg.vecdot(for_context.float(), context.float()).index_select(0, samples)
    guess_errors = pull.sub_(usual).mul_(first_guess)
    for_guess = guess_errors.to(x.dtype)[:, None]
    for_h.mul_(first_guess.to(x.dtype)[:, None]).addmm_(for_z, w.own).addmm_(for_guess, w.guess)
    for_h = _through_relu(for_h, h)
    gradients = Panel(
        encode=for_h.T @ x,
        encode_bias=for_h.sum(0),
        direct=(errors + guess_errors).to(x.dtype)[None] @ x,
        guess=for_guess.T @ h,
        own=for_z.T @ h,
        own_bias=for_rivals.sum(0),
        rivals=for_rivals.T @ context,
        verdict=for_verdict,
    )
    return Panel(*(gradient.float() for gradient in gradients))


def _through_relu(gradient: Tensor, output: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward(gradient, output, 0, grad_input=gradient)
