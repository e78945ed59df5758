"""A merge sort for any comparator. It is stable, and takes O(n log n) steps whatever the comparator says."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pyre.ir import Builder, Region, Value, i64, index
from pyre.ir.sizes import is_symbolic, largest
from pyre_stablehlo.lower.scalars import call
from pyre_std import structured
from pyre_std.scalar import Scalar


def merge_sort(build: Builder, tensors: Sequence[Value], comparator: Region) -> list[Value]:
    """Sort the rows of some matrices together."""
    rows, length = tensors[0].type.sizes

    def merge_all(build: Builder, level: Scalar, *sources: Value) -> list[Value]:
        results = [structured.empty(build, source.type) for source in sources]
        return structured.for_each(
            build, [rows], results, partial(_merge_runs, comparator, 1 << level, sources), independent=True
        )

    last = largest(length - 1, 0)
    levels = 64 - Scalar.constant(build, last, i64).math("ctlz") if is_symbolic(last) else last.bit_length()
    return structured.for_loop(build, 0, levels, tensors, merge_all)


def _merge_runs(
    comparator: Region, width: Scalar, sources: Sequence[Value], build: Builder, row: list[Scalar], *results: Value
) -> list[Value]:
    """Merge each two sorted runs of `width` elements along one row of `sources` into `results`."""
    length = sources[0].type.sizes[1]

    def step(build: Builder, i: Scalar, left: Scalar, *results: Value) -> list[Scalar | Value]:
        run = i.like(width)
        start = i & -(run + run)
        middle, end = (start + run).minimum(length), (start + run + run).minimum(length)
        left = (i == start).select(start, left)
        right = middle + i - left
        heads = [[structured.extract(build, source, [*row, head]) for head in (right, left)] for source in sources]
        (overtakes,) = call(comparator, [head for pair in heads for head in pair])
        from_right = (right < end) & ((left >= middle) | overtakes)
        taken = [structured.insert(build, from_right.select(*pair), x, [*row, i]) for pair, x in zip(heads, results)]
        return [from_right.select(left, left + 1), *taken]

    return structured.for_loop(build, 0, length, [Scalar.constant(build, 0, index), *results], step)[1:]
