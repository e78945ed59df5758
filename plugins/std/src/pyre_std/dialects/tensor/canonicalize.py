"""Simplifications of tensor ops. Most turn sizes and offsets that have become constants into attributes."""

from __future__ import annotations

from collections.abc import Sequence

from pyre import Error
from pyre.ir import Builder, Op, Shape, Type, Value, check_rules, compatible, inferred_types, refined
from pyre_std.dialects.mixed import Mixed, known, split
from pyre_std.dialects.size import known_size
from pyre_std.dialects.tensor.dialect import tensor
from pyre_std.dialects.tensor.elements import Cast, Dim, Empty, Generate, Sized, Splat, check_sizes
from pyre_std.dialects.tensor.reshapes import CollapseShape, ExpandShape, Reshape, collapsed
from pyre_std.dialects.tensor.slices import ExtractSlice, InsertSlice, Pad, ParallelInsertSlice, Slicing, clamped_offset


def _as(build: Builder, value: Value, type: Type) -> Value:
    return value if value.type is type else build(Cast, value, type=type)


def _static(items: Sequence[Mixed]) -> tuple[Mixed, ...]:
    return tuple(item if (number := known_size(item)) is None else number for item in items)


def _numbers(items: Sequence[Mixed | None]) -> Shape:
    return tuple(item if isinstance(item, int) and item >= 0 else None for item in items)


def _narrow_source(new: Op, shape: Shape) -> bool:
    """Cast the first operand where its type has `?` for a size that the op now names, if the other sizes agree."""
    source = new.operands[0]
    if not compatible(source.type, named := source.type.with_shape(shape)):
        return False
    if any(old is None and size is not None for old, size in zip(source.type.shape, shape)):
        place = new if new.results else new.parent  # only inserts may stand in scf.forall.in_parallel
        assert place
        new.set_operands([_as(Builder.before(place), source, refined(source.type, named)), *new.operands[1:]])
    return True


def _swap_in(op: Op, new: Op, build: Builder, source: Shape | None = None) -> Op | Value | None:
    """`new`, just built with the type of `op`, narrowed, as is its first operand to `source`.

    Invalid numbers are left for the run.
    """
    given = new.operands[0]
    try:
        if source is None or _narrow_source(new, source):
            for result, type in zip(new.results, inferred_types(new, new.operand_types) or ()):
                result.type = refined(result.type, type) if compatible(result.type, type) else result.type
            check_rules(new)
            return _as(build, new.result, op.result.type) if op.results else new
    except Error:
        pass
    narrowed = new.operands[0]
    new.erase()
    if narrowed is not given and isinstance(narrowed.owner, Cast):
        narrowed.owner.erase()
    return None


@tensor.canonicalization(Empty, Splat, Generate)
def static_sizes(op: Sized, build: Builder) -> Value | None:
    if all(known_size(size) is None for size in op.dynamic_sizes):
        return None
    sizes = _static(op.filled_shape(op.dynamic_sizes))
    try:
        check_sizes(op, [size for size in sizes if not isinstance(size, Value)])
    except Error:
        return None
    new = build.insert(op.clone())
    new.set_operands([*op.operands[: -len(op.dynamic_sizes)], *split(sizes)[1]])
    new.result.type = op.result.type.with_shape(None if isinstance(size, Value) else size for size in sizes)
    return _as(build, new.result, op.result.type)


@tensor.canonicalization(ExtractSlice, InsertSlice, ParallelInsertSlice)
def static_box(op: Slicing, build: Builder) -> Op | Value | None:
    if all(known_size(value) is None for value in op.operands[len(op.tensors) :]):
        return None
    sizes, strides, offsets = _static(op.sizes), _static(op.strides), list(op.offsets)
    for axis, box in enumerate(zip(_static(offsets), sizes, strides, op.tensors[-1].type.shape)):
        numbers = [number for number in box if number is not None and not isinstance(number, Value)]
        if len(numbers) == len(box) and (start := clamped_offset(*numbers)) is not None:
            offsets[axis] = start  # a static offset does not clamp
    if (tuple(offsets), sizes, strides) == (op.offsets, op.sizes, op.strides):
        return None
    new = op.create(build, op.tensors, (offsets, sizes, strides), types=op.result_types)
    if isinstance(op, ExtractSlice):
        return _swap_in(op, new, build)
    return _swap_in(op, new, build, _numbers([sizes[axis] for axis in op.kept_axes(op.tensors[0].type.shape)]))


@tensor.canonicalization(Pad)
def static_edges(op: Pad, build: Builder) -> Op | Value | None:
    if all(known_size(edge) is None for edge in op.operands[1:]):
        return None
    (low, dynamic_low), (high, dynamic_high) = split(_static(op.low)), split(_static(op.high))
    fields = {"static_low": low, "static_high": high, "nofold": op.nofold, "body": op.body.clone()}
    return _swap_in(op, build.op(Pad, op.source, dynamic_low, dynamic_high, type=op.result.type, **fields), build)


@tensor.canonicalization(ExpandShape)
def static_expansion(op: ExpandShape, build: Builder) -> Op | Value | None:
    if all(known_size(size) is None for size in op.dynamic_sizes):
        return None
    sizes = _static(op.sizes)
    named = op.result.type.with_shape(_numbers(sizes))
    if not compatible(named, op.result.type):
        return None
    (static, dynamic), type = split(sizes), refined(op.result.type, named)
    new = build.op(ExpandShape, op.source, dynamic, groups=op.groups, static_sizes=static, type=type)
    return _swap_in(op, new, build, _numbers(collapsed(type.shape, op.groups)))


@tensor.canonicalization(CollapseShape, ExpandShape, Reshape)
def undo_reshape(op: Op, build: Builder) -> Value | None:
    """Reshapes that come back to the first shape do nothing."""
    inner = op.operands[0].made_by(CollapseShape.name, ExpandShape.name, Reshape.name)
    type = op.result.type
    return inner.operands[0] if inner and type.sized and inner.operands[0].type is type else None


@tensor.canonicalization(Dim)
def dim_of_origin(op: Dim, build: Builder) -> Value | None:
    """Ask the op that chose the size."""
    axis, origin = known(op.axis), op.source.owner
    if isinstance(origin, Cast) and origin.source.type.ranked and origin.source.type.rank:
        return build(Dim, origin.source, op.axis)
    if isinstance(origin, Sized) and axis is not None and 0 <= axis < op.source.type.rank:
        size = origin.filled_shape(origin.dynamic_sizes)[axis]
        return size if isinstance(size, Value) else None
    return None
