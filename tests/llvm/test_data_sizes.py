"""Sizes that come from data, compiled once."""

import pytest

import pyre
from common import symbolic_executable
from llvm.data_programs import PROGRAMS
from pyre.debug.check import Checker
from pyre.driver.shapes import name_sizes
from pyre.passes import PassManager
from pyre.target import create_target


def outcome(executable, inputs):
    try:
        return [(array.shape, array.dtype, array.tolist()) for array in executable.run("main", inputs)]
    except pyre.Error as error:
        assert type(error) is not pyre.diagnostics.InternalError, error
        return "refused"


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_the_interpreter(name):
    text, inputs = PROGRAMS[name]
    compiled, reference = symbolic_executable(text), pyre.compile(text, "interpreter")
    found = {n: outcome(compiled, inputs(n)) for n in (5, 0, 1, 2, 3, 13, -1, 6, 12, 7)}
    assert found == {n: outcome(reference, inputs(n)) for n in found}
    assert any(each != "refused" for each in found.values())


@pytest.mark.parametrize("name", [name for name in PROGRAMS if "?" in name])
def test_every_stage_reads_back_and_runs(name):
    text, inputs = PROGRAMS[name]
    module, target = pyre.parse(text), create_target("x86")
    reference = pyre.compile(text, "interpreter")
    taken = next(inputs(n) for n in (5, 3, 12) if outcome(reference, inputs(n)) != "refused")
    passes, checker = PassManager(target), Checker(module, inputs={"main": taken})
    passes.observers.append(lambda step, module, seconds: checker(step, pyre.parse(str(module)), seconds))
    name_sizes(module, passes)
    target.prepare(module, passes)
