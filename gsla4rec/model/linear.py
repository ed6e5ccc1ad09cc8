"""`F.linear` through oneDNN, which on AMD's CPUs is three times as fast in float32 as MKL."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    is_small = x.numel() < 2**16 or len(weight) < 8
    if is_small or not x.is_cpu or torch.is_grad_enabled():
        return F.linear(x, weight, bias)
    # A stride of 2 in height makes torch choose oneDNN. The height is 1, so no input is skipped.
    image = x.contiguous().view(1, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)
    return F.conv2d(image, weight[..., None, None], bias, (2, 1))[0, :, 0].T.view(*x.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
