import pytest
import torch
from torch.testing import assert_close

from gsla4rec.model.rescoring.gradients import judge_gradients
from gsla4rec.model.rescoring.rescorer import Judge, Panel


@pytest.mark.parametrize("spare_rows", [0, 3])
@pytest.mark.parametrize("sizes", [[1], [1, 1], [40], [5, 1, 130, 2, 17]], ids=str)
def test_the_written_out_gradients_are_autograds(sizes, spare_rows):
    torch.manual_seed(0)
    judge, sizes = Panel.of([Judge(7)]), torch.tensor(sizes)
    samples = torch.repeat_interleave(torch.tensor([*sizes, spare_rows]))
    answers = sizes.cumsum(0) - 1 - sizes // 3
    x = 3 * torch.randn(len(samples), 7)

    loss = -judge.judge(x, samples, len(sizes) + 1)[answers].sum()

    expected = torch.autograd.grad(loss, judge)
    assert_close(tuple(judge_gradients(judge, x, samples, answers)), expected, rtol=1e-4, atol=1e-5)
