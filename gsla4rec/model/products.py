"""Matrix products, each by the quickest route for its size."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Below either, setting up a convolution costs more than it saves.
FEWEST_ROWS = 1024
FEWEST_OUTPUTS = 8


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None, groups: int = 1) -> Tensor:
    """`F.linear`. With `groups`, each share of x's columns meets its own share of weight's rows."""
    rows, (outputs, inputs) = x.shape[0], weight.shape
    if (
        rows >= FEWEST_ROWS
        and outputs >= FEWEST_OUTPUTS
        and x.is_cpu
        and not torch.is_grad_enabled()
    ):
        # As a convolution it goes to oneDNN, which on AMD's CPUs is three times as fast as MKL.
        # The stride skips nothing in an image of one line, but torch would use MKL without it.
        image = x.contiguous()[None, None].permute(0, 3, 1, 2)
        return F.conv2d(image, weight[..., None, None], bias, (2, 1), groups=groups)[0, :, 0].T
    if groups == 1:
        return F.linear(x, weight, bias)
    shares = x.view(rows, groups, inputs).transpose(0, 1)
    y = torch.bmm(shares, weight.view(groups, -1, inputs).mT).transpose(0, 1).flatten(1)
    return y if bias is None else y.add_(bias)
