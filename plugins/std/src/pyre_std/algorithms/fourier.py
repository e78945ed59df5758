"""Discrete Fourier transforms along one dimension of static length, in O(n log n) for every length.

A stage of Stockham's algorithm is one nest, whose body is a whole butterfly of a small radix. A butterfly never looks
sideways, so vectors can run along other sequences, or along the digits of the position that it does not touch.
Here a signal has the shape (outer, length, inner).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from pyre.ir import Affine, Array, Builder, ComplexType, Size, Value
from pyre.ir.sizes import ceiling, typical
from pyre_std import structured
from pyre_std.algorithms.butterflies import Pair, butterfly, roots
from pyre_std.dialects.complex import part_type
from pyre_std.scalar import Scalar
from pyre_std.structured import Position, loops

Parts = Sequence[Value]  # the real ones, and the imaginary ones unless there are none
Read = tuple[Parts, Position]

_LANES = 16  # sequences side by side, which fill whole vectors on any machine
_RADIX = 10  # the largest by choice: its butterfly still fits the registers
_LARGEST_PRIME = 23  # above it, a convolution takes less code than a butterfly
_LONGEST_IN_LANES = 2048  # of sequences that stay in a cache side by side


def fourier_transform(build: Builder, x: Value, axis: int, *, sign: int, scale: float = 1) -> Value:
    """`scale * sum(x[j] * exp(sign * 2 pi i j k / n))` for each k, of real or complex numbers."""
    return _along(build, x, axis, x.type.sizes[axis], lambda x: _transform(build, _parts(build, x), sign, scale))


def real_spectrum(build: Builder, x: Value, axis: int) -> Value:
    """The first `n // 2 + 1` results of the forward transform. An even n takes half as many complex numbers."""
    half, odd = divmod(x.type.sizes[axis], 2)

    def of_odd(x: Value) -> Parts:
        return [_first(build, part, half + 1) for part in _transform(build, _parts(build, x), -1)]

    def of_even(x: Value) -> Parts:
        (outer, _, inner), (o, k, i) = x.type.sizes, loops(3)
        pairs = [structured.view(build, x, (outer, half, inner), (o, 2 * k + part, i)) for part in range(2)]
        z, turns = _transform(build, pairs, -1), _table(build, -0.5j * roots(-np.arange(half), 2 * half), x)
        spectrum = _blank(build, x, half + 1)

        def ends(z: Pair) -> list[Pair]:
            return [Pair(total, total.like(0)) for total in (z.real + z.imag, z.real - z.imag)]

        def between(z: Pair, mirror: Pair, turn: Pair) -> list[Pair]:
            return [(z + mirror.conj()).scaled(0.5) + (z - mirror.conj()) * turn]

        spectrum = _write(build, spectrum, (outer, 1, inner), [(z, (o, k, i))], ends, [0, half])
        reads: list[Read] = [(z, (o, k + 1, i)), (z, (o, half - 1 - k, i)), (turns, [k + 1])]
        spectrum = _write(build, spectrum, (outer, half - 1, inner), reads, between, [1])
        return _planes(build, spectrum, half + 1, inner)

    return _along(build, x, axis, x.type.sizes[axis] if odd else half, of_odd if odd else of_even)


def real_signal(build: Builder, x: Value, axis: int, length: int, *, scale: float = 1) -> Value:
    """The reals whose `real_spectrum` is `x`, times `length * scale`."""
    (half, odd), (o, k, i) = divmod(length, 2), loops(3)

    def real_start(x: Value, length: int, body: Callable[..., list[Pair]], *places: int) -> Value:
        """The ends of a real signal's spectrum count as real."""
        reads: list[Read] = [(_parts(build, x), (o, k + place, i)) for place in places]
        return _write(build, _blank(build, x, length), (x.type.sizes[0], 1, x.type.sizes[2]), reads, body, [0])

    def to_odd(x: Value) -> Parts:
        (outer, _, inner), z = x.type.sizes, _parts(build, x)
        whole = real_start(x, length, lambda z: [Pair(z.real, z.real.like(0))], 0)
        reads: list[Read] = [(z, (o, k + 1, i)), (z, (o, half - k, i))]
        whole = _write(build, whole, (outer, half, inner), reads, lambda z, mirror: [z, mirror.conj()], [1, half + 1])
        return _transform(build, _planes(build, whole, length, inner), 1, scale)[:1]

    def to_even(x: Value) -> Parts:
        (outer, _, inner), z = x.type.sizes, _parts(build, x)
        turns = _table(build, 1j * roots(np.arange(half), length), x)

        def between(z: Pair, mirror: Pair, turn: Pair) -> list[Pair]:
            return [z + mirror.conj() + (z - mirror.conj()) * turn]

        pairs = real_start(x, half, lambda first, last: [Pair(first.real + last.real, first.real - last.real)], 0, half)
        reads: list[Read] = [(z, (o, k + 1, i)), (z, (o, half - 1 - k, i)), (turns, [k + 1])]
        pairs = _write(build, pairs, (outer, half - 1, inner), reads, between, [1])
        parts = _transform(build, _planes(build, pairs, half, inner), 1, scale)
        apart = structured.concat(build, [structured.reshape(build, p, (outer, 1, half, inner)) for p in parts], 1)
        return [structured.reshape(build, structured.transpose(build, apart, (0, 2, 1, 3)), (outer, length, inner))]

    return _along(build, x, axis, length if odd else half, to_odd if odd else to_even)


# Where the vectors run


def _along(build: Builder, x: Value, axis: int, length: int, work: Callable[[Value], Parts]) -> Value:
    """Apply a function of signals, which transforms sequences of `length`, along one dimension."""
    before, after = x.type.sizes[:axis], x.type.sizes[axis + 1 :]
    x = structured.reshape(build, x, (outer := math.prod(before), x.type.sizes[axis], math.prod(after)))
    length = _padded_length(length)
    alone = _filling(length // _leading(length)) * _filling(_leading(length))
    in_lanes = x.type.sizes[2] == 1 and length <= _LONGEST_IN_LANES and 0.8 * _filling(typical(outer)) > alone
    parts = _side_by_side(build, x, work) if in_lanes and typical(outer) >= _LANES // 2 else work(x)
    y = _joined(build, parts) if len(parts) == 2 else parts[0]
    return structured.reshape(build, y, (*before, y.type.sizes[1], *after))


def _filling(count: int) -> float:
    """The share of the lanes that so many elements use."""
    return count / (ceiling(count, _LANES) * _LANES or 1)


def _leading(length: int) -> int:
    """The factor to transform while vectors run along the other one, before the two change places."""
    factors = [n for n in range(1, math.isqrt(length) + 1) if length % n == 0]
    return max(factors, key=lambda n: (_filling(n) * _filling(length // n), -_count_stages(n, length // n), n))


def _side_by_side(build: Builder, x: Value, work: Callable[[Value], Parts]) -> Parts:
    """Transpose blocks of sequences, so that each has a lane."""
    (outer, length, _), blocks = x.type.sizes, ceiling(x.type.sizes[0], _LANES)
    x = structured.pad(build, x, 0, (0, 0, 0), (blocks * _LANES - outer, 0, 0))
    x = structured.transpose(build, structured.reshape(build, x, (blocks, _LANES, length)), (0, 2, 1))

    def back(y: Value) -> Value:
        y = structured.reshape(build, structured.transpose(build, y, (0, 2, 1)), (blocks * _LANES, y.type.sizes[1], 1))
        return structured.extract_slice(build, _copied(build, y), (0, 0, 0), (outer, *y.type.sizes[1:]))

    return [back(part) for part in work(_copied(build, x))]


def _copied(build: Builder, x: Value) -> Value:
    """`x` in memory of its own, with gaps that spread it over a cache. Arithmetic on a transpose would gather."""
    outer, length, inner = x.type.sizes
    room = structured.empty(build, x.type.with_shape((outer, (length // _LANES + 1) * _LANES, inner)))
    return _first(build, structured.insert_slice(build, x, room, (0, 0, 0)), length)


# Stages


@cache
def _radices(length: int) -> tuple[int, ...]:
    """The fewest, and of those the smallest. There are none if it has a large prime factor."""
    small = [n for n in range(2, _LARGEST_PRIME + 1) if length % n == 0]
    chosen = [n for n in small if n <= _RADIX] or small[:1]
    ways = [(n, *_radices(length // n)) for n in chosen if n == length or _radices(length // n)]
    return min(ways, key=lambda way: (len(way), sum(way), -way[0]), default=())


def _count_stages(*lengths: int) -> int:
    return sum(len(_radices(length)) for length in lengths)


def _padded_length(length: int) -> int:
    """That of the transforms which compute one of this length."""
    if length == 1 or _radices(length):
        return length
    return min(n << (ceiling(2 * length - 1, n) - 1).bit_length() for n in (16, 48, 80))


def _transform(build: Builder, parts: Parts, sign: int, scale: float = 1) -> Parts:
    outer, length, inner = parts[0].type.sizes
    if _padded_length(length) != length:
        return _by_convolution(build, parts, sign, scale)
    if length == 1:
        return _product(build, parts, np.full(1, scale, complex), 1) if scale != 1 else parts
    leading = _leading(length) if inner == 1 and length >= 4 * _LANES else 1
    if leading > 1:
        parts = _stages(build, parts, _radices(leading), sign, 1)
        (o, m, k), rest = loops(3), length // leading
        turned = [structured.view(build, part, (outer, rest, leading), (o, k * rest + m, 0)) for part in parts]
        parts = _planes(build, structured.concat(build, turned, 1), rest, leading)
    parts = _stages(build, parts, _radices(length // leading), sign, scale)
    return [structured.reshape(build, part, (outer, length, inner)) for part in parts]


def _stages(build: Builder, parts: Parts, radices: Sequence[int], sign: int, scale: float) -> Parts:
    """Each stage transforms the leading digit of the `rest`, which goes in front of those that are `done`."""
    (outer, length, inner), (o, _, _, d, m, i), done = parts[0].type.sizes, loops(6), 1

    def body(radix: int, *xs: Pair) -> list[Pair]:
        first, *others = butterfly(xs[:radix], sign)
        if turns := xs[radix:]:
            return [first, *(z * turn for z, turn in zip(others, turns))]
        return [z.scaled(scale) for z in (first, *others)]

    for radix in radices:
        rest, element = length // done // radix, parts[0].type.element
        reads: list[Read] = [(parts, (o, (d * radix + j) * rest + m, i)) for j in range(radix)]
        if rest > 1:
            turns = _table(build, roots(sign * np.outer(np.arange(1, radix), np.arange(rest)), radix * rest), parts[0])
            reads += [(turns, (k, m)) for k in range(radix - 1)]
        blank = structured.empty(build, element.with_shape((outer, 2, radix, done, rest, inner)))
        results = _nest(build, (outer, 1, 1, done, rest, inner), reads, partial(body, radix), radix)
        parts, done = _planes(build, _placed(build, blank, results, range(radix)), length, inner), done * radix
    return parts


def _by_convolution(build: Builder, parts: Parts, sign: int, scale: float) -> Parts:
    """Bluestein's algorithm: as jk = (j^2 + k^2 - (k - j)^2) / 2, a transform is a convolution with a chirp."""
    length = parts[0].type.sizes[1]
    padded, chirp = _padded_length(length), roots(sign * np.arange(length) ** 2, 2 * length)
    kernel = np.concatenate([chirp, np.zeros(padded - 2 * length + 1), chirp[:0:-1]]).conj()
    spectrum = _transform(build, _product(build, parts, chirp, padded), -1)
    # A second forward transform shares the code of the first. With the parts swapped, it is the inverse.
    swapped = _product(build, spectrum[::-1], np.fft.fft(kernel).conj() / padded, padded)
    return _product(build, _transform(build, swapped, -1)[::-1], chirp * scale, length)


def _product(build: Builder, parts: Parts, factors: Array, length: int) -> Parts:
    """The first elements times the factors, and then zeros up to `length`."""
    (outer, _, inner), (o, k, i), count = parts[0].type.sizes, loops(3), len(factors)
    reads: list[Read] = [(parts, (o, k, i)), (_table(build, factors, parts[0]), [k])]
    result = _write(build, _blank(build, parts[0], length), (outer, count, inner), reads, lambda z, f: [z * f], [0])
    if length > count:
        zeros = structured.fill(build, 0, result.type.with_shape((outer, 2, length - count, inner)))
        result = structured.insert_slice(build, zeros, result, (0, 0, count, 0))
    return _planes(build, result, length, inner)


# Nests on complex numbers whose parts are apart. They write tensors of the shape (outer, 2, ...).


def _nest(
    build: Builder, extents: Sequence[Size], reads: Sequence[Read], body: Callable[..., list[Pair]], count: int
) -> list[Value]:
    """The two parts of each of the `count` numbers that `body` gives."""

    def on_parts(*xs: Scalar) -> list[Scalar]:
        return [part for z in body(*map(Pair, xs[::2], xs[1::2])) for part in (z.real, z.imag)]

    inputs, type = [(part, at) for parts, at in reads for part in parts], reads[0][0][0].type.with_shape(extents)
    return structured.generic(build, extents, inputs, [(type, loops(len(extents)))] * (2 * count), on_parts)


def _placed(build: Builder, dest: Value, results: Sequence[Value], starts: Sequence[int]) -> Value:
    for n, result in enumerate(results):
        dest = structured.insert_slice(build, result, dest, (0, n % 2, starts[n // 2], *[0] * (dest.type.rank - 3)))
    return dest


def _write(
    build: Builder,
    dest: Value,
    extents: tuple[Size, Size, Size],
    reads: Sequence[Read],
    body: Callable[..., list[Pair]],
    starts: Sequence[int],
) -> Value:
    """Put each result of `body` into a stretch of the sequences, from its start on."""
    if not extents[1]:
        return dest
    moved = [(parts, [Affine.of(at)(loops(4)[:1] + loops(4)[2:]) for at in position]) for parts, position in reads]
    return _placed(build, dest, _nest(build, (extents[0], 1, *extents[1:]), moved, body, len(starts)), starts)


def _blank(build: Builder, like: Value, length: int) -> Value:
    outer, _, inner = like.type.sizes
    return structured.empty(build, part_type(like.type).with_shape((outer, 2, length, inner)))


def _planes(build: Builder, both: Value, length: int, inner: Size) -> Parts:
    shape, (o, k, i) = (both.type.sizes[0], length, inner), loops(3)
    both = structured.reshape(build, both, (shape[0], 2, length, inner))
    return [structured.view(build, both, shape, (o, part, k, i)) for part in range(2)]


def _table(build: Builder, numbers: Array, like: Value) -> Parts:
    return [structured.constant(build, part, part_type(like.type).element) for part in (numbers.real, numbers.imag)]


def _parts(build: Builder, x: Value) -> Parts:
    type = part_type(x.type)
    return [structured.elementwise(build, [x], type, part) for part in (lambda z: z.real, lambda z: z.imag)]


def _joined(build: Builder, parts: Parts) -> Value:
    type = parts[0].type
    return structured.elementwise(build, parts, type.with_element(ComplexType(type.element)), Scalar.with_imag)


def _first(build: Builder, signal: Value, count: int) -> Value:
    outer, _, inner = signal.type.sizes
    return structured.extract_slice(build, signal, (0, 0, 0), (outer, count, inner))
