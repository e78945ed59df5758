"""Indices that are known only at run time, as expressions that stay in range."""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Affine, Builder, Size, Value
from pyre.ir.sizes import at_most, largest, smallest
from pyre_codegen.analysis.intervals import DEPTH, size_interval
from pyre_codegen.kernel import Index
from pyre_codegen.kernel.indexing import Extents, bounds, linearize
from pyre_std.dialects.size import known_size
from pyre_std.scalar import Scalar


class Indexer:
    """Makes expressions over dimensions with these `extents`, and adds to `symbols` the values that they need."""

    def __init__(self, build: Builder, extents: Extents, symbols: list[Value]) -> None:
        self._build, self._extents, self._symbols = build, extents, symbols

    def offset(self, indices: Sequence[Value], shape: Extents) -> Affine:
        clamped = [self.clamped(index, 0, size - 1) for index, size in zip(indices, shape)]
        return linearize(clamped, shape, self._extents)

    def clamped(self, index: Value, least: Size, most: Size) -> Affine:
        if least == most:
            return Affine(least)
        expression, unknowns = self._terms(index, DEPTH)
        low, high = bounds(expression, self._extents)
        ranges = [size_interval(value) for value in unknowns]
        if at_most(least, low + sum(r[0] for r in ranges)) and at_most(high + sum(r[1] for r in ranges), most):
            if all(at_most(0, r[0]) for r in ranges):
                return sum(map(self._symbol, unknowns), expression)
        elif not unknowns and low == high:
            return Affine(smallest(largest(low, least), most))
        return self._symbol(Scalar(self._build, index).clamp(least, most).value)

    def _terms(self, index: Value, depth: int) -> tuple[Affine, list[Value]]:
        """`index` as an expression plus some values. What varies with the dimensions can then be vectorized."""
        if (known := known_size(index)) is not None:
            return Affine(known), []
        if (op := index.producer(Index)) and not op.symbols:
            return op.offset, []
        if depth and (add := index.made_by("arith.addi")):
            (a, left), (b, right) = (self._terms(operand, depth - 1) for operand in add.operands)
            return a + b, left + right
        if depth and (subtract := index.made_by("arith.subi")):
            (a, left), (b, right) = (self._terms(operand, depth - 1) for operand in subtract.operands)
            if b.terms and not right:
                return a - b, left
        return Affine(), [index]

    def _symbol(self, value: Value) -> Affine:
        self._symbols.append(value)
        return Affine.symbol(len(self._symbols) - 1)
