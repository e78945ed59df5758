"""Elements as words: integers of one type, of which the first that differs decides. The last is usually a position."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyre.ir import Builder, Size, Type, Value
from pyre.ir.sizes import at_most, smallest
from pyre_std import structured
from pyre_std.scalar import Scalar


def greatest(type: Type) -> int:
    """The word of padding, which comes after all elements."""
    return (1 << type.bits - 1) - 1


def before(a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
    less = a[0] < b[0]
    return less | ((a[0] == b[0]) & before(a[1:], b[1:])) if a[1:] else less


def in_blocks(
    build: Builder, words: Sequence[Value], height: int, work: Callable[[Builder, Sequence[Value]], Value], width: Size
) -> Value:
    """What `work` gives for so many rows at a time, which stay in the cache. The last block overlaps the one before."""
    rows, length = words[0].type.sizes
    if at_most(rows, height):
        return work(build, words)

    def block(build: Builder, first: Scalar, result: Value) -> Value:
        parts = [structured.extract_slice(build, word, [first, 0], [smallest(rows, height), length]) for word in words]
        return structured.insert_slice(build, work(build, parts), result, [first, 0])

    result = structured.empty(build, words[0].type.with_shape([rows, width]))
    return structured.for_loop(build, 0, rows, [result], block, height, independent=True)[0]
