"""The part of the shape dialect that exporters use: shapes as tensors of indices, and constraints on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import (
    I64,
    AnyTensor,
    Array,
    ArrayOf,
    Attr,
    Attribute,
    Body,
    Bool,
    Builder,
    Constant,
    ConstantLike,
    Constraint,
    Dialect,
    Op,
    Operand,
    Operands,
    Pure,
    RankedTensor,
    String,
    Terminator,
    Type,
    Value,
    i1,
    index,
    tensor,
)
from pyre.text import Draft, Parser, Printer
from pyre_std.dialects import arith
from pyre_std.dialects.scf.canonicalize import splice
from pyre_std.dialects.support import BoolValue, Check, Flows, IndexValue, check_passed
from pyre_std.dialects.syntax import parse_arrow_types, print_arrow_types, terminated


class WitnessType(Type):
    """Proof that a constraint was checked."""

    def __str__(self) -> str:
        return "!shape.witness"

    def _dtype(self) -> np.dtype[Any]:
        return np.dtype(bool)


witness = WitnessType()
Witness = Constraint("a witness", lambda t: t is witness)
Extents = Constraint("a vector of indices", lambda t: RankedTensor.accepts(t) and t.rank == 1 and t.element is index)


def _materialize(build: Builder, constant: Constant) -> Value:
    if constant.type is witness:
        return build(ConstWitness, passing=constant.item())
    return arith.constant(build, constant.array, constant.type)


shape = Dialect("shape")
shape.types["witness"] = lambda parser: witness
shape.materialize = _materialize


class _IndexElements(ArrayOf[int]):
    def encode(self, value: tuple[int, ...]) -> Attribute:
        return Constant(value, tensor([len(value)], index))


@shape.op("const_shape", Pure, ConstantLike)
class ConstShape(Op):
    """A shape that is known."""

    sizes = Attr(_IndexElements(I64, index), "shape")
    syntax = "attr-dict $sizes : type($result)"

    def infer(self) -> Type:
        return tensor([len(self.sizes)], index)

    def evaluate(self) -> Array:
        return np.array(self.sizes, np.int64)


@shape.op("shape_of", Pure)
class ShapeOf(Op):
    """The shape of a tensor."""

    source = Operand(AnyTensor)
    syntax = "$source attr-dict : type($source) -> type($result)"

    def infer(self, source: Type) -> Type:
        return tensor([source.rank if source.ranked else None], index)

    def evaluate(self, source: Array) -> Array:
        return np.array(source.shape, np.int64)

    def fold(self, source: Array | None) -> Array | None:
        return np.array(self.source.type.sizes, np.int64) if self.source.type.static else None


@shape.op("get_extent", Pure)
class GetExtent(Op):
    """One size of a shape."""

    source = Operand(Extents)
    axis = Operand(IndexValue)
    syntax = "$source, $axis attr-dict : type($source), type($axis) -> type($result)"

    def infer(self, source: Type, axis: Type) -> Type:
        return index

    def evaluate(self, source: Array, axis: Array) -> Array:
        if not 0 <= axis < len(source):
            raise self.error(f"asks for dimension {axis} of the shape {source.tolist()}")
        return source[axis]


def _broadcast(shapes: Sequence[list[int]]) -> list[int] | None:
    rank = max(map(len, shapes))
    columns = [set(column) - {1} for column in zip(*([1] * (rank - len(sizes)) + sizes for sizes in shapes))]
    return None if any(len(column) > 1 for column in columns) else [min(column, default=1) for column in columns]


def _equal(shapes: Sequence[list[int]]) -> bool:
    return all(sizes == shapes[0] for sizes in shapes)


class OnShapes(Op):
    """A function of shapes. It fails if `function` gives None."""

    shapes = Operands(Extents)
    function: ClassVar[Callable[[Sequence[list[int]]], Any]]
    gives: ClassVar[Type | None]  # None for a shape
    complaint: ClassVar[str] = "do not broadcast"

    def infer(self, *shapes: Type) -> Type:
        if not shapes or (self.gives is index and len(shapes) > 1):
            raise self.error(f"cannot take {len(shapes)} shapes")
        ranks = [type.shape[0] for type in shapes]
        return self.gives or tensor([None if None in ranks else max(rank or 0 for rank in ranks)], index)

    def evaluate(self, *shapes: Array) -> Array:
        sizes = [array.tolist() for array in shapes]
        if (result := type(self).function(sizes)) is None:
            raise self.error(f"fails: the shapes {' and '.join(map(str, sizes))} {self.complaint}")
        return np.array(result, self.result.type.dtype)


class Constraining(Check, OnShapes):
    """A witness that shapes obey a rule. It fails if they do not, whether or not the witness is used."""

    def fold(self, *shapes: Array | None) -> Array | None:
        sizes = [array.tolist() for array in shapes if array is not None]
        return np.array(True) if len(sizes) == len(shapes) and type(self).function(sizes) else None


FUNCTIONS: list[tuple[str, Type | None, Callable[[Sequence[list[int]]], Any]]] = [
    ("broadcast", None, _broadcast),
    ("any", None, lambda shapes: shapes[0]),
    ("to_extent_tensor", None, lambda shapes: shapes[0]),
    ("rank", index, lambda shapes: len(shapes[0])),
    ("num_elements", index, lambda shapes: np.uint64(math.prod(shapes[0]) % (1 << 64)).astype(np.int64)),
    ("shape_eq", i1, _equal),
    ("is_broadcastable", i1, lambda shapes: _broadcast(shapes) is not None),
]
CONSTRAINTS: list[tuple[str, Callable[[Sequence[list[int]]], Any], str]] = [
    ("cstr_broadcastable", lambda shapes: _broadcast(shapes) is not None or None, "do not broadcast"),
    ("cstr_eq", lambda shapes: _equal(shapes) or None, "differ"),
]
_SYNTAX = "$shapes attr-dict : type($shapes)"
for name, gives, function in FUNCTIONS:
    syntax = _SYNTAX if gives is i1 else f"{_SYNTAX} -> type($result)"
    shape.define(name, OnShapes, Pure, gives=gives, function=function, syntax=syntax)
for name, function, complaint in CONSTRAINTS:
    shape.define(name, Constraining, gives=witness, function=function, syntax=_SYNTAX, complaint=complaint)


class Witnessing(Op):
    def infer(self, *operands: Type) -> Type:
        return witness


@shape.op("const_witness", Pure, ConstantLike)
class ConstWitness(Witnessing):
    """A constraint whose outcome is known."""

    passing = Attr(Bool)
    syntax = "$passing attr-dict"

    def evaluate(self) -> Array:
        return np.array(self.passing)


@shape.op("cstr_require")
class Require(Check, Witnessing):
    """A witness that a condition holds."""

    condition = Operand(BoolValue)
    message = Attr(String, "msg")
    syntax = "$condition, $message attr-dict"

    def evaluate(self, condition: Array) -> Array:
        if not condition:
            raise self.error(f"fails: {self.message}")
        return condition

    def fold(self, condition: Array | None) -> Array | None:
        return condition or None


@shape.op("assuming_all", Pure)
class AssumingAll(Witnessing):
    """One witness for several."""

    witnesses = Operands(Witness)
    syntax = "$witnesses attr-dict"

    def verify(self) -> None:
        if not self.witnesses:  # its text would take the next op's result for one
            raise self.error("needs at least 1 witness")

    def evaluate(self, *witnesses: Array) -> Array:
        return np.array(all(witnesses))


@shape.op("assuming", Pure)
class Assuming(Op):
    """Run a region that relies on a constraint."""

    proof = Operand(Witness)
    body = Body("shape.assuming_yield")
    result_count = None

    def verify(self) -> None:
        check_passed(self, "has a body that takes", self.body.arguments, "passes it", [])
        check_passed(self, "yields", self.body.yielded, "has the results", self.result_types)

    def flows(self) -> Flows:
        return [(self.body.yielded, self.results)]

    def execute(self, frame: Frame, proof: Array) -> list[Array]:
        if not proof:
            raise self.error("relies on a constraint that does not hold")
        return frame.run(self.body)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = [parser.operand()]
        parse_arrow_types(parser, draft)
        draft.regions.append(terminated(parser.region(()), AssumingYield.name))
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str:
        body = printer.region(self.body, terminator=bool(self.results))
        return f" {printer.value(self.proof)}{print_arrow_types(printer, self)} {body}{printer.attr_dict(self)}"


@shape.op("assuming_yield", Pure, Terminator)
class AssumingYield(Op):
    """End the region of `shape.assuming` with its results."""

    values = Operands()
    result_count = 0
    syntax = "attr-dict {{ $values : type($values) }}"

    def verify(self) -> None:
        if not isinstance(self.parent, Assuming):
            raise self.error("must stand directly in shape.assuming")


@shape.canonicalization(Assuming)
def proven(op: Assuming, build: Builder) -> list[Value] | None:
    return splice(build, op.body) if op.proof.constant else None
