"""A stable merge sort in which each element of a merge finds its own source, by a binary search."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyre.ir import Builder, Value, i1, i32
from pyre_std import structured
from pyre_std.scalar import Scalar

Comparator = Callable[[Sequence[Scalar], Sequence[Scalar]], Scalar]  # whether the first goes before the second


def merge_at_once(
    build: Builder,
    rows: Sequence[Value],
    keep: int,
    before: Comparator,
    in_turn: Callable[[Builder], list[Value]] | None = None,
) -> list[Value]:
    """The first `keep` elements of the rows of some matrices, sorted together. No run is kept longer than that.

    Give `in_turn` if the comparator may be no order. It has the last word where a search has left a merge's path.
    """
    count, width, strays = rows[0].type.sizes[0], 1, list[Value]()
    while width < rows[0].type.sizes[1]:
        size = min(2 * width, keep)
        *rows, starts, ends = _merge(build, rows, width, size, before)
        if in_turn and size > 1:
            strays = [_strays(build, starts, ends, size, strays)]
        width = size
    found = [structured.extract_slice(build, x, [0, 0], [count, keep]) for x in rows]
    if not in_turn or not strays:
        return found
    return structured.if_else(build, structured.extract(build, strays[0]), in_turn, lambda _: found)


def _merge(build: Builder, rows: Sequence[Value], width: int, size: int, before: Comparator) -> list[Value]:
    """The first `size` elements of each two runs, and how many come from the left run before each and with it."""
    count, length = rows[0].type.sizes
    whole, rest = divmod(length, 2 * width)
    shape = count, whole * size + min(rest, size)

    def merged(at: list[Scalar]) -> list[Scalar]:
        i = at[1].convert(i32)
        place, start = i.apply("arith.remui", size), i.apply("arith.divui", size) * (2 * width)
        middle, end = (start + width).minimum(length), (start + 2 * width).minimum(length)

        def read(position: Scalar) -> list[Scalar]:
            return [structured.extract(position.build, x, [at[0], position]) for x in rows]

        def halve(_: Builder, __: Scalar, low: Scalar, high: Scalar) -> list[Scalar]:
            taken = (low + high) >> 1
            is_enough = (low == high) | before(read(-taken + place + middle - 1), read(taken + start))
            return [is_enough.select(low, taken + 1), is_enough.select(taken, high)]

        bounds = [(place - (end - middle)).maximum(0), place.minimum(middle - start)]
        taken, _ = structured.for_loop(i.build, 0, width.bit_length(), bounds, halve)
        left, right = start + taken, middle + place - taken
        lefts, rights = read(left), read(right)
        from_right = (right < end) & ((left >= middle) | before(rights, lefts))
        return [*map(from_right.select, rights, lefts), taken, from_right.select(taken, taken + 1)]

    types = [*(x.type.element for x in rows), i32, i32]
    outputs = [(type.with_shape(shape), structured.loops(2)) for type in types]
    return structured.generic(build, shape, [], outputs, merged, indexed=True)


def _strays(build: Builder, starts: Value, ends: Value, size: int, earlier: Sequence[Value]) -> Value:
    """Whether some element does not go on from where the one before it has left the runs."""
    (count, length), (row, i) = starts.type.sizes, structured.loops(2)

    def test(at: list[Scalar], end: Scalar, start: Scalar, found: Scalar) -> Scalar:
        return found | ((end != start) & (at[1].convert(i32).apply("arith.remui", size) != size - 1))

    found = earlier[0] if earlier else structured.fill(build, False, i1.with_shape([]))
    reads = [(ends, (row, i)), (starts, (row, i + 1))]
    return structured.generic(build, [count, length - 1], reads, [(found, ())], test, indexed=True)[0]
