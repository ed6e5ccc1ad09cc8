import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import fsspec
import pytest

import gsla4rec
from gsla4rec import InputError
from gsla4rec.storage.urls import Url, locate, locate_from
from tests.helpers import checksums

SECRET_URLS = [
    "memory://user:hunter2@bucket/log.csv",
    "memory://user:hunter/2@bucket/log.csv",
    "memory://bucket/log.csv?X-Amz-Signature=hunter2",
    "simplecache::memory://user:hunter2@bucket/log.csv",
]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("s3://shop/logs/", Url("s3://shop/logs")),
        (Path("s3://shop/logs"), Url("s3://shop/logs")),
        ("s3://shop/day?.csv", Url("s3://shop/day?.csv")),
        ("s3://shop/at=12:00/a@b.csv", Url("s3://shop/at=12:00/a@b.csv")),
        ("abfs://logs@account/a", Url("abfs://logs@account/a")),
        ("http://127.0.0.1:8000/a@b", Url("http://127.0.0.1:8000/a@b")),
        ("file:///srv/logs", Path("/srv/logs")),
        ("logs/s3://a", Path("logs/s3:/a")),
        ("file:///srv/my%20logs", Path("/srv/my logs")),
        ("export:/a.csv", Path("export:/a.csv")),
        ("12:00.csv", Path("12:00.csv")),
    ],
)
def test_a_url_is_told_from_a_path(given, expected):
    assert (locate(given), type(locate(given))) == (expected, type(expected))


def test_a_relative_path_is_taken_from_the_file_that_gives_it():
    assert locate_from(Url("s3://shop/a/b"), "../c") == "s3://shop/a/c"
    assert locate_from(Url("s3://shop/a"), "/srv/logs") == Path("/srv/logs")
    assert locate_from(Path("/srv"), "s3://shop/a") == "s3://shop/a"


@pytest.mark.parametrize("url", ["https://hunter2@127.0.0.1/a", "https://127.0.0.1/a?hunter2"])
def test_a_web_address_may_have_no_token(url):
    with pytest.raises(InputError, match="password or a query"):
        locate(url)


@pytest.mark.parametrize("url", SECRET_URLS)
def test_a_secret_in_a_url_is_neither_shown_nor_stored(cli, url, shop_log, tmp_path):
    (catalog := tmp_path / "shop.yaml").write_text(f"datasets:\n shop:\n  source.path: {url}")
    for words in (
        ["prepare", url, "--out", "out"],
        ["prepare", "shop", "--catalog", catalog, "--out", "out"],
        ["prepare", "--set", f"source.train={url}", "--out", "out"],
        ["prepare", "--set", f"source.path=[{url}", "--out", "out"],
        ["prepare", shop_log, "--out", url],
        ["prepare", shop_log, "--out", "out", "--executor", url],
        ["train", url, "--out", "run"],
        ["evaluate", url],
    ):
        result = cli(*words)
        assert result.exit_code == 2
        assert "hunter" not in result.output
    assert not [
        path for path in tmp_path.glob("out/**/*") if path.is_file() and path.stat().st_size
    ]


def test_a_missing_extra_and_an_unknown_scheme_are_named(monkeypatch):
    def not_installed(scheme):
        raise ImportError(scheme)

    with pytest.raises(InputError, match="knows no nonsense://"):
        gsla4rec.load("nonsense://shop")
    monkeypatch.setattr(fsspec, "get_filesystem_class", not_installed)
    with pytest.raises(InputError, match=r"pip install 'gsla4rec\[s3\]'"):
        gsla4rec.load("s3://shop/data")


def test_local_work_imports_no_fsspec(cli, shop_log, out, monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    assert cli("prepare", shop_log, "--out", out).exit_code == 0
    assert cli("prune", out).exit_code == 0


@pytest.mark.parametrize(
    "paths",
    [
        ["logs"],
        ["logs/*"],
        ["logs/**"],
        ["logs/**/day*.csv"],
        ["lo*s"],
        ["logs/day*", "logs/mo*"],
        ["logs/day10.csv", "logs/day?.csv", "logs/m*/*"],
    ],
)
def test_a_url_stands_for_the_files_that_its_path_would(bucket, tmp_path, paths):
    from gsla4rec.pipeline.ingest.inputs import open_inputs
    from gsla4rec.pipeline.runner.store import open_store
    from gsla4rec.settings.source import Source

    logs = ["day1.csv", "day2.csv", "day10.csv", "more/day3.csv"]
    others = "README _SUCCESS .day1.csv _tmp/day4.csv out/y more_$folder$ more/a_$folder$"
    for name in [*logs, *others.split(), "sweeps/.gsla4rec-sweeps", "sweeps/day5.csv"]:
        (path := tmp_path / "logs" / name).parent.mkdir(exist_ok=True)
        path.write_text(name)
        (bucket / "logs" / name).upload(path)

    def found(root):
        source = Source(path=tuple(f"{root}/{path}" for path in paths))
        with open_store(root / "logs" / "out") as store, open_inputs(store, source, ()) as inputs:
            return [file.fingerprint for file in inputs]

    assert found(bucket) == found(tmp_path)
    assert [name.removeprefix("logs/") for _, name in found(bucket)] == logs


def test_brackets_and_long_dotted_names_are_only_names(bucket, shop_log, shop_artifacts):
    log = bucket / "logs [2024]" / f"export.2024.000Z_{'f' * 200}.csv"
    fsspec.filesystem("memory").pipe_file(log, shop_log.read_bytes())

    data = gsla4rec.prepare(bucket / "logs [2024]", out=bucket / "out [1]")

    assert checksums(data) == checksums(shop_artifacts)
    assert data.sql("FROM items").equals(shop_artifacts.sql("FROM items"))


def test_a_web_server_need_not_tell_a_files_size(shop_log, shop_artifacts, tmp_path):
    class Streaming(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path == "/log.csv" else 410)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            with suppress(ConnectionError):
                self.wfile.write(shop_log.read_bytes())

    with ThreadingHTTPServer(("127.0.0.1", 0), Streaming) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        data = gsla4rec.prepare(f"{site}/log.csv", out=tmp_path / "out")
        with pytest.raises(InputError):
            gsla4rec.prepare(f"{site}/gone.csv", out=tmp_path / "out")
        server.shutdown()

    assert checksums(data) == checksums(shop_artifacts)
