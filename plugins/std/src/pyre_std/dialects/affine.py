"""The part of the affine dialect that computes indices."""

from __future__ import annotations

from functools import reduce
from typing import Any, ClassVar

import numpy as np

from pyre.diagnostics import plural
from pyre.ir import (
    Affine,
    Array,
    Attr,
    Builder,
    Dialect,
    Elementwise,
    MapAttr,
    Module,
    Op,
    Operands,
    Patterns,
    Pure,
    Type,
    Value,
    Variable,
    index,
)
from pyre.ir.sizes import is_symbolic
from pyre.passes import rewrite
from pyre.text import Draft, Parser, Printer
from pyre_std.dialects.arith import arith
from pyre_std.dialects.checks import IndexValue
from pyre_std.dialects.size import known_size
from pyre_std.scalar import Scalar

affine = Dialect("affine")
affine.materialize = arith.materialize
to_arith = Patterns()


class MapOp(Op):
    """The value of an affine map at its operands; for `min` and `max`, the least or greatest of its results."""

    inputs = Operands(IndexValue)
    map = Attr(MapAttr)
    extreme: ClassVar[str] = ""  # the function that numpy and Scalar both have

    def verify(self) -> None:
        if len(self.inputs) != self.map.dims + self.map.symbols:
            raise self.error(f"has {plural(len(self.inputs), 'operand')} for {self.map}")
        if not self.map.results or (len(self.map.results) > 1 and not self.extreme):
            raise self.error(f"cannot have a map with {len(self.map.results)} results")

    def infer(self, *inputs: Type) -> Type:
        return index

    def evaluate(self, *inputs: Array) -> Array:
        try:
            results = [np.asarray(x, np.int64) for x in self.map(inputs[: self.map.dims], inputs[self.map.dims :])]
        except OverflowError:
            raise self.error(f"has a number that does not fit in an index: {self.map}") from None
        return reduce(getattr(np, self.extreme), results) if self.extreme else results[0]

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.attrs["map"] = parser.attribute()
        draft.operands = parser.delimited("(", parser.operand, ")")
        draft.operands += parser.delimited("[", parser.operand, "]") if parser.at("[") else []
        parser.attr_dict(draft)
        draft.types = [index]

    def print(self, printer: Printer) -> str:
        dims, symbols = printer.values(self.inputs[: self.map.dims]), printer.values(self.inputs[self.map.dims :])
        return f" {self.map}({dims}){symbols and f'[{symbols}]'}{printer.attr_dict(self, 'map')}"


for mnemonic, extreme in [("apply", ""), ("min", "minimum"), ("max", "maximum")]:
    affine.define(mnemonic, MapOp, Pure, Elementwise, extreme=extreme)


def expand(build: Builder, expression: Affine, dims: Any, symbols: Any = ()) -> Scalar:
    """Arithmetic that computes an affine expression of these Scalars."""
    parts = []
    for atom, factor in expression.terms.items():
        if isinstance(atom, Variable):
            value = (dims if atom.kind == "d" else symbols)[atom.position]
        else:
            value = _compound(atom.kind, expand(build, atom.lhs, dims, symbols), expand(build, atom.rhs, dims, symbols))
        parts.append(value if factor == 1 else value * factor)
    if expression.constant or not parts:
        parts.append(Scalar.constant(build, expression.constant, index))
    return reduce(Scalar.__add__, parts)


def _compound(kind: str, lhs: Scalar, rhs: Scalar) -> Scalar:
    if kind == "mod":
        return lhs - lhs // rhs * rhs  # never negative, unlike arith.remsi
    return lhs * rhs if kind == "*" else lhs // rhs if kind == "floordiv" else lhs.apply("arith.ceildivsi", rhs)


@to_arith(*affine.ops.values())
def expand_map(op: MapOp, build: Builder) -> Value:
    inputs = [Scalar(build, value) for value in op.inputs]
    results = [expand(build, result, inputs[: op.map.dims], inputs[op.map.dims :]) for result in op.map.results]
    return (reduce(getattr(Scalar, op.extreme), results) if op.extreme else results[0]).value


@affine.canonicalization(*affine.ops.values())
def expand_on_sizes(op: MapOp, build: Builder) -> Value | None:
    """arith has the rules for symbolic sizes."""
    sizes = [known_size(value) for value in op.inputs]
    return expand_map(op, build) if None not in sizes and is_symbolic(*sizes) else None


def lower_affine(module: Module) -> None:
    rewrite(module, to_arith)
