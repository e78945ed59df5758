"""Narrow floats are computed as f32. Between two steps of arithmetic, f16 is not rounded, as in ONNX Runtime on a CPU.

Models rely on that: the squares in a layer norm of single operators may be too large for f16.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from pyre.ir import Type
from pyre_stablehlo.tensors import Tensor


class _Rounded(Tensor):
    """A result in f16 that remembers what it was rounded from."""

    def __init__(self, wide: Tensor) -> None:
        super().__init__(wide.build, wide.astype(np.float16).value)
        self._wide = wide

    def widened(self) -> Tensor:
        return self._wide


def rounded(wide: Tensor, element: Type) -> Tensor:
    return _Rounded(wide) if wide.dtype == np.float32 and element.dtype == np.float16 else wide.astype(element)


def widely(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The rule that computes on its widened inputs, and gives the type of the first."""

    @wraps(function)
    def compute(x: Tensor, /, *others: Tensor, **attributes: Any) -> Tensor:
        return rounded(function(x.widened(), *(other.widened() for other in others), **attributes), x.element)

    return compute
