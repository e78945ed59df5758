"""Index arithmetic that knows each dimension's extent. Dimensions and symbols are never negative."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pyre.ir import Affine, Array, Compound, Size, Variable
from pyre.ir.sizes import at_most, common_factor, is_symbolic, long_division, quotient, typical

Extents = Sequence[Size]
_UNBOUNDED = 1 << 62


def dims(count: int, first: int = 0) -> list[Affine]:
    return [Affine.dim(first + i) for i in range(count)]


def bounds(expression: Affine, extents: Extents) -> tuple[Size, Size]:
    """The least and the greatest value that it may have."""
    least = most = expression.constant
    for atom, factor in expression.terms.items():
        if isinstance(atom, Variable):
            low, high = 0, extents[atom.position] - 1 if atom.kind == "d" else _UNBOUNDED
        elif atom.kind == "mod" and not atom.rhs.terms:
            low, high = 0, atom.rhs.constant - 1
        elif atom.kind == "floordiv" and not atom.rhs.terms:
            low, high = _divided_bounds(*bounds(atom.lhs, extents), atom.rhs.constant)
        else:
            low, high = -_UNBOUNDED, _UNBOUNDED
        if not (rises := at_most(0, factor)) and not at_most(factor, 0):
            return -_UNBOUNDED, _UNBOUNDED
        least += factor * (low if rises else high)
        most += factor * (high if rises else low)
    return least, most


def _divided_bounds(low: Size, high: Size, divisor: Size) -> tuple[Size, Size]:
    if not is_symbolic(divisor):
        return low // divisor, high // divisor
    whole = quotient(high + 1, divisor)
    return 0 if at_most(0, low) else -_UNBOUNDED, _UNBOUNDED if whole is None else whole - 1


def lies_within(expression: Affine, extents: Extents, size: Size) -> bool:
    """Whether it is sure to be in `range(size)`."""
    low, high = bounds(expression, extents)
    return at_most(0, low) and at_most(high + 1, size)


def substitute(expression: Affine, values: Sequence[Affine], extents: Extents) -> Affine:
    """`expression` with `values` for its dimensions, simplified for the `extents` of theirs."""
    total = Affine(expression.constant)
    for atom, factor in expression.terms.items():
        if isinstance(atom, Variable):
            value = values[atom.position] if atom.kind == "d" else Affine(0, {atom: 1})
        else:
            lhs, rhs = substitute(atom.lhs, values, extents), substitute(atom.rhs, values, extents)
            if atom.kind == "*":
                value = lhs * rhs
            elif rhs.terms:
                value = lhs.divide(atom.kind, rhs)
            else:
                rounded_up = lhs + (rhs.constant - 1) if atom.kind == "ceildiv" else lhs
                value = divide(rounded_up, rhs.constant, extents)[atom.kind == "mod"]
        total += value * factor
    return total


def divide(expression: Affine, divisor: Size, extents: Extents) -> tuple[Affine, Affine]:
    """The quotient, rounded down, and the remainder."""
    whole, rest = _multiples(expression, divisor)
    if is_symbolic(divisor):
        for carry in (0, -1):
            if lies_within(rest - divisor * carry, extents, divisor):
                return whole + carry, rest - divisor * carry
    else:
        low, high = bounds(rest, extents)
        if low // divisor == high // divisor:
            return whole + low // divisor, rest - low // divisor * divisor
    steps = {common_factor(factor, divisor) for factor in rest.terms.values()} - {1}
    for step in sorted(steps, key=lambda step: (typical(step), str(step)), reverse=True):
        coarse, fine = _multiples(rest, step)
        if lies_within(fine, extents, step):  # it never carries
            more, remainder = divide(coarse, divisor // step, extents)
            return whole + more, remainder * step + fine
    match list(rest.terms.items()):
        case [(Compound("floordiv", lhs, rhs), 1)] if not rest.constant and not rhs.terms:
            return whole + lhs // (rhs.constant * divisor), rest % divisor
    return whole + rest // divisor, rest % divisor


def _multiples(expression: Affine, divisor: Size) -> tuple[Affine, Affine]:
    """`whole` and `rest` such that the expression is `whole * divisor + rest`."""
    whole = {atom: part for atom, factor in expression.terms.items() if (part := quotient(factor, divisor))}
    rest = {atom: factor for atom, factor in expression.terms.items() if atom not in whole}
    split = long_division if is_symbolic(expression.constant, divisor) else divmod
    constants = split(expression.constant, divisor)
    return Affine(constants[0], whole), Affine(constants[1], rest)


def linearize(indices: Sequence[Affine], shape: Extents, extents: Extents) -> Affine:
    """The row-major offset of an element."""
    offset = Affine()
    for index, size in zip(indices, shape):
        offset = offset * size + index
    return rejoin(offset, extents)


def rejoin(offset: Affine, extents: Extents) -> Affine:
    """With each `x mod c` as `x - c * (x floordiv c)`, the parts of an index that a reshape took apart cancel."""
    if offset.linear:
        return offset
    joined = Affine(offset.constant)
    for atom, factor in offset.terms.items():
        if isinstance(atom, Compound) and atom.kind == "mod" and not atom.rhs.terms:
            joined += (atom.lhs - divide(atom.lhs, atom.rhs.constant, extents)[0] * atom.rhs.constant) * factor
        else:
            joined += Affine(0, {atom: factor})
    return joined if joined.linear else offset


def delinearize(offset: Affine, shape: Extents, extents: Extents) -> list[Affine]:
    """The indices of the element at a row-major offset."""
    indices = []
    for size in reversed(shape[1:]):
        offset, index = divide(offset, size, extents)
        indices.append(index)
    return [offset, *reversed(indices)][: len(shape)]


def compounds(expression: Affine) -> Iterator[Compound]:
    """Its divisions and remainders, inner ones first."""
    for atom in expression.terms:
        if isinstance(atom, Compound):
            yield from compounds(atom.lhs)
            yield from compounds(atom.rhs)
            yield atom


def stride(expression: Affine, dim: int) -> Size | None:
    """How much it grows with each step along `dim`, or None if that varies."""
    variable = Variable("d", dim)
    for atom in expression.terms:
        if isinstance(atom, Compound) and variable in (*atom.lhs.variables(), *atom.rhs.variables()):
            return None
    return expression.terms.get(variable, 0)


def strided_view(array: Array, offset: Affine, extents: Extents) -> Array:
    """The elements at a linear, row-major `offset`, for each point of `extents`."""
    indices = [] if array.flags.c_contiguous else delinearize(offset, array.shape, extents)
    if indices and all(index.linear and lies_within(index, extents, n) for index, n in zip(indices, array.shape)):
        corner = array[tuple(slice(index.constant, None) for index in indices)]  # a transposed weight is not copied
        place = sum((index * step for index, step in zip(indices, array.strides)), Affine())
        steps = [place.factor(dim) for dim in range(len(extents))]
        bits = np.lib.stride_tricks.as_strided(corner.view(f"V{array.itemsize}"), extents, steps, writeable=False)
        return bits.view(array.dtype)
    flat = np.ascontiguousarray(array).reshape(-1)
    strides = [offset.factor(dim) * flat.itemsize for dim in range(len(extents))]
    return np.ndarray(tuple(extents), flat.dtype, flat.view(np.uint8).data, offset.constant * flat.itemsize, strides)
