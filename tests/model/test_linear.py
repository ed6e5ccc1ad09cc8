import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from gsla4rec.model.linear import linear


@pytest.mark.parametrize("outputs", [3, 48])
@pytest.mark.parametrize("shape", [(1, 7), (10_000, 7), (50, 200, 7)])
@torch.inference_mode()
def test_either_route_equals_torchs_linear(shape, outputs):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(shape), torch.randn(outputs, 7), torch.randn(outputs)

    assert_close(linear(x, weight, bias), F.linear(x, weight, bias))
