"""Gather and scatter: slices of a tensor at positions that another tensor holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import (
    I64,
    Array,
    Attr,
    Body,
    Bool,
    EqualVariadics,
    Module,
    Operand,
    Operands,
    Pure,
    Record,
    Shape,
    SizeArray,
    TensorType,
    Type,
)
from pyre.ir.sizes import fits
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.attributes import Axes, I64List
from pyre_stablehlo.ops.base import RETURN, HloOp, differ, listed
from pyre_stablehlo.ops.constraints import IndexTensor, IntegerTensor, Tensor
from pyre_stablehlo.ops.regions import combine_at, promoted
from pyre_stablehlo.ops.slicing import check_fits

T = TypeVar("T")
FARTHEST = 1 << 62  # beyond every tensor, yet an offset added to it does not overflow


@dataclass(frozen=True)
class GatherDimensions:
    offset_dims: Axes = ()
    collapsed_slice_dims: Axes = ()
    operand_batching_dims: Axes = ()
    start_indices_batching_dims: Axes = ()
    start_index_map: Axes = ()
    index_vector_dim: int = 0


@dataclass(frozen=True)
class ScatterDimensions:
    update_window_dims: Axes = ()
    inserted_window_dims: Axes = ()
    input_batching_dims: Axes = ()
    scatter_indices_batching_dims: Axes = ()
    scatter_dims_to_operand_dims: Axes = ()
    index_vector_dim: int = 0


def _numbers(name: str, of: type[T]) -> Record[T]:
    kinds: dict[str, Any] = dict.fromkeys(of.__annotations__, I64List) | {"index_vector_dim": I64}
    return Record(name, of, **kinds)


GatherNumbers = _numbers("stablehlo.gather", GatherDimensions)
ScatterNumbers = _numbers("stablehlo.scatter", ScatterDimensions)
stablehlo.attributes |= {"gather": GatherNumbers.decode, "scatter": ScatterNumbers.decode}


@dataclass(frozen=True)
class Layout:
    """The dimension numbers of either op, which differ only in their names.

    They relate three tensors: the *operand*, the *indices*, and the *slices* (gather's result, scatter's updates).
    The dimensions `window` of the slices run within one slice; the others run over the indices.
    """

    names: tuple[str, ...]  # what the op calls the fields below
    window: Axes
    collapsed: Axes
    operand_batching: Axes
    indices_batching: Axes
    indexed: Axes
    vector: int

    @staticmethod
    def of(numbers: GatherDimensions | ScatterDimensions) -> Layout:
        return Layout(tuple(vars(numbers)), *vars(numbers).values())

    def check(self, op: HloOp, operand: Type, indices: Type) -> None:
        """The comments give gather's constraints, then scatter's."""
        window, collapsed, operand_batching, indices_batching, indexed, vector = self.names
        if (named := len(self.window) + len(self.collapsed) + len(self.operand_batching)) != operand.rank:  # C1; C2
            raise op.error(
                f"has {named} dimensions in {window}, {collapsed} and {operand_batching}, but indexes {operand}"
            )
        if not 0 <= self.vector <= indices.rank:  # C2; C22
            raise op.error(f"needs {vector} to be from 0 to {indices.rank}, not {self.vector}")
        if (width := indices.shape[self.vector] if self.vector < indices.rank else 1) is not None:
            op.check_count(indexed, self.indexed, width)  # C3; C19
        for name, axes in zip(self.names, (self.window, self.collapsed, self.operand_batching)):
            if list(axes) != sorted(axes):  # C4, C7, C10; C7, C10, C12
                raise op.error(f"needs {name} in ascending order, not {list(axes)}")
        op.check_axes(window, self.window, len(self.window) + len(self.batch_shape(indices.shape)))  # C4, C5; C7, C8
        for name, axes in (
            (collapsed, self.collapsed),  # C6, C8, C11; C9, C11, C13
            (indexed, self.indexed),  # C18, C19; C20, C21
        ):
            op.check_axes(f"{name} and {operand_batching}", axes + self.operand_batching, operand.rank)
        op.check_axes(indices_batching, self.indices_batching, indices.rank)  # C13, C14; C14, C15
        if self.vector in self.indices_batching:  # C15; C16
            raise op.error(f"has its {vector}, {self.vector}, in {indices_batching}")
        op.check_count(indices_batching, self.indices_batching, len(self.operand_batching))  # C16; C17
        for left, right in zip(self.operand_batching, self.indices_batching):
            if differ(operand.shape[left], indices.shape[right]):  # C17; C18
                raise op.error(
                    f"batches dimension {left} of {operand} with dimension {right} of {indices}, of another size"
                )

    def batch_shape(self, indices: Sequence[T]) -> list[T]:
        return [size for axis, size in enumerate(indices) if axis != self.vector]

    def kept(self, rank: int) -> list[int]:
        """The dimensions of the operand along which `window` runs."""
        return [axis for axis in range(rank) if axis not in self.collapsed + self.operand_batching]

    def slices_shape(self, indices: Shape, sizes: Shape) -> Shape:
        """The shape of the slices, where each has `sizes` in the operand."""
        shape = self.batch_shape(indices)
        for position, axis in zip(self.window, self.kept(len(sizes))):
            shape.insert(position, sizes[axis])
        return tuple(shape)

    def index_position(self, position: Sequence[T], component: T, rank: int) -> list[T]:
        """Where indices of this rank hold one component of the start of the slice that has `position`."""
        batch = [at for axis, at in enumerate(position) if axis not in self.window]
        return batch if self.vector == rank else [*batch[: self.vector], component, *batch[self.vector :]]

    def offsets(self, position: Sequence[T], rank: int) -> dict[int, T]:
        """What `position` in the slices adds to the start, by dimension of an operand of this rank."""
        batch = [at for axis, at in enumerate(position) if axis not in self.window]
        offsets = {axis: position[window] for axis, window in zip(self.kept(rank), self.window)}
        for axis, paired in zip(self.operand_batching, self.indices_batching):
            offsets[axis] = batch[paired - (paired > self.vector)]
        return offsets

    def locate(self, indices: Array, shape: Sequence[int], rank: int) -> list[tuple[Array, Array]]:
        """The start and the offset of each element of slices of this shape, along each dimension of the operand."""
        position, zero = np.indices(shape, sparse=True), np.zeros((), np.int64)
        if indices.dtype == np.uint64:
            indices = np.minimum(indices, FARTHEST)
        indices = np.clip(indices.astype(np.int64), -FARTHEST, FARTHEST)
        starts = {
            axis: indices[tuple(self.index_position(position, zero + component, indices.ndim))]
            for component, axis in enumerate(self.indexed)
        }
        offsets = self.offsets(position, rank)
        return [(starts.get(axis, zero), offsets.get(axis, zero)) for axis in range(rank)]


class GatherFields(HloOp):
    """What gather shares with dynamic_gather: all but the sizes."""

    operand = Operand(Tensor)
    indices = Operand(IntegerTensor)
    numbers = Attr(GatherNumbers, "dimension_numbers")
    indices_are_sorted = Attr(Bool, default=False)

    def gathered(self, operand: Type, indices: Type, sizes: Shape) -> TensorType:
        layout = Layout.of(self.numbers)
        layout.check(self, operand, indices)
        self.check_at_least("slice_sizes", [size or 0 for size in sizes], 0)  # C21
        check_fits(self, sizes, operand)  # C20, C21
        for axis in layout.collapsed + layout.operand_batching:
            if not fits(sizes[axis], 1):  # C9, C12
                raise self.error(f"cannot drop dimension {axis} of its slices, which has the size {sizes[axis]}")
        return self.like(operand, layout.slices_shape(indices.shape, sizes))  # C22, C23


@stablehlo.op("gather", Pure)
class Gather(GatherFields):
    """Take a slice of `sizes` at each start in `indices`. A start moves as far as it must for its slice to fit."""

    sizes = Attr(SizeArray, "slice_sizes")

    def infer(self, operand: Type, indices: Type) -> TensorType:
        return self.gathered(operand, indices, self.sizes)

    def evaluate(self, operand: Array, indices: Array) -> Array:
        layout = Layout.of(self.numbers)
        shape = [size or 0 for size in layout.slices_shape(indices.shape, self.sizes)]
        if 0 in self.sizes:  # the specification leaves open what a slice without elements gives
            return np.zeros(shape, operand.dtype)
        places = zip(layout.locate(indices, shape, operand.ndim), operand.shape, self.sizes)
        at = [np.clip(start, 0, room - size) + offset for (start, offset), room, size in places]
        return np.broadcast_to(operand[tuple(at)], shape)


def _is_from_jax(module: Module) -> bool:
    """JAX names a module after what it traced, and leaves attributes on it or on a function's arguments and results."""
    keys = set(module.attrs)
    for function in module.functions:
        keys.update(function.attrs, *function.attrs.get("arg_attrs", ()), *function.attrs.get("res_attrs", ()))
    named = (module.sym_name or "").startswith(("jit_", "pjit_", "pmap_")) and "mhlo.num_replicas" in keys
    return named or any(key.startswith("jax.") for key in keys)


@stablehlo.op("scatter", Pure, EqualVariadics)
class Scatter(HloOp):
    """Combine each element of `updates` into `inputs`, slice after slice. One that falls outside is dropped.

    In a program from JAX, so is the rest of its slice.
    """

    inputs = Operands(Tensor)
    indices = Operand(IndexTensor)
    updates = Operands(Tensor)
    numbers = Attr(ScatterNumbers, "scatter_dimension_numbers")
    indices_are_sorted = Attr(Bool, default=False)
    unique_indices = Attr(Bool, default=False)
    body = Body(RETURN)
    result_count = None

    @property
    def drops_slices(self) -> bool:
        """Whether a slice that is partly outside is dropped whole, as in XLA. JAX's gradients depend on that."""
        scope = self.parent
        while scope and not (isinstance(scope, Module) and _is_from_jax(scope)):
            scope = scope.parent
        return scope is not None

    def verify(self) -> None:
        if not self.inputs:  # C5
            raise self.error("needs at least one input")
        for input, update in zip(self.inputs, self.updates):
            self.check_elements(input.type, update.type)  # C6
        self.check_reducer("update computation", self.body, [input.type for input in self.inputs])  # C23

    def infer(self, *operands: Type) -> list[TensorType]:
        count, layout = len(self.inputs), Layout.of(self.numbers)
        input = operands[0].with_shape(self.common_shape(*operands[:count]))  # C1
        indices, updates = operands[count], self.common_shape(*operands[count + 1 :])  # C3
        layout.check(self, input, indices)
        largest = layout.slices_shape(indices.shape, input.shape)
        if len(updates) != len(largest) or any(
            not fits(size, most) if axis in layout.window else differ(size, most)
            for axis, (size, most) in enumerate(zip(updates, largest))
        ):  # C4
            raise self.error(
                f"needs updates of the shape {listed(largest)}, or smaller in the dimensions {list(layout.window)}, "
                f"not {listed(updates)}"
            )
        return [self.like(value.type, input.shape, i) for i, value in enumerate(self.body.yielded)]  # C24, C25

    def execute(self, frame: Frame, *operands: Array) -> list[Array]:
        self.check_sizes(operands)
        count = len(self.inputs)
        inputs, indices = promoted(operands[:count], self.inputs, self.body), operands[count]
        updates = promoted(operands[count + 1 :], self.updates, self.body)
        shape, extent = inputs[0].shape, updates[0].shape
        layout, whole = Layout.of(self.numbers), self.drops_slices
        targets, inside = np.zeros(extent, np.int64), np.ones(extent, bool)
        for (start, offset), size in zip(layout.locate(indices, extent, len(shape)), shape):
            first, last = (start, start + offset.max(initial=0)) if whole else (start + offset,) * 2
            inside &= (first >= 0) & (last < size)
            targets = targets * size + start + offset
        results = [input.flatten() for input in inputs]
        order = sorted(range(len(extent)), key=lambda axis: axis in layout.window)
        targets, *updates = (np.transpose(array, order)[inside.transpose(order)] for array in (targets, *updates))
        combine_at(frame, self.body, results, targets, updates)
        return [result.reshape(shape) for result in results]
