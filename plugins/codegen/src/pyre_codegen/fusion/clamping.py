"""Indices that are known only at run time, as expressions that stay in range."""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Affine, Builder, Op, Value
from pyre_codegen.indexing import Extents, bounds, linearize
from pyre_codegen.kernel import Index
from pyre_std.scalar import Scalar

_DEPTH = 8  # of the ops behind an index that are looked at


class Indexer:
    """Makes expressions over dimensions with these `extents`, and adds to `symbols` the values that they need."""

    def __init__(self, build: Builder, extents: Extents, symbols: list[Value]) -> None:
        self._build, self._extents, self._symbols = build, extents, symbols

    def offset(self, indices: Sequence[Value], shape: Extents) -> Affine:
        clamped = [self.clamped(index, 0, size - 1) for index, size in zip(indices, shape)]
        return linearize(clamped, shape, self._extents)

    def clamped(self, index: Value, least: int, most: int) -> Affine:
        if least == most:
            return Affine(least)
        expression, unknowns = self._terms(index, _DEPTH)
        low, high = bounds(expression, self._extents)
        ranges = [interval(value) for value in unknowns]
        if low + sum(r[0] for r in ranges) >= least and high + sum(r[1] for r in ranges) <= most:
            if all(r[0] >= 0 for r in ranges):
                return sum(map(self._symbol, unknowns), expression)
        elif not unknowns and low == high:
            return Affine(min(max(low, least), most))
        return self._symbol(Scalar(self._build, index).clamp(least, most).value)

    def _terms(self, index: Value, depth: int) -> tuple[Affine, list[Value]]:
        """`index` as an expression plus some values. What varies with the dimensions can then be vectorized."""
        if (known := index.constant) is not None:
            return Affine(int(known)), []
        if (op := index.producer(Index)) and not op.symbols:
            return op.offset, []
        if depth and (add := index.made_by("arith.addi")):
            (a, left), (b, right) = (self._terms(operand, depth - 1) for operand in add.operands)
            return a + b, left + right
        return Affine(), [index]

    def _symbol(self, value: Value) -> Affine:
        self._symbols.append(value)
        return Affine.symbol(len(self._symbols) - 1)


def interval(value: Value, depth: int = _DEPTH) -> tuple[int, int]:
    """Bounds on an integer, read as signed."""
    whole = -(1 << value.type.bits - 1), (1 << value.type.bits - 1) - 1
    if (known := value.constant) is not None:
        found = int(known), int(known)
    elif depth and isinstance(value.owner, Op):
        found = _result_interval(value.owner, depth - 1) or whole
    else:
        found = whole
    return found if whole[0] <= found[0] <= found[1] <= whole[1] else whole


def _result_interval(op: Op, depth: int) -> tuple[int, int] | None:
    name = op.name.removeprefix("arith.")
    if name in ("index_cast", "extsi", "trunci"):
        return interval(op.operands[0], depth)
    if name in ("index_castui", "extui"):
        low, high = interval(op.operands[0], depth)
        return (low, high) if low >= 0 else (0, (1 << op.operands[0].type.bits) - 1)
    if name in ("maxsi", "minsi", "addi", "subi", "minui", "andi"):
        (a, b), (c, d) = (interval(operand, depth) for operand in op.operands)
        if name == "subi":
            return a - d, b - c
        if name in ("minui", "andi"):
            caps = [high for low, high in ((a, b), (c, d)) if low >= 0]
            return (0, min(caps)) if caps else None
        return {"maxsi": (max(a, c), max(b, d)), "minsi": (min(a, c), min(b, d)), "addi": (a + c, b + d)}[name]
    return None
