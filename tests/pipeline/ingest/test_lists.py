import pytest

CLICKS = [("1", "a"), ("1", "007"), ("2", "c")]


def test_lists_of_items_and_times_are_walked_together(read):
    result = read({"session": [1, 2], "item": [["a", "007"], ["c"]], "ts": [[1, 2], [3]]})
    assert result.clicks == CLICKS
    assert [time[-2:] for time in result.times] == ["01", "02", "03"]


def test_lists_of_different_lengths_are_refused(refusal):
    assert "row 2" in refusal({"item": [["a"], ["b"]], "ts": [[1], [2, 3]]})


@pytest.mark.parametrize(
    "first", ["a 007", "a,007", "a|007", "[a, 007]", "['a', '007']", "['a' '007']"]
)
def test_a_list_may_be_written_as_text(read, first):
    assert read(f"session\titems\ttimes\n1\t{first}\t1 2\n2\tc\t3\n").clicks == CLICKS


def test_a_list_under_any_name_is_expanded_on_request(read):
    assert read("session,basket\n1,a 007\n2,c\n", unnest="basket").clicks == CLICKS


def test_a_plural_column_can_be_kept_whole(read):
    assert read("session,items\n1,red shoe\n", unnest="none").items == ["red shoe"]


def test_rows_without_a_session_id_stay_apart_across_files_of_one_name(read, write):
    paths = [write("a/log.txt", "1 2\n3\n"), write("b/log.txt", "4,5\n")]
    assert read(path=paths, columns="items").clicks == [
        ("log.txt:1", "1"),
        ("log.txt:1", "2"),
        ("log.txt:2", "3"),
        ("b/log.txt:1", "4"),
        ("b/log.txt:1", "5"),
    ]
