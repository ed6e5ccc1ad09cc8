import numpy as np
import pytest

from gsla4rec.evaluation.bootstrap import Bootstrap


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
