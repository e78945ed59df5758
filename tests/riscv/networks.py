"""Quantized networks for the tests of microcontrollers."""

import math

import numpy as np


class Network:
    """Writes int8 layers in TOSA, as the front end for TFLite does."""

    def __init__(self, *shape):
        self.rng, self.lines, self.multiplies = np.random.default_rng(0), [], 0
        self.input = self.last = ("%x", self.type(shape, "i8"), shape)

    def type(self, shape, element):
        return f"tensor<{'x'.join(map(str, shape))}x{element}>"

    def op(self, name, operands, attributes, shape, element):
        result = f"%{len(self.lines)}", self.type(shape, element), shape
        names, types = (", ".join(operand[i] for operand in operands) for i in (0, 1))
        self.lines.append(f'{result[0]} = "tosa.{name}"({names}) {{{attributes}}} : ({types}) -> {result[1]}')
        return result

    def constant(self, low, high, shape, bits):
        data = self.rng.integers(low, high, shape, f"i{bits // 8}", endpoint=True).tobytes().hex()
        return self.op("const", [], f'values = dense<"0x{data}"> : {self.type(shape, f"i{bits}")}', shape, f"i{bits}")

    def convolve(self, channels=None, size=1, stride=1, pad=(0, 0, 0, 0), dilation=1, shifts=(38, 41), source=None):
        """Without `channels`, it is depthwise."""
        x = source or self.last
        _, height, width, depth = x[2]
        weight = self.constant(-127, 127, (channels, size, size, depth) if channels else (size, size, depth, 1), 8)
        reach, count = (size - 1) * dilation + 1, channels or depth
        shape = 1, (height + sum(pad[:2]) - reach) // stride + 1, (width + sum(pad[2:]) - reach) // stride + 1, count
        self.multiplies += math.prod(shape[:3]) * math.prod(weight[2])
        zero, bias = self.constant(-100, -100, [1], 8), self.constant(-9000, 9000, [count], 32)
        total = self.op(
            "conv2d" if channels else "depthwise_conv2d",
            [x, weight, bias, zero, self.constant(0, 0, [1], 8)],
            f"acc_type = i32, dilation = array<i64: {dilation}, {dilation}>, stride = array<i64: {stride}, {stride}>,"
            f" pad = array<i64: {', '.join(map(str, pad))}>",
            shape,
            "i32",
        )
        scale = self.constant(1 << 30, (1 << 31) - 1, [count], 32), self.constant(*shifts, [count], 8)
        flags = "input_unsigned = false, output_unsigned = false, per_channel = true, scale32 = true"
        rounding = "rounding_mode = #tosa.rounding_mode<DOUBLE_ROUND>"
        operands = [total, *scale, self.constant(0, 0, [1], 32), zero]
        self.last = self.op("rescale", operands, f"{flags}, {rounding}", shape, "i8")
        return self

    def __str__(self):
        name, type, _ = self.last
        body = "\n".join(self.lines)
        return f"func.func @main(%x: {self.input[1]}) -> {type} {{\n{body}\nreturn {name} : {type}\n}}"
