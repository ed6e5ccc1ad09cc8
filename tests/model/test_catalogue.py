import numpy as np
import pytest
import torch
from torch.testing import assert_close

from gsla4rec.model.catalogue import TILE_ITEMS, Catalogue
from gsla4rec.model.ranking import Barred, pair_keys


@pytest.mark.parametrize("is_barred", [False, True])
@pytest.mark.parametrize("n_sessions", [1, 70])
@pytest.mark.parametrize("n_items", [3, 100, 5003, TILE_ITEMS + 7])
@torch.inference_mode()
def test_the_best_of_the_catalogue_are_those_of_a_plain_sort(n_items, n_sessions, is_barred):
    torch.manual_seed(0)
    sessions, vectors = torch.randn(n_sessions, 4), torch.randn(n_items + 1, 4)
    vectors[-1] *= 10  # past the last whole group
    logits = sessions @ vectors[1:].T
    expected, barred = logits.log_softmax(1), None
    if is_barred:
        samples, favourites = np.arange(n_sessions), logits.argmax(1).numpy() + 1
        barred = Barred(np.arange(n_items + 1) % 3 == 0, pair_keys(samples, favourites))
        expected[:, barred.to_all[1:]] = expected[samples, favourites - 1] = -torch.inf

    _, best, log_totals = Catalogue(vectors).rank(sessions, 20, barred)

    assert_close(log_totals, logits.logsumexp(1))
    assert_close(best.scores, expected.topk(min(20, n_items)).values, atol=1e-4, rtol=0)
    assert_close(best.scores, expected.gather(1, best.items - 1), atol=1e-4, rtol=0)
    assert all(len(set(row)) == len(row) for row in best.items.tolist())
