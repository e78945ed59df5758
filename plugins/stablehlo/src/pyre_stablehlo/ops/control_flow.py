"""Loops, branches, calls and tuples."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from pyre import Error
from pyre.interpreter import Frame
from pyre.ir import (
    I32,
    Array,
    Attr,
    Bodies,
    Body,
    CallLike,
    Constraint,
    DictionaryAttr,
    I64Array,
    NoFold,
    Operand,
    Operands,
    OptionalAttr,
    Pure,
    Region,
    String,
    Symbol,
    TensorType,
    TupleType,
    Type,
    Value,
    i1,
    i32,
    tensor,
)
from pyre.text import Draft, Parser, Printer
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import RETURN, HloOp
from pyre_stablehlo.ops.constraints import Tensor, exactly
from pyre_stablehlo.ops.regions import apply
from pyre_stablehlo.ops.transfers import token
from pyre_std.defining import Flows, parse_assignments, print_assignments, typed

_QUALIFIED_NAME = re.compile(r"[A-Za-z]\w*(\.[\w$]+)+", re.ASCII)


def _is_member(type: Type) -> bool:
    return all(map(_is_member, type.members)) if isinstance(type, TupleType) else AnyValue.accepts(type)


AnyValue = Constraint("a ranked tensor or a token", lambda type: Tensor.accepts(type) or type is token)
Member = Constraint("a ranked tensor, a token or a tuple of those", _is_member)


@stablehlo.op("while", Pure)
class While(HloOp):
    """Replace `inits` by what `body` returns, for as long as `cond` holds."""

    inits = Operands(AnyValue)
    cond = Body(RETURN)
    body = Body(RETURN)
    result_count = None

    def verify(self) -> None:
        self.check_region("condition", self.cond, self.operand_types, [tensor((), i1)])  # C1
        self.check_region("body", self.body, self.operand_types, self.operand_types)  # C2

    def infer(self, *inits: Type) -> list[Type]:
        return [_joined(pair) for pair in zip(inits, (value.type for value in self.body.yielded))]  # C3

    def flows(self) -> Flows:
        sources, targets = (self.inits, self.body.yielded), (self.cond.arguments, self.body.arguments, self.results)
        return [(source, target) for source in sources for target in targets]

    def execute(self, frame: Frame, *inits: Array) -> Sequence[Array]:
        values: Sequence[Array] = inits
        while frame.run(self.cond, values)[0]:
            values = frame.run(self.body, values)
        return values

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        names, draft.operands = parse_assignments(parser)
        draft.types = parser.types() if parser.accept(":") else []
        parser.check_types(draft.operands, draft.types)
        if parser.accept("attributes"):
            parser.attr_dict(draft)
        for keyword in ("cond", "do"):
            parser.expect(keyword)
            draft.regions.append(parser.region(typed(names, draft.types)))

    def print(self, printer: Printer) -> str | None:
        arguments = [[value.type for value in region.arguments] for region in self.regions]
        if not self.operand_types == self.result_types == arguments[0] == arguments[1]:
            return None
        for first, second in zip(self.cond.arguments, self.body.arguments):
            printer.share_name(first, second)
        pairs = print_assignments(printer, self.cond.arguments, self.inits)
        types = f" : {printer.types(self.inits)}" if self.inits else ""
        cond, body = (printer.region(region, arguments=False) for region in self.regions)
        return f"{pairs}{types}{printer.attr_dict(self, keyword=True)}\n{printer.indent}cond {cond} do {body}"


def _joined(types: Sequence[Type]) -> Type:
    """The most that is known of a value that has any of these compatible types."""
    first = types[0]
    if not isinstance(first, TensorType) or len(set(types)) == 1:
        return first
    return first.with_shape(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*(t.shape for t in types)))


class Branching(HloOp):
    """An op that runs one of its regions."""

    result_count = None

    def verify(self) -> None:
        if not self.regions:
            raise self.error("needs at least one branch")
        if len(self.regions[0].yielded) == len(self.results):
            types = self.result_types
        else:
            types = [value.type for value in self.regions[0].yielded]
        for i, region in enumerate(self.regions):
            self.check_region(f"branch {i}", region, [], types)
        if wrong := [type for type in types if not AnyValue.accepts(type)]:
            raise self.error(f"needs each result to be {AnyValue.description}, not {wrong[0]}")

    def infer(self, selector: Type) -> list[Type]:
        return [_joined([value.type for value in values]) for values in zip(*(r.yielded for r in self.regions))]

    def flows(self) -> Flows:
        return [(region.yielded, self.results) for region in self.regions]

    def chosen(self, selector: Array) -> Region:
        raise NotImplementedError

    def execute(self, frame: Frame, *operands: Array) -> list[Array]:
        return frame.run(self.chosen(*operands))


@stablehlo.op("if", Pure)
class If(Branching):
    """Run one of two regions."""

    pred = Operand(exactly(tensor((), i1)))
    on_true = Body(RETURN)
    on_false = Body(RETURN)

    def chosen(self, selector: Array) -> Region:
        return self.on_true if selector else self.on_false


@stablehlo.op("case", Pure)
class Case(Branching):
    """Run the branch at `index`, or the last if there is none there."""

    index = Operand(exactly(tensor((), i32)))
    branches = Bodies(RETURN)

    def chosen(self, selector: Array) -> Region:
        return self.branches[int(selector) if 0 <= selector < len(self.branches) else -1]


@stablehlo.op("map", Pure)
class Map(HloOp):
    """Apply a region to the elements at each position of the inputs."""

    inputs = Operands(Tensor)
    dimensions = Attr(I64Array)
    body = Body(RETURN)

    def verify(self) -> None:
        if not self.inputs:  # C2
            raise self.error("needs at least one input")
        if self.dimensions != (every := tuple(range(self.inputs[0].type.rank))):  # C3
            raise self.error(f"needs the dimensions {list(every)}, not {list(self.dimensions)}")
        scalars = [type.with_shape(()) for type in self.operand_types]
        self.check_region("computation", self.body, scalars, [self.declared.with_shape(())])  # C4

    def infer(self, *inputs: Type) -> TensorType:
        return self.like(self.body.yielded[0].type, self.common_shape(*inputs))  # C1

    def execute(self, frame: Frame, *inputs: Array) -> Array:
        self.check_sizes(inputs)
        return apply(frame, self.body, inputs)[0]


@stablehlo.op("composite")
class Composite(CallLike):
    """A named op that means what the function `decomposition` computes."""

    op_name = Attr(String, "name")
    callee = Attr(Symbol, "decomposition")
    composite_attributes = OptionalAttr(DictionaryAttr)
    version = Attr(I32, default=0)
    syntax = "$op_name $arguments attr-dict : signature"

    def verify(self) -> None:
        if not _QUALIFIED_NAME.fullmatch(self.op_name):  # C1
            raise self.error(f"needs a name such as 'library.op', not '{self.op_name}'")
        super().verify()  # C2-C4


@stablehlo.op("optimization_barrier", Pure, NoFold)
class OptimizationBarrier(HloOp):
    """Its operands. No canonicalization looks through it."""

    values = Operands(AnyValue)
    result_count = None

    def infer(self, *values: Type) -> Sequence[Type]:
        return values  # C1

    def execute(self, frame: Frame, *values: Array) -> Sequence[Array]:
        return values

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        parser.attr_dict(draft)
        if parser.accept("("):
            parser.expect(")")
        else:
            draft.operands = parser.typed_operands()

    def print(self, printer: Printer) -> str | None:
        if self.operand_types != self.result_types:
            return None
        return f"{printer.attr_dict(self)} {printer.typed_values(self.values) or '()'}"


@stablehlo.op("tuple", Pure)
class Tuple(HloOp):
    """Several values as one."""

    members = Operands(Member)

    def infer(self, *members: Type) -> TupleType:
        return TupleType(members)  # C1

    def execute(self, frame: Frame, *members: Array) -> tuple[Array, ...]:
        return members

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = parser.operands()
        parser.attr_dict(draft)
        parser.expect(":")
        if not isinstance(type := parser.type(), TupleType):
            raise Error(f"expected a tuple type, not {type}")
        parser.check_types(draft.operands, type.members)
        draft.types = [type]

    def print(self, printer: Printer) -> str | None:
        if self.result.type is not self.infer(*self.operand_types):
            return None
        return f" {printer.values(self.members)}{printer.attr_dict(self)} : {self.result.type}"


@stablehlo.op("get_tuple_element", Pure)
class GetTupleElement(HloOp):
    """One member of a tuple."""

    operand = Operand(Constraint("a tuple", lambda type: isinstance(type, TupleType)))
    index = Attr(I32)
    syntax = "$operand[$index] attr-dict : signature"

    def infer(self, operand: TupleType) -> Type:
        if not 0 <= self.index < len(operand.members):  # C1
            raise self.error(f"cannot take member {self.index} of {operand}")
        return operand.members[self.index]  # C2

    def execute(self, frame: Frame, *operands: Any) -> Array:
        return operands[0][self.index]

    def fold(self, operand: None) -> Value | None:
        made = self.operand.producer(Tuple)
        return made.members[self.index] if made else None
