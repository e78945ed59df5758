"""Matmuls and convolutions of quantized tensors, as sums of products of bytes.

Zero points are multiplied out, since `(x - zero) * w` no longer fits the bytes that dot instructions take.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyre import Error
from pyre.ir import Size, f32, i8, i32
from pyre.ir.sizes import at_most
from pyre_stablehlo import tensors
from pyre_stablehlo.tensors import Tensor, broadcast_to, constant, pad

_DEEPEST = (1 << 31) // 255**2  # products of bytes less their zero points that cannot overflow an i32


class Codes(NamedTuple):
    """Integers of up to 8 bits, and their zero points as i32 of the same rank."""

    numbers: Tensor
    zero: Tensor

    @staticmethod
    def of(numbers: Tensor, zero: Tensor | None) -> Codes:
        if not is_byte(numbers):
            raise Error(f"needs integers of 8 bits, not {numbers.type}")
        zero = constant(numbers.build, 0, i32) if zero is None else uniform(zero).astype(i32)
        return Codes(numbers, with_rank(zero, numbers.ndim))

    def signed(self) -> Codes:
        if self.numbers.dtype == np.uint8:
            return Codes((self.numbers ^ 0x80).view(i8), self.zero - 0x80)
        return Codes(self.numbers.astype(i8), self.zero)

    @property
    def is_centred(self) -> bool:
        return (zero := self.zero.known) is not None and not zero.any()


def is_byte(x: Tensor) -> bool:
    return x.type.is_integer and 1 < x.type.bits <= 8


def uniform(x: Tensor) -> Tensor:
    """A constant whose elements are all equal, as one number."""
    known = x.known
    is_uniform = known is not None and known.size and (known == known.flat[0]).all()
    return constant(x.build, known.flat[0], x.element) if known is not None and is_uniform else x


def with_rank(x: Tensor, rank: int) -> Tensor:
    if x.size != 1 and x.ndim > rank:
        raise Error(f"a scale or a zero point of type {x.type} does not fit a tensor of rank {rank}")
    return x.reshape([1] * rank) if x.size == 1 else x.unsqueeze(range(rank - x.ndim))


def _column_sums(x: Tensor) -> Tensor:
    """As a product, so that folding it for a weight makes no wider constant."""
    return tensors.matmul(constant(x.build, 1, i8, [1, x.shape[-2]]), x, dtype=i32)


def integer_matmul(a: Codes, b: Codes) -> Tensor:
    """The zero points may differ between the rows of `a`, and between the columns of `b`."""
    if a.numbers.ndim == 1:
        return integer_matmul(Codes(*(x[None] for x in a)), b).squeeze(-1 if b.numbers.ndim == 1 else -2)
    if b.numbers.ndim == 1:
        return integer_matmul(a, Codes(*(x[:, None] for x in b))).squeeze(-1)
    a, b = a.signed(), b.signed()
    total = tensors.matmul(a.numbers, b.numbers, dtype=i32)
    if not a.is_centred:
        total -= a.zero * (_column_sums(b.numbers) - b.zero * b.numbers.shape[-2])
    if not b.is_centred:
        total -= b.zero * a.numbers.astype(i32).sum(-1, keepdims=True)
    return total


def integer_conv(
    x: Codes, w: Codes, *, padding: Sequence[tuple[Size, Size]] | None = None, groups: int = 1, **window: Any
) -> Tensor:
    """`x` has one zero point, and `w` may have one for each output channel."""
    x, w = x.signed(), w.signed()
    image = pad(x.numbers, padding or (), x.zero.astype(i8))
    total = tensors.conv(image, w.numbers, groups=groups, dtype=i32, **window)
    (channels, *taps), (batch, _, *space) = w.numbers.shape, total.shape
    if not x.is_centred:
        sums = _column_sums(w.numbers.reshape([channels, math.prod(taps)]).transposed)
        total -= x.zero * (sums.unsqueeze(range(2, total.ndim)) - w.zero.moveaxis(0, 1) * math.prod(taps))
    if not w.is_centred:
        sums = tensors.conv(image, constant(image.build, 1, i8, [groups, *taps]), groups=groups, dtype=i32, **window)
        sums = broadcast_to(sums[:, :, None], [batch, groups, channels // groups, *space])
        total -= w.zero.moveaxis(0, 1) * sums.reshape(total.shape)
    return total


class Dequantized(Tensor):
    """Floats that remember their codes and scales, so that a product of two such tensors can be made on the codes."""

    def __init__(self, floats: Tensor, codes: Codes, scale: Tensor) -> None:
        super().__init__(floats.build, floats.value)
        self.codes, self.scale = codes, with_rank(scale, floats.ndim)

    def widened(self) -> Tensor:
        return Dequantized(super().widened(), self.codes, self.scale)

    def transpose(self, *axes: int) -> Tensor:
        floats, codes = super().transpose(*axes), Codes(*(x.transpose(*axes) for x in self.codes))
        return Dequantized(floats, codes, self.scale.transpose(*axes))

    def reshape(self, shape: Iterable[Size]) -> Tensor:
        floats = super().reshape(shape)
        if floats is self or not self.is_even():
            return floats
        return Dequantized(floats, Codes.of(self.codes.numbers.reshape(floats.shape), self.codes.zero), self.scale)

    def is_even(self, axes: Sequence[int] | None = None) -> bool:
        """Whether the scale and the zero point stay the same along these axes, or along all."""
        return all(self.scale.shape[i] == self.codes.zero.shape[i] == 1 for i in axes or range(self.ndim))

    def can_sum(self, axes: Sequence[int]) -> bool:
        """Whether products of its codes can be summed over these axes before they are scaled."""
        return self.ndim >= 2 and self.is_even(axes) and at_most(math.prod(self.shape[i] for i in axes), _DEEPEST)


def matmul(a: Tensor, b: Tensor, *, dtype: Any = None) -> Tensor:
    """The builder's, but on the codes of two dequantized tensors."""
    if not (isinstance(a, Dequantized) and isinstance(b, Dequantized) and a.can_sum([-1]) and b.can_sum([-2])):
        return tensors.matmul(a, b, dtype=dtype)
    return (integer_matmul(a.codes, b.codes).astype(f32) * (a.scale * b.scale)).astype(dtype or a.element)


def conv(x: Tensor, w: Tensor, *, dtype: Any = None, **window: Any) -> Tensor:
    """The builder's, but on the codes of two dequantized tensors."""
    if not (isinstance(x, Dequantized) and isinstance(w, Dequantized) and x.is_even() and w.can_sum(range(1, w.ndim))):
        return tensors.conv(x, w, dtype=dtype, **window)
    total = integer_conv(x.codes, w.codes, **window)
    return (total.astype(f32) * (x.scale * w.scale.moveaxis(0, 1))).astype(dtype or x.element)
