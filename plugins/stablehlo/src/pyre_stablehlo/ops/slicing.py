"""The ops that cut a box out of a tensor, or put a tensor into a larger one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyre.ir import Array, Attr, Operand, Operands, Pure, Shape, SizeArray, TensorType, Type, Value, sizes
from pyre.ir.sizes import ceiling, fits
from pyre.text import Draft, Parser, Printer
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.attributes import Axes
from pyre_stablehlo.ops.base import HloOp, listed
from pyre_stablehlo.ops.bounds import largest
from pyre_stablehlo.ops.constraints import IndexScalar, Rank0Tensor, Tensor


@stablehlo.op("slice", Pure)
class Slice(HloOp):
    """Take the elements from `start` up to `limit`, in steps of `strides`."""

    operand = Operand(Tensor)
    start = Attr(SizeArray, "start_indices")
    limit = Attr(SizeArray, "limit_indices")
    strides = Attr(SizeArray)

    def verify(self) -> None:
        for key in self.schema.attrs:
            self.check_count(key, self.attrs[key], self.operand.type.rank)  # C2
        self.check_at_least("strides", self.strides, 1)  # C4

    def infer(self, operand: Type) -> TensorType:
        for axis, (start, limit, size) in enumerate(zip(self.start, self.limit, largest(operand))):
            if not (fits(0, start) and fits(start, limit) and fits(limit, size)):  # C3
                raise self.error(f"cannot take {start}:{limit} from dimension {axis} of {operand}", self.operand)
        return self.like(operand, [ceiling(limit - start, stride) for start, limit, stride in self.bounds])  # C1, C5

    @property
    def bounds(self) -> list[tuple[int, int, int]]:
        return list(zip(self.start, self.limit, self.strides))

    def evaluate(self, operand: Array) -> Array:
        return operand[tuple(slice(*bounds) for bounds in self.bounds)]

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        def bounds() -> tuple[int, int, int]:
            start = parser.size()
            parser.expect(":")
            return start, parser.size(), parser.size() if parser.accept(":") else 1

        draft.operands = [parser.operand()]
        ranges = parser.delimited("[", bounds, "]")
        for i, name in enumerate(("start", "limit", "strides")):
            draft.fields[name] = [numbers[i] for numbers in ranges]
        parser.attr_dict(draft)
        parser.expect(":")
        parser.signature(draft)

    def print(self, printer: Printer) -> str:
        ranges = ", ".join(f"{start}:{limit}:{stride}".removesuffix(":1") for start, limit, stride in self.bounds)
        attrs = printer.attr_dict(self, *self.schema.attrs)
        return f" {printer.value(self.operand)} [{ranges}]{attrs} : {printer.signature(self)}"


@stablehlo.op("dynamic_slice", Pure)
class DynamicSlice(HloOp):
    """Take a box whose corner is known only at run time. The corner moves as far as it must for the box to fit."""

    operand = Operand(Tensor)
    starts = Operands(IndexScalar)
    sizes = Attr(SizeArray, "slice_sizes")
    syntax = "$operand{{, $starts}}, sizes = $sizes attr-dict : signature"

    def verify(self) -> None:
        _check_starts(self, self.operand, self.starts)  # C2, C3
        self.check_at_least("slice_sizes", self.sizes, 0)  # C4

    def infer(self, operand: Type, *starts: Type) -> TensorType:
        check_fits(self, self.sizes, operand)  # C2, C4
        return self.like(operand, self.sizes)  # C1, C5

    def evaluate(self, operand: Array, *starts: Array) -> Array:
        return operand[_box(starts, self.sizes, operand.shape)]


@stablehlo.op("dynamic_update_slice", Pure)
class DynamicUpdateSlice(HloOp):
    """Overwrite a box whose corner is known only at run time. The corner moves as far as it must for the box to fit."""

    operand = Operand(Tensor)
    update = Operand(Tensor)
    starts = Operands(IndexScalar)
    syntax = "$operand, $update{{, $starts}} attr-dict : signature"

    def verify(self) -> None:
        self.check_elements(self.operand.type, self.update.type)  # C2
        _check_starts(self, self.operand, self.starts)  # C4, C5

    def infer(self, operand: Type, update: Type, *starts: Type) -> TensorType:
        check_fits(self, update.shape, operand)  # C3, C6
        return self.like(operand)  # C1

    def evaluate(self, operand: Array, update: Array, *starts: Array) -> Array:
        result = operand.copy()
        result[_box(starts, update.shape, operand.shape)] = update
        return result


def _check_starts(op: HloOp, operand: Value, starts: Sequence[Value]) -> None:
    op.check_count("start_indices", starts, operand.type.rank)
    if starts:
        op.check_elements(*(start.type for start in starts))


def check_fits(op: HloOp, box: Shape, operand: Type) -> None:
    """Check that a box of this shape fits into `operand`."""
    if len(box) != operand.rank or not all(map(fits, box, largest(operand))):
        raise op.error(f"has a slice of the shape {listed(box)}, which does not fit into {operand}")


def clamped(starts: Sequence[Array], sizes: Sequence[int], shape: Sequence[int]) -> list[int]:
    """The nearest corner at which a box of these sizes fits into `shape`."""
    return [min(max(int(start), 0), room - size) for start, size, room in zip(starts, sizes, shape)]


def _box(starts: Sequence[Array], sizes: Sequence[int], shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(clamped(starts, sizes, shape), sizes))


@stablehlo.op("pad", Pure)
class Pad(HloOp):
    """Put a scalar around and between a tensor's elements. A negative edge crops."""

    operand = Operand(Tensor)
    value = Operand(Rank0Tensor)
    low = Attr(SizeArray, "edge_padding_low")
    high = Attr(SizeArray, "edge_padding_high")
    interior = Attr(SizeArray, "interior_padding")
    syntax = "$operand, $value, low = $low, high = $high, interior = $interior attr-dict : signature"

    def verify(self) -> None:
        self.check_elements(self.operand.type, self.value.type)  # C1
        for key in self.schema.attrs:
            self.check_count(key, self.attrs[key], self.operand.type.rank)  # C2
        self.check_at_least("interior_padding", self.interior, 0)  # C3

    def infer(self, operand: Type, value: Type) -> TensorType:
        shape = []
        for axis, (n, *amounts) in enumerate(zip(largest(operand), self.low, self.high, self.interior)):
            size = None if n is None else padded_size(n, *amounts)  # C4
            if not fits(0, size):
                raise self.error(f"crops dimension {axis} from size {n} to {size}", self.operand)
            shape.append(None if operand.shape[axis] is None else size)
        return self.like(operand, shape)

    def evaluate(self, operand: Array, value: Array) -> Array:
        return pad(operand, value, self.low, self.high, self.interior)


def padded_size(size: int, low: int, high: int, interior: int) -> int:
    return low + size + sizes.largest(size - 1, 0) * interior + high


def surviving(size: int, low: int, high: int, interior: int) -> tuple[range, range]:
    """The elements along one dimension that padding does not crop, and the places that they go to."""
    step, room = interior + 1, padded_size(size, low, high, interior)
    kept = range(max(-(low // step), 0), min(-((low - room) // step), size))
    return (kept, range(low + kept.start * step, low + kept[-1] * step + 1, step)) if kept else (range(0), range(0))


def pad(operand: Array, value: Array | int, low: Axes, high: Axes, interior: Axes) -> Array:
    dimensions = list(zip(operand.shape, low, high, interior))
    result = np.full([max(padded_size(*dimension), 0) for dimension in dimensions], value, operand.dtype)
    moves = [[slice(r.start, r.stop, r.step) for r in surviving(*dimension)] for dimension in dimensions]
    result[tuple(places for _, places in moves)] = operand[tuple(kept for kept, _ in moves)]
    return result
