"""What the manual tells a back end that it will find in the kernel dialect."""

import re
from pathlib import Path

import pytest

import pyre
from pyre.ir import TensorType
from pyre.passes import PassManager
from pyre.registry import registry
from pyre.target import Target
from pyre_codegen import kernel
from pyre_codegen.machine import Machine

MANUAL = Path(__file__).parents[2] / "docs/plugins.md"
PROGRAMS = {
    name: text
    for group in registry().names("test_programs")
    for name, text in registry().load("test_programs", group).items()
    if "?" not in text
}
KERNEL_OPS = kernel.Alloc | kernel.Output | kernel.Map | kernel.Reduce | kernel.Yield | kernel.Access


class Dsp(Target):
    name = "dsp"
    machine = Machine()
    pipeline = (
        "linalg-to-kernels,complex-to-real,kernel-bufferize,"
        "math-polynomial-approximation,arith-emulate-unsupported-floats,kernel-plan"
    )
    compile = load = None


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_plan_has_only_the_listed_ops(name):
    module, target = pyre.parse(PROGRAMS[name]), Dsp(None)
    PassManager(target).run(module, target.pipeline)
    assert f'"{target.pipeline}"' in re.sub(r'"\s+"', "", MANUAL.read_text(encoding="utf-8"))
    (function,) = module.functions
    for op in function.walk():
        dialect = op.name.partition(".")[0]
        assert isinstance(op, KERNEL_OPS) or dialect in {"builtin", "func", "arith", "math", "scf"}
        if dialect in {"math", "scf"}:
            assert not any(isinstance(type, TensorType | kernel.BufferType) for type in op.result_types)
    buffers = [
        value.producer(kernel.Output).buffer for value in function.body.yielded if isinstance(value.type, TensorType)
    ]
    assert len(set(buffers)) == len(buffers)
    assert all(buffer.producer(kernel.Alloc).place is None for buffer in buffers)


def test_a_target_without_a_machine_is_told_what_to_add():
    target = Dsp(None)
    target.machine = None
    with pytest.raises(pyre.Error, match=r"dsp needs the member `machine`, a pyre_codegen\.machine\.Machine"):
        PassManager(target).run(pyre.parse(next(iter(PROGRAMS.values()))), target.pipeline)
