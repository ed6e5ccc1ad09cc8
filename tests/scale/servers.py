"""Real servers on loopback: SeaweedFS as the S3 store, and a Dask scheduler with two workers."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import fsspec

HOST = "127.0.0.1"
ACCESS_KEY, SECRET_KEY = "DUMMYACCESSKEY", "dummy/secret+key"
BUCKET = "shop"


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found


def free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def start(command, folder, **environment):
    with (folder / "log").open("ab") as log:
        return subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=log, stderr=log
        )


def stop(process):
    process.kill()
    process.wait()


class S3Server:
    def __init__(self, folder):
        self.folder = folder
        parts = ("s3", "filer", "volume", "master")
        names = [f"{part}.{port}" for part in parts for port in ("port", "port.grpc")]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
        user = {
            "name": "test",
            "credentials": [keys],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))

    @property
    def environment(self):
        """With these, no client looks anywhere else for a server or for credentials."""
        return {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.ports['s3.port']}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def start(self):
        flags = self.ports | {
            "dir": ".",
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 50,
            "volume.minFreeSpace": "0",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
        }
        self.process = start(
            ["weed", "server", *(f"-{k}={v}" for k, v in flags.items())], self.folder
        )
        wait_for(lambda: is_listening(self.ports["s3.port"]))
        wait_for(self._takes_a_file)

    def stop(self):
        stop(self.process)
        for port in self.ports.values():  # a killed server leaves its sockets behind
            for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                path.unlink()

    def _takes_a_file(self):
        store = fsspec.filesystem("s3", skip_instance_cache=True)
        with suppress(OSError):
            store.makedirs(BUCKET, exist_ok=True)
            store.pipe_file(f"{BUCKET}/ready", b"yes")
            return True


class DaskCluster:
    """Each worker has a temporary folder of its own, as if on its own machine."""

    def __init__(self, folder):
        from distributed import Client

        [port] = free_ports(1)
        self.folder, self.address = folder, f"tcp://{HOST}:{port}"
        local = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
        dask = [sys.executable, "-m", "dask"]
        self.scheduler = start([*dask, "scheduler", *local, "--port", str(port)], folder)
        self.workers = {}
        for name in ("first", "second"):
            (home := folder / name).mkdir()
            command = [*dask, "worker", self.address, *local, "--no-nanny", "--nthreads", "1"]
            self.workers[home] = start(command, home, TMPDIR=str(home))
        with Client(self.address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)

    def stop(self):
        for process in [*self.workers.values(), self.scheduler]:
            stop(process)
