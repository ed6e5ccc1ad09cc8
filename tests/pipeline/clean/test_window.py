import pytest

import gsla4rec
from gsla4rec.common.errors import InputError
from gsla4rec.pipeline import buckets

HOUR, DAY = 3600, 86_400
DAILY = [(f"s{day}", item, day * DAY) for day in range(10) for item in "ab"]


def names(result):
    return " ".join(session for session, *_ in result.sessions)


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ({"test": 0.2, "window": "3d"}, "s5 s6 s7 s8 s9"),
        ({"window": "3d"}, "s7 s8 s9"),
        ({"window": "9999999w"}, "s0 s1 s2 s3 s4 s5 s6 s7 s8 s9"),
    ],
)
def test_the_window_goes_back_from_the_test_cut_or_the_end(clean, split, expected):
    result = clean(DAILY, {"split": split})
    assert names(result) == expected
    assert result.dropped.get("before_window", 0) == 20 - 2 * len(expected.split())


def test_a_session_ends_with_its_last_click_before_the_test_cut(clean):
    rows = [*DAILY, ("s0", "a", 6 * DAY + HOUR), ("s1", "a", 9 * DAY)]
    result = clean(rows, {"split": {"test": 0.2, "window": "2d"}})
    assert names(result) == "s6 s0 s7 s8 s9"
    assert result.sessions[1] == ("s0", "train", "a b a")


def test_stray_late_sessions_do_not_move_the_end(clean):
    hours = [*range(240), 400, 401, 402, 900]
    result = clean([(h, item, h * HOUR) for h in hours for item in "ab"], {"split.window": "1d"})
    assert names(result) == " ".join(map(str, hours[216:]))


@pytest.mark.parametrize("recipe", ["strict", "literature"])
def test_sessions_before_the_window_influence_nothing(clean, monkeypatch, recipe):
    recent = [
        (f"s{n}", item, 9 * DAY + 60 * n + 10 * at)
        for n in range(100)
        for at, item in enumerate(["a", "b", f"x{n}"])
    ]
    old = [(f"old{n}", f"x{n}", 1000 * n + at) for n in range(100) for at in range(30)]
    settings = {"clean": {"min_item_clicks": 5, "recipe": recipe}, "split.test": "10m"}
    settings |= {"split.valid": 0.2}
    expected = clean(recent, settings).cleaned
    monkeypatch.setattr(buckets, "EVENTS_PER_BUCKET", 2000)
    found = clean(old + recent, settings | {"split.window": "1d"}).cleaned

    def checksums(of):
        return [part.checksum for part in (of.item_counts, of.items, *of.sessions, *of.left_out)]

    assert checksums(found) == checksums(expected)
    assert found.limits == expected.limits
    assert found.counts["dropped"] == expected.counts["dropped"] | {"before_window": 3000}


def test_a_rule_is_judged_by_its_share_of_the_window(clean):
    old = [(f"old{n}", item, n) for n in range(1000) for item in "ab"]
    single = [(f"single{n}", "a", 9 * DAY + n) for n in range(598)]
    with pytest.raises(InputError, match="100% of the 600 clicks as short_session"):
        clean(old + DAILY[-2:] + single, {"split.window": "1d"})


def test_files_already_split_lose_only_old_training_sessions(clean, write_log):
    held_out = [
        ("early", "a", 0),
        ("early", "b", 0),
        ("late", "a", 30 * DAY),
        ("late", "b", 30 * DAY),
    ]
    files = {"source.train": write_log(DAILY), "source.test": write_log(held_out)}
    assert names(clean(settings=files | {"split.window": "2d"})) == "s8 s9 early late"


def test_a_window_from_a_date_can_be_traced(cli, shop_log, out):
    settings = ["--set", "split.test=2023-11-15 04:00:00", "--set", "split.window=2h"]
    assert cli("prepare", shop_log, "--out", out, *settings).exit_code == 0
    assert gsla4rec.inspect(out)["splits"]["test"]["begins"] == "2023-11-15 04:00:00+00:00"
    [trace] = gsla4rec.inspect(out, session="s0")["sessions"]
    assert {click["dropped"] for click in trace["clicks"]} == {"before_window"}
