import pytest


@pytest.fixture
def days(write):
    for day in (1, 2, 10):
        write(f"it's [logs]/day{day}.csv", f"session,item\n1,{day}\n")
    return "it's [logs]"


@pytest.mark.parametrize(
    "paths",
    [["{}"], ["{}/*.csv"], ["**/day*.csv"], ["{}/day10.csv", "{}/day2.csv", "./{}/day1*", "{}"]],
)
def test_each_file_is_read_once_in_natural_order(read, days, paths):
    assert read(path=[path.format(days) for path in paths]).items == ["1", "2", "10"]


def test_a_folder_is_read_without_its_markers_and_the_output(read, write, days):
    for name in ("_SUCCESS", ".day1.csv.crc", "README.txt"):
        write(f"{days}/{name}", "")
    write(f"{days}/sweeps/.gsla4rec-sweeps", "")
    write(f"{days}/sweeps/grid.html", "<p>")
    write(f"{days}/more/part-0", "session,item\n1,deep\n")
    for _ in range(2):
        assert read(path=days, out=f"{days}/out").items == ["1", "2", "10", "deep"]


def test_a_log_whose_name_only_begins_like_a_licence_is_read(read, write):
    write("logs/LICENCE", "")
    write("logs/licensed/day1.csv", "session,item\n1,a\n")
    write("logs/readme_clicks.csv", "session,item\n1,b\n")
    assert read(path="logs").items == ["a", "b"]


@pytest.mark.parametrize("path", [".", "{}", "**/*.csv"])
def test_logs_may_lie_inside_the_output_folder(read, write, days, path):
    write("run/run.json", "{}")
    for _ in range(2):
        assert read(path=path.format(days), out=".").items == ["1", "2", "10"]


def test_files_already_split_keep_their_split(read, days):
    result = read(test=f"{days}/day1.csv", train=[f"{days}/day10.csv", f"{days}/day2.csv"])
    assert result.items == ["2", "10", "1"]
    assert result.events.splits == ["train", "train", "test"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({}, "nothing to read"),
        ({"path": "gone.csv"}, "no log file at gone.csv"),
        ({"path": "gone/*.csv", "download": "Ask the shop."}, "Ask the shop."),
        ({"path": ".", "test": "."}, "Both source.path and source.test"),
        ({"train": ".", "test": "."}, "in source.train and source.test"),
    ],
)
def test_wrong_paths_are_named(refusal, days, source, expected):
    assert expected in refusal(**source)
