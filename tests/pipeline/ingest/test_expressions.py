import json
from datetime import UTC, date, datetime

import duckdb
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

from gsla4rec.pipeline.ingest.columns import Column
from gsla4rec.pipeline.ingest.database import select
from gsla4rec.pipeline.ingest.expressions import Expression
from gsla4rec.pipeline.ingest.formats import text

LOG = """\
session,item,price,cost,Event Type,day,category
1,007,9,10,view,2024-03-01T23:00:00-05:00,2053013552326770905
1,7,10.4,9,cart,2024-03-01T23:00:00Z,2053013552326770906
2,x,n/a,1,view,2024-02-01T00:00:00Z,
"""


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ("event_type = 'view'", ["007", "x"]),
        ("\"Event Type\" <> 'view' -- carts", ["7"]),
        ("item = '7'", ["7"]),
        ("price > 9.5", ["7"]),
        ("price = 10", []),
        ("price IN (9, 10)", ["007"]),
        ("price > cost", ["7"]),
        ("price * 2 BETWEEN 1 AND 20 AND item LIKE '0%'", ["007"]),
        ("category = 2053013552326770906", ["7"]),
        ("day >= '2024-03-02'", ["007"]),
        ("month(day) = 2", ["x"]),
        ("day::TIMESTAMPTZ + INTERVAL 1 day < '2024-03-01'", ["x"]),
    ],
)
def test_text_acts_as_a_number_or_a_time_where_the_filter_needs_one(read, where, items):
    assert read(LOG, time="none", where=where).items == items


def test_roles_may_be_expressions(read):
    log = "shop,visit,item,ms\n01,1,007,1500\n"
    result = read(log, session="shop || '-' || visit", time="epoch_ms(ms)")
    assert (result.clicks, result.times) == ([("01-1", "007")], ["1970-01-01 00:00:01.5"])


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("prize > 1", "prize"),
        ("price >", "syntax"),
        ("item > 5", "'x'"),
        ("row_number() OVER () < 3", "window"),
        ("day > now() - INTERVAL 7 days", "changes from run to run"),
        ("item IN (FROM 'items.csv')", "disabled"),
    ],
)
def test_a_faulty_filter_is_named(refusal, where, cause):
    message = refusal(LOG, time="none", where=where)
    assert "source.where" in message
    assert cause in message


def test_a_keyword_in_another_spelling_is_not_left_out_unnoticed(read, refusal):
    log = "session,item,type\n1,a,view\n1,b,View\n1,c,cart\n"
    assert "also holds 'View'" in refusal(log, where="type = 'view'")
    assert read(log, where="lower(type) = 'view'").items == ["a", "b"]
    assert read(log, where="type = 'view' AND type <> 'View'").items == ["a"]


def test_whole_numbers_divide_as_whole_numbers(read):
    rows = [{"session": 1, "item": 1234}, {"session": 1, "item": 2**64 + 9}]
    for log in ("session,item\n1,1234\n1,18446744073709551625\n", "\n".join(map(json.dumps, rows))):
        assert read(log, item="item // 10").items == ["123", "1844674407370955162"]


def test_a_division_that_would_round_in_some_batches_only_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    log = "session,item,price\n" + "1,a,15\n" * 30 + "1,a,15.5\n"
    assert "price::DOUBLE" in refusal(log, where="price // 10 = 1")


@pytest.mark.parametrize(
    "where",
    [
        "CASE WHEN order > 1 THEN true ELSE false END",
        "extract(year FROM end) = year AND group = 'é'",
        "'é' = group AND \"order\" = 10",
    ],
)
def test_a_column_may_be_named_like_a_keyword(read, where):
    log = "session,item,order,end,year,group\n1,a,10,2024-01-01,2024,é\n1,b,1,2023-01-01,2024,e\n"
    assert read(log, time="none", where=where).items == ["a"]


def test_a_filter_binds_on_a_file_without_values(read):
    where = "month(day) = 2 AND price // 2 > 1 AND strftime(day, '%Y') = '2024'"
    assert read("session,item,day,price\n", time="none", where=where).items == []
    assert read("session,item,day,price\n1,a,,4\n", time="none", where=where).items == []


def composed(leaves, *forms):
    """Expressions in which each {} of a form is filled with a smaller one."""

    def extend(inner):
        return st.builds(str.format, st.sampled_from(forms), inner, inner)

    return st.recursive(st.sampled_from(leaves), extend, max_leaves=3)


NUMBERS = composed(
    ["a", "b", "x", "3", "10", "2.5", "length(word)", "day(ts)"],
    *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "//", "%")),
    "abs({})",
    "-({})",
    "greatest({}, {})",
    "coalesce({}, {})",
    "nullif({}, {})",
    "CASE WHEN flag THEN {} ELSE {} END",
)
COMPARISONS = st.builds(
    str.format,
    st.sampled_from(
        [f"{{}} {sign} {{}}" for sign in ("=", "==", "<>", "<", ">=", "IS DISTINCT FROM")]
        + ["{} BETWEEN 9 AND {}", "{} IN (10, {})", "{} = ANY([9, {}])", "{} IS NULL", "{} > '9'"]
    ),
    NUMBERS,
    NUMBERS,
)
OTHERS = st.sampled_from(
    ["flag", "NOT flag", "word < 'b'", "word LIKE 'a%'", "a || word = '9a'", "dt < ts",
     "dt + 1 > '2024-01-10'", "ts - INTERVAL 1 day < dt", "a::TEXT = '10'", "ts::DATE = dt",
     "substr(word, a, 1) = 'a'", "list_contains([1, 9], a)"]
)  # fmt: skip
ROW = st.fixed_dictionaries(
    {
        "a": st.integers(-12, 12),
        "b": st.none() | st.integers(0, 120),
        "x": st.sampled_from([0.5, 9.0, 10.0, 10.25]),
        "flag": st.booleans(),
        "word": st.sampled_from(["a", "ab", "c"]),
        "dt": st.dates(date(2024, 1, 8), date(2024, 1, 12)),
        "ts": st.integers(0, 99).map(lambda n: datetime.fromtimestamp(1704700000 + n * 3600, UTC)),
    }
)


@settings(derandomize=True, max_examples=200, deadline=None, suppress_health_check=[*HealthCheck])
@given(
    rows=st.lists(ROW, min_size=1, max_size=6).filter(lambda rows: any(row["b"] for row in rows)),
    sql=st.builds(str.format, st.just("({}) <> ({})"), COMPARISONS, OTHERS) | NUMBERS,
)
def test_an_expression_means_on_text_what_it_means_on_typed_columns(rows, sql):
    typed = pa.Table.from_pylist(rows)
    spelled = {name: typed[name].cast(pa.string()) for name in typed.column_names}
    # Arrow writes 9.0 as 9, and no reader could tell a column of those from integers.
    texts = pa.table(spelled | {"x": [str(row["x"]) for row in rows]})
    columns = [Column((name,), pa.string()) for name in texts.column_names]
    try:
        expected = select(f"SELECT ({sql})::DOUBLE::TEXT FROM batch", typed)[0].to_pylist()
    except duckdb.Error:
        reject()
    found = pa.table({"value": Expression("item", sql, columns).evaluate(texts)[0]})
    assert select("SELECT value::DOUBLE::TEXT FROM batch", found)[0].to_pylist() == expected
