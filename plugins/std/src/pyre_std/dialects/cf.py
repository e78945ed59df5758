"""The cf dialect: assertions, and branches between the blocks of a region."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from pyre.interpreter import Frame, Jump
from pyre.ir import (
    Array,
    Attr,
    Builder,
    Constant,
    ConstantAttr,
    Constraint,
    Dialect,
    I32Array,
    IntegerType,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    String,
    Terminator,
)
from pyre.text import Draft, Parser, Printer
from pyre_std import lanes
from pyre_std.dialects.checks import BoolValue, Check, Flows, check_passed
from pyre_std.dialects.mixed import known, require_sizes
from pyre_std.dialects.syntax import parse_type_of

cf = Dialect("cf")


@cf.op("assert")
class Assert(Check, lanes.Lanewise):
    """Stop with a message unless the condition holds."""

    condition = Operand(BoolValue)
    message = Attr(String, "msg")
    result_count = 0
    syntax = "$condition, $message attr-dict"

    def execute(self, frame: Frame, condition: Array) -> None:
        if np.any(~condition & lanes.active(frame)):
            raise self.error(f"fails: {self.message}")


@cf.canonicalization(Assert)
def holds(op: Assert, build: Builder) -> tuple[()] | None:
    return () if known(op.condition) else None


@cf.canonicalization(Assert)
def on_sizes_alone(op: Assert, build: Builder) -> tuple[()] | None:
    return () if require_sizes(build, op.condition, op.message) else None


class Branching(Op):
    """Ends a block by going to one of its successors. Their arguments are its last operands, in order."""

    traits = frozenset({Terminator})
    result_count = 0

    def counts(self) -> Sequence[int]:
        """How many operands each successor gets."""
        raise NotImplementedError

    def passed(self, operands: Sequence[Any]) -> list[Sequence[Any]]:
        """The part of `operands` that each successor gets."""
        ends = np.cumsum([len(operands) - sum(self.counts()), *self.counts()])
        return [operands[start:end] for start, end in pairwise(ends)]

    def jump(self, position: int, operands: Sequence[Array]) -> Jump:
        return Jump(self.successors[position], self.passed(operands)[position])

    def verify(self) -> None:
        for values, block in zip(self.passed(self.operands), self.successors):
            check_passed(self, "passes", values, "the block takes", [value.type for value in block.arguments])

    def flows(self) -> Flows:
        return [(values, block.arguments) for values, block in zip(self.passed(self.operands), self.successors)]

    def targets(self, printer: Printer) -> list[str]:
        return list(map(printer.edge, self.successors, self.passed(self.operands)))


@cf.op("br")
class Branch(Branching):
    """Go to a block."""

    values = Operands()
    successor_count = 1

    def counts(self) -> Sequence[int]:
        return [len(self.values)]

    def evaluate(self, *values: Array) -> Jump:
        return self.jump(0, values)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = parser.edge(draft)
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str:
        return f" {self.targets(printer)[0]}{printer.attr_dict(self)}"


@cf.op("cond_br")
class CondBranch(Branching):
    """Go to the first block if the condition holds, and else to the second."""

    condition = Operand(BoolValue)
    true_values = Operands()
    false_values = Operands()
    successor_count = 2

    def counts(self) -> Sequence[int]:
        return [len(self.true_values), len(self.false_values)]

    def evaluate(self, condition: Array, *values: Array) -> Jump:
        return self.jump(0 if condition else 1, values)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        groups = [[parser.operand()]]
        for _ in range(2):
            parser.expect(",")
            groups.append(parser.edge(draft))
        draft.set_operands(*groups)
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str:
        return f" {', '.join([printer.value(self.condition), *self.targets(printer)])}{printer.attr_dict(self)}"


@cf.op("switch")
class Switch(Branching):
    """Go to the block whose case equals the selector, or else to the first."""

    selector = Operand(Constraint("an integer", lambda t: isinstance(t, IntegerType)))
    default_values = Operands()
    case_operands = Operands()
    case_values = OptionalAttr(ConstantAttr)
    case_counts = Attr(I32Array, "case_operand_segments")
    successor_count = None

    @property
    def cases(self) -> list[int]:
        return [] if self.case_values is None else [int(case) for case in self.case_values.array.flat]

    def counts(self) -> Sequence[int]:
        return [len(self.default_values), *self.case_counts]

    def verify(self) -> None:
        values, count = self.case_values, len(self.successors) - 1
        if (values.type.element, values.type.count) != (self.selector.type, count) if values else count:
            raise self.error(f"needs a default block, and a case of type {self.selector.type} for each other one")
        if len(self.case_counts) != count or min(self.counts()) < 0 or sum(self.counts()) != len(self.operands) - 1:
            raise self.error(f"has operands that {list(self.case_counts)} does not divide among its cases")
        super().verify()

    def evaluate(self, selector: Array, *values: Array) -> Jump:
        return self.jump(next((i for i, case in enumerate(self.cases, 1) if case == int(selector)), 0), values)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        selector = parser.operand()
        type, cases, groups = parse_type_of(parser, ":", selector), [], []
        if not isinstance(type, IntegerType):
            raise parser.error(f"cf.switch needs an integer, not {type}")
        parser.expect(",", "[", "default", ":")
        default = parser.edge(draft)
        while parser.accept(","):
            cases.append(parser.number(type).array)
            parser.expect(":")
            groups.append(parser.edge(draft))
        parser.expect("]")
        draft.set_operands([selector], default, [value for group in groups for value in group])
        values = Constant(cases, type.with_shape([len(cases)])) if cases else None
        draft.fields |= {"case_values": values, "case_counts": map(len, groups)}
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str:
        cases = ", ".join(f"{case}: {to}" for case, to in zip(["default", *self.cases], self.targets(printer)))
        return f" {printer.typed_values([self.selector])}, [{cases}]{printer.attr_dict(self, *self.schema.attrs)}"
