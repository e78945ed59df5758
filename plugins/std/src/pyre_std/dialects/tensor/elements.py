"""Ops that make a tensor, ask for its shape, or read and write single elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyre.diagnostics import plural
from pyre.interpreter import Frame
from pyre.ir import (
    TOO_MANY_ELEMENTS,
    AnyTensor,
    Array,
    Body,
    Elementwise,
    NoFold,
    Op,
    Operand,
    Operands,
    Pure,
    RankedTensor,
    Region,
    Shape,
    TensorType,
    Terminator,
    Type,
    Value,
    compact,
    compatible,
    index,
    refined,
)
from pyre.ir.sizes import fits, is_symbolic
from pyre.text import Draft, Parser, Printer
from pyre_std import lanes
from pyre_std.dialects.checks import IndexValue, check_passed
from pyre_std.dialects.mixed import known
from pyre_std.dialects.syntax import parse_type_of
from pyre_std.dialects.tensor.dialect import tensor


def check_sizes(op: Op, sizes: Sequence[Any]) -> tuple[int, ...]:
    """Sizes that the program computed, once it is clear that a tensor can have them."""
    shape = tuple(size if is_symbolic(size) else int(size) for size in sizes)
    numbers = [size for size in shape if size and not is_symbolic(size)]
    if not all(fits(0, size) for size in shape) or math.prod(numbers) >= TOO_MANY_ELEMENTS:
        raise op.error(f"cannot make a tensor of shape {list(shape)}")
    return shape


def check_element_body(op: Op, body: Region, type: Type) -> None:
    """Check a region that takes a position in a tensor and yields the element there."""
    check_passed(op, "has a body that takes", body.arguments, "a position is", [index] * type.rank)
    check_passed(op, "yields", body.yielded, "its elements are", [type.element])


class Sized(Op):
    """Makes a tensor of its declared type, with an operand for each size that the type leaves open."""

    dynamic_sizes: Any

    def verify(self) -> None:
        type = self.result.type
        if not RankedTensor.accepts(type):
            raise self.error(f"makes a ranked tensor, not {type}")
        if type.shape.count(None) != len(self.dynamic_sizes):
            wanted = plural(type.shape.count(None), "size")
            raise self.error(f"needs {wanted} to make {type}, but has {len(self.dynamic_sizes)}")

    def filled_shape(self, sizes: Sequence[Any]) -> tuple[Any, ...]:
        rest = iter(sizes)
        return tuple(next(rest) if size is None else size for size in self.result.type.shape)


@tensor.op("empty", Pure, NoFold)
class Empty(Sized):
    """A tensor whose contents do not matter. The interpreter gives zeros."""

    dynamic_sizes = Operands(IndexValue)
    syntax = "($dynamic_sizes) attr-dict : type($result)"

    def evaluate(self, *sizes: Array) -> Array:
        return np.broadcast_to(np.zeros((), self.result.type.dtype), check_sizes(self, self.filled_shape(sizes)))


@tensor.op("splat", Pure)
class Splat(Sized):
    """A tensor that holds one scalar everywhere."""

    scalar = Operand()
    dynamic_sizes = Operands(IndexValue)
    syntax = "$scalar{{ [$dynamic_sizes] }} attr-dict : type($result)"

    def verify(self) -> None:
        super().verify()
        if self.scalar.type is not self.result.type.element:
            raise self.error(f"cannot make {self.result.type} from {self.scalar.type}", self.scalar)

    def evaluate(self, scalar: Array, *sizes: Array) -> Array:
        return np.broadcast_to(scalar, check_sizes(self, self.filled_shape(sizes)))


@tensor.op("generate", Pure)
class Generate(Sized):
    """A tensor whose body computes each element from its position."""

    dynamic_sizes = Operands(IndexValue)
    body = Body("tensor.yield")
    syntax = "$dynamic_sizes $body attr-dict : type($result)"

    def verify(self) -> None:
        super().verify()
        check_element_body(self, self.body, self.result.type)

    def execute(self, frame: Frame, *sizes: Array) -> Array:
        return lanes.generate(frame, self.body, check_sizes(self, self.filled_shape(sizes)), self.result.type.dtype)


@tensor.op("yield", Pure, Terminator)
class Yield(Op):
    """End the body of a `generate` or a `pad` with an element."""

    value = Operand()
    result_count = 0
    syntax = "$value attr-dict : type($value)"

    def verify(self) -> None:
        if self.parent is None or self.parent.dialect is not tensor:
            raise self.error("must stand directly in tensor.generate or tensor.pad")


@tensor.op("from_elements", Pure)
class FromElements(Op):
    """A tensor of the given scalars, in row-major order."""

    elements = Operands()
    syntax = "$elements attr-dict : type($result)"

    def verify(self) -> None:
        type = self.result.type
        if not isinstance(type, TensorType) or not type.static:
            raise self.error(f"makes a tensor of static shape, not {type}")
        if type.count != len(self.elements):
            raise self.error(f"has {plural(len(self.elements), 'element')}, but {type} holds {type.count}")
        for element in self.elements:
            if element.type is not type.element:
                raise self.error(f"cannot put {element.type} into {type}", element)

    def evaluate(self, *elements: Array) -> Array:
        return np.array(elements, self.result.type.dtype).reshape(self.result.type.sizes)


def _check_position(op: Op, whole: Value, indices: Sequence[Value]) -> None:
    if len(indices) != whole.type.rank:
        raise op.error(f"needs one index for each dimension of {whole.type}, but has {len(indices)}", whole)


def _clamped(indices: Sequence[Array], shape: Sequence[int]) -> tuple[Any, ...]:
    return tuple(
        np.clip(i, 0, size - 1) if i.ndim else max(min(int(i), size - 1), 0) for i, size in zip(indices, shape)
    )


@tensor.op("extract", Pure)
class Extract(lanes.Lanewise):
    """One element of a tensor. Indices clamp into range, and a tensor without elements gives zero."""

    source = Operand(RankedTensor)
    indices = Operands(IndexValue)
    syntax = "$source[$indices] attr-dict : type($source)"

    def verify(self) -> None:
        _check_position(self, self.source, self.indices)

    def infer(self, source: Type, *indices: Type) -> Type:
        return source.element

    def evaluate(self, source: Array, *indices: Array) -> Array:
        return source[_clamped(indices, source.shape)] if source.size else np.zeros((), source.dtype)

    def fold(self, source: Array | None, *indices: Array | None) -> Value | Array | None:
        if source is not None and compact(source).size == 1:
            return compact(source).reshape(())
        if splat := self.source.producer(Splat):
            return splat.scalar
        position = [i for i in indices if i is not None]
        if (made := self.source.producer(FromElements)) and made.elements and len(position) == len(indices):
            shape = self.source.type.sizes
            return made.elements[int(np.ravel_multi_index(_clamped(position, shape), shape)) if shape else 0]
        return None


@tensor.op("insert", Pure)
class Insert(Op):
    """A tensor with one element replaced. Indices clamp into range."""

    scalar = Operand()
    dest = Operand(RankedTensor)
    indices = Operands(IndexValue)
    syntax = "$scalar into $dest[$indices] attr-dict : type($dest)"

    def verify(self) -> None:
        _check_position(self, self.dest, self.indices)
        if self.scalar.type is not self.dest.type.element:
            raise self.error(f"cannot put {self.scalar.type} into {self.dest.type}", self.scalar)

    def infer(self, scalar: Type, dest: Type, *indices: Type) -> Type:
        return dest

    def execute(self, frame: Frame, scalar: Array, dest: Array, *indices: Array) -> Array:
        result = dest if self.dest in frame.context else np.array(dest)  # see pyre_std.dialects.scf.in_place
        if result.size:
            result[_clamped(indices, result.shape)] = scalar
        return result


@tensor.op("dim", Pure)
class Dim(lanes.Lanewise):
    """The size of one dimension."""

    source = Operand(AnyTensor)
    axis = Operand(IndexValue)

    def verify(self) -> None:
        if self.source.type.dims == ():  # type: ignore[attr-defined]
            raise self.error(f"needs a tensor with dimensions, not {self.source.type}", self.source)

    def infer(self, source: Type, axis: Type) -> Type:
        return index

    def evaluate(self, source: Array, axis: Array) -> Array:
        if np.any((axis < 0) | (axis >= source.ndim)):
            raise self.error(f"asks for dimension {axis} of a tensor of rank {source.ndim}")
        return np.array(source.shape)[axis]

    def fold(self, source: Array | None, axis: Array | None) -> Array | None:
        shape: Shape = self.source.type.shape if self.source.type.ranked else ()
        position = known(self.axis)
        size = shape[position] if position is not None and 0 <= position < len(shape) else None
        return None if size is None or is_symbolic(size) else np.array(size)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        parser.attr_dict(draft)
        source = parser.operand()
        parser.expect(",")
        draft.operands = [source, parser.operand()]
        parse_type_of(parser, ":", source)

    def print(self, printer: Printer) -> str:
        return f"{printer.attr_dict(self)} {printer.values(self.operands)} : {self.source.type}"


@tensor.op("rank", Pure)
class Rank(lanes.Lanewise):
    """The number of dimensions."""

    source = Operand(AnyTensor)
    syntax = "$source attr-dict : type($source)"

    def infer(self, source: Type) -> Type:
        return index

    def evaluate(self, source: Array) -> Array:
        return np.array(source.ndim)

    def fold(self, source: Array | None) -> Array | None:
        return np.array(self.source.type.rank) if self.source.type.ranked else None


@tensor.op("cast", Pure)
class Cast(Op):
    """The same tensor, with a type that says more or less about its shape."""

    source = Operand(AnyTensor)
    syntax = "$source attr-dict : type($source) to type($result)"

    def infer(self, source: Type) -> Type:
        return source

    def evaluate(self, source: Array) -> Array:
        if not compatible(self.source.type.with_shape(source.shape), self.result.type):
            raise self.error(f"cannot treat a tensor of shape {list(source.shape)} as {self.result.type}")
        return source

    def fold(self, source: Array | None) -> Value | None:
        inner = self.source.producer(Cast)
        if inner and refined(self.result.type, self.source.type) is inner.source.type is self.result.type:
            return inner.source
        return self.source if self.source.type is self.result.type else None


@tensor.op("bitcast", Pure, Elementwise)
class Bitcast(Op):
    """The same bits as elements of another type of the same width."""

    source = Operand(AnyTensor)
    syntax = "$source attr-dict : type($source) to type($result)"

    def verify(self) -> None:
        if self.source.type.bits != self.result.type.bits:
            raise self.error(f"needs elements of one width, but has {self.source.type} and {self.result.type}")

    def infer(self, source: Type) -> Type:
        return source.with_element(self.result.type.element)

    def evaluate(self, source: Array) -> Array:
        type = self.result.type
        bits = source.view(type.dtype)
        spare = 8 * type.dtype.itemsize - type.bits
        if not spare or type.dtype.kind not in "iu":
            return bits
        return bits << spare >> spare  # numpy holds i48 in a wider type, extended by its sign

    def fold(self, source: Array | None) -> Value | None:
        return self.source if self.source.type is self.result.type else None
