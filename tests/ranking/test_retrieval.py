import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from gsla4rec.ranking.order import Excluded, pair_keys
from gsla4rec.ranking.retrieval import TILE_ITEMS, retrieve


@pytest.mark.parametrize("excludes", [False, True])
@pytest.mark.parametrize("n_sessions", [1, 70])
@pytest.mark.parametrize("n_items", [3, 100, 5003, TILE_ITEMS + 7])
@torch.inference_mode()
def test_the_best_of_the_catalogue_are_those_of_a_plain_sort(n_items, n_sessions, excludes):
    torch.manual_seed(0)
    sessions, vectors = torch.randn(n_sessions, 4), torch.randn(n_items + 1, 4)
    vectors[-1] *= 10  # past the last whole group
    logits = sessions @ vectors[1:].T
    expected, excluded = logits.log_softmax(1), None
    if excludes:
        samples, favourites = np.arange(n_sessions), logits.argmax(1).numpy() + 1
        excluded = Excluded(np.arange(n_items + 1) % 3 == 0, pair_keys(samples, favourites))
        expected[:, excluded.for_all[1:]] = expected[samples, favourites - 1] = -torch.inf

    _, best, log_totals = retrieve(sessions, vectors, 20, excluded)

    assert_allclose(log_totals, logits.logsumexp(1), atol=1e-4)
    assert_allclose(best.scores, expected.topk(min(20, n_items)).values, atol=1e-4)
    assert_allclose(best.scores, np.take_along_axis(expected.numpy(), best.items - 1, 1), atol=1e-4)
    assert all(len(set(row)) == len(row) for row in best.items.tolist())
