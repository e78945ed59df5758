"""Where the windows of a convolution or a pool stand, from the attributes that those operators share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import at_most, ceiling, is_symbolic, largest
from pyre_stablehlo.tensors import Tensor, arange

Numbers = Sequence[int] | None
SAME = ("SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True)
class Window:
    """Along one axis."""

    taps: Size
    stride: int
    dilation: int
    low: Size
    high: Size

    @property
    def span(self) -> Size:
        return (self.taps - 1) * self.dilation + 1

    def count(self, size: Size) -> Size:
        return largest((size + self.low + self.high - self.span) // self.stride + 1, 0)

    def covered(self, count: Size) -> Size:
        """The size whose ends that many windows just reach."""
        return (count - 1) * self.stride + self.span - self.low - self.high

    def positions(self, size: Size, like: Tensor) -> Tensor:
        """For each window and each of its taps, the element that is there. Padding is out of range."""
        starts = arange(self.count(size), like=like) * self.stride - self.low
        return starts[:, None] + arange(self.taps, like=like) * self.dilation

    def centered(self, padding: Size, auto_pad: str) -> Window:
        low = padding // 2 if auto_pad == "SAME_UPPER" else padding - padding // 2
        return replace(self, low=low, high=padding - low)

    def rounded_up(self, size: Size) -> Window:
        """With room for a last window that is not full, unless that would start after the elements."""
        wider = replace(self, high=min(self.high + self.stride - 1, self.span - 1))
        return wider if is_symbolic(size) else replace(self, high=wider.high + wider.covered(wider.count(size)) - size)


def spatial(x: Tensor) -> tuple[Size, ...]:
    if x.ndim < 2:
        raise Error(f"needs axes for the batch and the channels, which {x.type} lacks")
    return x.shape[2:]


def counted(numbers: Numbers, count: int, what: str, default: int = 0) -> list[int]:
    if numbers and len(numbers) != count:
        raise Error(f"needs {count} numbers in {what}, not {len(numbers)}")
    return list(numbers or [default] * count)


def windows(
    rank: int, kernel: Sequence[Size], strides: Numbers = None, dilations: Numbers = None, pads: Numbers = None
) -> list[Window]:
    steps = counted(strides, rank, "strides", 1), counted(dilations, rank, "dilations", 1)
    if len(kernel) != rank:
        raise Error(f"needs a kernel with {rank} spatial axes, not {len(kernel)}")
    if any(at_most(number, 0) for number in (*kernel, *steps[0], *steps[1])):
        raise Error("the kernel's sizes, the strides and the dilations must be at least 1")
    edges = counted(pads, 2 * rank, "pads")
    return [Window(*numbers) for numbers in zip(kernel, *steps, edges[:rank], edges[rank:])]


def check_auto_pad(auto_pad: str) -> None:
    if auto_pad not in ("", "NOTSET", "VALID", *SAME):
        raise Error(f"auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, not '{auto_pad}'")


def padded(placed: Sequence[Window], sizes: Sequence[Size], auto_pad: str) -> list[Window]:
    """The windows with the padding that `auto_pad` asks for."""
    check_auto_pad(auto_pad)
    if auto_pad in ("", "NOTSET"):
        return list(placed)
    bare = [replace(window, low=0, high=0) for window in placed]
    if auto_pad == "VALID":
        return bare
    return [w.centered(largest(w.covered(ceiling(n, w.stride)) - n, 0), auto_pad) for w, n in zip(bare, sizes)]


def keywords(placed: Sequence[Window]) -> dict[str, Any]:
    """For the builder's `conv`, `conv_transpose` and `pool`."""
    return {
        "strides": [window.stride for window in placed],
        "dilations": [window.dilation for window in placed],
        "padding": [(window.low, window.high) for window in placed],
    }


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """`x` so that its axes broadcast to those from `axis` on."""
    if x.ndim > rank - axis:
        raise Error(f"needs at most {rank - axis} axes in {x.type}")
    return x.reshape([*x.shape, *[1] * (rank - axis - x.ndim)])
