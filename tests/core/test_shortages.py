"""Commands on a machine that runs out of memory or of disk, or that kills them."""

import errno
import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pyre
from core.programs import SUBTRACT, identity, refusal
from fuzz.guards import in_child
from pyre.storage import files
from pyre.testing import run_command


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def limited(command, text, **limits):
    """The outcome of a command in a process with these limits, such as `FSIZE`."""

    def run():
        for name, most in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))
        return run_command(*command.split(), stdin=text)

    return in_child(run)


def splat(size):
    type = f"tensor<{size}xf32>"
    return f"func.func @f() -> {type} {{ %0 = arith.constant dense<1.0> : {type} return %0 : {type} }}"


PAST_A_LIMIT = {
    "nested more than 64 deep": "module {" * 100_000 + "}" * 100_000,
    "brackets of this constant": f"%0 = arith.constant dense<{'[' * 100_000}1{']' * 100_000}> : tensor<1xi8>",
    "a tensor may take 256 GiB": splat(10**12),
    "memory|this machine has": splat(6 * 10**10),
    "random values of tensor<60000000000xf32>": identity("tensor<60000000000xf32>"),
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_a_refusal_takes_little_memory_and_work(message):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    command = [sys.executable, "-m", "pyre", "run"]
    done = subprocess.run(command, input=PAST_A_LIMIT[message], capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode == 1 and re.search(message, done.stderr) and len(done.stderr) < 2000


@pytest.mark.parametrize("output", ["model.pyre", "model.o"])
def test_with_no_room_at_all_a_compile_says_so_and_leaves_nothing(output):
    outcome = limited(f"compile -o {output}", SUBTRACT, FSIZE=0)
    assert (outcome.status, outcome.stderr) == (1, f"error: cannot write {output}: File too large\n")
    assert not os.listdir()


def test_running_needs_no_room():
    outcome = limited("run --input 4xf32=3 --input 4xf32=1", SUBTRACT, FSIZE=0)
    assert (outcome.status, outcome.stdout) == (0, "4xf32=11.0 11.0 11.0 11.0\n")


def test_an_object_is_not_replaced_without_its_header():
    Path("model.o").write_text("old")
    Path("model.h").symlink_to("/dev/full")
    outcome = run_command("compile", "-o", "model.o", stdin=SUBTRACT)
    assert outcome.status == 1 and "cannot write model.h: No space left on device" in outcome.stderr
    assert Path("model.o").read_text() == "old" and sorted(os.listdir()) == ["model.h", "model.o"]


def test_a_process_that_is_killed_while_writing_leaves_the_old_file_and_no_other():
    def write():
        with files.replacing(Path("model.pyre")) as file:
            file.write(bytes(1 << 20))
            os.kill(os.getpid(), signal.SIGKILL)

    Path("model.pyre").write_text("old")
    with pytest.raises(AssertionError, match="SIGKILL"):
        in_child(write)
    assert os.listdir() == ["model.pyre"] and Path("model.pyre").read_text() == "old"


def test_files_are_written_where_they_cannot_be_unnamed(monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE")
    files.replace_all({Path("model.o"): b"new"})
    assert os.listdir() == ["model.o"] and Path("model.o").read_bytes() == b"new"


def test_a_shortage_is_no_bug_of_a_pass(toy, monkeypatch):
    def fail(*_):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    monkeypatch.setattr(toy.ToyTarget, "compile", fail)
    assert "the target toy cannot go on: Too many open files" in refusal(pyre.compile, SUBTRACT, "toy")
