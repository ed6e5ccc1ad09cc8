from gsla4rec.analysis.inspection.table import describe_table


def test_a_table_is_described_with_raw_ids_and_the_lengths_of_its_lists(tiny):
    table = describe_table(tiny, "prefixes", rows=2)
    assert (table["grain"], table["rows"]) == ("sample", 6)
    assert [(r["session_id"], r["prefix"], r["target"]) for r in table["first_rows"]] == [
        ("first", ["a"], "b"),
        ("first", ["a", "b"], "c"),
    ]
    prefix = next(column for column in table["columns"] if column["name"] == "prefix")
    assert (prefix["nulls"], prefix["min"], prefix["mean"], prefix["max"]) == (0, 1, 10 / 6, 3)


def test_a_table_that_defines_numbers_shows_them(tiny):
    assert describe_table(tiny, "items")["first_rows"][0] == {
        "item_id": 1,
        "item": "b",
        "clicks": 3,
    }


def test_evidence_names_its_neighbours_by_raw_id(tiny):
    neighbors = {row["neighbor_id"] for row in describe_table(tiny, "evidence")["first_rows"]}
    assert neighbors - {None} and neighbors <= {"first", "second", None}
