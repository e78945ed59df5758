"""Ops on numbers that some machines have one instruction for."""

from __future__ import annotations

import numpy as np

from pyre.ir import (
    Array,
    Attr,
    ConstantAttr,
    Constraint,
    Elementwise,
    ListOf,
    Op,
    Operand,
    Pure,
    Type,
    TypeAttr,
    f32,
    f64,
    i32,
    tensor,
)
from pyre_codegen.kernel.memory import is_element, kernel


@kernel.op("dot", Pure, Elementwise)
class Dot(Op):
    """`total` plus the products of the numbers in two words, lowest with lowest. `factors` has their two types."""

    lhs = Operand(Constraint("i32", lambda type: type is i32))
    rhs = Operand(lhs.constraint)
    total = Operand(Constraint("i32 or f32", lambda type: type in (i32, f32)))
    factors = Attr(ListOf(TypeAttr))
    syntax = "$factors $lhs, $rhs, $total attr-dict : short-signature"

    def verify(self) -> None:
        alike = all(is_element(t) and t.is_float == self.total.type.is_float for t in self.factors)
        if not alike or [type.bits for type in self.factors] not in ([8, 8], [16, 16]):
            raise self.error(f"needs two factors of 8 or of 16 bits that can add to {self.total.type}")

    def infer(self, lhs: Type, rhs: Type, total: Type) -> Type:
        return total

    def evaluate(self, lhs: Array, rhs: Array, total: Array) -> Array:
        a, b = (np.ascontiguousarray(x[..., None]).view(type.dtype) for x, type in zip((lhs, rhs), self.factors))
        return total + (a.astype(total.dtype) * b.astype(total.dtype)).sum(-1, total.dtype)

    @property
    def depth(self) -> int:
        return 32 // self.factors[0].bits


@kernel.op("dot_pairs", Pure, Elementwise)
class DotPairs(Dot):
    """As `kernel.dot` on bytes, but `total` is two i16, and each takes two of the products. They must fit."""

    def evaluate(self, lhs: Array, rhs: Array, total: Array) -> Array:
        a, b = (np.ascontiguousarray(x[..., None]).view(type.dtype) for x, type in zip((lhs, rhs), self.factors))
        products = a.astype(np.int16) * b
        halves = np.ascontiguousarray(total[..., None]).view(np.int16) + products[..., ::2] + products[..., 1::2]
        return np.ascontiguousarray(halves).view(np.int32)[..., 0]


@kernel.op("scale", Pure, Elementwise)
class Scale(Op):
    """`value` times two to the power of the floor of `exponent`, rounded once. With an infinite one, a NaN is as 1."""

    value = Operand(Constraint("f32 or f64", lambda type: type.element in (f32, f64)))
    exponent = Operand(value.constraint)
    syntax = "$value, $exponent attr-dict : type($value, $exponent)"

    def infer(self, value: Type, exponent: Type) -> Type:
        return value

    def evaluate(self, value: Array, exponent: Array) -> Array:
        value = np.where(np.isnan(value) & np.isinf(exponent), np.ones_like(value), value)
        return np.ldexp(value, np.floor(np.nan_to_num(exponent).clip(-4096, 4096)).astype(np.int32))


@kernel.op("lookup", Pure, Elementwise)
class Lookup(Op):
    """The f32 out of 16 that the low four bits of `position` choose. Such a table fits one register."""

    position = Operand(Constraint("i32", lambda type: type.element is i32))
    table = Attr(ConstantAttr)
    syntax = "$position attr-dict : type($position)"

    def verify(self) -> None:
        if self.table.type is not tensor([16], f32):
            raise self.error(f"needs a table of type tensor<16xf32>, not {self.table.type}")

    def infer(self, position: Type) -> Type:
        return position.with_element(f32)

    def evaluate(self, position: Array) -> Array:
        return self.table.array[position & 15]
