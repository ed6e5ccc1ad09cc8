import os

import pytest

from gsla4rec.settings import limits
from gsla4rec.settings.resources import Resources


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("", {}, (8, None)),
        ("0::/\n", {"cpu.max": "max 100000\n", "memory.max": "max\n"}, (8, None)),
        ("0::/\n", {"cpu.max": "150000 100000\n", "memory.max": "4000\n"}, (2, 3000)),
        ("0::/pod/job\n", {"pod/memory.max": "400\n", "pod/job/memory.max": "4000\n"}, (8, 300)),
        (
            "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n",
            {
                "cpu/cpu.cfs_quota_us": "300000\n",
                "cpu/cpu.cfs_period_us": "100000\n",
                "memory/memory.limit_in_bytes": "9223372036854771712\n",
            },
            (3, None),
        ),
    ],
)
def test_defaults_follow_affinity_and_cgroups(tmp_path, monkeypatch, membership, files, expected):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    assert Resources.of() == Resources(*expected)
    assert Resources.of(16, "1GB") == Resources(16, 10**9)
