"""Conversions between element types."""

from __future__ import annotations

import numpy as np

from pyre.ir import (
    Array,
    Attr,
    Bool,
    Choice,
    Constraint,
    Elementwise,
    IntegerType,
    Operand,
    Pure,
    Shape,
    Type,
    Value,
    compact,
    compatible_shapes,
    i8,
    i16,
    i32,
)
from pyre.ir.sizes import agree
from pyre_std import numerics
from pyre_tosa.ops.arithmetic import apply_scale, limits, wide
from pyre_tosa.ops.base import TosaOp, tosa
from pyre_tosa.ops.elementwise import Pointwise
from pyre_tosa.ops.types import INTEGER, Elements, Single, Tensor, number

# INEXACT_ROUND allows any result near the exact one, so Pyre gives that of SINGLE_ROUND.
RoundingMode = Choice("tosa.rounding_mode", "SINGLE_ROUND INEXACT_ROUND DOUBLE_ROUND")


@tosa.op("cast", Pure, Elementwise)
class Cast(Pointwise):
    """Change the element type. Floats round to the nearest even and saturate as integers; integers wrap."""

    input = Operand(Tensor())
    input_unsigned = Attr(Bool, default=False)

    def verify(self) -> None:
        super().verify()
        if self.input_unsigned and not INTEGER.accepts(number(self.input.type)):
            raise self.error(f"has input_unsigned, but its input holds {self.input.type.element}")

    def fold(self, x: Array | None) -> Value | None:
        return self.input if self.input.type is self.result.type else None

    def evaluate(self, x: Array) -> Array:
        source = number(self.input.type)
        if self.input_unsigned:
            x = numerics.unsigned(x, source.bits)
        return self.convert(np.rint(wide(x)) if source.is_float and INTEGER.accepts(self.element) else x)


@tosa.op("rescale", Pure, Elementwise)
class Rescale(Pointwise):
    """Requantize: (input - input_zp) * multiplier / 2**shift + output_zp, rounded and saturated."""

    input = Operand(Tensor(INTEGER))
    multiplier = Operand(Tensor(Elements.only(i16, i32), 1))
    shift = Operand(Tensor(Elements.only(i8), 1))
    input_zp = Operand(Single())
    output_zp = Operand(Single())
    scale32 = Attr(Bool)
    rounding_mode = Attr(RoundingMode)
    per_channel = Attr(Bool)
    input_unsigned = Attr(Bool)
    output_unsigned = Attr(Bool)
    produces = Tensor(Elements("integers of up to 32 bits", lambda t: INTEGER.accepts(t) and t.bits <= 32))

    def verify(self) -> None:
        super().verify()
        source, wanted = number(self.input.type), i32 if self.scale32 else i16
        if (given := number(self.multiplier.type)) is not wanted:
            raise self.error(f"needs a multiplier of {wanted} for scale32 = {str(self.scale32).lower()}, not {given}")
        if self.scale32 and source.bits > 32:
            raise self.error(f"cannot scale {source} with scale32 = true")
        if not self.scale32 and self.rounding_mode == "DOUBLE_ROUND":
            raise self.error("needs scale32 = true for DOUBLE_ROUND")
        if self.input_unsigned and self.output_unsigned:
            raise self.error("cannot have both input_unsigned and output_unsigned")
        if (self.input_unsigned or self.output_unsigned) and max(source.bits, self.element.bits) > 16:
            flag = "input_unsigned" if self.input_unsigned else "output_unsigned"
            raise self.error(f"can have {flag} only between 8 and 16 bits, not from {source} to {self.element}")
        self._check_zero_point("input_zp", source, self.input_unsigned)
        self._check_zero_point("output_zp", self.element, self.output_unsigned)

    def _check_zero_point(self, name: str, of: Type, unsigned: bool) -> None:
        """Importers give an unsigned tensor a signless zero point."""
        point = getattr(self, name)
        element = number(point.type)
        if element not in (of, IntegerType(of.bits)):
            raise self.error(f"needs '{name}' and its tensor to have one element type, not {element} and {of}", point)
        if element.bits != 16 or not (unsigned or element.is_unsigned):
            self.check_zero_point(name)
        elif point.constant is not None and (given := numerics.unsigned(compact(point.constant)).max()) & 0x7FFF:
            raise self.error(f"has {name} {given}, but the zero point of unsigned i16 must be 0 or 32768", point)

    def shape(self, *operands: Shape) -> Shape:
        x, multiplier, shift, _, _ = operands
        if self.per_channel and not x:
            raise self.error("cannot scale a tensor of rank 0 per channel")
        wanted = x[-1] if self.per_channel else 1
        for name, (size,) in (("multiplier", multiplier), ("shift", shift)):
            if not agree(size, wanted):
                raise self.error(f"needs '{name}' to have the length {wanted}, not {size}", getattr(self, name))
        return x

    def evaluate(self, x: Array, multiplier: Array, shift: Array, input_zp: Array, output_zp: Array) -> Array:
        def extend(array: Array, unsigned: bool) -> Array:
            return wide(numerics.unsigned(array) if unsigned else array)

        if not self.per_channel:
            multiplier, shift = multiplier.reshape(()), shift.reshape(())
        centred = extend(x, self.input_unsigned) - extend(input_zp, self.input_unsigned)[0]
        scaled = apply_scale(centred, multiplier, shift, double_round=self.rounding_mode == "DOUBLE_ROUND")
        moved = scaled + extend(output_zp, self.output_unsigned)[0].astype(np.int32)
        return self.convert(np.clip(wide(moved), *limits(self.element, unsigned=self.output_unsigned)))


_Integers = Constraint("an integer or a tensor of them", lambda type: INTEGER.accepts(type.element))


@tosa.op("apply_scale", Pure, Elementwise)
class ApplyScale(TosaOp):
    """The heart of a rescale. It is not in the specification, but MLIR's lowering leaves it in loop bodies."""

    value = Operand(_Integers)
    multiplier = Operand(_Integers)
    shift = Operand(_Integers)
    rounding_mode = Attr(RoundingMode)

    def verify(self) -> None:
        model = self.value.type
        for other in self.operand_types:
            if type(other) is not type(model) or not compatible_shapes(model, other):
                raise self.error(f"needs operands of one shape, not {model} and {other}")

    def infer(self, value: Type, multiplier: Type, shift: Type) -> Type:
        return value.with_element(i32)

    def evaluate(self, value: Array, multiplier: Array, shift: Array) -> Array:
        is_checked = all(type.static for type in self.operand_types)
        if not is_checked and not value.shape == multiplier.shape == shift.shape:
            raise self.error(f"needs operands of one shape, not {value.shape}, {multiplier.shape} and {shift.shape}")
        return apply_scale(value, multiplier, shift, double_round=self.rounding_mode == "DOUBLE_ROUND")
