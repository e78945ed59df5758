"""Resizing images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyre.ir import Array, Attr, Choice, Operand, Pure, Shape
from pyre.ir.sizes import agree, fits
from pyre_tosa.ops.arithmetic import wide
from pyre_tosa.ops.base import TensorOp, divided, tosa
from pyre_tosa.ops.types import NUMBER, Sizes, Tensor, number

_LARGEST_IMAGE = 16383
_LARGEST_NUMERATOR = 1 << 11


class Samples(NamedTuple):
    """Where each output pixel of one axis lies: `past / unit` of the way from pixel `low` to pixel `high`."""

    low: Array
    high: Array
    past: Array
    unit: int

    @property
    def nearest(self) -> Array:
        return np.where(2 * self.past >= self.unit, self.high, self.low)

    def weights(self, *, normalized: bool) -> tuple[Array, Array]:
        """The shares of the two pixels. For integers they add up to `unit`."""
        shares = self.unit - self.past, self.past
        return (shares[0] / self.unit, shares[1] / self.unit) if normalized else shares


class Axis(NamedTuple):
    """`size` pixels become `length`, of which pixel `i` lies at `(i * step + start) / unit`."""

    size: int
    length: int
    unit: int
    step: int
    start: int

    def samples(self) -> Samples:
        low, past = np.divmod(np.arange(self.length) * self.step + self.start, self.unit)
        return Samples(np.clip(low, 0, self.size - 1), np.clip(low + 1, 0, self.size - 1), past, self.unit)


def axes(image: Sequence[int], result: Sequence[int], scale: Sequence[int], offset: Sequence[int]) -> list[Axis]:
    """The height and the width of [N, H, W, C]."""
    return [*map(Axis, image[1:], result[1:], scale[::2], scale[1::2], offset)]


@tosa.op("resize", Pure)
class Resize(TensorOp):
    """Scale the height and the width of [N, H, W, C] by the fractions in `scale`.

    Bilinear integer results are not divided by the two numerators.
    """

    input = Operand(Tensor(NUMBER, 4))
    scale = Operand(Sizes(4))
    offset = Operand(Sizes(2))
    border = Operand(Sizes(2))
    mode = Attr(Choice("tosa.resize_mode", "NEAREST_NEIGHBOR BILINEAR"))
    produces = Tensor(NUMBER)

    def verify(self) -> None:
        super().verify()
        source = number(self.input.type)
        widens = source.is_integer and self.element.is_integer and self.element.bits > source.bits
        if not widens and self.element is not source:
            raise self.error(f"cannot give {self.element} from an image of {source}")

    def shape(self, *operands: Shape) -> Shape:
        x, scale, offset, border = operands
        sides = zip(("height", "width"), x[1:], scale[::2], scale[1::2], offset, border)
        return x[0], *(self._resized(*side) for side in sides), x[3]

    def _resized(
        self, what: str, size: int | None, n: int | None, d: int | None, offset: int | None, border: int | None
    ) -> int | None:
        def check(name: str, value: int | None, least: int, most: int) -> None:
            if not (fits(least, value) and fits(value, most)):
                raise self.error(f"needs {name} to be from {least} to {most}, not {value}")

        check(f"the input's {what}", size, 1, _LARGEST_IMAGE)
        check(f"the scale's numerator for the {what}", n, 1, _LARGEST_NUMERATOR)
        if n is None:
            return None
        check(f"the scale's denominator for the {what}", d, 1, 16 * n - 1)
        check(f"the offset for the {what}", offset, -n, 16 * n - 1)
        check(f"the border for the {what}", border, -16 * n, n - 1)
        if size is None or d is None or offset is None or border is None:
            return None
        span = (size - 1) * n - offset + border
        steps = divided(span, d)
        if not agree(span, steps * d):
            raise self.error(
                f"needs ({size} - 1) * {n} - offset + border = {span} to be a multiple of {d} for the {what}"
            )
        check(f"the result's {what}", steps + 1, 1, _LARGEST_IMAGE)
        return steps + 1

    def evaluate(self, x: Array, scale: Array, offset: Array, border: Array) -> Array:
        shape = self.shape(x.shape, *(tuple(sizes.tolist()) for sizes in (scale, offset, border)))
        rows, columns = map(Axis.samples, axes(x.shape, shape, scale.tolist(), offset.tolist()))  # type: ignore[arg-type]
        if self.mode == "NEAREST_NEIGHBOR":
            return self.convert(x[:, rows.nearest][:, :, columns.nearest])
        x = wide(x)
        low, high = columns.weights(normalized=self.element.is_float)
        x = x[:, :, columns.low] * low[:, None] + x[:, :, columns.high] * high[:, None]
        low, high = rows.weights(normalized=self.element.is_float)
        return self.convert(x[:, rows.low] * low[:, None, None] + x[:, rows.high] * high[:, None, None])
