"""Ops that cut a part out of a tensor, or put tensors into a larger one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import (
    I64,
    Array,
    Attr,
    Body,
    Builder,
    Flag,
    Op,
    Operand,
    Operands,
    Pure,
    RankedTensor,
    Shape,
    Size,
    SizeArray,
    Type,
    Value,
    compatible,
)
from pyre.ir.sizes import agree, at_most, better_known, fits, largest, natural, smallest
from pyre.text import Draft, Parser, Printer
from pyre_std import lanes
from pyre_std.dialects.checks import IndexValue
from pyre_std.dialects.mixed import DYNAMIC, Mixed, check_mixed, merge, parse_mixed, print_mixed, split
from pyre_std.dialects.syntax import parse_type_of, same_types
from pyre_std.dialects.tensor.dialect import tensor
from pyre_std.dialects.tensor.elements import check_element_body, check_sizes

_LISTS = ("offsets", "sizes", "strides")


def offset_range(size: Size, stride: Size, whole: Size) -> tuple[Size, Size]:
    """The first and the last offset at which a slice lies inside a dimension."""
    span, backward = (size - 1) * stride, natural(-stride - 1)
    some = 1 if size and at_most(1, stride) else natural(size - 1)  # a positive stride leaves room if it is empty
    return -span * backward * some, whole - (1 + span * (1 - backward)) * some


def clamped_offset(offset: Size, size: Size, stride: Size, whole: Size) -> Size | None:
    """The nearest offset at which a slice lies inside a dimension, if there may be one."""
    first, last = offset_range(size, stride, whole)
    if at_most(last + 1, first):
        return None
    return first if at_most(offset, first) else smallest(largest(offset, first), last)


class Slicing(Op):
    """An op on a strided box of a tensor. The box's own tensor may lack dimensions of size 1.

    Dynamic offsets clamp so that the box lies inside.
    """

    static_offsets = Attr(SizeArray)
    static_sizes = Attr(SizeArray)
    static_strides = Attr(SizeArray)
    dynamic_offsets: Any
    dynamic_sizes: Any
    dynamic_strides: Any
    joiner: ClassVar[str]  # the word between the two types

    @classmethod
    def create(cls, build: Builder, tensors: Sequence[Value], box: Sequence[Sequence[Mixed]], **fields: Any) -> Op:
        """Add the op for a box given as offsets, sizes and strides."""
        lists = [split(items) for items in box]
        static = {f"static_{name}": static for name, (static, _) in zip(_LISTS, lists)}
        return build.op(cls, *tensors, *(dynamic for _, dynamic in lists), **static, **fields)

    @property
    def offsets(self) -> tuple[Mixed, ...]:
        return merge(self.static_offsets, self.dynamic_offsets)

    @property
    def sizes(self) -> tuple[Mixed, ...]:
        return merge(self.static_sizes, self.dynamic_sizes)

    @property
    def strides(self) -> tuple[Mixed, ...]:
        return merge(self.static_strides, self.dynamic_strides)

    @property
    def tensors(self) -> tuple[Value, ...]:
        return self.operands[: len(self.schema.operands) - len(_LISTS)]

    def check_box(self, whole: Type, part: Type) -> None:
        for name in _LISTS:
            check_mixed(self, name, getattr(self, f"static_{name}"), getattr(self, f"dynamic_{name}"), whole.rank)
        if not RankedTensor.accepts(part) or part.element is not whole.element:
            raise self.error(f"cannot have {part} as a slice of {whole}")
        check_sizes(self, [size for size in self.static_sizes if size != DYNAMIC])
        box = zip(self.static_offsets, self.static_sizes, self.static_strides, whole.shape)
        for axis, (offset, size, stride, limit) in enumerate(box):
            if limit is not None and DYNAMIC not in (size, stride):
                first, last = offset_range(size, stride, limit)
                if not (fits(first, last) if offset == DYNAMIC else fits(first, offset) and fits(offset, last)):
                    raise self._outside(axis, "?" if offset == DYNAMIC else offset, size, stride, limit)
        for axis, declared in zip(self.kept_axes(part.shape), part.shape):
            if declared is None and isinstance(static := self.static_sizes[axis], int) and static != DYNAMIC:
                raise self.error(f"has the static size {static} in dimension {axis}, where {part} has '?'")

    def _outside(self, axis: int, offset: object, size: int, stride: int, limit: int) -> Exception:
        return self.error(
            f"leaves dimension {axis}, of size {limit}, with offset {offset}, size {size} and stride {stride}"
        )

    def kept_axes(self, part: Shape) -> list[int]:
        """The dimensions of the box that its own tensor has."""
        sizes, kept = self.static_sizes, list[int]()
        for axis, size in enumerate(sizes):
            surplus = len(sizes) - axis - (len(part) - len(kept))
            if size != 1 or surplus <= 0 or (part[len(kept) :][:1] == (1,) and sizes[axis + 1 :].count(1) >= surplus):
                kept.append(axis)
        if len(kept) != len(part) or any(sizes[a] != DYNAMIC and not agree(sizes[a], n) for a, n in zip(kept, part)):
            shown = ", ".join("?" if size == DYNAMIC else str(size) for size in sizes)
            raise self.error(f"has the sizes [{shown}], but the slice has the shape {list(part)}".replace("None", "?"))
        return kept

    def box(self, shape: Sequence[int], dynamic: Sequence[Array]) -> tuple[Any, tuple[int, ...]]:
        """The numpy index of the box, and its sizes."""
        numbers, rank = (
            merge(self.static_offsets + self.static_sizes + self.static_strides, map(int, dynamic)),
            len(shape),
        )
        sizes, strides, ranges = check_sizes(self, numbers[rank : 2 * rank]), numbers[2 * rank :], []
        for axis, (offset, size, stride, limit) in enumerate(zip(numbers, sizes, strides, shape)):
            start = clamped_offset(offset, size, stride, limit)
            if start is None:
                raise self._outside(axis, offset, size, stride, limit)
            ranges.append((start, size, stride))
        if all(stride > 0 for stride in strides):
            return (*(slice(start, start + size * stride, stride) for start, size, stride in ranges), ...), sizes
        return np.ix_(*(start + np.arange(size) * stride for start, size, stride in ranges)), sizes

    def covers(self, whole: Type) -> bool:
        """Whether the box is all of `whole`, in order."""
        return self.static_sizes == whole.shape and all(
            stride == 1 or size == 1 for size, stride in zip(self.static_sizes, self.static_strides)
        )

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        tensors = [parser.operand()]
        if cls.joiner == "into":
            parser.expect("into")
            tensors.append(parser.operand())
        lists = [parse_mixed(parser) for _ in _LISTS]
        draft.fields |= {f"static_{name}": static for name, (static, _) in zip(_LISTS, lists)}
        draft.set_operands(*([value] for value in tensors), *(dynamic for _, dynamic in lists))
        parser.attr_dict(draft)
        parse_type_of(parser, ":", tensors[0])
        last = parse_type_of(parser, cls.joiner, *tensors[1:])
        draft.types = [last] if cls.result_count else []

    def print(self, printer: Printer) -> str | None:
        if not same_types(self.results, self.tensors[1:]):
            return None
        box = " ".join(print_mixed(printer, getattr(self, name)) for name in _LISTS)
        first, last = (*self.tensors, *self.results)[:2]
        return (
            f" {' into '.join(map(printer.value, self.tensors))}{box}{printer.attr_dict(self, *self.schema.attrs)}"
            f" : {first.type} {self.joiner} {last.type}"
        )


@tensor.op("extract_slice", Pure)
class ExtractSlice(Slicing):
    """A strided box of a tensor."""

    source = Operand(RankedTensor)
    dynamic_offsets = Operands(IndexValue)
    dynamic_sizes = Operands(IndexValue)
    dynamic_strides = Operands(IndexValue)
    joiner = "to"

    def verify(self) -> None:
        self.check_box(self.source.type, self.result.type)

    def infer(self, source: Type, *dynamic: Type) -> Type:
        sizes = [None if size == DYNAMIC else size for size in self.static_sizes]
        return source.with_shape([sizes[i] for i in self.kept_axes(self.result.type.shape)] if self.results else sizes)

    def execute(self, frame: Frame, source: Array, *dynamic: Array) -> Array:
        box, sizes = self.box(source.shape, dynamic)
        part = source[box].reshape([sizes[axis] for axis in self.kept_axes(self.result.type.shape)])
        return np.array(part) if self.source in frame.context else part  # see pyre_std.dialects.scf.in_place

    def fold(self, source: Array | None, *dynamic: Array | None) -> Value | None:
        return self.source if self.source.type is self.result.type and self.covers(self.source.type) else None


class Inserting(Slicing):
    source = Operand(RankedTensor)
    dest = Operand(RankedTensor)
    dynamic_offsets = Operands(IndexValue)
    dynamic_sizes = Operands(IndexValue)
    dynamic_strides = Operands(IndexValue)
    joiner = "into"

    def verify(self) -> None:
        self.check_box(self.dest.type, self.source.type)

    def write(self, source: Array, dest: Array, dynamic: Sequence[Array]) -> None:
        box, sizes = self.box(dest.shape, dynamic)
        if [size for size in sizes if size != 1] != [size for size in source.shape if size != 1]:
            raise self.error(f"has the sizes {list(sizes)}, but the slice has the shape {list(source.shape)}")
        dest[box] = source.reshape(sizes)


@tensor.op("insert_slice", Pure)
class InsertSlice(Inserting):
    """A tensor with a strided box replaced."""

    def infer(self, source: Type, dest: Type, *dynamic: Type) -> Type:
        return dest

    def execute(self, frame: Frame, source: Array, dest: Array, *dynamic: Array) -> Array:
        result = dest if self.dest in frame.context else np.array(dest)  # see pyre_std.dialects.scf.in_place
        self.write(source, result, dynamic)
        return result

    def fold(self, source: Array | None, dest: Array | None, *dynamic: Array | None) -> Value | None:
        if 0 in self.static_sizes:
            return self.dest
        return self.source if self.source.type is self.dest.type and self.covers(self.dest.type) else None


@tensor.op("parallel_insert_slice")
class ParallelInsertSlice(Inserting):
    """Store one step's slice into an output of `scf.forall`."""

    result_count = 0

    def verify(self) -> None:
        super().verify()
        if self.parent is None or self.parent.name != "scf.forall.in_parallel":
            raise self.error("must stand directly in scf.forall.in_parallel")


@tensor.op("pad", Pure)
class Pad(Op):
    """Put elements around a tensor; the body gives each from its position. A negative edge crops."""

    source = Operand(RankedTensor)
    dynamic_low = Operands(IndexValue)
    dynamic_high = Operands(IndexValue)
    static_low = Attr(SizeArray)
    static_high = Attr(SizeArray)
    nofold = Attr(Flag, default=False)
    body = Body("tensor.yield")

    @property
    def low(self) -> tuple[Mixed, ...]:
        return merge(self.static_low, self.dynamic_low)

    @property
    def high(self) -> tuple[Mixed, ...]:
        return merge(self.static_high, self.dynamic_high)

    def verify(self) -> None:
        check_element_body(self, self.body, self.source.type)

    def infer(self, source: Type, *dynamic: Type) -> Type:
        check_mixed(self, "low edges", self.static_low, self.dynamic_low, source.rank)
        check_mixed(self, "high edges", self.static_high, self.dynamic_high, source.rank)
        shape = [
            None if size is None or DYNAMIC in (low, high) else low + size + high
            for size, low, high in zip(source.shape, self.static_low, self.static_high)
        ]
        check_sizes(self, [size for size in shape if size is not None])
        return source.with_shape(shape)

    def padded(self, shape: Sequence[int], edges: Sequence[int]) -> tuple[int, ...]:
        """The result's shape, given the low edges and then the high ones."""
        sizes = check_sizes(self, [sum(parts) for parts in zip(edges, shape, edges[len(shape) :])])
        if not compatible(self.result.type, self.result.type.with_shape(sizes)):
            raise self.error(f"declares {self.result.type}, but its edges give the shape {list(sizes)}")
        return sizes

    def execute(self, frame: Frame, source: Array, *dynamic: Array) -> Array:
        edges = merge(self.static_low + self.static_high, map(int, dynamic))
        lows, shape = edges[: source.ndim], self.padded(source.shape, edges)
        result = np.array(lanes.generate(frame, self.body, shape, source.dtype), order="C")
        kept = [range(max(-low, 0), min(size, total - low)) for low, size, total in zip(lows, source.shape, shape)]
        if all(kept):
            inside = tuple(slice(part.start + low, part.stop + low) for part, low in zip(kept, lows))
            result[inside] = source[tuple(slice(part.start, part.stop) for part in kept)]
        return result

    def fold(self, source: Array | None, *dynamic: Array | None) -> Value | None:
        return None if self.nofold or any(self.static_low + self.static_high) else self.source

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        source = parser.operand()
        draft.fields["nofold"] = parser.accept("nofold")
        parser.expect("low")
        draft.fields["static_low"], low = parse_mixed(parser)
        parser.expect("high")
        draft.fields["static_high"], high = parse_mixed(parser)
        draft.set_operands([source], low, high)
        draft.regions.append(parser.region())
        parser.attr_dict(draft)
        parse_type_of(parser, ":", source)
        draft.types = [parse_type_of(parser, "to")]

    def print(self, printer: Printer) -> str:
        return (
            f" {printer.value(self.source)}{' nofold' * self.nofold}"
            f" low{print_mixed(printer, self.low)} high{print_mixed(printer, self.high)} {printer.region(self.body)}"
            f"{printer.attr_dict(self, *self.schema.attrs)} : {self.source.type} to {self.result.type}"
        )


@tensor.op("concat", Pure)
class Concat(Op):
    """Join tensors along one dimension."""

    inputs = Operands(RankedTensor)
    dim = Attr(I64)
    syntax = "dim($dim) $inputs attr-dict : signature"

    def infer(self, *inputs: Type) -> Type:
        if not inputs:
            raise self.error("needs at least one tensor")
        if not 0 <= self.dim < inputs[0].rank:
            raise self.error(f"joins along dimension {self.dim}, which {inputs[0]} lacks")
        shape = list(inputs[0].shape)
        for type in inputs[1:]:
            pairs = [pair for axis, pair in enumerate(zip(shape, type.shape)) if axis != self.dim and None not in pair]
            if (
                type.element is not inputs[0].element
                or type.rank != len(shape)
                or not all(agree(*pair) for pair in pairs)
            ):
                raise self.error(f"cannot join {inputs[0].with_shape(shape)} and {type} along dimension {self.dim}")
            total, more = shape[self.dim], type.shape[self.dim]
            shape = list(map(better_known, shape, type.shape))
            shape[self.dim] = None if total is None or more is None else total + more
        return inputs[0].with_shape(shape)

    def evaluate(self, *inputs: Array) -> Array:
        self.infer(*(self.result.type.with_shape(array.shape) for array in inputs))
        return np.concatenate(inputs, self.dim)

    def fold(self, *inputs: Array | None) -> Value | None:
        filled = [value for value in self.inputs if value.type.shape[self.dim] != 0]
        return filled[0] if len(filled) == 1 else None
