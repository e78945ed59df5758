"""The part of the shape dialect that exporters use: shapes as tensors of indices, and constraints on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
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
    Size,
    String,
    Terminator,
    Type,
    Value,
    i1,
    index,
    sizes,
    tensor,
)
from pyre.text import Draft, Parser, Printer
from pyre_std.dialects import arith, size
from pyre_std.dialects.checks import BoolValue, Check, Flows, IndexValue, broadcast_conditions, check_passed
from pyre_std.dialects.mixed import require_sizes
from pyre_std.dialects.scf.canonicalize import splice
from pyre_std.dialects.syntax import parse_arrow_types, print_arrow_types, terminated


class WitnessType(Type):
    """Proof that a constraint was checked."""

    def __str__(self) -> str:
        return "!shape.witness"

    @cached_property
    def dtype(self) -> np.dtype[Any]:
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


Shapes = Sequence[list[Size]]
Rule = Callable[[Shapes], list[Size]]  # the conditions, each 1 or 0, that the shapes must all meet


def _columns(shapes: Shapes) -> list[tuple[Size, ...]]:
    rank = max(map(len, shapes))
    return list(zip(*([1] * (rank - len(each)) + each for each in shapes)))


def _broadcastable(shapes: Shapes) -> list[Size]:
    return [condition for column in _columns(shapes) for condition in broadcast_conditions(column)]


def _equal(shapes: Shapes) -> list[Size]:
    gaps = [m - n for each in shapes for m, n in zip([len(each), *each], [len(shapes[0]), *shapes[0]])]
    return [sizes.zero(gap) for gap in gaps]


class OnShapes(Op):
    """A function of shapes. It fails if they break its `rule`."""

    shapes = Operands(Extents)
    function: ClassVar[Callable[[Shapes], Any]]
    gives: ClassVar[Type | None]  # None for a shape
    rule: ClassVar[Rule | None] = None

    @property
    def complaint(self) -> str:
        return "differ" if type(self).rule is _equal else "do not broadcast"

    def conditions(self, shapes: Shapes) -> list[Size]:
        rule = type(self).rule
        return rule(shapes) if rule else []

    def infer(self, *shapes: Type) -> Type:
        if not shapes or (self.gives is index and len(shapes) > 1):
            raise self.error(f"cannot take {len(shapes)} shapes")
        ranks = [type.shape[0] for type in shapes]
        return self.gives or tensor([None if None in ranks else sizes.largest(*(n or 0 for n in ranks))], index)

    def evaluate(self, *arrays: Array) -> Array:
        shapes = [array.tolist() for array in arrays]
        if not all(self.conditions(shapes)):
            raise self.error(f"fails: the shapes {' and '.join(map(str, shapes))} {self.complaint}")
        wrapped = np.array(type(self).function(shapes), object) % (1 << 64)
        return np.array(wrapped, np.uint64).astype(self.result.type.dtype)


class Constraining(Check, OnShapes):
    """A witness that shapes obey a rule. It fails if they do not, whether or not the witness is used."""

    def fold(self, *arrays: Array | None) -> Array | None:
        shapes = [array.tolist() for array in arrays if array is not None]
        return np.array(True) if len(shapes) == len(arrays) and all(self.conditions(shapes)) else None


FUNCTIONS: list[tuple[str, Type | None, Callable[[Shapes], Any], Rule | None]] = [
    ("broadcast", None, lambda shapes: [sizes.broadcast(*column) for column in _columns(shapes)], _broadcastable),
    ("any", None, lambda shapes: shapes[0], None),
    ("to_extent_tensor", None, lambda shapes: shapes[0], None),
    ("rank", index, lambda shapes: len(shapes[0]), None),
    ("num_elements", index, lambda shapes: math.prod(shapes[0]), None),
    ("shape_eq", i1, lambda shapes: math.prod(_equal(shapes)), None),
    ("is_broadcastable", i1, lambda shapes: math.prod(_broadcastable(shapes)), None),
]
_SYNTAX = "$shapes attr-dict : type($shapes)"
for name, gives, function, rule in FUNCTIONS:
    syntax = _SYNTAX if gives is i1 else f"{_SYNTAX} -> type($result)"
    shape.define(name, OnShapes, Pure, gives=gives, function=function, rule=rule, syntax=syntax)
for name, rule in [("cstr_broadcastable", _broadcastable), ("cstr_eq", _equal)]:
    shape.define(name, Constraining, gives=witness, function=lambda shapes: 1, rule=rule, syntax=_SYNTAX)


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


@shape.canonicalization(*(kind for kind in shape.ops.values() if issubclass(kind, OnShapes)))
def on_symbolic_sizes(op: OnShapes, build: Builder) -> Value | None:
    shapes = [array.tolist() for array in map(size.known_sizes, op.shapes) if array is not None]
    shown = [n for each in shapes for n in each]
    if len(shapes) < len(op.shapes) or not sizes.is_symbolic(*shown) or not op.result.type.static:
        return None
    places = (f"{{{i}}}" for i in range(len(shown)))
    listed = " and ".join(f"[{', '.join(next(places) for _ in each)}]" for each in shapes)
    for condition in op.conditions(shapes):
        if condition != 1:
            build.op(size.Require, condition=condition, message=f"the shapes {listed} {op.complaint}", shown=shown)
    if op.gives is witness:
        return build(ConstWitness, passing=True)
    return build(size.SizeValue, values=np.array(type(op).function(shapes), object).flat, type=op.result.type)


@shape.canonicalization(Require)
def on_sizes_alone(op: Require, build: Builder) -> Value | None:
    return build(ConstWitness, passing=True) if require_sizes(build, op.condition, op.message) else None
