"""A plugin that the tests register: a dialect, its lowering, a target, and passes that are wrong on purpose."""

import os
import signal
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pyre.ir import I64, Attr, Dialect, Elementwise, Op, Operand, Patterns, Pure, RankedTensor
from pyre.passes import rewrite
from pyre.plugin import Entry, Extension, Lowering, Pipeline, hookimpl
from pyre.runtime.interpreted import Interpreter
from pyre.target import TargetOptions

toy = Dialect("toy")
log = []  # what the passes and the target have done, for tests to look at


@toy.op("double", Pure, Elementwise)
class Double(Op):
    """Add a tensor to itself, `times` times over."""

    operand = Operand(RankedTensor)
    times = Attr(I64, default=1)
    syntax = "$operand {{ times $times }} attr-dict : type($operand)"

    def verify(self):
        if self.times < 0:
            raise self.error(f"cannot double {self.times} times")

    def infer(self, operand):
        return operand

    def evaluate(self, operand):
        return operand * 2**self.times


@toy.op("opaque", Pure)
class Opaque(Op):
    """An op with no semantics and no lowering."""

    operand = Operand()


def replacing(name, replacement):
    """A pass that has one rewrite."""
    patterns = Patterns()
    patterns(name)(replacement)
    return lambda module: rewrite(module, patterns)


def double_by_adding(op, build):
    value = op.operand
    for _ in range(op.times):
        value = build("arith.addf", value, value)
    return value


def fail(op, build):
    raise ZeroDivisionError("a slip")


to_arith = replacing("toy.double", double_by_adding)
to_opaque = replacing("toy.double", lambda op, build: build(Opaque, op.operand, type=op.result.type))
swap_subtractions = replacing(
    "arith.subf", lambda op, build: build("arith.addf", op.operands[1], build("arith.negf", op.operands[0]))
)
drop_minimum = replacing("arith.minimumf", lambda op, build: op.operands[0])
never_settle = replacing("arith.subf", lambda op, build: op)
crash = replacing("arith.subf", fail)
die = replacing("arith.subf", lambda op, build: os.kill(os.getpid(), signal.SIGKILL))


def break_ir(module):
    module.functions[0].body.block.terminator.erase()


def note(module, text: str = "", count: int = 1, loud: bool = False, mode: Literal["a", "b"] = "a"):
    log.append((text, count, loud, mode))


@dataclass(frozen=True)
class ToyOptions(TargetOptions):
    threads: int = 1
    fault: Literal["none", "result", "compile", "run"] = "none"
    sizes: tuple[int, ...] = ()


class ToyTarget(Interpreter):
    """Interprets, but like a native target it takes few dialects and only static shapes."""

    name = "toy"
    Options = ToyOptions
    accepts = frozenset({"builtin", "func", "arith"})
    pipeline = "cse"
    dynamic_shapes = False

    def compile(self, module):
        log.append(str(module))
        if self.options.fault == "compile":
            raise KeyError("a slip")
        if self.options.fault == "result":
            swap_subtractions(module)
        program = super().compile(module)
        if self.options.fault == "run":
            program.runner = lambda function, signature: lambda inputs: np.no_such_function()
        return program

    def emit(self, module, kind, name):
        if kind != "obj":
            return super().emit(module, kind, name)
        return {"": str(module).encode(), ".h": name.encode()}


def refine(module):
    for function in module.functions:
        for op in function.body.block:
            if op.results:
                op.result.type = op.infer(*op.operand_types)
        function.retype()


PASSES = "to_arith to_opaque swap_subtractions drop_minimum never_settle crash die break_ir note refine"


@hookimpl
def pyre_dialects():
    return [Entry("toy", f"{__name__}:toy", "Doubling")]


@hookimpl
def pyre_passes():
    entries = [Entry(f"toy-{name.replace('_', '-')}", f"{__name__}:{name}") for name in PASSES.split()]
    return [*entries, Pipeline("toy-all", "toy-note{text=first},@toy-slot,toy-note{text=last}")]


@hookimpl
def pyre_extensions():
    return [
        Extension("toy-slot", "toy-note{text=late}", order=5),
        Extension("toy-slot", "toy-note{text=early}", order=-5),
        Extension("specialize", "toy-refine", order=-1000),
    ]


@hookimpl
def pyre_lowerings():
    return [Lowering("toy", into={"arith"}, pipeline="toy-to-arith")]


@hookimpl
def pyre_targets():
    return [Entry("toy", f"{__name__}:ToyTarget", "The interpreter, with a native target's limits")]
