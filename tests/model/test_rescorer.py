import torch
from torch.testing import assert_close

from gsla4rec.model.rescorer import Rescorer


def by_the_equations(member, x):
    h, direct = member.encode(x).relu(), member.direct(x)
    summary = ((member.attention(h) + direct).softmax(0) * h).sum(0)
    scores = member.output((member.hidden(h) + member.context(summary)).relu()) + direct
    return scores.log_softmax(0)[:, 0]


@torch.inference_mode()
def test_each_member_scores_one_shortlist_and_ignores_its_padding():
    torch.manual_seed(0)
    rescorer, sizes = Rescorer("abcde"), torch.tensor([1, 40, 7])
    features, is_padding = torch.randn(3, 40, 5), torch.arange(40) >= sizes[:, None]
    rescorer.mean += 1
    rescorer.std *= 2

    found = rescorer(features, is_padding)

    for member, scores in zip(rescorer.members, found, strict=True):
        for x, own, size in zip(features, scores, sizes, strict=True):
            assert_close(own[:size], by_the_equations(member, (x[:size] - 1) / 2))
            assert (own[size:] == -torch.inf).all()
