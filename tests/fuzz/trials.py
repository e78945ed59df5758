"""Compares native code with the interpreter, under options that reach each path of the back end."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np

import pyre
from common import symbolic_executable
from fuzz import contractions, structured  # noqa: F401  (they add their recipes)
from fuzz.builder import Program
from fuzz.guards import Fences, in_child
from fuzz.recipes import grow
from fuzz.symbolic import SymbolicProgram
from pyre.runtime.arrays import difference
from pyre.target import create_target
from pyre_codegen.contractions import splitting, winograd
from pyre_codegen.schedule import long_sums, tile_loops
from pyre_llvm.host import HostTarget

_X86_OPTIONS = [{"cpu": "haswell"}, {"cpu": "haswell", "schedule": "avx512"}]
_X86_OPTIONS += [{"cpu": name} for name in ("sandybridge", "nehalem", "x86-64")]
_ARM_OPTIONS = [{"cpu": name} for name in ("neoverse-v2", "neoverse-n1", "cortex-a72")]


class Setup(NamedTuple):
    """With `cramped`, tensors of a few kilobytes are tiled, streamed and shared among threads as large ones are."""

    target: str = "host"
    options: dict = {}
    cramped: bool = False
    donate: tuple = ()


@contextmanager
def cramped_machine():
    start = HostTarget.__init__

    def with_small_caches(target, options, machine):
        start(target, options, replace(machine, l1_bytes=1 << 10, l2_bytes=8 << 10))

    with (
        mock.patch.object(HostTarget, "__init__", with_small_caches),
        mock.patch.object(tile_loops, "WORTH_THREADS", 50),
        mock.patch.object(splitting, "_WORTH_PARTS", 100),
        mock.patch.object(long_sums, "BLOCK", 12),
        mock.patch.object(winograd, "_MEMORY_BYTES_PER_CYCLE", 1000),
    ):
        yield


def draw_trial(seed, target="host"):
    """The text of a program, its inputs, how many of its results are exact, and how to compile it."""
    rng = np.random.default_rng([seed, 1])
    room = int(rng.choice([60, 600, 5000, 20000, 150000], p=[0.2, 0.3, 0.3, 0.16, 0.04])) if target == "host" else 300
    program = Program(seed, room)
    grow(program, program.one_of(1, 2, 3, 5, 8, 12))
    return program.finish(), program.inputs, len(program.results), _draw_setup(seed, rng, program, target)


def draw_symbolic_trial(seed):
    """As `draw_trial`, with the inputs of several calls."""
    rng = np.random.default_rng([seed, 2])
    program = SymbolicProgram(seed, int(rng.choice([600, 5000, 20000, 150000], p=[0.3, 0.35, 0.25, 0.1])))
    grow(program, program.one_of(1, 2, 3, 5, 8))
    text, calls = program.finish(), [program.inputs_at(program.some_values()) for _ in range(5)]
    return text, calls, len(program.results), _draw_setup(seed, rng, program, "host")


def _draw_setup(seed, rng, program, target):
    options = {}
    if target == "host":
        host = create_target("host")
        others = {"x86": _X86_OPTIONS, "aarch64": _ARM_OPTIONS}[host.name]
        runnable = [
            {},
            {},
            *(each for each in others if create_target("host", **each).cpu.features <= host.cpu.features),
        ]
        options = runnable[seed % len(runnable)] | {
            "threads": int(rng.choice([1, 3])),
            "fast_min_max": not program.wild,
            "winograd": seed % 3 > 0,
        }
    cramped, share = target == "host" and program.room <= 20000 and rng.random() < 0.6, rng.choice([0, 0, 0.5, 1])
    return Setup(target, options, cramped, tuple(i for i in range(len(program.arguments)) if rng.random() < share))


def assert_right(source, inputs, exact, setup):
    """The first `exact` results must equal the interpreter's, and the others be close."""
    assert_right_each_time(source, [inputs], exact, setup)


def assert_right_each_time(source, calls, exact, setup):
    """One compile serves all the calls."""
    reference = pyre.compile(source, "interpreter", cache=False)
    wanted = [reference.run("main", inputs) for inputs in calls]
    with cramped_machine() if setup.cramped else nullcontext():
        compiled = symbolic_executable(source, setup.target, donate=setup.donate, **setup.options)

    def compare(results, call):
        for i, (got, want) in enumerate(zip(results, wanted[call], strict=True)):
            found = difference(got, want, *[0, 0] * (i < exact))
            assert not found, f"call {call}, result {i}: {found}"

    def run_fenced(low, call):
        with Fences(low).installed() as fences:
            run = compiled.program.runner("main", compiled.signature("main"))
            results = run([fences.input(array, i in setup.donate) for i, array in enumerate(calls[call])])
        compare(results, call)

    if isinstance(compiled.target, HostTarget):
        compiled.program.store()  # compiles the runtime here, where later children find it
        in_child(lambda: [run_fenced(low, call) for call in range(len(calls)) for low in (False, True)])
    else:  # an emulator or a driver keeps the program in memory of its own
        for call, inputs in enumerate(calls):
            compare(compiled.run("main", inputs), call)
