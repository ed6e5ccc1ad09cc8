import random
from itertools import pairwise

from gsla4rec.pipeline import buckets


def test_a_longer_pause_starts_a_session_even_across_files(read, write):
    write("logs/1.csv", "user,item,time\nu,a,2024-01-01 23:50\nv,b,2024-01-01 23:55\n")
    write("logs/2.csv", "user,item,time\nu,d,2024-01-02 00:50:01\nu,c,2024-01-02 00:20\n")
    assert read(path="logs").clicks == [("u#1", "a"), ("v#1", "b"), ("u#2", "d"), ("u#1", "c")]
    assert read(path="logs", gap="1h").clicks[2] == ("u#1", "d")


def test_a_named_user_wins_over_a_session_column(read):
    assert read("session,who,item,time\n1,u,a,1\n2,u,b,2\n", user="who").clicks == [
        ("u#1", "a"),
        ("u#1", "b"),
    ]


def test_no_session_spans_files_already_split(read, write):
    train, test = write("a", "user,item,time\nu,a,1\n"), write("b", "user,item,time\nu,b,2\n")
    result = read(train=train, test=test)
    assert result.clicks == [("u#train-1", "a"), ("u#test-1", "b")]
    assert result.events.splits == ["train", "test"]


def test_a_log_with_no_clicks_still_has_a_part(read):
    assert read("user,item,time\n").clicks == []


def test_an_output_folder_named_like_a_glob_is_not_taken_for_another(read):
    for out in ("out-1", "out-?"):
        assert read("user,item,time\nu,a,1\n", out=out).clicks == [("u#1", "a")]


def test_users_are_cut_alike_in_any_number_of_buckets(read, write, monkeypatch):
    rng = random.Random(0)
    rows = [(f"u{rng.randrange(9)}", n, rng.randrange(60) * 600) for n in range(150)]
    for day in range(5):
        lines = [",".join(map(str, row)) for row in rows[day * 30 :][:30]]
        write(f"logs/{day}.csv", "\n".join(["user,item,time", *lines]))

    def session(user, time):
        times = sorted(t for u, _, t in rows if u == user and t <= time)
        return f"{user}#{1 + sum(b - a > 1800 for a, b in pairwise(times))}"

    whole = read(path="logs", time_format="s")
    assert whole.clicks == [(session(user, time), str(item)) for user, item, time in rows]
    monkeypatch.setattr(buckets, "EVENTS_PER_BUCKET", 15)  # more buckets than users
    divided = read(path="logs", time_format="s", out="divided")
    assert [p.checksum for p in divided.events.parts] == [p.checksum for p in whole.events.parts]


def test_a_pause_of_centuries_starts_a_session(read):
    log = "user,item,time\nu,a,1700-01-01\nu,b,2200-01-01\n"
    assert read(log).clicks == [("u#1", "a"), ("u#2", "b")]
