"""The ops that take sizes as operands. Each becomes its static twin once those are known."""

from __future__ import annotations

from typing import Any

from pyre.ir import I64, Attr, Builder, I64Array, Op, Operand, OptionalAttr, Pure, Type, Value, i32, tensor
from pyre.ir.sizes import agree, ceiling, is_symbolic
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.constraints import PaddingTensor, Rank0Tensor, ShapeTensor, Tensor, exactly
from pyre_stablehlo.ops.convolution import Convolution, ConvolutionFields
from pyre_stablehlo.ops.derived import Derived
from pyre_stablehlo.ops.indexing import Gather, GatherFields, Layout
from pyre_stablehlo.ops.shapes import BroadcastInDim, Iota, Reshape, check_broadcast
from pyre_stablehlo.ops.slicing import Pad, Slice
from pyre_std.dialects.size import known_sizes

Sizes = list[int]


class Dynamic(Derived):
    """An op with operands that hold one number for each dimension."""

    traits = frozenset({Pure})

    def check_lengths(self, rank: int) -> None:
        for field, value in list(zip(self.schema.operands, self.operands))[self.data :]:
            self.check_count(field.name, range(value.type.sizes[0]), rank)

    def attributes(self, static: type[Op]) -> dict[str, Any]:
        """The attributes that it shares with its static twin."""
        return {
            field.name: self.attrs[key]
            for key, field in static.schema.attrs.items()
            if key in self.schema.attrs and key in self.attrs
        }


class Shaping(Dynamic):
    """An op whose last operand is the shape of its result."""

    def verify(self) -> None:
        self.check_lengths(self.declared.rank)

    def sizes(self) -> list[Any] | None:
        return super().sizes() or ([self.declared.sizes] if self.declared.sized else None)


@stablehlo.op("dynamic_iota")
class DynamicIota(Shaping):
    """`iota` of a given shape."""

    output_shape = Operand(ShapeTensor)
    dimension = Attr(I64, "iota_dimension")
    syntax = "$output_shape, dim = $dimension attr-dict : signature"
    data = 0

    def verify(self) -> None:
        super().verify()  # C2
        self.check_axis("iota_dimension", self.dimension, self.declared.rank)  # C1

    def expand(self, build: Builder, shape: Sizes) -> Value:
        return self.checked(build, Iota, dimension=self.dimension, type=self.shaped(shape))


@stablehlo.op("dynamic_reshape")
class DynamicReshape(Shaping):
    """`reshape` to a given shape."""

    operand = Operand(Tensor)
    output_shape = Operand(ShapeTensor)
    syntax = "$operand, $output_shape attr-dict : signature"
    data = 1

    def verify(self) -> None:
        super().verify()  # C4
        self.check_elements(self.operand.type, self.declared)  # C1

    def expand(self, build: Builder, operand: Value, shape: Sizes) -> Value:
        return self.checked(build, Reshape, operand, type=self.shaped(shape))


@stablehlo.op("dynamic_broadcast_in_dim")
class DynamicBroadcastInDim(Shaping):
    """`broadcast_in_dim` to a given shape. What it says of the dimensions that grow is only a hint."""

    operand = Operand(Tensor)
    output_dimensions = Operand(ShapeTensor)
    dimensions = Attr(I64Array, "broadcast_dimensions")
    expanding = OptionalAttr(I64Array, "known_expanding_dimensions")
    nonexpanding = OptionalAttr(I64Array, "known_nonexpanding_dimensions")
    syntax = "$operand, $output_dimensions, dims = $dimensions attr-dict : signature"
    data = 1

    def verify(self) -> None:
        super().verify()  # C7
        check_broadcast(self, self.operand.type, self.dimensions, self.declared)  # C1-C5
        hints = (self.expanding or ()) + (self.nonexpanding or ())
        self.check_axes("the known expanding and nonexpanding dimensions", hints, self.operand.type.rank)  # C8-C10

    def expand(self, build: Builder, operand: Value, shape: Sizes) -> Value:
        for axis in self.nonexpanding or ():
            if is_symbolic(size := operand.type.sizes[axis], target := shape[self.dimensions[axis]]):
                agree(size, target)
        return self.checked(build, BroadcastInDim, operand, dimensions=self.dimensions, type=self.shaped(shape))


class RankKeeping(Dynamic):
    """An op whose result has the rank and the elements of `operand`."""

    operand = Operand(Tensor)

    def verify(self) -> None:
        self.check_lengths(self.operand.type.rank)
        self.check_elements(*self.operand_types[self.data :])

    def outline(self, operand: Type, *others: Type) -> Type:
        return self.like(operand, [None] * operand.rank)


@stablehlo.op("dynamic_pad")
class DynamicPad(RankKeeping):
    """`pad` by given amounts."""

    value = Operand(Rank0Tensor)
    edge_padding_low = Operand(ShapeTensor)
    edge_padding_high = Operand(ShapeTensor)
    interior_padding = Operand(ShapeTensor)
    syntax = "$operand, $value, $edge_padding_low, $edge_padding_high, $interior_padding attr-dict : signature"
    data = 2

    def verify(self) -> None:
        super().verify()  # C2
        self.check_elements(self.operand.type, self.value.type)  # C1
        if (interior := self.interior_padding.constant) is not None:
            self.check_at_least("interior_padding", interior.tolist(), 0)  # C3

    def expand(self, build: Builder, operand: Value, value: Value, low: Sizes, high: Sizes, interior: Sizes) -> Value:
        return self.checked(build, Pad, operand, value, low=low, high=high, interior=interior)


@stablehlo.op("real_dynamic_slice")
class RealDynamicSlice(RankKeeping):
    """`slice` between given bounds."""

    start_indices = Operand(ShapeTensor)
    limit_indices = Operand(ShapeTensor)
    strides = Operand(ShapeTensor)
    syntax = "$operand, $start_indices, $limit_indices, $strides attr-dict : signature"
    data = 1

    def outline(self, operand: Type, *others: Type) -> Type:
        """JAX slices at a computed start by adding known sizes to it."""
        sum, strides = self.limit_indices.made_by("stablehlo.add"), self.strides.constant
        if sum and self.start_indices in sum.operands and strides is not None and (strides > 0).all():
            lengths = sum.operands[sum.operands[0] is self.start_indices]
            if (known := known_sizes(lengths)) is not None:
                return self.shaped(list(map(ceiling, known.tolist(), strides.tolist())))
        return super().outline(operand)

    def expand(self, build: Builder, operand: Value, start: Sizes, limit: Sizes, strides: Sizes) -> Value:
        return self.checked(build, Slice, operand, start=start, limit=limit, strides=strides)


@stablehlo.op("set_dimension_size", Pure)
class SetDimensionSize(Derived):
    """The first `size` elements along one dimension."""

    operand = Operand(Tensor)
    size = Operand(exactly(tensor((), i32)))
    dimension = Attr(I64)
    syntax = "$operand, $size, dim = $dimension attr-dict : signature"
    data = 1

    def verify(self) -> None:
        self.check_axis("dimension", self.dimension, self.operand.type.rank)

    def outline(self, operand: Type, size: Type) -> Type:
        return self.like(operand, [None if axis == self.dimension else n for axis, n in enumerate(operand.shape)])

    def expand(self, build: Builder, operand: Value, size: int) -> Value:
        limit = [size if axis == self.dimension else n for axis, n in enumerate(operand.type.sizes)]
        return self.checked(build, Slice, operand, start=[0] * len(limit), limit=limit, strides=[1] * len(limit))


@stablehlo.op("dynamic_gather")
class DynamicGather(Dynamic, GatherFields):
    """`gather` of slices of given sizes."""

    slice_sizes = Operand(ShapeTensor)
    data = 2

    def verify(self) -> None:
        self.check_lengths(self.operand.type.rank)  # C11

    def outline(self, operand: Type, indices: Type, sizes: Type) -> Type:
        (known,) = super().sizes() or [[None] * operand.rank]
        return self.gathered(operand, indices, known)

    def sizes(self) -> list[Any] | None:
        """A static result tells them too."""
        layout, rank, result = Layout.of(self.numbers), self.operand.type.rank, self.declared
        if (known := super().sizes()) or not result.static or max(layout.window, default=-1) >= result.rank:
            return known
        implied = {axis: result.sizes[position] for axis, position in zip(layout.kept(rank), layout.window)}
        return [[implied.get(axis, int(self.operand.type.shape[axis] != 0)) for axis in range(rank)]]

    def expand(self, build: Builder, operand: Value, indices: Value, sizes: Sizes) -> Value:
        return self.checked(build, Gather, operand, indices, sizes=sizes, **self.attributes(Gather))


@stablehlo.op("dynamic_conv")
class DynamicConv(Dynamic, ConvolutionFields):
    """`convolution` with given padding."""

    padding = Operand(PaddingTensor)
    data = 2

    def verify(self) -> None:
        super().verify()
        self.check_lengths(self.lhs.type.rank - 2)  # C4

    def outline(self, lhs: Type, rhs: Type, padding: Type) -> Type:
        return self.laid_out((*self.shape(lhs, rhs)[:2], *[None] * (lhs.rank - 2)))

    def expand(self, build: Builder, lhs: Value, rhs: Value, padding: list[Sizes]) -> Value:
        return self.checked(build, Convolution, lhs, rhs, padding=padding, **self.attributes(Convolution))
