"""Branches and loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyre.diagnostics import plural
from pyre.interpreter import Frame
from pyre.ir import (
    Array,
    Body,
    Builder,
    FunctionType,
    Op,
    Operand,
    Operands,
    Pure,
    Region,
    Terminator,
    Value,
    compatible,
)
from pyre.ir.sizes import agree
from pyre.text import Argument, Draft, Parser, Printer
from pyre_std.defining import parse_assignments, print_assignments, typed
from pyre_tosa.ops.base import show, tosa
from pyre_tosa.ops.types import BOOL, Tensor

Flow = tuple[Sequence[Value], Sequence[Value]]


@tosa.op("yield", Terminator)
class Yield(Op):
    """End a region of a branch or a loop with its results."""

    inputs = Operands(Tensor())
    result_count = 0

    def verify(self) -> None:
        if not isinstance(self.parent, ControlFlow):
            raise self.error("must stand directly in a tosa.cond_if or a tosa.while_loop")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = parser.operands()
        parser.attr_dict(draft)
        if draft.operands:
            parser.expect(":")
            parser.check_types(draft.operands, parser.types())
        else:
            parser.accept(":")

    def print(self, printer: Printer) -> str | None:
        if not self.inputs:
            return None  # MLIR 22 and LLVM 24 agree only on the generic form of an empty one
        return f" {printer.values(self.inputs)}{printer.attr_dict(self)} : {printer.types(self.inputs)}"


class ControlFlow(Op):
    """What a branch and a loop share."""

    result_count = None

    def check_match(self, what: str, values: Sequence[Value], other: str, models: Sequence[Value]) -> None:
        if len(values) != len(models):
            raise self.error(f"has {plural(len(models), other)}, but {what} {plural(len(values), 'value')}")
        for i, (value, model) in enumerate(zip(values, models)):
            if not compatible(value.type, model.type):
                raise self.error(f"has {model.type} as {other} {i}, but {what} {value.type}", value)

    def check_condition(self, condition: Value) -> None:
        type = condition.type
        if not Tensor(BOOL).accepts(type) or (type.ranked and not all(agree(size, 1) for size in type.shape)):
            raise self.error(f"needs its condition to be a tensor of one boolean, not {type}", condition)

    def holds(self, condition: Array) -> bool:
        if condition.size != 1:
            raise self.error(f"needs its condition to be one boolean, but got {show(condition.shape)}")
        return bool(condition.item())


def _parse_inputs(parser: Parser, draft: Draft) -> list[Argument]:
    """`(%inner = %outer, ...)`, if it comes next. The arguments have no types yet."""
    arguments, inputs = parse_assignments(parser) if parser.at("(") else ([], [])
    draft.operands += inputs
    return arguments


def _print_inputs(printer: Printer, region: Region, inputs: Sequence[Value]) -> str:
    return f" {print_assignments(printer, region.arguments, inputs)}" if inputs else ""


@tosa.op("cond_if", Pure)
class CondIf(ControlFlow):
    """Run one of two regions on the inputs."""

    condition = Operand()
    inputs = Operands(Tensor())
    then = Body("tosa.yield")
    otherwise = Body("tosa.yield")

    def verify(self) -> None:
        self.check_condition(self.condition)
        for name, region in zip(("then", "else"), self.regions):
            self.check_match(f"its {name} region takes", region.arguments, "input", self.inputs)
            self.check_match(f"its {name} region yields", region.yielded, "result", self.results)

    def flows(self) -> Iterator[Flow]:
        for region in self.regions:
            yield self.inputs, region.arguments
            yield region.yielded, self.results

    def execute(self, frame: Frame, condition: Array, *inputs: Array) -> list[Array]:
        return frame.run(self.then if self.holds(condition) else self.otherwise, inputs)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = [parser.operand()]
        takes_inputs = parser.at("(")
        _parse_inputs(parser, draft)  # each region names its arguments again
        if parser.accept(":"):  # MLIR 19 does not give the condition's type
            parser.check_types(draft.operands[:1], [parser.type()])
        if takes_inputs:
            signature = parser.function_type()
            parser.check_types(draft.operands[1:], signature.inputs)
            draft.types = list(signature.results)
        else:
            draft.types = parser.result_types() if parser.accept("->") else []
        draft.regions = [parser.region(()), parser.region(()) if parser.accept("else") else Region()]
        parser.attr_dict(draft)

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        for block in (block for region in draft.regions for block in region.blocks):
            if not draft.types and not isinstance(block.last, Yield):  # MLIR leaves an empty yield out
                Builder(block, None, build.loc).op(Yield)

    def print(self, printer: Printer) -> str:
        text = f" {printer.value(self.condition)}{_print_inputs(printer, self.then, self.inputs)}"
        signature = str(FunctionType(tuple(self.operand_types[1:]), tuple(self.result_types)))
        if not self.inputs:
            signature = signature.removeprefix("() ") if self.results else ""
        text += f" : {self.condition.type} {signature}".rstrip()
        return f"{text} {printer.region(self.then)} else {printer.region(self.otherwise)}{printer.attr_dict(self)}"


@tosa.op("while_loop", Pure)
class WhileLoop(ControlFlow):
    """Replace the inputs by what `body` makes of them, for as long as `cond` says."""

    inputs = Operands(Tensor())
    cond = Body("tosa.yield")
    body = Body("tosa.yield")

    def verify(self) -> None:
        self.check_match("it gives", self.results, "input", self.inputs)
        self.check_match("its condition takes", self.cond.arguments, "input", self.inputs)
        self.check_match("its body takes", self.body.arguments, "input", self.inputs)
        self.check_match("its body yields", self.body.yielded, "result", self.results)
        if len(self.cond.yielded) != 1:
            raise self.error(f"needs its condition to yield 1 value, not {len(self.cond.yielded)}")
        self.check_condition(self.cond.yielded[0])

    def flows(self) -> Iterator[Flow]:
        for sources in (self.inputs, self.body.yielded):
            for targets in (self.cond.arguments, self.body.arguments, self.results):
                yield sources, targets

    def execute(self, frame: Frame, *inputs: Array) -> Sequence[Array]:
        state: Sequence[Array] = inputs
        while self.holds(*frame.run(self.cond, state)):
            state = frame.run(self.body, state)
        return state

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        names = _parse_inputs(parser, draft)
        parser.expect(":")
        parser.signature(draft)
        draft.regions.append(parser.region(typed(names, [value.type for value in draft.operands])))
        parser.expect("do")
        draft.regions.append(parser.region())
        if parser.accept("attributes"):
            draft.attrs |= parser.dictionary()

    def print(self, printer: Printer) -> str | None:
        if [value.type for value in self.cond.arguments] != self.operand_types:
            return None  # the custom form takes the types of the condition's arguments from the inputs
        return (
            f"{_print_inputs(printer, self.cond, self.inputs)} : {printer.signature(self)} "
            f"{printer.region(self.cond, arguments=False)} do {printer.region(self.body)}"
            f"{printer.attr_dict(self, keyword=True)}"
        )
