"""Sizes that an exporter converts to floats, scales, rounds and converts back.

Only steps that floats make without rounding are followed, so the outcome is the same for any size below 2**24 or so.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from pyre.ir import Array, Op, Size, Value
from pyre.ir.sizes import Undecided, ceiling, floor, largest, quotient, smallest
from pyre_std.dialects.size import known_sizes
from pyre_std.refining import SMALL, divide

MOVING = {f"stablehlo.{name}" for name in ("reshape", "broadcast_in_dim", "concatenate", "slice", "reverse")}
_UNIT = 256  # a float is held as so many times its value
_DEEPEST = 10


def truncated(x: Value) -> Array | None:
    """The integers that these floats convert to, if they follow from sizes."""
    try:
        return _rounded(x, divide, _DEEPEST)
    except Undecided:
        return None


def _unknown() -> Undecided:
    return Undecided("does not follow from sizes")


def _each(function: Callable[..., Size], *arrays: Array | int) -> Array:
    with np.errstate(all="ignore"):  # the infinite ends of a size's range raise the flags that numpy reports
        return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _exactly(a: Size, b: Size) -> Size:
    if (whole := quotient(a, b)) is None:
        raise _unknown()
    return whole


def _fixed(number: float) -> int:
    if not abs(number) < 1 << 24 or number * _UNIT % 1:
        raise _unknown()
    return int(number * _UNIT)


_EXACT: dict[str, Callable[..., Size]] = {
    "stablehlo.add": operator.add,
    "stablehlo.subtract": operator.sub,
    "stablehlo.negate": operator.neg,
    "stablehlo.multiply": lambda a, b: _exactly(a * b, _UNIT),
    "stablehlo.divide": lambda a, b: _exactly(a * _UNIT, b),
    "stablehlo.maximum": largest,
    "stablehlo.minimum": smallest,
    "stablehlo.convert": lambda x: x,
}
_ROUNDINGS: dict[str, Callable[[Size, Size], Size]] = {"stablehlo.floor": floor, "stablehlo.ceil": ceiling}


def _rounded(x: Value, rounding: Callable[[Size, Size], Size], depth: int) -> Array:
    """A quotient need not be exact to be rounded to the right integer."""
    if not (op := x.made_by("stablehlo.divide")):
        return _each(rounding, _scaled(x, depth), _UNIT)
    a, b = (_scaled(operand, depth) for operand in op.operands)
    if not all(divisor and divisor >= 0 for divisor in b.flat):
        raise _unknown()
    return _each(rounding, a, b)


def _scaled(x: Value, depth: int) -> Array:
    if not (depth and x.type.static and x.type.count <= SMALL and x.type.bits >= 32) or x.type.is_complex:
        raise _unknown()
    if (known := known_sizes(x)) is not None:
        return _each(_fixed if x.type.is_float else lambda size: size * _UNIT, known.astype(object))
    if not (isinstance(op := x.owner, Op) and x.type.is_float):
        raise _unknown()
    if op.name in _ROUNDINGS:
        return _each(operator.mul, _rounded(op.operands[0], _ROUNDINGS[op.name], depth - 1), _UNIT)
    if op.name not in _EXACT and op.name not in MOVING:
        raise _unknown()
    operands = [_scaled(operand, depth - 1) for operand in op.operands]
    return np.asarray(op.evaluate(*operands), object) if op.name in MOVING else _each(_EXACT[op.name], *operands)
