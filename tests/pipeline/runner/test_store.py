import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.runner.store import Stage, open_store
from gsla4rec.settings.resources import Resources
from gsla4rec.tables import database
from gsla4rec.tables.database import connect

ran = []


def write_number(workspace, number):
    ran.append(number)
    pq.write_table(pa.table({"number": [number]}), workspace.path("numbers"))
    if number < 0:
        raise InputError(f"{number} is negative")
    return {"double": 2 * number}


def hoard(workspace):
    with connect(workspace.resources) as connection:
        connection.execute("SELECT list(i) FROM range(100_000_000) AS numbers(i)")


NUMBERS = Stage("numbers", f"{__name__}:write_number", version=1)


@pytest.fixture
def run(tmp_path):
    def run(*numbers, stage=NUMBERS, threads=1):
        ran.clear()
        with open_store(tmp_path, threads) as store:
            return store.run(stage, [{"number": number} for number in numbers])

    return run


def test_only_tasks_that_are_not_stored_run_and_each_runs_once(run):
    run(1, 2)
    outputs = run(2, 3, 3, threads=2)
    assert ran == [3]
    assert [output.notes["double"] for output in outputs] == [4, 6, 6]


@pytest.fixture
def sql(tmp_path, monkeypatch):
    (folder := tmp_path / "sql" / "rules").mkdir(parents=True)
    monkeypatch.setattr(database, "SQL", folder.parent)
    yield folder
    database.queries.cache_clear()


def test_a_new_version_or_any_new_text_in_a_declared_folder_runs_again(run, sql):
    run(1)
    run(1, stage=Stage(NUMBERS.name, NUMBERS.function, version=2))
    assert ran == [1]
    for name, text in [("a.sql", "SELECT 1"), ("a.sql", "SELECT 2"), ("b.sql", "SELECT 3")]:
        (sql / name).write_text(text)
        database.queries.cache_clear()
        run(1, stage=Stage(NUMBERS.name, NUMBERS.function, version=1, sql=("rules",)))
        assert ran == [1]


def read_query(workspace, number):
    return {"text": database.query("rules/a.sql")}


def test_a_task_can_read_only_the_queries_in_its_key(run, sql):
    (sql / "a.sql").write_text("SELECT 1")
    with pytest.raises(LookupError, match=r"rules/a\.sql is not in its stage's key"):
        run(1, stage=Stage("read", f"{__name__}:read_query", version=1))
    [output] = run(1, stage=Stage("read", f"{__name__}:read_query", version=1, sql=("rules",)))
    assert output.notes == {"text": "SELECT 1"}


def test_a_failed_task_leaves_nothing_and_finished_ones_stay(run, tmp_path):
    with pytest.raises(InputError, match="-1 is negative"):
        run(1, -1, -2)
    assert len(list(tmp_path.rglob("*.parquet"))) == 1
    run(1)
    assert ran == []


@pytest.mark.parametrize("name", ["numbers-00000.parquet", "marker.json"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_a_damaged_output_is_rebuilt(run, name, damage):
    [part] = run(1, 2)[0].parts
    damage(part.path.with_name(name))
    assert run(1, 2)[0].parts == [part]
    assert ran == [1]
    assert part.is_intact()


def add_up(workspace, parts, plus):
    ran.append(f"+{plus}")
    total = plus + sum(part.parquet().read()["number"][0].as_py() for part in parts)
    pq.write_table(pa.table({"number": [total]}), workspace.path("numbers"))


def test_interim_files_go_and_are_made_again_only_for_a_task_that_reads_them(tmp_path, caplog):
    first = Stage("first", NUMBERS.function, version=1, interim=True)
    second = Stage("second", f"{__name__}:add_up", version=1, interim=True)

    def job(plus):
        ran.clear()
        with open_store(tmp_path, threads=1) as store:
            one, _ = store.run(first, [{"number": 1}, {"number": 2}])
            (middle,) = store.run(second, [{"parts": one.parts, "plus": 10}])
            task = {"parts": middle.parts, "plus": plus}
            (last,) = store.run(Stage("last", second.function, version=1), [task])
            store.discard_interim()
        return last.parts[0].parquet().read()["number"][0].as_py(), list(ran)

    assert job(100) == (111, [1, 2, "+10", "+100"])
    assert job(100) == (111, [])
    assert job(200) == (211, [1, "+10", "+200"])
    assert {path.parent.parent.name for path in tmp_path.rglob("*.parquet")} == {"last"}
    assert not caplog.records


def test_running_out_of_memory_names_the_stage_and_the_flag(tmp_path):
    message = r"'hoard' ran out of memory\. Raise --memory-limit"
    with open_store(tmp_path, 1, "20MB") as store, pytest.raises(InputError, match=message):
        store.run(Stage("hoard", f"{__name__}:hoard", version=1), [{}])


def test_a_stage_too_large_for_the_disk_is_refused_unless_it_is_stored(run, tmp_path):
    run(1)
    with open_store(tmp_path) as store:
        store.run(NUMBERS, [{"number": 1}], bytes_each=10**18)
        with pytest.raises(OSError, match=r"'numbers' will write about 1,000,000,000\.0 GB"):
            store.run(NUMBERS, [{"number": 1}, {"number": 2}], bytes_each=10**18)
    assert ran == [1]


def test_tasks_share_the_threads_and_the_memory():
    resources = Resources.of(threads=8, memory_limit="2GB")
    assert resources.shared_by(1) == Resources(8, 2_000_000_000)
    assert resources.shared_by(100) == Resources(2, 500_000_000)
    assert Resources.of(1, "1.5 GiB").memory_limit == 3 * 2**29


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"executor": "spark"}, "no executor 'spark'"),
        ({"memory_limit": "lots"}, "a size such as 2GB"),
        ({"memory_limit": "2"}, "a size such as 2GB"),
        ({"threads": 0}, "at least 1"),
        ({"scratch": "no/such/folder"}, "does not exist"),
        ({"scratch": "/proc"}, "Cannot write in /proc"),
    ],
)
def test_wrong_resources_are_refused_before_anything_is_written(tmp_path, keys, message):
    with pytest.raises(InputError, match=message), open_store(tmp_path / "out", **keys):
        pass
    assert not (tmp_path / "out").exists()
