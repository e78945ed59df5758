"""The elementwise and broadcasting ops of chlo, its constants, and top_k."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from pyre import Error
from pyre.ir import (
    AnyAttr,
    Array,
    Attr,
    Block,
    Builder,
    Choice,
    ComplexType,
    Constant,
    ConstantAttr,
    ConstantLike,
    Constraint,
    Dialect,
    Elementwise,
    I64Array,
    Op,
    Operand,
    OptionalAttr,
    Pure,
    SizeAttr,
    Type,
    i1,
    i32,
    op_class,
    tensor,
    type_of,
    verify,
)
from pyre.ir.sizes import fits, stretches
from pyre_stablehlo.chlo import reference
from pyre_stablehlo.ops import stablehlo
from pyre_stablehlo.ops.base import HloOp
from pyre_stablehlo.ops.constraints import BoolTensor, IntegerTensor, tensor_of
from pyre_stablehlo.ops.elementwise import ordered_bits
from pyre_stablehlo.tensors.folding import broadcast_size
from pyre_std import numerics
from pyre_std.numerics import widened

chlo = Dialect("chlo")
chlo.materialize = stablehlo.materialize

Numbers = tensor_of("boolean", "integer", "float", "complex")
Ordered = tensor_of("boolean", "integer", "float")
Floats, Inexact = tensor_of("float"), tensor_of("float", "complex")


class Function(HloOp):
    """A function of each element, or of each pair."""

    function: ClassVar[Callable[..., Array]]

    def infer(self, *operands: Type) -> Type:
        self.check_elements(*operands)
        return operands[0].with_shape(self.common_shape(*operands))

    def evaluate(self, *operands: Array) -> Array:
        return type(self).function(*operands)


class Test(Function):
    """Whether each element is of some class."""

    def infer(self, *operands: Type) -> Type:
        return operands[0].with_element(i1)


def _multiply_high(a: Array, b: Array) -> Array:
    bits = type_of(a.dtype).bits
    product = numerics.native(a).astype(object) * numerics.native(b).astype(object)
    return np.asarray(product >> bits, numerics.native(a).dtype)


def _asin_acos_kernel(z: Array) -> Array:
    """The real part is the x of atan2(x, re z) = re acos z; the imaginary part is that of asin z."""
    return numerics.make_complex((np.sqrt(1 - z) * np.sqrt(1 + z)).real, np.arcsin(z).imag)


_IN_NUMPY = "acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "sinh", "tan"
UNARY: list[tuple[str, Constraint, Any]] = [
    *((name, Inexact, widened(getattr(np, name))) for name in _IN_NUMPY),
    *((name, Floats, widened(getattr(reference, name))) for name in ("bessel_i1e", "digamma", "erf_inv", "lgamma")),
    ("erf", Floats, numerics.like("math.erf")),
    ("erfc", Floats, numerics.like("math.erfc")),
    ("conj", Inexact, lambda x: x.conj() if x.dtype.kind == "c" else x),
    ("square", tensor_of("integer", "float", "complex"), lambda x: x * x),
    ("_asin_acos_kernel", tensor_of("complex"), widened(_asin_acos_kernel)),
]
TESTS: list[tuple[str, Constraint, Any]] = [
    ("is_inf", Floats, lambda x: np.isinf(numerics.native(x))),
    ("is_neg_inf", Floats, lambda x: numerics.native(x) == -np.inf),
    ("is_pos_inf", Floats, lambda x: numerics.native(x) == np.inf),
]
BINARY: list[tuple[str, Constraint, Any]] = [
    ("mulhi", IntegerTensor, _multiply_high),
    ("next_after", Floats, lambda a, b: np.where(a == b, b, np.nextafter(a, b))),  # for f16, numpy keeps a's zero
    ("polygamma", Floats, widened(reference.polygamma)),
    ("zeta", Floats, widened(reference.zeta)),
]
for base, rows in ((Function, UNARY), (Test, TESTS)):
    for name, elements, function in rows:
        syntax = "$operand attr-dict : type($operand) -> type($result)"
        chlo.define(name, base, Pure, Elementwise, operand=Operand(elements), function=function, syntax=syntax)
for name, elements, function in BINARY:
    fields: dict[str, Any] = {"lhs": Operand(elements), "rhs": Operand(elements)}
    syntax = "$lhs, $rhs attr-dict : type($lhs), type($rhs) -> type($result)"
    chlo.define(name, Function, Pure, Elementwise, function=function, syntax=syntax, **fields)


class Broadcasting(HloOp):
    """The op `plain` on operands that are first broadcast to one shape, as in numpy."""

    plain: ClassVar[str]

    @property
    def plain_fields(self) -> dict[str, Any]:
        return {}

    def axes(self, *ranks: int) -> list[Sequence[int]]:
        """The dimensions of the result that each operand has."""
        return [range(max(ranks) - rank, max(ranks)) for rank in ranks]

    def on_scalars(self) -> Op:
        """The plain op, which knows the element types and the arithmetic."""
        block = Block(type.with_shape(()) for type in self.operand_types)
        return Builder(block, None, self.loc).op(op_class(self.plain), *block.arguments, **self.plain_fields)

    def verify(self) -> None:
        verify(self.on_scalars())

    def infer(self, *operands: Type) -> Type:
        placed = [dict(zip(axes, x.shape)) for axes, x in zip(self.axes(*(x.rank for x in operands)), operands)]
        shape = [broadcast_size(sizes.get(axis, 1) for sizes in placed) for axis in range(max(map(len, placed)))]
        if not all(stretches(size, shape[axis]) for sizes in placed for axis, size in sizes.items()):
            raise self.error(f"cannot broadcast {' and '.join(map(str, operands))} to one shape")
        return self.on_scalars().result.type.with_shape(shape)

    def evaluate(self, *operands: Array) -> Array:
        ranks = [array.ndim for array in operands]
        aligned = [
            np.expand_dims(array.transpose(np.argsort(axes)), [axis for axis in range(max(ranks)) if axis not in axes])
            for array, axes in zip(operands, self.axes(*ranks))
        ]
        return self.on_scalars().evaluate(*np.broadcast_arrays(*aligned))


class BroadcastingBinary(Broadcasting):
    """A binary op. `broadcast_dimensions` may say where the dimensions of the operand of lower rank go."""

    lhs = Operand(Numbers)
    rhs = Operand(Numbers)
    dimensions = OptionalAttr(I64Array, "broadcast_dimensions")
    syntax = "$lhs, $rhs attr-dict : signature"

    def axes(self, *ranks: int) -> list[Sequence[int]]:
        if self.dimensions is None or min(ranks) == max(ranks):
            return super().axes(*ranks)
        self.check_count("broadcast_dimensions", self.dimensions, min(ranks))
        self.check_axes("broadcast_dimensions", self.dimensions, max(ranks))
        return [self.dimensions if rank == min(ranks) else range(rank) for rank in ranks]


_PLAIN = {
    "stablehlo": "add and atan2 complex divide maximum minimum multiply or power remainder subtract xor "
    "shift_left shift_right_arithmetic shift_right_logical",
    "chlo": "next_after polygamma zeta",
}
for dialect, names in _PLAIN.items():
    for name in names.split():
        chlo.define(f"broadcast_{name}", BroadcastingBinary, Pure, plain=f"{dialect}.{name}")


@chlo.op("broadcast_compare", Pure)
class BroadcastCompare(BroadcastingBinary):
    """`stablehlo.compare`, with broadcasting."""

    direction = Attr(Choice("chlo comparison_direction", "EQ NE GE GT LE LT"), "comparison_direction")
    compare_type = OptionalAttr(Choice("chlo comparison_type", "NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED"))
    plain = "stablehlo.compare"

    @property
    def plain_fields(self) -> dict[str, Any]:
        return {"direction": self.direction, "compare_type": self.compare_type}


@chlo.op("broadcast_select", Pure)
class BroadcastSelect(Broadcasting):
    """`stablehlo.select`, with broadcasting."""

    pred = Operand(BoolTensor)
    on_true = Operand(Numbers)
    on_false = Operand(Numbers)
    plain = "stablehlo.select"
    syntax = "$pred, $on_true, $on_false attr-dict : signature"


@chlo.op("constant", Pure, ConstantLike)
class ConstantOp(HloOp):
    """A tensor whose elements stand in the program."""

    value = Attr(ConstantAttr)
    syntax = "attr-dict $value"

    def infer(self) -> Type:
        if not Numbers.accepts(self.value.type):
            raise self.error(f"needs its value to be {Numbers.description}, not {self.value.type}")
        return self.value.type

    def evaluate(self) -> Array:
        return self.value.array


@chlo.op("constant_like", Pure)
class ConstantLikeOp(HloOp):
    """One number, in the shape of the operand."""

    operand = Operand(Numbers)
    value = Attr(AnyAttr)

    @property
    def number(self) -> Constant:
        if isinstance(self.value, bool):
            return Constant(self.value, i1)
        if isinstance(self.value, Constant) and not self.value.type.rank:
            return self.value
        try:
            parser = AnyAttr.reader(self.value, "complex.number")
            parser.expect(":")
            part = parser.type()
            real, imag = parser.separated(lambda: parser.number(part).item())
            return Constant(complex(real, imag), ComplexType(part))
        except (Error, ValueError):
            raise self.error("needs its value to be one number") from None

    def infer(self, operand: Type) -> Type:
        return operand.with_element(self.number.type.element)

    def evaluate(self, operand: Array) -> Array:
        return np.broadcast_to(self.number.array, operand.shape)


@chlo.op("top_k", Pure)
class TopK(HloOp):
    """The k greatest elements along the last dimension, from the greatest down, and their positions.

    Floats are in IEEE's total order, and of equal elements the earlier comes first.
    """

    operand = Operand(Ordered)
    k = Attr(SizeAttr)
    result_count = 2
    syntax = "($operand, k = $k) attr-dict : type($operand) -> (type($results))"

    def infer(self, operand: Type) -> list[Type]:
        size = operand.shape[-1] if operand.rank else -1
        if not (fits(0, self.k) and fits(self.k, size)):
            raise self.error(f"cannot take {self.k} elements from the last dimension of {operand}", self.operand)
        shape = (*operand.shape[:-1], self.k)
        return [operand.with_shape(shape), tensor(shape, i32)]

    def evaluate(self, operand: Array) -> list[Array]:
        keys = ordered_bits(operand) if self.operand.type.is_float else numerics.native(operand)
        positions = np.argsort(~keys, axis=-1, kind="stable")[..., : self.k]
        return [np.take_along_axis(operand, positions, -1), positions]
