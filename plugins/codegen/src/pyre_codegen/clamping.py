"""Indices that are known only at run time, as expressions that stay in range."""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Affine, Builder, Op, Size, Value
from pyre.ir.sizes import at_most, is_symbolic, largest, limits, smallest, typical
from pyre_codegen.indexing import Extents, bounds, linearize
from pyre_codegen.kernel import Index
from pyre_std.dialects import scf
from pyre_std.dialects.mixed import known_size
from pyre_std.scalar import Scalar

_DEPTH = 8  # of the ops behind an index that are looked at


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
        expression, unknowns = self._terms(index, _DEPTH)
        low, high = bounds(expression, self._extents)
        ranges = [_interval(value, _DEPTH) for value in unknowns]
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


def interval(value: Value) -> tuple[int, int]:
    """Bounds on an integer, read as signed."""
    low, high = _interval(value, _DEPTH)
    return int(max(limits(low)[0], -(1 << 63))), int(min(limits(high)[1], (1 << 63) - 1))


def _interval(value: Value, depth: int) -> tuple[Size, Size]:
    whole = -(1 << value.type.bits - 1), (1 << value.type.bits - 1) - 1
    if (known := known_size(value)) is not None:
        found = known, known
    elif depth and isinstance(value.owner, Op):
        found = _result_interval(value.owner, depth - 1) or whole
    elif (
        depth and value.block and isinstance(loop := value.block.parent, scf.For) and not (value.index or loop.unsigned)
    ):
        found = _counter_interval(loop, depth - 1)
    else:
        found = whole
    # The sizes of tensors are far from the ends of 64 bits.
    checked = [bound for bound in found if value.type.bits < 64 or not is_symbolic(bound)]
    fits = all(at_most(whole[0], bound) and at_most(bound, whole[1]) for bound in checked)
    return found if fits and not at_most(found[1] + 1, found[0]) else whole


def _counter_interval(loop: scf.For, depth: int) -> tuple[Size, Size]:
    (low, latest), (_, stop), (step, longest) = (_interval(value, depth) for value in loop.operands[:3])
    is_regular = low == latest and step == longest and not is_symbolic(low, stop, step) and step > 0
    return low, stop - 1 - ((stop - 1 - low) % step if is_regular else 0)


def _result_interval(op: Op, depth: int) -> tuple[Size, Size] | None:
    name = op.name.removeprefix("arith.")
    if name in ("index_cast", "extsi", "trunci"):
        return _interval(op.operands[0], depth)
    if name in ("index_castui", "extui"):
        low, high = _interval(op.operands[0], depth)
        return (low, high) if at_most(0, low) else (0, (1 << op.operands[0].type.bits) - 1)
    if name not in ("maxsi", "minsi", "addi", "subi", "minui", "andi"):
        return None
    (a, b), (c, d) = (_interval(operand, depth) for operand in op.operands)
    if name in ("addi", "subi"):
        if is_symbolic(a, b, c, d) and max(abs(typical(bound)) for bound in (a, b, c, d)) >> 61:
            return None  # it may overflow
        return (a + c, b + d) if name == "addi" else (a - d, b - c)
    if name in ("minui", "andi"):
        caps = [high for low, high in ((a, b), (c, d)) if at_most(0, low)]
        return (0, min(caps, key=typical)) if caps else None
    # Either operand's bound will do for the side on which the result passes both.
    return (max(a, c, key=typical), largest(b, d)) if name == "maxsi" else (smallest(a, c), min(b, d, key=typical))
