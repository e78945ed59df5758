"""Special functions."""

from __future__ import annotations

import math
from functools import partial

from pyre_stablehlo.tensors import Tensor, elementwise, full_like, where
from pyre_torch.ops.elementwise import pointwise


def _series(x: Tensor, ratios: list[float]) -> Tensor:
    """The power series that starts with 1, in which each coefficient is the one before times its ratio."""
    total = full_like(x, 1)
    for ratio in reversed(ratios):
        total = 1 + total * x * ratio
    return total


def _bessel_i0(x: Tensor, *, is_scaled: bool) -> Tensor:
    """Its power series, or from where that is as accurate, its asymptotic one."""
    x, (edge, terms) = abs(x), (20, 36) if x.type.bits == 64 else (9, 18)
    near = _series(x * x / 4, [1 / k**2 for k in range(1, terms)])
    far = _series(1 / x, [(2 * k - 1) ** 2 / (8 * k) for k in range(1, terms)]) * (2 * math.pi * x).rsqrt()
    return where(x < edge, near * (-x).exp(), far) if is_scaled else where(x < edge, near, far * x.exp())


def _scaled_erfc(x: Tensor) -> Tensor:
    edge = 25 if x.type.bits == 64 else 6
    far = _series(-0.5 / (x * x), [2 * k - 1 for k in range(1, 9)]) / (x * math.sqrt(math.pi))
    return where(x < edge, (x * x).exp() * x.erfc(), far)


def _normal_quantile(p: Tensor) -> Tensor:
    """In a tail, where `erfinv` loses digits, Newton's steps on the logarithm find it."""
    tail, y = p.minimum(1 - p), (-p.minimum(1 - p).log()).sqrt()
    for _ in range(5):
        y += (scale := _scaled_erfc(y)) * (scale.log() - y * y - (2 * tail).log()) * (math.sqrt(math.pi) / 2)
    return math.sqrt(2) * where((tail > 0) & (tail < 0.05), y.copysign(p - 0.5), (2 * p - 1).erfinv())


pointwise(
    {
        "special_zeta": partial(elementwise, "chlo.zeta"),
        "polygamma": partial(elementwise, "chlo.polygamma"),
        "i0": partial(_bessel_i0, is_scaled=False),
        "special_i0e": partial(_bessel_i0, is_scaled=True),
        "special_i1": lambda x: elementwise("chlo.bessel_i1e", x) * abs(x).exp(),
        "special_i1e": partial(elementwise, "chlo.bessel_i1e"),
        "special_erfcx": _scaled_erfc,
        "special_ndtri": _normal_quantile,
    }
)
