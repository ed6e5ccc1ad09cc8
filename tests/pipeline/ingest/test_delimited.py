import bz2
import csv
import gzip
import io
import lzma
import tarfile

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gsla4rec.pipeline.ingest.formats import text

CLEAN = "session,item,note\n1,a,x\n1,b,y\n2,c,z\n"
CLICKS = [("1", "a"), ("1", "b"), ("2", "c")]

SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "space after comma": CLEAN.replace(",", ", "),
    "space before quote": 'session, item\n1, "a"\n1, "b"\n2, "c"\n',
    "all quoted": '"session","item"\n"1","a"\n"1","b"\n"2","c"\n',
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "byte order mark": "\ufeff" + CLEAN,
    "capitals and spaces": CLEAN.replace("session,item", "Session ID ,ITEM_ID"),
    "title": "Clicks by item, March\n\n" + CLEAN,
    "padded title": "Clicks,,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("1,b", "\n   \n,,\n1,b") + "\n\n",
    "row of separators": CLEAN + ",,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows only": CLEAN.replace("x", "x,"),
    "header repeated by cat": CLEAN.replace("2,c", "session,item,note\n2,c"),
    "line break in a value": CLEAN.replace("y", '"y\n3,d,w"'),
    "stray quotes": CLEAN.replace("x", '27" screen').replace("y", '"Big" TV\n'),
    "recbole": CLEAN.replace("session,item", "session_id:token,item_id:token").replace(",", "\t"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two members": gzip.compress(CLEAN[:24].encode()) + gzip.compress(CLEAN[24:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "bzip2 at level 1": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "double colons": CLEAN.replace(",", "::"),
    "hive": CLEAN.replace(",", "\x01"),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, form):
    result = read(SAVED[form])
    assert result.clicks == CLICKS
    assert result.events.counts == {"read": 3, "kept": 3, "dropped": {}}


def test_ids_come_back_as_typed(read):
    ids = ["7", "007", "0", "NA", "nu", "#1", "1234567890123456789", "1.10", "a,b", 'a"b', "café"]
    rows = "".join('"{0}","{0}"\n'.format(id.replace('"', '""')) for id in ids)
    assert read("session,item\n" + rows).clicks == list(zip(ids, ids, strict=True))


def test_a_leading_zero_survives_after_many_plain_numbers(read):
    assert read("session,item\n" + "1,7\n" * 30_000 + "#2,007\n").clicks[-1] == ("#2", "007")


def test_a_file_without_a_header_takes_its_names_from_the_settings(read, refusal):
    assert read("1;a\n1;b\n2;c\n", columns=["session", "item"]).clicks == CLICKS
    assert "source.columns" in refusal("1;a\n1;b\n")
    assert "3 names" in refusal("1;a\n", columns=["session", "item", "time"])


def test_a_row_with_other_fields_is_rejected_with_its_line(read):
    result = read('session,item\n1,"a\nb"\n\n1\n1,c,d\n2,e\n', max_rejected=0.5)
    assert result.items == ["a\nb", "e"]
    assert result.rejects("line", "reason", "text") == [
        (5, "malformed_row", "1"),
        (6, "malformed_row", "1,c,d"),
    ]


@pytest.mark.parametrize("later", ["z", '"z'])
def test_an_open_quote_does_not_swallow_rows(refusal, later):
    assert "Line 2 opens a quote" in refusal(CLEAN.replace("x", '"x').replace("z", later))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_in_the_settings(read, refusal, encoding):
    content = "session,item\n1,café\n".encode(encoding)
    assert "source.encoding" in refusal(content)
    assert read(content, encoding=encoding).items == ["café"]


@pytest.mark.parametrize("missing", [1, 8, 40])
def test_a_truncated_gzip_is_refused(refusal, missing):
    rows = "".join(f"{n},a\n" for n in range(1000))
    assert "log: It is cut short" in refusal(
        gzip.compress(f"session,item\n{rows}".encode())[:-missing]
    )


@pytest.mark.parametrize(("content", "cause"), [("", "empty"), (b"PK\x03\x04", "zip archive")])
def test_a_file_that_is_no_log_is_named(refusal, content, cause):
    assert cause in refusal(content)


def test_a_line_over_the_limit_is_refused(refusal):
    message = refusal(f"session,item\n1,a\n1,{'b' * text.MAX_LINE_BYTES}\n")
    assert "Line 3 is longer than the limit of 16 MiB" in message


@settings(max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    ids=st.lists(st.text('a0é,;"#\n', min_size=1).filter(str.strip), min_size=1, max_size=12),
    block_bytes=st.integers(200, 260),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_rows_survive_wherever_blocks_are_cut(read, monkeypatch, ids, block_bytes, line_end):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    clicks = [(f"session-{number}", id) for number, id in enumerate(ids * 4)]
    content = io.StringIO()
    csv.writer(content, lineterminator=line_end).writerows([("session", "item"), *clicks])
    assert read(content.getvalue(), out=f"out{block_bytes}", quotes="double").clicks == clicks


def test_lines_are_numbered_across_blocks(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    result = read("Title\nsession,item\n" + "1,a\n" * 97 + "1,\n" + "1,a\n" * 30)
    assert len(result.events.parts) > 5
    assert result.rejects("line") == [(100,)]


def test_a_tar_archive_is_named(refusal, write):
    with tarfile.open("logs.tar.gz", "w:gz") as archive:
        archive.add(write("day.csv", CLEAN))
    assert "tar archive" in refusal(path="logs.tar.gz")


@pytest.mark.parametrize("separator", ["\t", "|", "::"])
def test_stray_quotes_in_unquoted_text_are_part_of_the_values(read, separator):
    titles = ['"Heroes', "a", "b", 'Single 12"', '"Live', 'Mix 7"', '"Last']
    lines = [
        f"session{separator}item{separator}n",
        *(f"1{separator}{t}{separator}0" for t in titles),
    ]
    assert read("\n".join(lines) + "\n").items == titles


def test_tab_separated_text_may_still_be_quoted(read):
    assert read('session\titem\n1\t"a\nb"\n1\t"c\td"\n1\t"e"\n').items == ["a\nb", "c\td", "e"]


def test_a_quote_that_encloses_whole_rows_names_the_setting(read, refusal):
    log = 'session,item\n1,"a\n1,b\n1,c\n1,d"\n'
    assert "source.quotes" in refusal(log)
    assert read(log, quotes="none").items == ['"a', "b", "c", 'd"']
    assert read(log, quotes="double").items == ["a\n1,b\n1,c\n1,d"]


@pytest.mark.parametrize(
    ("written", "item"),
    [
        (r'"27\", black"', '27", black'),
        (r'"27\""', '27"'),
        (r'"a \"b\" c"', 'a "b" c'),
        (r"a\,b", "a,b"),
        ('"C:\\dir\\"', "C:\\dir\\"),
        ("C:\\dir\\", "C:\\dir\\"),
        (r'"{""a"": ""x\""""}"', r'{"a": "x\""}'),
    ],
)
def test_a_backslash_escapes_only_where_the_rows_need_it(read, written, item):
    result = read(f"session,item,n\n1,{written},0\n\\N,a,0\n", max_rejected=0.5)
    assert result.clicks == [("1", item)]


def test_double_colons_separate_a_file_without_a_header(read):
    log = '1::Alien: Resurrection, The\n1::"a::b"\n'.replace(",", "")
    assert read(log, columns=["session", "item"]).items == ["Alien: Resurrection The", "a::b"]
    assert read("1::a, b::3\n", columns=["session", "item", "n"]).items == ["a, b"]
