from decimal import Decimal

import pyarrow as pa
import pytest

import gsla4rec


@pytest.mark.parametrize("missing", ["NULL", "\\N", "undefined", "(Not Set)", "None", "NaN"])
@pytest.mark.parametrize("owner", ["session", "user"])
def test_a_word_for_no_value_is_no_id(read, missing, owner):
    log = f"{owner},item,time\nNA,0,1\n{missing},a,2\nNA,{missing},3\nNA,007,4\n"
    result = read(log, max_rejected=0.5)
    assert result.sessions == ["0 007"]
    assert result.rejects("reason", "session", "item") == [
        (f"no_{owner}", missing, "a"),
        ("no_item", "NA", missing),
    ]


def test_one_setting_lists_the_missing_ids(read):
    log = {"session": [1, 1, 0], "item": ["null", "a", "b"]}
    assert read(log, missing_ids=[]).items == ["null", "a", "b"]
    assert read(log, missing_ids=[0], max_rejected=0.5).items == ["null", "a"]


def test_the_literature_recipe_takes_the_log_as_it_is(write):
    log = write("log", "session,item,time\n1,null,0\n" + "1,a,1710000000\n" * 30)
    settings = {"clean.recipe": "literature", "split.test": 0, "split.valid": 0}
    assert gsla4rec.prepare(log, out="out", settings=settings).manifest["funnel"]["events"] == {
        "read": 31,
        "kept": 31,
        "dropped": {},
    }


def test_decimals_are_ids_without_their_zeros(read):
    items = pa.array([Decimal(0), Decimal(100), Decimal(10**25)], pa.decimal128(38, 9))
    assert read({"session": [1] * 3, "item": items}).items == ["0", "100", str(10**25)]


def clicks(rows, header="user,session,item,time"):
    """A log of (user, session, hour) with two clicks each."""
    lines = [
        f"{user},{session},{item},{1710000000 + int(hour * 3600) + second}\n"
        for user, session, hour in rows
        for item, second in (("a", 0), ("b", 60))
    ]
    return f"{header}\n{''.join(lines)}"


NUMBERED = [(user, number, 24 * number) for user in "uvw" for number in (1, 2)]


def test_sessions_numbered_per_user_stay_apart(read):
    result = read(clicks(NUMBERED))
    assert (result.sessions, result.clicks[0]) == (["a b"] * 6, ("u#1", "a"))
    assert len(read(clicks(NUMBERED), sessions_per_user=False).sessions) == 2


def test_each_user_may_have_a_file(read, write):
    for user in "uvw":
        write(f"logs/{user}.csv", clicks(row for row in NUMBERED if row[0] == user))
    assert read(path="logs").sessions == ["a b"] * 6


def test_sessions_numbered_by_their_start_stay_apart(read):
    rows = [("u", 1710000000, 0), ("v", 1710000000, 0), ("u", 1710003600, 1), ("", 1710007200, 2)]
    assert read(clicks(rows)).sessions == ["a b"] * 4


def test_an_anonymous_row_of_a_short_session_number_is_rejected(read):
    result = read(clicks([*NUMBERED, ("", 1, 0)]), max_rejected=0.5)
    assert result.events.counts["dropped"] == {"no_user": 2}


@pytest.mark.parametrize("guest", ["", "NULL", "guest"])
def test_a_login_does_not_cut_a_session(read, guest):
    rows = [row for n in range(4) for row in ((guest, n, n), (f"u{n}", n, n + 0.1))]
    assert read(clicks(rows)).sessions == ["a b a b"] * 4


def test_one_id_for_many_users_does_not_rename_the_other_sessions(read):
    rows = [(user, -1, 0) for user in "uvw"] + [("u", n, n) for n in range(9)]
    assert read(clicks(rows)).events.columns["user"] is None


@pytest.mark.parametrize(
    ("header", "session", "user"),
    [
        ("user_id,domain_sessionid,item,derived_tstamp", "domain_sessionid", None),
        ("user_pseudo_id,ga_session_id,item,time", "ga_session_id", "user_pseudo_id"),
        ("user_id,anonymousId,item,time", None, "anonymousId"),
    ],
)
def test_the_columns_of_trackers_are_known(read, header, session, user):
    columns = read(clicks([("u", "s", 0)], header)).events.columns
    assert (columns["session"], columns["user"]) == (session, user)


def test_a_column_that_looks_like_a_session_id_is_not_ignored(read, refusal, caplog):
    log = clicks([("u", 1, 0), ("u", 2, 0.1)], "user,webSessionKey,item,time")
    assert "--session 'webSessionKey', or --session none" in refusal(log)
    assert read(log, session="none").sessions == read(log, user="user").sessions == ["a b a b"]
    assert "'webSessionKey' may hold a session id" in caplog.text
