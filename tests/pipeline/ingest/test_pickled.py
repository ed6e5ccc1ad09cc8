import os
import pickle

import pytest

SESSIONS = [[1, 2, 3], [1, 2], [4, 4, 4]]
PREFIXES, TARGETS = [[1, 2], [1], [1], [4, 4], [4]], [3, 2, 2, 4, 4]


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize(
    "content",
    [SESSIONS, (PREFIXES, TARGETS), ([[1], [1, 2], [1], [4], [4, 4]], [2, 3, 2, 4, 4])],
    ids=["whole", "longest first", "shortest first"],
)
def test_every_form_gives_the_whole_sessions(read, content, protocol):
    assert read(pickle.dumps(content, protocol)).clicks == [
        (f"log:{number}", str(item)) for number, items in enumerate(SESSIONS, 1) for item in items
    ]


def test_prefixes_in_no_order_are_refused(refusal):
    shuffled = [[1, 2], [5], [1], [5, 6]], [3, 6, 2, 7]
    assert "cannot be rebuilt" in refusal(pickle.dumps(shuffled))


def test_prefixes_may_start_at_two_clicks(read):
    samples = [[1, 2, 3], [1, 2], [5, 6]], [4, 3, 7]
    assert read(pickle.dumps(samples)).sessions == ["1 2 3 4", "5 6 7"]


def test_a_pickle_cannot_run_code(refusal, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert "mkdir" in refusal(pickle.dumps([MakesFolder()]))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [(pickle.dumps(SESSIONS)[:-5], "cut short"), (pickle.dumps({"a": 1}), "list of sessions")],
)
def test_other_pickles_are_refused(refusal, content, cause):
    assert cause in refusal(content)
