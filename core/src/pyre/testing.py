"""Helpers for the tests of plugins."""

from __future__ import annotations

import io
import pickle
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar
from unittest import mock

import numpy as np

import pyre
from pyre.cli import main
from pyre.ir import Array, Type
from pyre.registry import registry
from pyre.runtime.arrays import difference, random_array, random_inputs

__all__ = ["Outcome", "TargetConformance", "assert_matches_interpreter", "run_command", "run_filecheck"]


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str


def run_command(*arguments: object, stdin: str = "") -> Outcome:
    """Run `pyre ARGUMENTS` in this process."""
    buffers = map(io.BytesIO, (stdin.encode(), b"", b""))
    streams = [io.TextIOWrapper(buffer, "utf-8", newline="\n", write_through=True) for buffer in buffers]
    streams[2].reconfigure(errors="backslashreplace")  # as a process's own is
    status = 0
    with mock.patch("sys.stdin", streams[0]), redirect_stdout(streams[1]), redirect_stderr(streams[2]):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = int(stop.code or 0)
    return Outcome(status, *(stream.buffer.getvalue().decode(errors="replace") for stream in streams[1:]))


def run_filecheck(path: str | Path) -> None:
    """Run each `// RUN:` line of a file, and raise AssertionError if one fails.

    A line is `pyre` and `filecheck` commands joined by `|`. `%s` is the file, `not` expects status 1,
    and `2>&1` passes diagnostics on. `filecheck`, or `FileCheck`, is the PyPI package of that name.
    """
    lines = re.findall(r"^// RUN: (.*)$", Path(path).read_text(encoding="utf-8"), re.MULTILINE)
    assert lines, f"{path} has no RUN line"
    for line in lines:
        text = ""
        for command in line.split(" | "):
            words = [word.replace("%s", str(path)) for word in shlex.split(command)]
            program, *arguments = (word for word in words[words[0] == "not" :] if word != "2>&1")
            if program == "pyre":
                outcome = run_command(*arguments, stdin=text)
            else:
                assert program.lower() == "filecheck", f"{path} runs {program}, which is neither pyre nor filecheck"
                script = "import sys, filecheck.main; sys.exit(filecheck.main.main(['filecheck', *sys.argv[1:]]))"
                done = subprocess.run(
                    [sys.executable, "-c", script, *arguments], input=text, capture_output=True, text=True, check=False
                )
                outcome = Outcome(done.returncode, done.stdout, done.stderr)
            report = f"`{command}` ended with {outcome.status}:\n{outcome.stderr}{outcome.stdout}\nIts input:\n{text}"
            assert outcome.status == (words[0] == "not"), report
            text = outcome.stdout + (outcome.stderr if "2>&1" in words else "")


def assert_matches_interpreter(
    source: str | bytes | Path | pyre.Module,
    inputs: Sequence[Array] | None = None,
    target: str = "host",
    *,
    rtol: float | None = None,
    atol: float | None = None,
    **options: Any,
) -> None:
    """Check each public function on a target against the interpreter, on `inputs` or on seeded random ones."""
    options = {"cache": False, "seed": 0} | options
    reference = pyre.compile(source, "interpreter", seed=options["seed"])
    assert reference.functions, "the program has no public function to check"
    compiled = pyre.compile(source, target, **options)
    for name, signature in reference.functions.items():
        arguments = random_inputs(signature.inputs) if inputs is None else inputs
        pairs = zip(compiled.run(name, arguments), reference.run(name, arguments), strict=True)
        for i, (got, want) in enumerate(pairs):
            found = difference(got, want, rtol, atol)
            assert not found, f"result {i} of @{name} on {target}: {found}"


class TargetConformance:
    """Tests for pytest, of a target against the interpreter. Name a subclass `Test...`, and set its `target`.

    There is one for each program that the installed plugins offer. Those that `unsupported` names must be refused.
    """

    target: ClassVar[str]
    options: ClassVar[Mapping[str, Any]] = {}
    unsupported: ClassVar[Sequence[str]] = ()

    def pytest_generate_tests(self, metafunc: Any) -> None:
        metafunc.parametrize("name", _test_programs())

    def test_program(self, name: str) -> None:
        """It gives the right results, also once it is stored and loaded, and changes no input or earlier result."""
        reference = pyre.compile(text := _test_programs()[name], "interpreter")
        types = reference.signature("main").inputs
        calls = [[_varied(type, seed + i) for i, type in enumerate(types)] for seed in (0, len(types))]
        wanted = [[*reference.run("main", inputs), *map(np.copy, inputs)] for inputs in calls]
        try:
            compiled = pyre.compile(text, self.target, cache=False, **self.options)
            runs = zip((compiled, pickle.loads(pickle.dumps(compiled))), calls)
            found = [[*executable.run("main", inputs), *inputs] for executable, inputs in runs]
            compiled.run("main", calls[1])
        except pyre.Error as error:
            if name in self.unsupported and not isinstance(error, pyre.InternalError):
                return
            raise
        assert name not in self.unsupported, f"{name} is listed as unsupported, but it compiles"
        labels = [f"result {i}" for i in range(len(wanted[0]) - len(types))] + ["an input"] * len(types)
        for when, got, want in zip(("as compiled", "as loaded"), found, wanted):
            for label, a, b in zip(labels, got, want, strict=True):
                wrong = difference(a, b)
                assert not wrong, f"{label} of {name} on {self.target}, {when}: {wrong}\n{text}"


def _test_programs() -> dict[str, str]:
    groups = (registry().load("test_programs", name) for name in registry().names("test_programs"))
    return {name: text for group in groups for name, text in group.items()}


def _varied(type: Type, seed: int) -> Array:
    """Random values, with half of the integers from the whole of their range."""
    small, rng = random_array(type, seed), np.random.default_rng(seed + 1)
    if small.dtype.kind not in "iu":
        return small
    large = rng.integers(-(2**63), 2**63, small.shape).astype(small.dtype)
    return np.where(rng.random(small.shape) < 0.5, small, large)
