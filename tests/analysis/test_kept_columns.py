"""A column of `source.keep` may have any name, even one that a query gives to its own result."""

import polars as pl
import pytest

import gsla4rec

NAMES = ['a "b"', "it's", "rank", "up_to", "bucket", "first", "samples", "share", "result_row"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    clicks = [
        {"session": f"s{number}", "item": item, "time": 1_700_000_000 + 60 * number + at}
        | dict.fromkeys(NAMES, item.upper())
        for number in range(20)
        for at, item in enumerate("abc")
    ]
    return gsla4rec.prepare(pl.DataFrame(clicks), out=tmp_path_factory.mktemp("kept"), keep=NAMES)


def test_every_table_is_described(data):
    tables = {name: gsla4rec.inspect(data, name) for name in data.tables}

    columns = {column["name"]: column for column in tables["events"]["columns"]}
    for name in NAMES:
        assert (columns[name]["min"], columns[name]["max"]) == ("A", "C")
        assert tables["sessions"]["first_rows"][0][name] == ["A", "B", "C"]


def test_a_session_is_traced_to_its_neighbours(data):
    [trace] = gsla4rec.inspect(data, session="s2")["sessions"]

    assert [neighbor["session"] for neighbor in trace["sample"]["neighbors"]] == ["s1", "s0"]


def test_the_report_is_drawn(data, tmp_path):
    gsla4rec.report(data, tmp_path / "page.html")

    assert "Session lengths" in (tmp_path / "page.html").read_text()
