"""The range that an affine expression covers over a box of loops."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pyre.ir import Affine, Compound, Size, Variable
from pyre.ir.sizes import assume, at_most, is_symbolic, largest, natural, smallest

_MOST_POINTS = 1 << 22  # at which an expression is tried, where an estimate is not good enough


def dims_of(expressions: Iterable[Affine]) -> frozenset[int]:
    """The loops that these expressions depend on."""
    return frozenset(variable.position for expression in expressions for variable in expression.variables())


def estimate(expression: Affine, extents: Sequence[int]) -> tuple[int, int]:
    """A lower and an upper bound, both included. They are exact for a linear expression."""
    low = high = expression.constant
    for atom, factor in expression.terms.items():
        ends = (0, extents[atom.position] - 1) if isinstance(atom, Variable) else _estimate_compound(atom, extents)
        if at_most(0, factor) or at_most(factor, 0):
            smallest_end, largest_end = (end * factor for end in (ends if at_most(0, factor) else ends[::-1]))
        else:
            smallest_end, largest_end = (pick(*(end * factor for end in ends)) for pick in (smallest, largest))
        low, high = low + smallest_end, high + largest_end
    return low, high


def _estimate_compound(atom: Compound, extents: Sequence[int]) -> tuple[int, int]:
    low, high = estimate(atom.lhs, extents)
    divisor = atom.rhs.constant
    if atom.kind == "mod":
        return (low % divisor, high % divisor) if low // divisor == high // divisor else (0, divisor - 1)
    return (low // divisor, high // divisor) if atom.kind == "floordiv" else (-(-low // divisor), -(-high // divisor))


def is_affine(expression: Affine) -> bool:
    """Whether it multiplies and divides by constants only."""
    return all(isinstance(atom, Variable) or (not atom.rhs.terms and is_affine(atom.lhs)) for atom in expression.terms)


def stays_inside(expression: Affine, extents: Sequence[Size], size: Size) -> Size:
    """1 if the estimate of its values is inside `range(size)` or it has none, and otherwise 0."""
    low, high = estimate(expression, extents)
    runs = math.prod(natural(extent - 1) for extent in extents)
    return 1 - runs * (1 - natural(low) * natural(size - 1 - high))


def reach_outside(expression: Affine, extents: Sequence[int], size: int) -> int | None:
    """A value outside `range(size)` that the expression takes, if there is one. No extent may be zero."""
    low, high = estimate(expression, extents)
    if is_symbolic(low, high, size):
        return None if assume(stays_inside(expression, extents, size)) else high if at_most(0, low) else low
    if (low < 0 or high >= size) and not expression.linear and max(-low, high) < 1 << 62:
        used = dims_of([expression])
        shape = [extent if dim in used else 1 for dim, extent in enumerate(extents)]
        if math.prod(shape) <= _MOST_POINTS:
            values = expression(np.indices(shape, sparse=True))
            low, high = int(values.min()), int(values.max())
    return low if low < 0 else high if high >= size else None
