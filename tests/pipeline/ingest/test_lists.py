import pytest

import gsla4rec
from gsla4rec.pipeline.ingest.demo import synthetic_clicks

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


SESSIONS = ["a b c d", "a b", "b c a", "a b c"]
SAMPLES = [(n, s[: end - 1], s[end]) for n, s in enumerate(SESSIONS) for end in range(2, len(s), 2)]


@pytest.mark.parametrize("numbered", ["sessions", "samples"])
@pytest.mark.parametrize("longest_first", [False, True])
def test_one_row_for_each_prefix_gives_the_whole_sessions(read, numbered, longest_first):
    samples = sorted(SAMPLES, key=lambda row: (row[0], -len(row[1]))) if longest_first else SAMPLES
    log = "session_id:token\titem_id_list:token_seq\titem_id:token\n" + "".join(
        f"{session if numbered == 'sessions' else n}\t{prefix}\t{target}\n"
        for n, (session, prefix, target) in enumerate(samples)
    )
    assert read(log).sessions == SESSIONS


def test_an_export_for_recbole_reads_back_equal(read):
    settings = {"prefixes.max_length": 3, "split.test": 0, "split.valid": 0}
    data = gsla4rec.prepare(synthetic_clicks(100, 10), out="data", settings=settings)
    gsla4rec.export(data, "shop", format="recbole")
    sessions = data.scan("sessions").collect()["items"].to_list()
    assert read(path="shop/shop.train.inter").sessions == [" ".join(map(str, s)) for s in sessions]


def test_a_list_and_its_next_item_are_one_session(read):
    log = "prev_items,next_item\n['a'],b\n['a' 'b'],c\n['x' 'y'],z\n['p' 'q' 'r'],s\n"
    assert read(log).sessions == ["a b", "a b c", "x y z", "p q r s"]


def test_the_target_is_named_or_turned_off(read):
    log = "items,label,then\na b,1,c\n"
    assert read(log).sessions == ["a b"]
    assert read(log, target="then").sessions == ["a b c"]
    assert read("items,next_item\na b,c\n", target="none").sessions == ["a b"]


@pytest.mark.parametrize("lists", [[[0, 0, 1, 2], [0, 3, 4, 5]], [[1, 2, 0, 0], [3, 4, 5, 0]]])
def test_lists_that_seem_padded_name_the_setting(read, refusal, lists):
    assert "source.padding" in refusal({"items": lists})
    result = read({"items": lists}, padding=0)
    assert (result.sessions, result.events.counts["dropped"]) == (["1 2", "3 4 5"], {"padding": 3})
    assert len(read({"items": lists}, padding=[]).items) == 8


def test_padded_prefixes_give_the_whole_session(read):
    log = {"prefix": [[0, 0, 1], [0, 1, 2], [1, 2, 3]], "target": [2, 3, 4]}
    assert read(log, padding=0).sessions == ["1 2 3 4"]


def test_the_marks_of_spmf_are_no_items(read):
    log = "@CONVERTED_FROM_TEXT\n@ITEM=1=tea\n1 -1 2 3 -1 -2\n0 -1 1 -1 -2\n"
    assert read(log, columns="items").sessions == ["1 2 3", "0 1"]


@pytest.mark.parametrize("log", ["7 a b\n8 c\n", "7,a,b\n8,c,\n", "7\ta b\n8\tc\n", "7 a,b\n8 c\n"])
def test_a_line_may_be_an_id_and_then_its_items(read, log):
    assert read(log, columns=["session", "items"]).clicks == [("7", "a"), ("7", "b"), ("8", "c")]
