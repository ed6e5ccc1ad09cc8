import numpy as np
import pytest
import torch

from gsla4rec.model.rescoring.rescorer import Rescorer
from gsla4rec.tables.ragged import offsets_of


def chances_by_the_equations(judge, x):
    h, direct = judge.encode(x).relu(), judge.direct(x)
    context = ((judge.guess(h) + direct).softmax(0) * h).sum(0)
    return (judge.verdict((judge.own(h) + judge.rivals(context)).relu()) + direct).softmax(0)[:, 0]


@pytest.mark.parametrize("n_samples", [1, 70])
@torch.inference_mode()
def test_a_chance_is_the_mean_of_what_each_judge_gives_within_one_shortlist(n_samples):
    torch.manual_seed(0)
    rescorer, sizes = Rescorer("abcde"), torch.randint(1, 100, (n_samples,))
    x = torch.randn(int(sizes.sum()), 5)
    verdicts = torch.stack(
        [
            torch.cat([chances_by_the_equations(judge, rows) for rows in x.split(sizes.tolist())])
            for judge in rescorer.judges
        ]
    )

    found = rescorer.chances(
        dict(zip("abcde", x.numpy().T, strict=True)), offsets_of(sizes.numpy())
    )

    np.testing.assert_allclose(found, verdicts.mean(0), rtol=1e-4)
