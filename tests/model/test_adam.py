import pytest
import torch

from gsla4rec.model.adam import Adam


@pytest.mark.parametrize(("kind", "key"), [(torch.optim.Adam, "l2"), (torch.optim.AdamW, "decay")])
def test_it_takes_the_steps_of_torchs_optimizer(kind, key):
    torch.manual_seed(0)
    ours = torch.randn(4, 3, requires_grad=True)
    theirs = ours.detach().clone()
    adam, optimizer = Adam([ours], **{key: 0.1}), kind([theirs], 0.05, weight_decay=0.1)

    for gradient in torch.randn(5, 3, 4):
        theirs.grad = gradient.T.contiguous()
        optimizer.step()
        adam.step([gradient.T], 0.05)

    torch.testing.assert_close(ours.detach(), theirs)
