"""The greatest elements of each row."""

from __future__ import annotations

import math

from numpy import s_

from pyre.ir import IntegerType, i8, i32, iinfo
from pyre.ir.sizes import at_most
from pyre_stablehlo import tensors
from pyre_stablehlo.tensors import Tensor, where

_FEW = 128  # up to here, two vectorised passes for each result cost less than one sort


def top_k(x: Tensor, k: int) -> list[Tensor]:
    """The k greatest elements along the last dimension and their positions, in a stable total order."""
    *leading, size = x.shape
    rows = x.reshape([math.prod(leading), size])
    keys = _keys(rows)
    positions = _select(keys, k) if at_most(k, _FEW) else tensors.sort(keys, descending=True)[1][:, :k]
    return [result.reshape([*leading, k]) for result in (tensors.take_rows(rows[:, :, None], positions), positions)]


def _keys(x: Tensor) -> Tensor:
    """Integers that are ordered as the elements are."""
    if not x.type.is_float:
        return x.astype(i8) if x.type.bits < 8 else x
    wide = x.widened()
    bits = wide.view(IntegerType(wide.type.bits))
    return where(bits < 0, bits ^ iinfo(bits.dtype).max, bits)


def _select(keys: Tensor, k: int) -> Tensor:
    """Again and again, find the first of the greatest keys that come after the last one found."""
    (count, size), limits = keys.shape, iinfo(keys.dtype)

    def step(i: Tensor, found: Tensor, key: Tensor, position: Tensor) -> list[Tensor]:
        at = tensors.arange(size, like=keys)

        def remaining(best: Tensor) -> Tensor:
            return (best < key[:, None]) | (at > position[:, None])

        best = where((keys <= key[:, None]) & remaining(keys), keys, limits.min).reduce("maximum", limits.min, [1])
        first = where((keys == best[:, None]) & remaining(best[:, None]), at, size).reduce("minimum", size, [1])
        return [found.put(s_[:, i], first), best, first]

    starts = (0, i32, [count, k]), (limits.max, keys.element, [count]), (-1, i32, [count])
    return tensors.repeat(k, step, *(tensors.constant(keys.build, *start) for start in starts))[0]
