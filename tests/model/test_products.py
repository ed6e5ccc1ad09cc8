import pytest
import torch
from torch.testing import assert_close

from gsla4rec.model.products import FEWEST_ROWS, product


@pytest.mark.parametrize("groups", [1, 3])
@pytest.mark.parametrize("outputs", [3, 48])
@pytest.mark.parametrize("rows", [1, 5, FEWEST_ROWS + 1])
@torch.inference_mode()
def test_every_route_gives_the_product_with_a_block_diagonal_matrix(rows, outputs, groups):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(rows, 7 * groups), torch.randn(outputs, 7), torch.randn(outputs)

    expected = x @ torch.block_diag(*weight.chunk(groups)).T + bias

    assert_close(product(x, weight, bias, groups), expected)
