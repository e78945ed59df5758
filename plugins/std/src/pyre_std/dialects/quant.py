"""The element type `!quant.uniform`, which both StableHLO and TOSA programs use."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

import numpy as np

from pyre import Error
from pyre.diagnostics import plural
from pyre.ir import Array, Dialect, FloatType, IntegerType, Type, f64, finfo, iinfo
from pyre.ir.sizes import agree
from pyre.text import AttributeParser
from pyre_std import numerics

__all__ = ["QuantizedType"]

quant = Dialect("quant")

_STORAGE = re.compile(r"(s?i|ui?)(2|4|8|16|32)")


def full_range(storage: IntegerType) -> tuple[int, int]:
    info = iinfo(storage.dtype)
    return int(info.min), int(info.max)


class QuantizedType(Type):
    """An integer q within `limits` that stands for `(q - zero point) * scale`.

    With an `axis`, each position along that dimension of the tensor has its own scale and zero point.
    """

    storage: IntegerType
    expressed: FloatType
    limits: tuple[int, int]
    axis: int | None
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]

    def __str__(self) -> str:
        storage = str(self.storage).replace("ui", "u")
        limits = "<{}:{}>".format(*self.limits) if self.is_narrowed else ""
        pairs = ",".join(
            np.format_float_scientific(scale, trim="0") + (f":{zero}" if zero else "")
            for scale, zero in zip(self.scales, self.zero_points)
        )
        parameters = f", {pairs}" if self.axis is None else f":{self.axis}, {{{pairs}}}"
        return f"!quant.uniform<{storage}{limits}:{self.expressed}{parameters}>"

    @property
    def is_narrowed(self) -> bool:
        """Whether its limits leave out some of the integers of its storage."""
        return self.limits != full_range(self.storage)

    @property
    def bits(self) -> int:
        return self.storage.bits

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return self.storage.dtype

    @cached_property
    def offset_type(self) -> IntegerType:
        """A type that holds the difference of two stored integers."""
        return IntegerType(32 if self.bits < 32 else 64)

    def check(self, type: Type) -> None:
        """Raise if a tensor of this type has no dimension that fits the scales."""
        if self.axis is not None and (self.axis >= type.rank or not agree(type.shape[self.axis], len(self.scales))):
            count = plural(len(self.scales), "scale")
            raise Error(f"needs a dimension {self.axis} with {count}, but has the shape {list(type.shape)}")

    def parameters(self, type: Type) -> tuple[Array, Array]:
        """The scales and the zero points, shaped to broadcast against a tensor of this type."""
        self.check(type)
        shape = [] if self.axis is None else [-1 if axis == self.axis else 1 for axis in range(type.rank)]
        return numerics.convert(np.reshape(self.scales, shape), self.expressed), np.reshape(self.zero_points, shape)

    def dequantize(self, array: Array) -> Array:
        scales, zero_points = self.parameters(self.with_shape(array.shape))
        return numerics.convert(array.astype(np.int64) - zero_points, self.expressed) * scales

    def quantize(self, array: Array) -> Array:
        """NaN is stored as 0, or as the nearest limit."""
        scales, zero_points = self.parameters(self.with_shape(np.shape(array)))
        shifted = numerics.convert(array, self.expressed) / scales + numerics.convert(zero_points, self.expressed)
        return np.clip(numerics.saturate(np.rint(shifted.astype(np.float64)), 64), *self.limits).astype(self.dtype)


def _parse_uniform(parser: AttributeParser) -> QuantizedType:
    """`<i8<-127:127>:f32, 0.5:3>`, or `<i8:f32:1, {0.5:3,0.25}>`."""
    parser.expect("<")
    spelled = _STORAGE.fullmatch(word := parser.word())
    if not spelled:
        raise Error(f"a quantized type is stored as an integer of 2, 4, 8, 16 or 32 bits, not as {word}")
    storage = IntegerType(int(spelled[2]), "u" if word[0] == "u" else "")
    limits = full_range(storage)
    if parser.accept("<"):
        low = parser.integer()
        parser.expect(":")
        limits = low, parser.integer()
        parser.expect(">")
    parser.expect(":")
    floats = parser.type()
    if not isinstance(floats, FloatType):
        raise Error(f"a quantized type stands for floats, not for {floats}")
    axis = parser.integer() if parser.accept(":") else None
    parser.expect(",")

    def pair() -> tuple[float, int]:
        return parser.number(f64).item(), parser.integer() if parser.accept(":") else 0

    pairs = [pair()] if axis is None else parser.delimited("{", pair, "}")
    parser.expect(">")
    scales, zero_points = tuple(scale for scale, _ in pairs), tuple(zero for _, zero in pairs)
    return _checked(QuantizedType(storage, floats, limits, axis, scales, zero_points))


def _checked(type: QuantizedType) -> QuantizedType:
    (low, high), (least, most), info = type.limits, full_range(type.storage), finfo(type.expressed.dtype)
    if not least <= low < high <= most:  # C1 to C3
        raise Error(f"the limits {low}:{high} are not a range within {type.storage}")
    if not type.scales or (type.axis or 0) < 0:  # C11
        raise Error("a per-axis quantized type needs a dimension that is not negative, and a scale or more")
    for scale, zero in zip(type.scales, type.zero_points):
        if not float(info.smallest_subnormal) <= scale <= float(info.max):  # C4 to C6
            raise Error(f"the scale {scale} is not a positive, finite {type.expressed}")
        if not low <= zero <= high:  # C7, C8
            raise Error(f"the zero point {zero} is outside the limits {low}:{high}")
    return type


quant.types["uniform"] = _parse_uniform
