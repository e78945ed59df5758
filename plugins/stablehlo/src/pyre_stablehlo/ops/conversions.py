"""The ops that change the type or the precision of elements."""

from __future__ import annotations

import numpy as np

from pyre.ir import I32, Array, Attr, Operand, Pure, TensorType, Type, Value, finfo
from pyre.text import Draft, Parser, Printer, token
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import HloOp, differ, expressed, stored
from pyre_stablehlo.ops.constraints import FloatTensor, Tensor
from pyre_stablehlo.ops.elementwise import ElementwiseOp, Unary, Uniform
from pyre_std import numerics

_FORMAT = token(r"e\d{1,9}m\d{1,9}")


@stablehlo.op("convert")
class Convert(ElementwiseOp):
    """The same numbers as another type. A float rounds toward zero and saturates as an integer, and NaN gives 0.

    Only a complex type keeps an imaginary part, so `1j` is false as a boolean.
    """

    operand = Operand(Tensor)
    syntax = Unary.syntax

    def infer(self, operand: Type) -> TensorType:
        return self.declared.with_shape(operand.shape)  # C1

    def evaluate(self, operand: Array) -> Array:
        type = expressed(self.result.type)
        return numerics.convert(operand if type.is_complex else operand.real, type)

    def fold(self, operand: Array | None) -> Value | None:
        return self.operand if self.operand.type is self.result.type else None


@stablehlo.op("bitcast_convert", Pure)
class BitcastConvert(HloOp):
    """The same bits as another type. The pieces of a wider element lie along the last dimension, the lowest first."""

    operand = Operand(Tensor)
    syntax = "$operand attr-dict : signature"

    def infer(self, operand: Type) -> TensorType:
        result = self.declared
        if operand.is_complex != result.is_complex:  # C2
            raise self.error(f"cannot reinterpret {operand.element} as {result.element}: only one is complex")
        before, after = stored(operand).bits, stored(result).bits
        pieces, spare = divmod(max(before, after), min(before, after))
        if spare or (before < after and (not operand.rank or differ(operand.shape[-1], pieces))):  # C1
            raise self.error(f"cannot make elements of {after} bits from those of {operand}")
        return result.with_shape(operand.shape[:-1] if before < after else operand.shape + (pieces,) * (before > after))

    def evaluate(self, operand: Array) -> Array:
        source, result = stored(self.operand.type), stored(self.result.type)
        shape = operand.shape[:-1] if source.bits < result.bits else operand.shape
        shape += (source.bits // result.bits,) * (source.bits > result.bits)
        data = np.ascontiguousarray(operand).reshape(-1, 1).view(np.uint8)
        if source.bits % 8 or result.bits % 8:  # numpy gives each narrow element a byte of its own
            bits = np.unpackbits(data, axis=1, count=source.bits, bitorder="little")
            data = np.packbits(bits.reshape(-1, result.bits), axis=1, bitorder="little")
        return data.reshape(-1).view(result.dtype).reshape(shape)

    def fold(self, operand: Array | None) -> Value | None:
        return self.operand if self.operand.type is self.result.type else None


@stablehlo.op("reduce_precision")
class ReducePrecision(Uniform):
    """Round to a float format with these many bits, and back. What is subnormal in a smaller range becomes zero."""

    operand = Operand(FloatTensor)
    exponent_bits = Attr(I32)
    mantissa_bits = Attr(I32)

    def verify(self) -> None:
        self.check_at_least("exponent_bits", [self.exponent_bits], 1)  # C2
        self.check_at_least("mantissa_bits", [self.mantissa_bits], 0)  # C3

    @property
    def limits(self) -> tuple[float, float] | None:
        """The least magnitude that stays and the least that overflows, if the range is smaller than the operand's."""
        if self.exponent_bits >= finfo(expressed(self.operand.type).dtype).nexp:
            return None
        bias = (1 << self.exponent_bits - 1) - 1
        return 2.0 ** (1 - bias), 2.0 ** (bias + 1)

    def evaluate(self, operand: Array) -> Array:
        x = result = np.asarray(numerics.native(operand))
        if (dropped := np.finfo(x.dtype).nmant - self.mantissa_bits) > 0:
            bits = x.view(f"u{x.itemsize}")
            rounded = (bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1)) >> dropped << dropped  # ties to even
            result = np.asarray(rounded).view(x.dtype)
        if limits := self.limits:
            size = np.abs(result)
            result = np.copysign(np.where(size < limits[0], 0, np.where(size < limits[1], size, np.inf)), x)
        return np.where(np.isnan(x), x, result)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = [parser.operand()]
        parser.expect(",", "format", "=")
        exponent, mantissa = parser.require(_FORMAT, "a format, such as e5m10")[1:].split("m")
        draft.fields |= {"exponent_bits": exponent, "mantissa_bits": mantissa}
        parser.attr_dict(draft)
        parser.expect(":")
        if parser.at("("):
            parser.signature(draft)
        else:
            draft.types = [parser.type()]
            parser.check_types(draft.operands, draft.types)

    def print(self, printer: Printer) -> str:
        types = self.result.type if self.operand.type is self.result.type else printer.signature(self)
        attrs = printer.attr_dict(self, *self.schema.attrs)
        return f" {printer.value(self.operand)}, format = e{self.exponent_bits}m{self.mantissa_bits}{attrs} : {types}"
