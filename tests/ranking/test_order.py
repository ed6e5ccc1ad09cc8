import numpy as np
import pytest

from gsla4rec.ranking.order import Ranking, Scored, gains, means


def scored(*rows):
    return Scored(*map(np.array, zip(*rows, strict=True)))


def test_merging_keeps_each_items_higher_score_and_leaves_empty_ranks_at_zero():
    merged = Ranking.merge(
        2, 3, scored((0, 7, 1.0), (0, 5, 2.0), (1, 9, -1.0)), scored((0, 7, 3.0))
    )

    assert merged.items.tolist() == [[7, 5, 0], [9, 0, 0]]
    assert merged.scores.tolist() == [[3, 2, -np.inf], [-1, -np.inf, -np.inf]]


def test_merging_equals_a_plain_sort_with_ties_to_the_lower_item():
    random = np.random.default_rng(0)
    for _ in range(100):
        rows = random.integers([0, 1, 0], [4, 9, 3], (random.integers(1, 30), 3)).tolist()
        highest = {(sample, item): score for sample, item, score in sorted(rows)}
        order = sorted(highest, key=lambda pair: (-highest[pair], pair))
        lists = [[item for owner, item in order if owner == sample] for sample in range(4)]

        merged = Ranking.merge(4, 5, scored(*((*row[:2], float(row[2])) for row in rows)))

        assert merged.items.tolist() == [(items + [0] * 5)[:5] for items in lists]


@pytest.mark.parametrize(
    ("scores", "rank"),
    [([3.0, 2, 1, 0], 2), ([3.0, 2, 2, 0], 3), ([1.0, 1, 1, 1], 4), ([np.nan] * 4, 4)],
)
def test_a_tie_counts_against_the_target(scores, rank):
    ranking = Ranking(np.array([[5, 6, 7, 8]]), np.array([scores]))

    assert ranking.target_ranks(np.array([6])).item() == rank
    assert ranking.target_ranks(np.array([9])).item() == 4


def test_measures_are_in_percent():
    assert means(gains(np.array([1, 3, 4, 99]), [3])) == pytest.approx(
        {"P@3": 50, "MRR@3": 100 * (1 + 1 / 3) / 4, "NDCG@3": 100 * 1.5 / 4}
    )
