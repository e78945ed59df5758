"""The ops that convert to and from quantized types."""

from __future__ import annotations

from pyre.ir import Array, Operand, Pure, Type
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import Arithmetic, expressed
from pyre_stablehlo.ops.constraints import FloatTensor, tensor_of
from pyre_std.dialects.quant import QuantizedType


class Conversion(Arithmetic):
    """The same numbers in another form."""

    syntax = "$operand attr-dict : short-signature"

    def verify(self) -> None:
        for type in (*self.operand_types, self.declared):
            if isinstance(type.element, QuantizedType):
                type.element.check(type)

    def evaluate(self, operand: Array) -> Array:
        return operand


@stablehlo.op("uniform_quantize", Pure)
class UniformQuantize(Conversion):
    """Quantize floats, or quantized numbers again with other parameters."""

    operand = Operand(FloatTensor)

    def infer(self, operand: Type) -> Type:
        element = self.declared.element
        if not isinstance(element, QuantizedType) or element.expressed is not expressed(operand):  # C2
            raise self.error(f"needs a quantized result that stands for {expressed(operand)}, not {element}")
        return operand.with_element(element)  # C1


@stablehlo.op("uniform_dequantize", Pure)
class UniformDequantize(Conversion):
    """The floats that quantized numbers stand for."""

    operand = Operand(tensor_of("quantized"))

    def infer(self, operand: Type) -> Type:
        return operand.with_element(expressed(operand))  # C1, C2
