import numpy as np
import pytest
import torch
from torch.testing import assert_close

from gsla4rec.model.ranking import Ranking, Scored, rank_catalogue


def scored(*rows):
    return Scored(*map(torch.tensor, zip(*rows, strict=True)))


@pytest.mark.parametrize("n_items", [3, 100, 5003, 200_001])
def test_the_best_of_the_catalogue_are_those_of_a_plain_sort(n_items):
    torch.manual_seed(0)
    sessions, vectors = torch.randn(40, 4), torch.randn(n_items + 1, 4)
    vectors[-1] *= 10  # past the last whole group
    logits = sessions @ vectors[1:].T

    best, log_totals = rank_catalogue(sessions, vectors, 20)

    assert_close(log_totals, logits.logsumexp(1))
    assert_close(best.scores, logits.log_softmax(1).sort(descending=True).values[:, :20])
    assert_close(best.scores, logits.log_softmax(1).gather(1, best.items - 1))


def test_merging_keeps_each_items_higher_score_and_leaves_empty_places_at_zero():
    merged = Ranking.merge(
        2, 3, scored((0, 7, 1.0), (0, 5, 2.0), (1, 9, -1.0)), scored((0, 7, 3.0))
    )

    assert merged.items.tolist() == [[7, 5, 0], [9, 0, 0]]
    assert merged.scores.tolist() == [[3, 2, -np.inf], [-1, -np.inf, -np.inf]]
