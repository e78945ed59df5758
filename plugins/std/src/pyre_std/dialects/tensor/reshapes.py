"""Ops that give the same elements, in row-major order, another shape."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pyre.ir import (
    I64,
    MAX_RANK,
    AnyTensor,
    Array,
    Attr,
    Builder,
    Constraint,
    ListOf,
    Op,
    Operand,
    Operands,
    Pure,
    RankedTensor,
    Shape,
    SizeArray,
    TensorType,
    Type,
    Value,
    compact,
)
from pyre.ir.sizes import agree
from pyre.text import Draft, Parser, Printer
from pyre_std.dialects.checks import IndexValue
from pyre_std.dialects.mixed import DYNAMIC, Mixed, check_mixed, index_value, merge, parse_mixed, print_mixed
from pyre_std.dialects.size import known_sizes
from pyre_std.dialects.syntax import parse_type_of
from pyre_std.dialects.tensor.dialect import tensor
from pyre_std.dialects.tensor.elements import Dim, check_sizes

Groups = ListOf(ListOf(I64))
ShapeTensor = Constraint("a vector of integers", lambda t: RankedTensor.accepts(t) and t.rank == 1 and t.is_integer)


def _product(sizes: Iterable[int | None]) -> int | None:
    sizes = list(sizes)
    return None if None in sizes else math.prod(size or 0 for size in sizes)


def collapsed(shape: Shape, groups: Sequence[Sequence[int]]) -> Shape:
    return tuple(_product(shape[axis] for axis in group) for group in groups)


def _check_groups(op: Op, groups: Sequence[Sequence[int]], shape: Shape) -> None:
    """Check that `groups` cuts the dimensions of the longer shape into runs."""
    if not groups and all(agree(size, 1) for size in shape):
        return
    if not all(groups) or [axis for group in groups for axis in group] != list(range(len(shape))):
        raise op.error(f"needs groups that list {len(shape)} dimensions in order, but has {[*map(list, groups)]}")


def _reshaped(op: Op, source: Array, sizes: Sequence[object]) -> Array:
    shape = check_sizes(op, sizes)
    if math.prod(shape) != source.size:
        raise op.error(f"cannot give a tensor of shape {list(source.shape)} the shape {list(shape)}")
    if compact(source).size == 1:  # a splat stays one element
        return np.broadcast_to(compact(source).reshape(()), shape)
    return source.reshape(shape)


@tensor.op("collapse_shape", Pure)
class CollapseShape(Op):
    """Merge each group of neighbouring dimensions into one."""

    source = Operand(RankedTensor)
    groups = Attr(Groups, "reassociation")
    syntax = "$source $groups attr-dict : type($source) into type($result)"

    def infer(self, source: Type) -> Type:
        _check_groups(self, self.groups, source.shape)
        return source.with_shape(collapsed(source.shape, self.groups))

    def evaluate(self, source: Array) -> Array:
        return _reshaped(self, source, collapsed(source.shape, self.groups))

    def fold(self, source: Array | None) -> Value | None:
        return self.source if len(self.groups) == self.source.type.rank else None


@tensor.op("expand_shape", Pure)
class ExpandShape(Op):
    """Split each dimension into a group of dimensions."""

    source = Operand(RankedTensor)
    dynamic_sizes = Operands(IndexValue)
    groups = Attr(Groups, "reassociation")
    static_sizes = Attr(SizeArray, "static_output_shape")

    @property
    def sizes(self) -> tuple[Mixed, ...]:
        return merge(self.static_sizes, self.dynamic_sizes)

    def verify(self) -> None:
        check_mixed(self, "sizes", self.static_sizes, self.dynamic_sizes, self.result.type.rank)
        _check_groups(self, self.groups, self.result.type.shape)
        for axis, sizes in enumerate(zip(self.source.type.shape, collapsed(self.result.type.shape, self.groups))):
            if sizes[0] is None and isinstance(sizes[1], int):
                raise self.error(
                    f"splits dimension {axis} into static sizes, so it must be {sizes[1]}, not '?'", self.source
                )

    def infer(self, source: Type, *dynamic_sizes: Type) -> Type:
        shape = tuple(None if size == DYNAMIC else size for size in self.static_sizes)
        check_sizes(self, [size for size in shape if size is not None])
        _check_groups(self, self.groups, shape)
        if len(self.groups) != source.rank:
            raise self.error(f"has {len(self.groups)} groups for {source}", self.source)
        for axis, (size, product) in enumerate(zip(source.shape, collapsed(shape, self.groups))):
            if not agree(size, product):
                parts = [shape[i] for i in self.groups[axis]]
                raise self.error(f"cannot split dimension {axis}, of size {size}, into {parts}", self.source)
        return source.with_shape(self._no_surer_than(source, shape) if self.results else shape)

    def _no_surer_than(self, source: Type, shape: Shape) -> Shape:
        """`shape`, with `?` where the result has it and the dimension that is split is dynamic too."""
        loose = {axis for group, size in zip(self.groups, source.shape) if size is None for axis in group}
        pairs = enumerate(zip(shape, self.result.type.shape))
        return tuple(None if i in loose and was is None and isinstance(n, int) else n for i, (n, was) in pairs)

    def evaluate(self, source: Array, *dynamic_sizes: Array) -> Array:
        result = _reshaped(self, source, merge(self.static_sizes, dynamic_sizes))
        if collapsed(result.shape, self.groups) != source.shape:
            raise self.error(f"cannot split the dimensions {list(source.shape)} into {list(result.shape)}")
        return result

    def fold(self, source: Array | None, *dynamic_sizes: Array | None) -> Value | None:
        return self.source if len(self.static_sizes) == self.source.type.rank else None

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = [parser.operand()]
        draft.fields["groups"] = Groups.parse(parser)
        if parser.accept("output_shape"):
            draft.fields["static_sizes"], sizes = parse_mixed(parser)
            draft.operands += sizes
        parser.attr_dict(draft)
        parse_type_of(parser, ":", draft.operands[0])
        draft.types = [parse_type_of(parser, "into")]

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        """Before MLIR 19 there was no `output_shape`, and each group had at most one dynamic size."""
        if "static_sizes" in draft.fields or "static_output_shape" in draft.attrs:
            return
        if len(draft.operands) != 1 or not draft.types:
            return
        shape = draft.types[0].shape
        draft.fields["static_sizes"] = [DYNAMIC if size is None else size for size in shape]
        for axis, group in enumerate(draft.fields.get("groups", ())):
            sizes = [shape[i] for i in group if 0 <= i < len(shape)]
            if sizes.count(None) == 1:
                whole = build(Dim, draft.operands[0], index_value(build, axis))
                rest = index_value(build, math.prod(filter(None, sizes)))
                draft.operands.append(build("arith.divsi", whole, rest))

    def print(self, printer: Printer) -> str:
        return (
            f" {printer.value(self.source)} {Groups.print(printer, self.groups)}"
            f" output_shape {print_mixed(printer, self.sizes)}{printer.attr_dict(self, *self.schema.attrs)}"
            f" : {self.source.type} into {self.result.type}"
        )


@tensor.op("reshape", Pure)
class Reshape(Op):
    """Give a tensor the shape that another tensor holds."""

    source = Operand(AnyTensor)
    shape = Operand(ShapeTensor)
    syntax = "$source($shape) attr-dict : signature"

    def infer(self, source: Type, shape: Type) -> Type:
        sizes, (rank,) = known_sizes(self.shape), shape.shape
        if rank is not None and rank > MAX_RANK:
            raise self.error(f"cannot make a tensor of rank {rank}")
        if sizes is not None:
            result = source.with_shape(check_sizes(self, sizes.tolist()))
        else:
            result = TensorType(None if rank is None else (None,) * rank, source.element)
        for type in (result, *self.result_types):
            if source.sized and type.sized and not agree(source.count, type.count):
                raise self.error(f"cannot turn the {source.count} elements of {source} into {type}", self.source)
        return result

    def evaluate(self, source: Array, shape: Array) -> Array:
        type = self.result.type
        return _reshaped(self, source, type.sizes if type.static else shape.tolist())

    def fold(self, source: Array | None, shape: Array | None) -> Value | None:
        return self.source if self.source.type is self.result.type and self.source.type.sized else None
