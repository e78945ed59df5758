"""Loop nests for any op: its region may need tensors, its sizes may be 0, and its window may reach past the edges."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyre.ir import Affine, Builder, Region, Size, Value, i1
from pyre.ir.sizes import is_symbolic, largest, natural
from pyre_stablehlo.ops.regions import is_pointwise
from pyre_stablehlo.ops.slicing import padded_size
from pyre_std import structured
from pyre_std.scalar import Scalar
from pyre_std.structured import Position


def unless_empty(
    build: Builder, count: Size, work: Callable[[Builder], list[Value]], otherwise: Callable[[Builder], list[Value]]
) -> list[Value]:
    """What `work` gives, or `otherwise` if `count` is 0."""
    if is_symbolic(some := natural(count - 1)):
        return structured.if_else(build, Scalar.constant(build, some, i1), work, otherwise)
    return (work if some else otherwise)(build)


def padded(
    build: Builder,
    x: Value,
    value: Scalar | Value | int,
    low: Sequence[Size],
    high: Sequence[Size],
    interior: Sequence[Size],
) -> Value:
    """What a window moves over. Unlike `pad`'s, its edges may crop more than there is."""
    sizes = map(padded_size, x.type.sizes, low, high, interior)
    return structured.pad(build, x, value, low, [edge + largest(-size, 0) for edge, size in zip(high, sizes)], interior)


def nest(
    build: Builder,
    extents: Sequence[int],
    inputs: Sequence[tuple[Value, Position]],
    outputs: Sequence[tuple[Value, Position]],
    body: Callable[..., Sequence[Scalar]],
    region: Region | None = None,
) -> list[Value]:
    """`structured.generic`, for a body that runs `region`. One that needs tensors for that gets plain loops."""
    inits = [value for value, _ in outputs]
    if 0 in extents:
        return inits
    if region is None or is_pointwise(region):
        return structured.generic(build, extents, inputs, outputs, body)

    def step(build: Builder, at: list[Scalar], *results: Value) -> list[Value]:
        operands = [*(value for value, _ in inputs), *results]
        places = [[Affine.of(expression)(at) for expression in position] for _, position in (*inputs, *outputs)]
        elements = body(*(structured.extract(build, *read) for read in zip(operands, places)))
        return [structured.insert(build, *write) for write in zip(elements, results, places[len(inputs) :])]

    return structured.for_each(build, extents, inits, step)
