"""How a float type lays out its bits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from math import inf, nan

import numpy as np

from pyre.ir import IntegerType, Type, finfo


@dataclass(frozen=True)
class Format:
    """A sign if `is_signed`, a biased exponent, and `mantissa` bits after the point."""

    bits: int
    mantissa: int
    bias: int
    is_signed: bool
    tiny: float  # the least normal number
    greatest: float  # the greatest finite number
    greatest_bits: int
    infinity: int | None  # its bits, if the format has one
    nan: int | None  # likewise

    @property
    def integer(self) -> Type:
        return IntegerType(self.bits)

    @property
    def sign(self) -> int:
        return self.is_signed << self.bits - 1

    @property
    def whole(self) -> float:
        """From here on, every float is an integer."""
        return 2.0**self.mantissa


@cache
def format_of(type: Type) -> Format:
    dtype = type.dtype
    info = finfo(dtype)

    def bits_of(number: float) -> int | None:
        with np.errstate(all="ignore"):
            held = np.array(number).astype(dtype)
        return int(held.view(f"u{dtype.itemsize}")) if np.array_equal(held.astype(float), number, True) else None

    mantissa, tiny, greatest = int(info.nmant), float(info.tiny), float(info.max)
    one, greatest_bits, is_signed = bits_of(1.0), bits_of(greatest), bits_of(-1.0) is not None
    assert one and greatest_bits
    return Format(
        type.bits, mantissa, one >> mantissa, is_signed, tiny, greatest, greatest_bits, bits_of(inf), bits_of(nan)
    )
