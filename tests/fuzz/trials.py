"""Compares native code with the interpreter, under options that reach each path of the back end."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np

import pyre
from fuzz import contractions, structured  # noqa: F401  (they add their recipes)
from fuzz.builder import Program
from fuzz.guards import Fences, in_child
from fuzz.recipes import grow
from pyre.runtime.arrays import difference
from pyre_codegen.contractions import splitting, winograd
from pyre_codegen.schedule import blocks, nest
from pyre_llvm.host import HostTarget
from pyre_x86 import cpus

_X86_OPTIONS = [
    {},
    {},
    {"cpu": "haswell"},
    {"cpu": "haswell", "schedule": "avx512"},
    {"cpu": "sandybridge"},
    {"cpu": "nehalem"},
    {"cpu": "x86-64"},
]


class Setup(NamedTuple):
    """With `cramped`, tensors of a few kilobytes are tiled, streamed and shared among threads as large ones are."""

    target: str = "x86"
    options: dict = {}
    cramped: bool = False


@contextmanager
def cramped_machine():
    find = cpus.find
    with (
        mock.patch.object(cpus, "find", lambda name: replace(find(name), l1_kib=1, l2_kib=8)),
        mock.patch.object(nest, "WORTH_THREADS", 50),
        mock.patch.object(splitting, "_WORTH_PARTS", 100),
        mock.patch.object(blocks, "BLOCK", 12),
        mock.patch.object(winograd, "_MEMORY_BYTES_PER_CYCLE", 1000),
    ):
        yield


def draw_trial(seed, target="x86"):
    """The text of a program, its inputs, how many of its results are exact, and how to compile it."""
    rng = np.random.default_rng([seed, 1])
    room = int(rng.choice([60, 600, 5000, 20000, 150000], p=[0.2, 0.3, 0.3, 0.16, 0.04])) if target == "x86" else 300
    program = Program(seed, room)
    grow(program, program.one_of(1, 2, 3, 5, 8, 12))
    text, options = program.finish(), {}
    if target == "x86":
        runnable = [
            each for each in _X86_OPTIONS if cpus.find(each.get("cpu", "host")).features <= cpus.host().features
        ]
        options = runnable[seed % len(runnable)] | {
            "threads": int(rng.choice([1, 3])),
            "fast_min_max": not program.wild,
            "winograd": seed % 3 > 0,
        }
    setup = Setup(target, options, cramped=target == "x86" and room <= 20000 and rng.random() < 0.6)
    return text, program.inputs, len(program.results), setup


def assert_right(source, inputs, exact, setup):
    """The first `exact` results must equal the interpreter's, and the others be close."""
    wanted = pyre.compile(source, "interpreter", cache=False).run("main", inputs)
    with cramped_machine() if setup.cramped else nullcontext():
        compiled = pyre.compile(source, setup.target, cache=False, **setup.options)

    def compare(results):
        for i, (got, want) in enumerate(zip(results, wanted, strict=True)):
            found = difference(got, want, *[0, 0] * (i < exact))
            assert not found, f"result {i}: {found}"

    def run_fenced(low):
        with Fences(low).installed() as fences:
            run = compiled.program.runner("main", compiled.signature("main"))
            results = run([fences.input(array) for array in inputs])
        compare(results)

    if isinstance(compiled.target, HostTarget):
        compiled.program.store()  # compiles the runtime here, where later children find it
        in_child(lambda: (run_fenced(low=False), run_fenced(low=True)))
    else:  # an emulator or a driver keeps the program in memory of its own
        compare(compiled.run("main", inputs))
