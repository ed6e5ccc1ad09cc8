import pytest

NESTED = """\
{"session": 1, "events": [{"aid": 10, "ts": 1, "type": "view"},{"aid": 11, "ts": 2, "type": "buy"}]}
{"session": 2, "events": []}
{"events": [{"type": "view", "ts": 3, "aid": 12}], "session": 3}
"""


def test_values_are_not_retyped(read):
    ids = ['"007"', "7", "12345678901234567890123", '"2024-01-01"', '"caf\\u00e9"']
    session = "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"
    result = read("".join(f'{{"session": "{session}", "item": {id}}}\n' for id in ids))
    assert result.items == ["007", "7", "12345678901234567890123", "2024-01-01", "café"]
    assert result.clicks[0][0] == session


def test_nested_events_are_found_without_settings(read):
    result = read(NESTED)
    assert result.clicks == [("1", "10"), ("1", "11"), ("3", "12")]
    assert result.events.columns["time"] == "events.ts"
    assert result.events.counts["dropped"] == {"empty_list": 1}


def test_nested_fields_serve_in_roles_and_filters(read):
    where = "events.type = 'view' AND events.ts > 1"
    assert read(NESTED, unnest="events", item="'p' || events.aid", where=where).items == ["p12"]


def test_a_line_that_is_no_object_is_rejected(read):
    result = read('{"session": 1, "item": "a"}\r\n \r\n{"session": 1, "it\r\n7\r\n', max_rejected=1)
    assert result.items == ["a"]
    assert result.rejects("line", "text") == [(3, '{"session": 1, "it'), (4, "7")]


def test_one_array_of_objects_reads_like_lines(read):
    content = '[\n  {\n "session": 1,\n "item": "a"},\n {"session": 1, "item": 2}\n]'
    assert read(content).clicks == [("1", "a"), ("1", "2")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "empty"), ("[1, 2]\n[3]\n", "JSON array"), ("7\n", "not JSON objects")],
)
def test_a_file_without_objects_is_refused(write, refusal, content, cause):
    assert cause in refusal(path=write("log.JSONL", content))


def test_keys_that_differ_only_in_case_do_no_harm(read):
    assert read('{"session": 1, "item": 2, "Referer": "a", "referer": "b"}').items == ["2"]
