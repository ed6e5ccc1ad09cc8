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


def test_an_output_folder_named_like_a_glob_is_not_taken_for_its_twin(read):
    for out in ("out-1", "out-?"):
        assert read("user,item,time\nu,a,1\n", out=out).clicks == [("u#1", "a")]
