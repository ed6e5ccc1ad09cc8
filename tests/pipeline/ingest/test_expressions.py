import pytest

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
        ("item > 5", '"x"'),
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
