"""Constants, and the ops that rearrange whole tensors. Their results are views wherever numpy can make one."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from math import prod

import numpy as np

from pyre.ir import (
    I64,
    Array,
    Attr,
    Builder,
    Constant,
    ConstantAttr,
    ConstantLike,
    I64Array,
    NoFold,
    Operand,
    Operands,
    Pure,
    TensorType,
    Type,
    Value,
    compact,
    i32,
    tensor,
)
from pyre.ir.sizes import better_known, is_symbolic, stretches
from pyre.text import Draft, Parser, Printer
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import Arithmetic, HloOp, differ, expressed, stored
from pyre_stablehlo.ops.constraints import Tensor, is_quantized, quantized_axis
from pyre_std.numerics import convert

_SMALL = 1 << 12  # elements that a fold may copy


@stablehlo.op("constant", Pure, ConstantLike)
class ConstantOp(HloOp):
    """A tensor whose elements stand in the program. A quantized one is given by its stored integers."""

    value = Attr(ConstantAttr)

    def verify(self) -> None:
        if self.value.type not in (self.declared, self.declared.with_element(stored(self.declared))):  # C1
            raise self.error(f"declares its result as {self.declared}, but its value is {self.value.type}")

    def infer(self) -> Type:
        return self.result.type if self.results and is_quantized(self.result.type) else self.value.type

    def evaluate(self) -> Array:
        return self.value.array

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        if parser.accept("("):  # where the result's type is not the value's
            parser.expect(")")
            if parser.accept("<"):
                parser.attr_dict(draft)
                parser.expect(">")
            parser.attr_dict(draft)
            parser.expect(":")
            parser.signature(draft)
        else:
            parser.attr_dict(draft)
            draft.attrs["value"] = parser.attribute()

    def print(self, printer: Printer) -> str | None:
        if self.value.type is not self.result.type:
            return None
        return f"{printer.attr_dict(self, 'value')} {printer.attribute(self.value)}"


def _materialize(build: Builder, value: Constant) -> Value | None:
    if not Tensor.accepts(value.type) or is_quantized(value.type):
        return None
    return build(ConstantOp, value=value)


stablehlo.materialize = _materialize


@stablehlo.op("iota", Pure)
class Iota(Arithmetic):
    """A tensor whose elements count up from 0 along one dimension."""

    dimension = Attr(I64, "iota_dimension")
    syntax = "dim = $dimension attr-dict : type($result)"

    def verify(self) -> None:
        self.check_axis("iota_dimension", self.dimension, self.declared_static.rank)  # C1
        if self.declared.is_bool:
            raise self.error("cannot count in elements of type i1")

    def evaluate(self) -> Array:
        shape = self.declared.sizes
        counts = convert(np.arange(shape[self.dimension]), expressed(self.declared))
        return np.broadcast_to(counts.reshape(-1, *[1] * (len(shape) - self.dimension - 1)), shape)


@stablehlo.op("broadcast_in_dim", Pure)
class BroadcastInDim(HloOp):
    """Repeat a tensor. Its dimension `i` becomes the result's `dimensions[i]`, and may grow if its size is 1."""

    operand = Operand(Tensor)
    dimensions = Attr(I64Array, "broadcast_dimensions")
    syntax = "$operand, dims = $dimensions attr-dict : signature"

    def infer(self, operand: Type) -> Type:
        check_broadcast(self, operand, self.dimensions, self.declared_static)
        return self.declared

    def evaluate(self, operand: Array) -> Array:
        shape = self.declared.sizes
        added = [axis for axis in range(len(shape)) if axis not in self.dimensions]
        return np.broadcast_to(np.expand_dims(operand.transpose(np.argsort(self.dimensions)), added), shape)


def _check_quantized_axis(op: HloOp, operand: Type, result: Type, goes_to: Callable[[int, int], bool]) -> None:
    """Check that parameters for each position along an axis follow their elements."""
    before, after = quantized_axis(operand), quantized_axis(result)
    if before is not None and after is not None:
        given, kept = ([*zip(t.scales, t.zero_points)] for t in (operand.element, result.element))  # type: ignore[attr-defined]
        if not goes_to(before, after) or kept not in (given, given[:1] * len(kept) * (len(given) == 1)):
            raise op.error(f"needs the quantization of {operand} to follow its elements, which in {result} it does not")


def check_broadcast(op: HloOp, operand: Type, dimensions: tuple[int, ...], result: Type) -> None:
    op.check_elements(operand, result)  # C1
    op.check_count("broadcast_dimensions", dimensions, operand.rank)  # C2
    op.check_axes("broadcast_dimensions", dimensions, result.rank)  # C3, C4
    for axis, (size, target) in enumerate(zip(operand.shape, dimensions)):
        if not stretches(size, result.shape[target]):  # C5
            raise op.error(f"cannot broadcast dimension {axis} of size {size} to size {result.shape[target]}")
    _check_quantized_axis(op, operand, result, lambda before, after: dimensions[before] == after)  # C6


@stablehlo.op("reshape", Pure, NoFold)
class Reshape(HloOp):
    """The same elements, in row-major order, under another shape."""

    operand = Operand(Tensor)
    syntax = "$operand attr-dict : signature"

    def infer(self, operand: Type) -> Type:
        result = self.declared_static
        self.check_elements(operand, result)  # C1
        if operand.sized and differ(operand.count, result.count):  # C2
            raise self.error(
                f"cannot make the {result.count} elements of {result} from the {operand.count} of {operand}"
            )
        if operand.static:  # C3
            _check_quantized_axis(self, operand, result, lambda a, b: prod(operand.sizes[:a]) == prod(result.sizes[:b]))
        return result

    def evaluate(self, operand: Array) -> Array:
        return operand.reshape(self.declared.sizes)

    def fold(self, operand: Array | None) -> Value | Array | None:
        """A large constant is folded only if that needs no copy of it."""
        if self.operand.type is self.result.type:
            return self.operand
        if operand is None or not self.result.type.static:
            return None
        if compact(operand).size == 1:
            return compact(operand).reshape(())
        try:
            return np.reshape(operand, self.declared.sizes, copy=None if operand.size <= _SMALL else False)
        except ValueError:
            return None


@stablehlo.op("transpose", Pure)
class Transpose(HloOp):
    """Reorder dimensions: the result's dimension `i` is the operand's `permutation[i]`."""

    operand = Operand(Tensor)
    permutation = Attr(I64Array)
    syntax = "$operand, dims = $permutation attr-dict : signature"

    def verify(self) -> None:
        self.check_count("permutation", self.permutation, self.operand.type.rank)  # C2
        self.check_axes("permutation", self.permutation, self.operand.type.rank)
        sources = dict(enumerate(self.permutation))
        _check_quantized_axis(self, self.operand.type, self.declared, lambda a, b: sources.get(b) == a)  # C4

    def infer(self, operand: Type) -> TensorType:
        return self.like(operand, [operand.shape[axis] for axis in self.permutation])  # C1, C3

    def evaluate(self, operand: Array) -> Array:
        return operand.transpose(self.permutation)


@stablehlo.op("reverse", Pure)
class Reverse(HloOp):
    """Reverse the order of the elements along some dimensions."""

    operand = Operand(Tensor)
    dimensions = Attr(I64Array)
    syntax = "$operand, dims = $dimensions attr-dict : short-signature"

    def verify(self) -> None:
        self.check_axes("dimensions", self.dimensions, self.operand.type.rank)  # C2, C3

    def infer(self, operand: Type) -> TensorType:
        return self.like(operand)  # C1

    def evaluate(self, operand: Array) -> Array:
        return np.flip(operand, self.dimensions)


@stablehlo.op("concatenate", Pure)
class Concatenate(HloOp):
    """Join tensors along one dimension."""

    inputs = Operands(Tensor)
    dimension = Attr(I64)
    syntax = "$inputs, dim = $dimension attr-dict : signature"

    def verify(self) -> None:
        if not self.inputs:  # C3
            raise self.error("needs at least one operand")
        self.check_elements(*self.operand_types)  # C1
        for type in self.operand_types:
            self.check_axis("dimension", self.dimension, type.rank)  # C4
            if type.rank != self.inputs[0].type.rank:  # C2
                raise self.error(f"needs operands of one rank, but has {self.inputs[0].type} and {type}")

    def infer(self, *inputs: Type) -> TensorType:
        axis = self.dimension
        shape = []
        for other, sizes in enumerate(zip(*(type.shape for type in inputs))):
            known = [size for size in sizes if size is not None]
            if other == axis:
                shape.append(sum(known) if len(known) == len(sizes) else None)  # C6
            elif any(differ(known[0], size) for size in known[1:]):  # C2
                raise self.error(f"joins along dimension {axis}, but has the sizes {known} in dimension {other}")
            else:
                shape.append(reduce(better_known, known, None))
        return self.like(inputs[0], shape)  # C5

    def evaluate(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, self.dimension)


@stablehlo.op("get_dimension_size", Pure)
class GetDimensionSize(HloOp):
    """The size of one dimension."""

    operand = Operand(Tensor)
    dimension = Attr(I64)
    syntax = "$operand, dim = $dimension attr-dict : signature"

    def verify(self) -> None:
        self.check_axis("dimension", self.dimension, self.operand.type.rank)  # C1

    def infer(self, operand: Type) -> TensorType:
        return tensor((), i32)

    def evaluate(self, operand: Array) -> Array:
        return np.asarray(operand.shape[self.dimension])

    def fold(self, operand: Array | None) -> Array | None:
        size = self.operand.type.shape[self.dimension]
        return None if size is None or is_symbolic(size) else np.asarray(size)
