import pytest

DAY, START = 86_400, 1_710_000_000


def log(times):
    return "session,item,time\n" + "".join(f"1,{n},{time}\n" for n, time in enumerate(times))


@pytest.mark.parametrize("far", [0, -1, "1900-01-01", "2000-01-01", 2**31 - 1, START + 400 * DAY])
def test_a_few_far_times_are_rejects(read, far):
    content = log([*range(START, START + 40), far])
    assert read(content).rejects("line", "reason", "time") == [(42, "far_time", str(far))]
    assert len(read(content, reject_far_times=False).items) == 41


def test_a_file_is_measured_against_the_whole_log(read, write):
    write("logs/1.csv", log([0]))
    write("logs/2.csv", log(range(START, START + 40)))
    assert read(path="logs").events.counts["dropped"] == {"far_time": 1}


def test_many_zeros_stop_the_job(refusal):
    assert "source.reject_far_times" in refusal(log([0] * 30 + [START] * 10))


@pytest.mark.parametrize(
    "times",
    [
        [*range(START, START + 40), START + 90 * DAY],
        [START] * 20 + [START + 730 * DAY] * 5,
        [START - 3000 * DAY, *range(START - 2000 * DAY, START, 50 * DAY)],
        [0] * 20 + list(range(100_000, 200 * DAY, 5 * DAY)),
    ],
    ids=["stragglers", "two seasons", "a sparse beginning", "counted from the start"],
)
def test_odd_but_sound_times_are_kept(read, times):
    assert len(read(log(times), time_format="s").items) == len(times)


def test_dates_written_newest_first_name_the_setting(read, refusal, write):
    write("logs/1.csv", "session,item,date\n2,e,2024-01-02\n2,d,2024-01-02\n1,c,2024-01-01\n")
    write("logs/2.csv", "session,item,date\n1,b,2024-01-01\n1,a,2024-01-01\n")
    assert "source.newest_first" in refusal(path="logs")
    assert read(path="logs", newest_first=True).sessions == ["a b c", "d e"]
    assert read(path="logs", newest_first=False).sessions == ["e d", "c b a"]


def test_dates_that_fall_from_user_to_user_are_not_newest_first(read):
    dates = [f"2024-01-0{day}" for _ in range(30) for day in (1, 1, 2, 2)]
    assert len(read(log(dates)).items) == 120
