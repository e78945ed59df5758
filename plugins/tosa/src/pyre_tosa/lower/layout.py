"""Constants, and the ops that move elements."""

from __future__ import annotations

from pyre import Error
from pyre.ir import Builder, Patterns, Type, Value, i32
from pyre.ir.sizes import is_symbolic
from pyre_std import structured
from pyre_std.scalar import Scalar
from pyre_std.structured import Position, loops
from pyre_tosa.lower.scalars import accumulator, parameter
from pyre_tosa.ops.base import known
from pyre_tosa.ops.data import Const
from pyre_tosa.ops.image import Axis, Resize, axes
from pyre_tosa.ops.layout import Concat, Gather, Identity, Pad, Reshape, Reverse, Scatter, Slice, Tile, Transpose

patterns = Patterns()


def _sizes(value: Value) -> tuple[int, ...]:
    sizes = known(value)
    if sizes is None or None in sizes:
        raise Error("needs the sizes in its !tosa.shape operands to be known before it runs")
    return sizes  # type: ignore[return-value]


@patterns(Const)
def lower_const(op: Const, build: Builder) -> Value:
    return structured.constant(build, op.values.array, op.result.type)


@patterns(Identity, Reshape)
def lower_reshape(op: Identity | Reshape, build: Builder) -> Value:
    return structured.reshape(build, op.input, op.result.type.sizes)


@patterns(Concat)
def lower_concat(op: Concat, build: Builder) -> Value:
    return structured.concat(build, op.inputs, op.axis)


@patterns(Pad)
def lower_pad(op: Pad, build: Builder) -> Value:
    amounts = _sizes(op.padding)
    return structured.pad(build, op.input, parameter(build, op.pad_const, op.element), amounts[::2], amounts[1::2])


@patterns(Slice)
def lower_slice(op: Slice, build: Builder) -> Value:
    return structured.extract_slice(build, op.input, _sizes(op.start), op.result.type.sizes)


@patterns(Transpose)
def lower_transpose(op: Transpose, build: Builder) -> Value:
    return structured.transpose(build, op.input, op.perms)


@patterns(Reverse)
def lower_reverse(op: Reverse, build: Builder) -> Value:
    return structured.flip(build, op.input, [op.axis])


@patterns(Tile)
def lower_tile(op: Tile, build: Builder) -> Value:
    """A broadcast along a new axis in front of each repeated one, and a reshape."""
    shape: list[int] = []
    kept = []
    for size, times in zip(op.input.type.sizes, _sizes(op.multiples)):
        shape += [times * size] if 1 in (size, times) else [times, size]
        kept.append(len(shape) - 1)
    return structured.reshape(build, structured.broadcast(build, op.input, shape, kept), op.result.type.sizes)


@patterns(Gather)
def lower_gather(op: Gather, build: Builder) -> Value:
    def gather(at: list[Scalar], row: Scalar) -> Scalar:
        return structured.extract(row.build, op.values, [at[0], row, at[2]])

    dims, type = loops(3), op.result.type
    return structured.generic(build, type.sizes, [(op.indices, dims[:2])], [(type, dims)], gather, indexed=True)[0]


@patterns(Scatter)
def lower_scatter(op: Scatter, build: Builder) -> Value:
    batch, rows, channels = op.input.type.sizes

    def write_row(build: Builder, at: list[Scalar], values: Value) -> Value:
        row = structured.extract_slice(build, op.input, [*at, 0], [1, 1, channels])
        return structured.insert_slice(build, row, values, [at[0], structured.extract(build, op.indices, at), 0])

    return structured.for_each(build, (batch, rows), [op.values], write_row)[0]


@patterns(Resize)
def lower_resize(op: Resize, build: Builder) -> Value:
    """Which pixels each row and each column reads, and their shares, are worked out first and kept as tables."""
    type, dims, element = op.result.type, loops(4), accumulator(op.element)

    def pixel(at: list[Scalar], y: Scalar, x: Scalar) -> Scalar:
        return structured.extract(y.build, op.input, [at[0], y, x, at[3]])

    def nearest(at: list[Scalar], y: Scalar, x: Scalar) -> Scalar:
        return pixel(at, y, x).convert(type)

    def bilinear(at: list[Scalar], *tables: Scalar) -> Scalar:
        (y0, y1, above, below), (x0, x1, left, right) = tables[:4], tables[4:]
        top, bottom = (
            pixel(at, y, x0).convert(element) * left + pixel(at, y, x1).convert(element) * right for y in (y0, y1)
        )
        return (top * above + bottom * below).convert(type)

    reads: list[tuple[Value, Position]] = []
    for axis, dim in zip(axes(op.input.type.sizes, type.sizes, _sizes(op.scale), _sizes(op.offset)), dims[1:]):
        tables = _computed_samples if is_symbolic(*axis) else _stored_samples
        reads += [(table, [dim]) for table in tables(build, axis, element if op.mode == "BILINEAR" else None)]
    body = bilinear if op.mode == "BILINEAR" else nearest
    return structured.generic(build, type.sizes, reads, [(type, dims)], body, indexed=True)[0]


def _stored_samples(build: Builder, axis: Axis, share: Type | None) -> list[Value]:
    """The nearest pixels; or the pixels on both sides, and then their shares as this type."""
    samples = axis.samples()
    if share is None:
        return [structured.constant(build, samples.nearest, i32)]
    places = [structured.constant(build, table, i32) for table in (samples.low, samples.high)]
    return places + [structured.constant(build, table, share) for table in samples.weights(normalized=share.is_float)]


def _computed_samples(build: Builder, axis: Axis, share: Type | None) -> list[Value]:
    """The same tables, for symbolic sizes."""

    def sample(at: list[Scalar]) -> list[Scalar]:
        place = at[0].convert(i32) * axis.step + axis.start
        whole = place // axis.unit
        past = place - whole * axis.unit
        low, high = (pixel.clamp(0, axis.size - 1) for pixel in (whole, whole + 1))
        if share is None:
            return [(2 * past >= axis.unit).select(high, low)]
        shares = [part.convert(share) for part in (past.like(axis.unit) - past, past)]
        return [low, high, *(part / axis.unit if share.is_float else part for part in shares)]

    outputs = [(type.with_shape([axis.length]), loops(1)) for type in ([i32, i32, share, share] if share else [i32])]
    return structured.generic(build, [axis.length], [], outputs, sample, indexed=True)
