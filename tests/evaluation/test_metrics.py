import numpy as np
import pytest
import torch

from gsla4rec.evaluation.metrics import Bootstrap, gains, means, target_ranks
from gsla4rec.model.ranking import Ranking


@pytest.mark.parametrize(
    ("scores", "rank"),
    [([3.0, 2, 1, 0], 2), ([3.0, 2, 2, 0], 3), ([1.0, 1, 1, 1], 4), ([np.nan] * 4, 4)],
)
def test_a_tie_counts_against_the_target(scores, rank):
    ranking = Ranking(torch.tensor([[5, 6, 7, 8]]), torch.tensor([scores]))

    assert target_ranks(ranking, torch.tensor([6])).item() == rank
    assert target_ranks(ranking, torch.tensor([9])).item() == 4


def test_measures_are_in_percent():
    assert means(gains(np.array([1, 3, 4, 99]), [3])) == pytest.approx(
        {"P@3": 50, "MRR@3": 100 * (1 + 1 / 3) / 4, "NDCG@3": 100 * 1.5 / 4}
    )


def test_intervals_resample_sessions_and_not_samples():
    values = np.repeat(np.arange(100) % 2, 25)

    def half_width(session_ids):
        low, high = Bootstrap(session_ids).interval(values)
        return (high - low) / 2

    assert half_width(np.arange(2500) // 25) == pytest.approx(1.96 * 0.5 / 100**0.5, rel=0.1)
    assert half_width(np.arange(2500)) == pytest.approx(1.96 * 0.5 / 2500**0.5, rel=0.1)


@pytest.mark.parametrize(("standard_errors", "p_value"), [(0, 1), (1, 0.317), (2, 0.046), (9, 0)])
def test_the_paired_test_agrees_with_the_normal_distribution(standard_errors, p_value):
    noise = np.random.default_rng(0).normal(size=900)
    differences = (noise - noise.mean()) / noise.std() + standard_errors / 30

    assert Bootstrap(np.arange(900)).p_value(differences) == pytest.approx(p_value, abs=0.02)


@pytest.mark.parametrize(("sessions", "p_value"), [(1, 1), (2, 1 / 2), (5, 1 / 16)])
def test_a_lead_in_a_few_sessions_is_no_surer_than_as_many_coin_tosses(sessions, p_value):
    session_ids = np.arange(50 * sessions) // 50

    found = Bootstrap(session_ids).p_value(np.full(len(session_ids), 0.1))

    assert found == pytest.approx(p_value, abs=0.03)
