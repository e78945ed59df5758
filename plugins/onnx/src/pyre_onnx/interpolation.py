"""What resizing and sampling share, beyond the builder's `taps_at` and `corners`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable

from pyre.ir import Size
from pyre_stablehlo.tensors import Tensor

Tap = tuple[Tensor, Tensor]  # a position along one axis, and its share in a value


def total(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def inside(at: Tensor, size: Size) -> Tensor:
    return (at >= 0) & (at < size)


def as_floats(x: Tensor) -> Tensor:
    return x.widened() if x.type.is_float or x.type.is_complex else x.astype("f8" if x.type.bits > 16 else "f4")
