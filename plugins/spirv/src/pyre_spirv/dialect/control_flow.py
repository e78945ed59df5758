"""Branches, and the selections and loops that give them structure."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import (
    I32,
    Attr,
    Attribute,
    Block,
    Body,
    Constant,
    I32Array,
    ListOf,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    Terminator,
    Value,
    VectorType,
)
from pyre.text import Draft, Parser, Printer
from pyre_spirv.dialect.base import Enum, has_foreign_attributes, spirv
from pyre_spirv.dialect.constants import DataKind, simple_data
from pyre_spirv.dialect.types import AnySpirv, Bool, Integer, signless

Edge = tuple[Block, Sequence[Value]]


class Branching(Op):
    """A terminator that goes on to other blocks."""

    result_count = 0
    traits = frozenset({Terminator})

    @property
    def edges(self) -> list[Edge]:
        """Each successor, with the values for its arguments."""
        return list(zip(self.successors, self.schema.groups(self)[-len(self.successors) :]))

    def verify(self) -> None:
        for block, values in self.edges:
            given, taken = ([value.type for value in group] for group in (values, block.arguments))
            if given != taken:
                raise self.error(f"passes {given} to a block that takes {taken}")


@spirv.op("Branch")
class Branch(Branching):
    """Go to a block."""

    passed = Operands(AnySpirv)
    successor_count = 1

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = parser.edge(draft)
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str:
        return f" {printer.edge(*self.edges[0])}{printer.attr_dict(self)}"


@spirv.op("BranchConditional")
class BranchConditional(Branching):
    """Go to the first block if the condition holds, and else to the second."""

    condition = Operand(Bool)
    if_true = Operands(AnySpirv)
    if_false = Operands(AnySpirv)
    branch_weights = OptionalAttr(ListOf(I32))
    successor_count = 2

    def verify(self) -> None:
        super().verify()
        if self.branch_weights is not None and (len(self.branch_weights) != 2 or not any(self.branch_weights)):
            raise self.error(f"needs two weights that are not both 0, but has {list(self.branch_weights)}")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        groups = [[parser.operand()]]
        if parser.at("["):
            draft.fields["branch_weights"] = parser.delimited("[", parser.integer, "]")
        for _ in range(2):
            parser.expect(",")
            groups.append(parser.edge(draft))
        draft.set_operands(*groups)

    def print(self, printer: Printer) -> str | None:
        if has_foreign_attributes(self):
            return None
        weights = f" {list(self.branch_weights)}" if self.branch_weights else ""
        return f" {printer.value(self.condition)}{weights}, {', '.join(printer.edge(*e) for e in self.edges)}"


class _Cases(DataKind[Constant]):
    description = "a vector of integers"

    def decode(self, attribute: Attribute) -> Constant:
        if not isinstance(attribute, Constant) or attribute.type.rank != 1 or not attribute.type.is_integer:
            raise self.mismatch()
        return attribute


@spirv.op("Switch")
class Switch(Branching):
    """Go to the block of the literal that equals the selector, or else to the first block."""

    selector = Operand(Integer)
    by_default = Operands(AnySpirv)
    by_case = Operands(AnySpirv)
    literals = OptionalAttr(_Cases())
    case_lengths = Attr(I32Array, "case_operand_segments")
    successor_count = None

    @property
    def cases(self) -> list[int]:
        return self.literals.array.tolist() if self.literals else []

    @property
    def edges(self) -> list[Edge]:
        groups = [self.by_case[start:stop] for start, stop in pairwise([0, *accumulate(self.case_lengths)])]
        return list(zip(self.successors, [self.by_default, *groups]))

    def verify(self) -> None:
        count = self.literals.type.count if self.literals else 0
        if {len(self.successors) - 1, len(self.case_lengths)} != {count} or sum(self.case_lengths) != len(self.by_case):
            raise self.error(f"needs a block and its operands for the default and for each of {count} literals")
        if len(set(self.cases)) != count or (self.literals and self.literals.type.element is not self.selector.type):
            raise self.error(f"needs distinct literals of type {self.selector.type}, but has {self.cases}")
        super().verify()

    @staticmethod
    def fields(selector: Value, cases: Sequence[int], groups: Sequence[Sequence[Value]]) -> dict[str, Any]:
        """The attributes for these literals, which may be written signed or not, and their blocks' operands."""
        type = selector.type
        bits = np.array([case % (1 << 64) for case in cases], np.uint64).astype(type.dtype)
        literals = simple_data(bits, VectorType(len(cases), type)) if cases else None
        return {"literals": literals, "case_lengths": [len(group) for group in groups]}

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        selector, cases, groups = parser.operand(), [], []
        parser.expect(":")
        parser.check_types([selector], [parser.type()])
        if not Integer.accepts(selector.type):
            raise Error(f"needs an integer to select by, not {selector.type}")
        parser.expect(",", "[", "default", ":")
        default = parser.edge(draft)
        while parser.accept(","):
            cases.append(parser.number(signless(selector.type)).item())
            parser.expect(":")
            groups.append(parser.edge(draft))
        parser.expect("]")
        parser.attr_dict(draft)
        draft.fields |= cls.fields(selector, cases, groups)
        draft.set_operands([selector], default, [value for group in groups for value in group])

    def print(self, printer: Printer) -> str:
        labels, rest = ["default", *self.cases], printer.attr_dict(self, *self.schema.attrs)
        rows = ",\n".join(f"{printer.indent}  {k}: {printer.edge(*e)}" for k, e in zip(labels, self.edges))
        return f" {printer.typed_values([self.selector])}, [\n{rows}\n{printer.indent}]{rest}"


@spirv.op("mlir.merge", Terminator)
class Merge(Op):
    """End a selection or a loop, and give its results."""

    values = Operands(AnySpirv)
    result_count = 0
    syntax = "attr-dict {{ $values : type($values) }}"

    def verify(self) -> None:
        parent = self.parent
        if not isinstance(parent, Construct) or parent.body.blocks[-1] is not self.block:
            raise self.error("can only end the last block of a selection or a loop")


class Construct(Op):
    """Blocks that are entered at the first, and left at the last, which holds only a spirv.mlir.merge."""

    body = Body(optional=True)
    control: Attr[str]
    result_count = None

    def verify(self) -> None:
        blocks = self.body.blocks
        if blocks and (len(blocks) < 2 or blocks[0].arguments or not isinstance(blocks[-1].first, Merge)):
            raise self.error("needs a first block without arguments, and a last that holds only a spirv.mlir.merge")
        yielded = [value.type for value in self.body.yielded] if blocks else []
        if yielded != self.result_types:
            raise self.error(f"has the results {self.result_types}, but merges {yielded}")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.fields["control"] = "None"
        if parser.accept("control"):
            parser.expect("(")
            draft.fields["control"] = next(iter(cls.schema.attrs.values())).kind.parse(parser)
            parser.expect(")")
        draft.types = parser.types() if parser.accept("->") else []
        draft.regions.append(parser.region())

    def print(self, printer: Printer) -> str | None:
        if has_foreign_attributes(self):
            return None
        control = f" control({self.control})" if self.control != "None" else ""
        results = f" -> {printer.types(self.results)}" if self.results else ""
        return f"{control}{results} {printer.region(self.body)}"


_SelectionControl = Enum("SelectionControl", "{}")


@spirv.op("mlir.selection")
class Selection(Construct):
    """The first block branches on a condition or a selector, and the paths join at the last."""

    control = Attr(_SelectionControl, "selection_control")


@spirv.op("mlir.loop")
class Loop(Construct):
    """The first block goes to the second, the header. Only the last but one, the continue block, goes back there."""

    control = Attr(Enum("LoopControl", "{}"), "loop_control")

    def verify(self) -> None:
        super().verify()
        if not (blocks := self.body.blocks):
            return
        if len(blocks) < 4 or not isinstance(blocks[0].terminator, Branch):
            raise self.error("needs a block that enters it, a header, a continue block and a merge block")
        sources = [block for block in blocks if blocks[1] in block.terminator.successors]
        if sources != [blocks[0], blocks[-2]]:
            raise self.error("needs its first block and its continue block, and no other, to branch to its header")


@spirv.op("mlir.selection_merge")
class SelectionMerge(Op):
    """Makes the branch after it a selection whose paths join at the block named here.

    It is for a selection with a `break` or a `continue` in it, which cannot leave a region. MLIR lacks it.
    """

    control = Attr(_SelectionControl, "selection_control", default="None")
    result_count, successor_count = 0, 1

    def verify(self) -> None:
        if not isinstance(self.next, BranchConditional | Switch):
            raise self.error("must come right before a spirv.BranchConditional or a spirv.Switch")
        if not self.block or self.successors[0].region is not self.block.region:
            raise self.error("must name a block of its own region")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.successors = [parser.successor()]
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str:
        return f" {printer.successor(self.successors[0])}{printer.attr_dict(self)}"
