from datetime import date

import pytest

from gsla4rec.common.errors import InputError

HOUR, DAY = 3600, 86_400
MARCH = 1_709_251_200 - 1_700_000_000  # 2024-03-01, as the fixtures count time


def pairs(starts, prefix="s"):
    """One session of two clicks at each start."""
    return [(f"{prefix}{n}", item, start) for n, start in enumerate(starts) for item in "ab"]


def splits(result):
    return "".join({"train": ".", "valid": "v", "test": "T"}[s[1]] for s in result.sessions)


@pytest.mark.parametrize(
    ("test", "valid", "expected"),
    [
        (0.2, 0.25, "......vvTT"),
        ("3d", "2d", ".....vvTTT"),
        (0.1, "2d", ".......vvT"),
        (0, "1d", ".........v"),
        (0.01, 0, ".........T"),
    ],
)
def test_a_period_is_the_latest_share_or_duration(clean, test, valid, expected):
    result = clean(pairs(range(0, 10 * DAY, DAY)), {"split": {"test": test, "valid": valid}})
    assert splits(result) == expected


@pytest.mark.parametrize(
    ("test", "valid", "expected"),
    [
        (date(2024, 3, 9), "2024-03-06", ".....vvvTT"),
        ("2024-03-09 00:00:01", "2d", ".......vvT"),
        ("2024-03-09 01:00+01:00", 0.25, "......vvTT"),
        (0.1, "2024-03-08", ".......vvT"),
        (0, "2024-03-10", ".........v"),
    ],
)
def test_a_period_begins_on_its_date(clean, test, valid, expected):
    rows = pairs(range(MARCH, MARCH + 10 * DAY, DAY))
    assert splits(clean(rows, {"split": {"test": test, "valid": valid}})) == expected


def test_the_literature_recipe_drops_no_session_next_to_a_date(clean):
    settings = {"clean.recipe": "literature", "split": {"test": "2024-03-03", "valid": "1d"}}
    assert splits(clean(pairs(range(MARCH, MARCH + 4 * DAY, DAY)), settings)) == ".vTT"


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"test": "2024-03-01"}, "no session to train on: .* from 2024-03-01 .* to 2024-03-10"),
        ({"test": "9999-01-01"}, "split.test=9999-01-01 is after the log"),
        ({"valid": "0001-01-01"}, "split.valid=0001-01-01 leaves no session"),
        ({"valid": "2024-03-11"}, "is after the log"),
        ({"test": 0.2, "valid": "2024-03-09"}, "not before the test period.* 2024-03-09"),
        ({"test": "2024-03-05", "valid": "2024-03-05"}, "not before split.test"),
        ({"valid": "2024-03-05", "valid_from": "random"}, "is the date 2024-03-05"),
        ({"valid": "2024-03-05", "window": "3d"}, "takes all of split.window"),
        ({"valid": "3d", "window": "3d"}, "takes all of split.window"),
        ({"test": "2024-03-05 12:00", "window": "1h"}, "make split.window longer"),
        ({"window": "0d"}, "leaves nothing to train on"),
    ],
)
def test_a_date_or_window_that_does_not_fit_the_log_is_an_error(clean, split, message):
    with pytest.raises(InputError, match=message):
        clean(pairs(range(MARCH, MARCH + 10 * DAY, DAY)), {"split": split})


def test_sessions_that_start_together_fall_on_one_side(clean):
    assert splits(clean(pairs([0, 0, DAY, DAY, DAY]), {"split.test": 0.2})) == "..TTT"


@pytest.mark.parametrize(("starts", "size"), [([5, 5, 5], 0.1), ([0, DAY], "999999w")])
def test_a_period_that_takes_every_session_is_an_error(clean, starts, size):
    with pytest.raises(InputError, match=f"split.test={size} leaves no session to train on"):
        clean(pairs(starts), {"split.test": size})


@pytest.mark.parametrize(
    ("strays", "inside"), [(range(11 * DAY, 40 * DAY, DAY), 1), ([40 * DAY] * 5, 5)]
)
def test_stray_late_timestamps_that_empty_the_test_period_are_an_error(clean, strays, inside):
    rows = pairs(range(0, 10 * DAY, HOUR // 2)) + pairs(strays, "stray")
    with pytest.raises(InputError, match=rf"holds only {inside} of \d+ sessions.*stray.*--where"):
        clean(rows, {"split.test": "1d"})


def test_a_good_share_of_the_log_after_a_silence_is_no_stray(clean):
    rows = pairs([*range(50), *range(10 * DAY, 10 * DAY + 4)])
    assert splits(clean(rows, {"split.test": "1d"})).count("T") == 4


def test_a_full_day_after_a_closed_weekend_is_no_stray(clean):
    starts = [start for start in range(0, 15 * DAY, HOUR) if start // DAY % 7 < 5]
    assert splits(clean(pairs(starts), {"split.test": "1d"})).count("T") == 24


def test_a_click_in_the_test_period_does_not_move_the_validation_cut(clean):
    rows = pairs([0, DAY, 2 * DAY, 3 * DAY, 3 * DAY + HOUR, 4 * DAY])
    settings = {"split": {"test": 0.1, "valid": "1d"}}
    for log in (rows, [*rows, ("s0", "a", 5 * DAY)]):
        assert splits(clean(log, settings)) == "...vvT"


def test_the_literature_recipe_validates_on_the_days_before_its_cut(clean):
    settings = {"clean.recipe": "literature", "split": {"test": "1d", "valid": "1d"}}
    assert splits(clean(pairs(range(0, 5 * DAY, DAY)), settings)) == "..vT"


def test_stray_timestamps_do_not_move_a_share(clean):
    rows = pairs([-1_699_990_000], "early") + pairs(range(8)) + pairs([40 * DAY], "late")
    assert (
        splits(clean(rows, {"split.test": 0.3, "source.reject_far_times": False})) == ".......TTT"
    )


@pytest.mark.parametrize(
    ("key", "value", "kind"),
    [("test", "1d", "duration"), ("valid", "2024-03-14", "date"), ("window", "1d", "duration")],
)
def test_a_duration_or_date_needs_a_time(clean, key, value, kind):
    with pytest.raises(InputError, match=f"{key}={value} is a {kind}, but the log has no time"):
        clean([("s", "a"), ("s", "b")], {f"split.{key}": value})


def test_random_validation_is_drawn_by_seed_from_all_that_precedes_the_test_period(clean):
    def draw(seed):
        split = {"test": 0.1, "valid": 0.2, "valid_from": "random", "seed": seed}
        sessions = clean(pairs(range(1000)), {"split": split}).sessions
        assert {s[0] for s in sessions if s[1] == "test"} == {f"s{n}" for n in range(900, 1000)}
        return [int(name[1:]) for name, split, _ in sessions if split == "valid"]

    first = draw(0)
    assert 140 < len(first) < 220
    assert min(first) < 50
    assert first == draw(0) != draw(1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split.test": 1}, "leaves none to train on"),
        ({"split": {"valid": "1d", "valid_from": "random"}}, "draws a share"),
        ({"clean": {"min_session_length": 4, "max_session_length": 3}}, "below"),
    ],
)
def test_settings_that_contradict_themselves_are_refused(clean, settings, message):
    with pytest.raises(InputError, match=message):
        clean(pairs([0]), settings)
