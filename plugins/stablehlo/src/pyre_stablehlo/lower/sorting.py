"""Lowers sort to a merge sort, which is stable and takes O(n log n) steps whatever the comparator says."""

from __future__ import annotations

from pyre.ir import Builder, Value, i64, index
from pyre.ir.sizes import is_symbolic, largest
from pyre_stablehlo.lower.nests import lowering
from pyre_stablehlo.lower.scalars import call
from pyre_stablehlo.ops.sorting import Sort
from pyre_std import structured
from pyre_std.scalar import Scalar


@lowering(Sort)
def lower_sort(op: Sort, build: Builder) -> list[Value]:
    shape = op.inputs[0].type.sizes
    axis = op.dimension % len(shape)

    def merge_all(build: Builder, level: Scalar, *sources: Value) -> list[Value]:
        def merge_row(build: Builder, others: list[Scalar], *results: Value) -> list[Value]:
            return _merge_runs(op, build, axis, others, width, sources, results)

        width, results = 1 << level, [structured.empty(build, source.type) for source in sources]
        return structured.for_each(build, shape[:axis] + shape[axis + 1 :], results, merge_row)

    last = largest(shape[axis] - 1, 0)
    levels = 64 - Scalar.constant(build, last, i64).math("ctlz") if is_symbolic(last) else last.bit_length()
    return structured.for_loop(build, 0, levels, op.inputs, merge_all)


def _merge_runs(
    op: Sort,
    build: Builder,
    axis: int,
    others: list[Scalar],
    width: Scalar,
    sources: tuple[Value, ...],
    results: tuple[Value, ...],
) -> list[Value]:
    """Merge each two sorted runs of `width` elements along one row of `sources` into `results`."""
    length = sources[0].type.sizes[axis]

    def at(i: Scalar) -> list[Scalar]:
        return [*others[:axis], i, *others[axis:]]

    def step(build: Builder, i: Scalar, left: Scalar, *results: Value) -> list[Scalar | Value]:
        run = i.like(width)
        start = i & -(run + run)
        middle, end = (start + run).minimum(length), (start + run + run).minimum(length)
        left = (i == start).select(start, left)
        right = middle + i - left
        heads = [[structured.extract(build, source, at(head)) for head in (right, left)] for source in sources]
        (overtakes,) = call(op.comparator, [head for pair in heads for head in pair])
        from_right = (right < end) & ((left >= middle) | overtakes)
        taken = [structured.insert(build, from_right.select(*pair), into, at(i)) for pair, into in zip(heads, results)]
        return [from_right.select(left, left + 1), *taken]

    return structured.for_loop(build, 0, length, [Scalar.constant(build, 0, index), *results], step)[1:]
