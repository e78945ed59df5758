"""The default number of threads and the limit on memory, under control groups that are folders of the test's."""

import os

import numpy as np
import pytest

import pyre
from core.programs import SUBTRACT
from fuzz.guards import in_child
from pyre import system

V2 = "30 24 0:26 {root} {at}/unified rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = """31 24 0:27 {root} {at}/cpuset rw - cgroup cgroup rw,cpuset
32 24 0:28 {root} {at}/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct
33 24 0:29 {root} {at}/memory rw - cgroup cgroup rw,memory
"""
IN_V1 = "5:cpuset:/other\n4:cpu,cpuacct:/pod/box\n3:memory:/pod/box\n0::/"


@pytest.fixture
def groups(tmp_path, monkeypatch):
    def make(membership, mounts, files, root="/"):
        at = tmp_path / "control groups"
        files = {at / name: f"{text}\n" for name, text in files.items()}
        files[tmp_path / "cgroup"] = membership + "\n"
        files[tmp_path / "mountinfo"] = mounts.format(root=root, at=str(at).replace(" ", r"\040"))
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    monkeypatch.setattr(system.linux, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    monkeypatch.delenv("PYRE_THREADS", raising=False)
    return make


@pytest.mark.parametrize(
    ("outer", "inner", "cores"),
    [
        ("max", "max", 64),
        ("max", 400_000, 4),
        (300_000, "max", 3),
        (250_000, 800_000, 3),
        (1000, "", 1),
        (10**9, "x", 64),
    ],
)
def test_the_smallest_quota_around_the_process_counts(groups, outer, inner, cores):
    files = {"unified/pod/cpu.max": f"{outer} 100000", "unified/pod/box/cpu.max": inner and f"{inner} 100000"}
    groups("0::/pod/box", V2, files | {"unified/pod/beside/cpu.max": "1 100000"})
    assert system.thread_count() == cores


@pytest.mark.parametrize(("root", "outer", "inner"), [("/", "pod/", "pod/box/"), ("/pod", "", "box/")])
@pytest.mark.parametrize(("quotas", "cores"), [((-1, -1), 64), ((250_000, -1), 5), ((250_000, 100_000), 2)])
def test_version_1_on_a_host_and_in_a_container(groups, root, outer, inner, quotas, cores):
    files = {f"memory/{outer}memory.limit_in_bytes": 1 << 28, f"memory/{inner}memory.limit_in_bytes": (1 << 63) - 4096}
    for folder, quota in zip((outer, inner), quotas):
        files |= {f"cpu,cpuacct/{folder}cpu.cfs_quota_us": quota, f"cpu,cpuacct/{folder}cpu.cfs_period_us": 50_000}
    groups(IN_V1, V1 + V2, files, root)
    assert (system.cores(), system.memory_bytes()) == (cores, 1 << 28)


def test_a_system_without_groups_has_all_its_cores(groups):
    assert system.cores() == 64


def test_an_array_beyond_the_quota_is_refused(groups):
    groups("0::/", V2, {"unified/memory.max": 100_000_000})
    type = "tensor<50000000xf32>"
    text = f"func.func @main(%x: f32) -> {type} {{ %0 = tensor.splat %x : {type} return %0 : {type} }}"
    with pytest.raises(pyre.Error, match=r"needs 200,000,000 bytes .* has 100,000,000 for this process"):
        pyre.compile(text)(1.0)


@pytest.mark.parametrize(("variable", "option", "threads"), [("", None, 3), (" 5 ", None, 5), ("5", 2, 2)])
def test_the_option_overrides_the_variable_and_that_the_quota(groups, monkeypatch, variable, option, threads):
    def count():
        pyre.compile(SUBTRACT, threads=option)(*np.ones((2, 4), np.float32))
        return len(os.listdir("/proc/self/task"))

    groups("0::/", V2, {"unified/cpu.max": "300000 100000"})
    monkeypatch.setenv("PYRE_THREADS", variable)
    assert in_child(count) == threads


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "1025"])
def test_a_wrong_variable_is_named(monkeypatch, text):
    monkeypatch.setenv("PYRE_THREADS", text)
    with pytest.raises(pyre.Error, match=f"PYRE_THREADS must be a number from 1 to 1024, not '{text}'"):
        pyre.compile(SUBTRACT)(*np.ones((2, 4), np.float32))
