"""Eigenvalues and eigenvectors of real symmetric tridiagonal matrices.

Each eigenvalue has a lane of its own, and all take the same steps: nothing here branches on the data. A matrix is its
diagonal, and the elements beside it with a zero after them. None is far above 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from pyre.ir import IntegerType, Size, i32, i64
from pyre.ir.sizes import ceiling, is_symbolic
from pyre_stablehlo import tensors
from pyre_stablehlo.factor.matrices import applied, identity, unit_for
from pyre_stablehlo.tensors import Tensor, arange, full_like, pad, repeat, where
from pyre_std import structured
from pyre_std.scalar import Scalar

_WINDOW = 32  # up to this size, all merges work on the whole matrix


class _Point(NamedTuple):
    """The number `base + nudge` in some group. Both parts rise together, so a difference of two never cancels.

    The fields are tensors, or scalars.
    """

    base: Any
    nudge: Any
    group: Any

    def minus(self, other: _Point) -> Any:
        return (self.base - other.base) + (self.nudge - other.nudge)


def _fold(
    body: Callable[..., Sequence[Scalar]],
    own: Sequence[Tensor | _Point],
    others: Sequence[Tensor | _Point],
    *inits: Tensor,
) -> list[Tensor]:
    """For each k, `totals = body(*own[k], *others[j], *totals)` for each j in turn. All have the batch first."""
    build, (b, k, j) = inits[0].build, structured.loops(3)
    sides = (own, (b, k)), (others, (b, j))
    inputs = [
        (x.value, at) for side, at in sides for each in side for x in (each if isinstance(each, _Point) else [each])
    ]

    def on_scalars(*scalars: Scalar) -> Sequence[Scalar]:
        rest = iter(scalars)
        return body(
            *[_Point(*islice(rest, 3)) if isinstance(x, _Point) else next(rest) for x in (*own, *others)], *rest
        )

    extents, outputs = (*inits[0].shape, inputs[-1][0].type.sizes[1]), [(x.value, (b, k)) for x in inits]
    return tensors.wrap(build, structured.generic(build, extents, inputs, outputs, on_scalars))


def _bits(x: Tensor) -> Tensor:
    return x.view(i32 if x.type.bits == 32 else i64)


def _shifted(beside: Tensor) -> Tensor:
    """For each row, the element before its diagonal."""
    return pad(beside, [(1, -1)])


def eigenvalues(diagonal: Tensor, beside: Tensor, skipped: Size = 0) -> Tensor:
    """In ascending order, from the one after `skipped`.

    As many pivots of `a - x` are negative as there are eigenvalues below x. Each count settles one bit of the float.
    """
    (batch, n), bits, squares = diagonal.shape, diagonal.type.bits, _shifted(beside * beside)
    least, integer = float(np.finfo(diagonal.dtype).tiny) * 2**32, _bits(diagonal).element
    wanted = tensors.broadcast_to(arange(skipped, n, like=diagonal, dtype=integer), [batch, n - skipped])

    def number(ordinal: Tensor) -> Tensor:
        size = abs(ordinal).view(diagonal.element)
        return where(ordinal < 0, -size, size)

    def eliminate(x: Scalar, element: Scalar, square: Scalar, pivot: Scalar, count: Scalar) -> list[Scalar]:
        pivot = element - x - square / pivot
        is_negative = pivot < least
        return [is_negative.select((pivot < -least).select(pivot, -least), pivot), is_negative.select(count + 1, count)]

    def halve(i: Tensor, below: Tensor) -> list[Tensor]:
        middle = below + (1 << (bits - 1 - i).astype(integer))
        _, count = _fold(eliminate, [x := number(middle)], [diagonal, squares], full_like(x, 1), full_like(below, 0))
        return [where(count <= wanted, middle, below)]

    found = number(repeat(bits, halve, full_like(wanted, -(1 << bits - 1)))[0] + 1)
    return where(abs(found) < 2 * least, 0, found)


def eigenpairs(diagonal: Tensor, beside: Tensor) -> tuple[Tensor, Tensor]:
    """The ascending eigenvalues, and the eigenvectors as rows, by Cuppen's divide and conquer.

    The matrix is torn into single elements, and neighbouring groups of rows are merged until one is left. The merges of
    several sizes share their code, by working on windows of one size with masks for the groups.
    """
    (batch, n), tiers = diagonal.shape, 0
    while not is_symbolic(n) and n > _WINDOW << 2 * tiers:
        tiers += 1
    size = ceiling(n, 4**tiers)
    total, unit = size * 4**tiers, unit_for(abs(diagonal).maximum(abs(beside)).max(1))[:, None] * 2
    diagonal, beside = diagonal / unit, beside / unit
    values = pad(diagonal - abs(beside) - abs(_shifted(beside)), [(0, total - n)], 4)  # which come after all others
    beside, windows, half = pad(beside, [(0, total - n)]), batch * 4**tiers, 1
    vectors = identity(values.reshape([windows, size]), size, size)
    for tier in range(tiers + 1):
        if tier:
            windows, half, size = windows // 4, size, 4 * size
            quarter = arange(4, like=values)
            spread = where(
                quarter[:, None, None, None] == quarter[:, None], vectors.reshape([windows, 4, half, 1, half]), 0
            )
            vectors = spread.reshape([windows, size, size])
        values, vectors = _merge_all(values.reshape([windows, size]), vectors, beside.reshape([windows, size]), half)
    at = tensors.broadcast_to(arange(total, like=values), values.shape)
    (order,) = _fold(lambda k, j, rank, last: [(rank == k).select(j, last)], [at], [at, _ranks(values)], at)
    order = order[:, :n]
    return tensors.take_along_axis(values, order, 1) * unit, tensors.take_rows(vectors, order)[:, :, :n]


def _merge_all(values: Tensor, vectors: Tensor, beside: Tensor, half: Size) -> list[Tensor]:
    size = values.shape[1]

    def merge(half: Tensor, values: Tensor, vectors: Tensor) -> list[Tensor]:
        at, root = arange(size, like=values), tensors.sqrt(abs(beside))
        group, place = at / (2 * half), at.fmod(2 * half)
        tear = where(
            (place == half - 1) & (at < size - 1), root, where(place == half, _shifted(root.copysign(beside)), 0)
        )
        values, mixing = _update(values, applied(vectors, tear), tensors.broadcast_to(group, values.shape))
        return [2 * half, values, _flushed(mixing @ vectors)]

    first = tensors.constant(values.build, half, i32)
    return tensors.while_loop(lambda half, *_: half < size, merge, first, values, vectors)[1:]


def _flushed(x: Tensor) -> Tensor:
    """Products of what is left are never subnormal, which many CPUs are slow at."""
    return where(abs(x) < float(np.finfo(x.dtype).eps) ** 2, 0, x)


def _ranks(values: Tensor) -> Tensor:
    def count(x: Scalar, k: Scalar, y: Scalar, j: Scalar, total: Scalar) -> list[Scalar]:
        return [total + ((y < x) | ((y == x) & (j < k))).convert(IntegerType(32))]

    at = tensors.broadcast_to(arange(values.shape[1], like=values), values.shape)
    return _fold(count, [values, at], [values, at], full_like(at, 0))[0]


def _update(values: Tensor, z: Tensor, group: Tensor) -> tuple[Tensor, Tensor]:
    """For each group, the eigenvalues of `diag(values) + z z^T`, and the eigenvectors as rows.

    Equal values and zeros of z are not set aside, but moved by less than a rounding error. An eigenvalue is a
    root of `1 + sum(z^2 / (values - x))`, and is held as an offset from the nearest pole. As Gu and Eisenstat showed,
    the vectors are orthogonal if they come from the z for which those roots are exact.
    """
    small = (epsilon := float(np.finfo(z.dtype).eps)) * 2**-16
    poles = _Point(values, _ranks(values).astype(z.element) * small, group)
    origins, offsets = _roots(poles, (z * z).maximum(epsilon * small), epsilon * small**2 / 16)

    def times(own: _Point, pole: _Point, origin: _Point, offset: Scalar, product: Scalar) -> list[Scalar]:
        ratio = (origin.minus(own) + offset) / (pole.nudge == own.nudge).select(1, pole.minus(own))
        return [product * (pole.group == own.group).select(ratio, 1)]

    exact = abs(_fold(times, [poles], [poles, origins, offsets], full_like(z, 1))[0]).sqrt().copysign(z)
    distance = _Point(*(x[:, None] for x in poles)).minus(_Point(*(x[:, :, None] for x in origins)))
    rows = exact[:, None] * (offsets[:, :, None] / (distance - offsets[:, :, None]))
    rows = where(group[:, None] == group[:, :, None], rows, 0)
    return origins.base + _flushed(offsets), _flushed(rows * (1 / (rows * rows).sum(2).sqrt())[:, :, None])


def _roots(poles: _Point, weights: Tensor, least: float) -> tuple[_Point, Tensor]:
    """For the root after each pole, the pole that it is nearest to, and its offset, which is at least `least`."""

    def following(own: _Point, pole: _Point, base: Scalar, nudge: Scalar) -> list[Scalar]:
        is_nearer = (pole.group == own.group) & (pole.nudge > own.nudge) & (pole.nudge < nudge)
        return [is_nearer.select(pole.base, base), is_nearer.select(pole.nudge, nudge)]

    def add(origin: _Point, offset: Scalar, pole: _Point, weight: Scalar, value: Scalar, slope: Scalar) -> list[Scalar]:
        ratio = (pole.group == origin.group).select(offset / (pole.minus(origin) - offset), 0)
        term = weight * ratio
        return [value + term, slope + term * ratio]

    def evaluate(origins: _Point, offsets: Tensor) -> list[Tensor]:
        """The function times the offset, and its slope times the offset's square: neither can overflow."""
        return _fold(add, [origins, offsets], [poles, weights], offsets, full_like(offsets, 0))

    beyond = full_like(weights, 16), full_like(weights, 1)  # for the last root, which lies less than halfway there
    base, nudge = _fold(following, [poles], [poles], *beyond)
    reach = _Point(base, nudge, poles.group).minus(poles) / 2
    is_far = evaluate(poles, reach)[0] < 0
    origins = _Point(where(is_far, base, poles.base), where(is_far, nudge, poles.nudge), poles.group)
    # Halving the floats between the bounds leaves an error of a 16th. No pole is nearer than the origin, so each of
    # Newton's steps then squares that error.
    halvings, steps = math.ceil(math.log2(4 - math.log2(least))) + 3, 3 if weights.type.bits == 32 else 4

    def middle(low: Tensor, high: Tensor) -> Tensor:
        return (_bits(low) + ((_bits(high) - _bits(low)) >> 1)).view(low.element)

    def narrow(i: Tensor, size: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
        value, slope = evaluate(origins, where(is_far, -size, size))
        low, high = where(value < 0, size, low), where(value < 0, high, size)
        return [where(i < halvings, middle(low, high), (size - size * (value / slope)).clip(low, high)), low, high]

    low = full_like(reach, least)
    size, _, _ = repeat(halvings + steps, narrow, middle(low, reach), low, reach)
    return origins, where(is_far, -size, size)
