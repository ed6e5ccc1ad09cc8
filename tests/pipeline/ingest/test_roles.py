from datetime import date

import pytest


def chosen(result):
    return {role: name for role, name in result.events.columns.items() if name}


def test_usual_names_need_no_settings(read):
    result = read("User ID,SessionId,PRODUCT_ID,event-time,position\nu,s,p,1,9\n")
    assert chosen(result) == {"session": "SessionId", "item": "PRODUCT_ID", "time": "event-time"}


def test_a_position_orders_a_log_without_times(read):
    assert chosen(read("session,item,position\ns,p,9\n"))["order"] == "position"


def test_a_setting_matches_a_name_in_any_spelling(read):
    assert read('Visit No,it\'s "x"\ns,p\n', session="visit_no", item='it\'s "x"').clicks == [
        ("s", "p")
    ]


@pytest.mark.parametrize(
    ("header", "source", "expected"),
    [
        ("session,item_id,sku", {}, "Both 'item_id' and 'sku' could be the item"),
        ("session,item,item", {}, "Two columns are named 'item'"),
        ("session,thing,x", {}, "It has: session, thing, x. Name it with --item"),
        ("trip,item,x", {}, "Name it with --session"),
        ("session,artikel,x", {"item": "article"}, "Did you mean 'artikel'?"),
        ("user,item,x", {}, "--session user"),
        ("session,item,viewed_at", {}, "--time 'viewed_at', or --time none"),
    ],
)
def test_a_doubtful_choice_is_left_to_the_user(refusal, header, source, expected):
    assert expected in refusal(f"{header}\n1,2,3\n", **source)


@pytest.mark.parametrize("time", ["2024-03-14", 1710428966, date(2024, 3, 14)])
def test_times_under_an_unusual_name_are_not_overlooked(read, refusal, time):
    log = {"session": [1], "item": ["a"], "wann": [time]}
    assert "'wann' may hold it" in refusal(log)
    assert read(log, time="none").times == [None]


def test_a_date_and_a_time_can_be_joined_as_the_message_says(read, refusal):
    log, joined = "session,item,Date,Time\n1,a,2024-03-14,15:09\n", "date || ' ' || time"
    assert joined in refusal(log)
    assert read(log, time=joined).times == ["2024-03-14 15:09:00"]


def test_a_recbole_column_may_be_named_as_its_header_spells_it(read):
    log = "user_id:token\tvenue:token\ns\tp\n"
    assert read(log, session="user_id:token", item="venue:token").clicks == [("s", "p")]
