"""Progress, suggestions and JSON."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest

from core.programs import SUBTRACT
from pyre.testing import run_command

SLOW = """
import time, pyre.cli, pyre.progress
from pyre.plugin import Entry, hookimpl
from pyre.registry import registry

def linger(module):
    time.sleep(0.5)

@hookimpl
def pyre_passes():
    return [Entry("linger", "__main__:linger")]

pyre.progress._PATIENCE = 0
registry().add(__import__("__main__"), "slow")
pyre.cli.main(["opt", "--linger"])
"""


def linger(stderr):
    environment = os.environ | {"TERM": "xterm"}
    command = [sys.executable, "-c", SLOW]
    return subprocess.run(command, input=SUBTRACT.encode(), stdout=subprocess.PIPE, stderr=stderr, env=environment)


@pytest.mark.posix
def test_a_terminal_is_told_of_a_long_step_and_left_clean():
    screen, terminal = os.openpty()
    assert linger(terminal).stdout.startswith(b"module")
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert b" s  linger" in shown and shown.endswith(b"\x1b[2K")


def test_a_pipe_gets_no_progress():
    done = linger(subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("command", "meant"),
    [
        ("bnch", "bench"),
        ("opt --canonicalise", "canonicalize"),
        ("run --pipeline canonicalise", "canonicalize"),
        ("run --target interpeter", "'interpreter'?"),
        ("run --target x68", "'x86'?"),
        ("run --target hots", "'host'?"),
        ("compile --emit objj -o -", "'obj'?"),
        ("run --targt x86", "--target"),
        ("run --option thread=2", "'threads'?"),
        ("opt --pipline cse", "pipeline"),
        ("opt --check-eac", "check-each"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(command, meant):
    outcome = run_command(*command.split(), stdin=SUBTRACT)
    assert outcome.status in (1, 2) and meant in outcome.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("right", "typed"),
    [("arith.addf", "arith.adf"), ("arith", "arth"), ("return", "retrun"), ("func.func", "func.fun")],
)
def test_a_mistyped_op_gets_a_suggestion(right, typed):
    assert f"did you mean '{right}'?" in run_command("run", stdin=SUBTRACT.replace(right, typed)).stderr


def test_results_as_json():
    constants = {
        "2x1xf32": "[[1.5], [0x7F800000]]",
        "bf16": "0.5",
        "1xi4": "-3",
        "i1": "true",
        "complex<f32>": "(1.,2.)",
    }
    types = ", ".join(f"tensor<{type}>" for type in constants)
    lines = [
        f"%{i} = arith.constant dense<{value}> : tensor<{type}>" for i, (type, value) in enumerate(constants.items())
    ]
    program = "\n".join([f"func.func @f() -> ({types}) {{", *lines, f"return %0, %1, %2, %3, %4 : {types} }}"])
    report = json.loads(run_command("run", "--json", "--target", "interpreter", stdin=program).stdout)
    assert report["results"][0] == {"type": "f32", "shape": [2, 1], "values": [1.5, "inf"]}
    assert [result["values"] for result in report["results"][1:]] == [[0.5], [-3], [True], [[1.0, 2.0]]]


def test_plugins_as_json():
    (core,) = (
        plugin for plugin in json.loads(run_command("plugins", "--json").stdout) if plugin["name"] == "pyre-core"
    )
    assert core["version"] and {"kind": "dialect", "name": "builtin", "summary": "Modules and casts"} in core["adds"]
