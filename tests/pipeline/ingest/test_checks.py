import gzip

GOOD = "session,item,time\n" + "1,a,1\n" * 96


def test_rejects_are_counted_and_kept_with_their_file(read, write):
    write("logs/march/1.csv", GOOD + ",a,1\n1, ,1\n1,a,never\n1,1.23457E+18,1\n")
    result = read(path="logs")
    assert result.rejects("file", "line", "reason") == [
        ("march/1.csv", 98, "no_session"),
        ("march/1.csv", 99, "no_item"),
        ("march/1.csv", 100, "unreadable_time"),
        ("march/1.csv", 101, "rounded_id"),
    ]
    assert (result.events.counts["read"], result.events.counts["kept"]) == (100, 96)


def test_too_many_rejects_fail_the_job(read, refusal):
    log = GOOD + "1,a,never\n" * 6
    message = refusal(log)
    assert "6 of 102 rows" in message
    assert "line 98 of log has no readable time: 'never'" in message
    assert read(log, max_rejected=0.06).events.counts["dropped"] == {"unreadable_time": 6}


def test_filtered_rows_are_not_rejects(read):
    result = read(GOOD + "1,,1\n" * 50, where="item IS NOT NULL")
    assert result.events.counts["dropped"] == {"filtered_out": 50}
    assert result.rejects("line") == []


def test_one_ruined_file_fails_a_long_log(refusal, write):
    paths = [write("1.csv", GOOD), write("2.csv", "session,item,time\n1,a,x\n1,a,x\n1,a,1\n")]
    assert "most of 2.csv" in refusal(path=paths)


def test_a_copy_of_a_file_is_not_counted_twice(refusal, write):
    paths = [write("1.csv", GOOD), write("1.csv.gz", gzip.compress(GOOD.encode()))]
    assert "1.csv and 1.csv.gz hold the same clicks" in refusal(path=paths)


def test_files_that_disagree_on_a_role_are_refused(refusal, write):
    paths = [write("1.csv", GOOD), write("2.csv", "session,item\n1,a\n")]
    assert "time 'time', but 2.csv has" in refusal(path=paths)


def test_ids_that_one_file_writes_as_floats_are_refused(read, refusal, write):
    paths = [write("1.csv", "session,item\n1,7\n"), write("2.csv", "session,item\n2,7.0\n")]
    assert "2.csv writes item ids like 7.0" in refusal(path=paths)
    assert read(path=paths, item="regexp_replace(item, '[.]0$', '')").items == ["7", "7"]
