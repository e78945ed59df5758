"""The dialect and its one op."""

import numpy as np

from pyre.ir import Array, Dialect, Elementwise, Op, Operand, Pure, RankedTensor, Type

nn = Dialect("nn")


@nn.op("hardswish", Pure, Elementwise)
class HardSwish(Op):
    """MobileNetV3's activation: x * clamp(x + 3, 0, 6) / 6."""

    input = Operand(RankedTensor)
    syntax = "$input attr-dict : type($input)"

    def verify(self) -> None:
        if not self.input.type.is_float:
            raise self.error(f"needs floats, not {self.input.type.element}", note=self.input)

    def infer(self, input: Type) -> Type:
        return input

    def evaluate(self, x: Array) -> Array:
        return x * np.clip(x + 3, 0, 6) / 6
