"""What the expansions are made of: polynomials, the bits of f32 and f64, and control flow that vectorises."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any, Literal

import numpy as np

from pyre.ir import Array, Block, Builder, Constant, Op, Region, TensorType, Type, f32, i32, index, tensor
from pyre_codegen.expand.formats import format_of
from pyre_std.dialects import scf
from pyre_std.scalar import Scalar

Number = Scalar | float
Table = Mapping[int, Sequence[float]]
Widest = Literal["f32", "f64"]  # the float type in which an op on narrower ones may compute


class FusingBuilder(Builder):
    """Builds for a machine that has a fused multiply-add."""

    __slots__ = ()

    def __init__(self, build: Builder) -> None:
        super().__init__(build.block, build.anchor, build.loc)
        self.created = build.created


class ScalingBuilder(FusingBuilder):
    """Builds for a machine that also has `kernel.scale`."""

    __slots__ = ()


class LookupBuilder(ScalingBuilder):
    """Builds for a machine that has `kernel.lookup` as well."""

    __slots__ = ()


def mad(a: Scalar, b: Number, c: Number) -> Scalar:
    """`a * b + c`, in whichever way is fastest."""
    return a.math("fma", b, c) if isinstance(a.build, FusingBuilder) else a * b + c


def fused(a: Scalar, b: Number, c: Number) -> Scalar:
    """`a * b + c` without rounding the product, for sums that cancel."""
    if isinstance(a.build, FusingBuilder):
        return a.math("fma", b, c)
    product, error = two_product(a, b)
    return product + c + error


def two_product(a: Scalar, b: Number) -> tuple[Scalar, Scalar]:
    """The rounded product, and exactly what it lacks, unless that underflows."""
    product = a * b
    if isinstance(a.build, FusingBuilder):
        return product, a.math("fma", b, -product)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(a.like(b))
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Scalar) -> tuple[Scalar, Scalar]:
    """Two parts of `x` so short that their products are exact."""
    cut = format_of(x.type).mantissa // 2 + 1
    high = (x.signed() + (1 << cut - 1) & -1 << cut).bitcast(x.type)
    return high, x - high


def two_sum(a: Scalar, b: Number) -> tuple[Scalar, Scalar]:
    """The rounded sum, and exactly what it lacks."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def polynomial(x: Scalar, table: Table) -> Scalar:
    """Horner's rule, with the coefficients for the width of `x`."""
    *lower, top = table[x.type.bits]
    total = x.like(top)
    for coefficient in reversed(lower):
        total = mad(total, x, coefficient)
    return total


def lookup(table: Array, position: Scalar) -> Scalar:
    """The f32 out of 16 that the low bits of `position` choose."""
    return position.apply("kernel.lookup", table=Constant(table, tensor([16], f32)))


def is_ordinary(x: Scalar) -> Scalar:
    return (abs(x) > 0) & (abs(x) < inf)


def at_most(x: Scalar, limit: Number) -> Scalar:
    """A NaN stays. Machines have one instruction for this, which they lack for IEEE's minimum."""
    return (x.like(limit) < x).select(limit, x)


def at_least(x: Scalar, limit: Number) -> Scalar:
    return (x.like(limit) > x).select(limit, x)


def rounded(number: float, type: Type) -> float:
    return float(np.array(number, type.dtype))


def nearest_integer(x: Scalar, factor: float = 1, offset: int = 0) -> tuple[Scalar, Scalar]:
    """The integer n nearest to `x * factor`: as a float, and as an integer whose low bits are `n + offset`."""
    shifter = 1.5 * format_of(x.type).whole + offset  # adding it pushes the fraction out
    shifted = x + shifter if factor == 1 else mad(x, factor, shifter)
    return shifted - shifter, shifted.signed()


def from_exponent(biased: Scalar, type: Type) -> Scalar:
    """The power of two whose exponent field is the low bits of `biased`."""
    return (biased << format_of(type).mantissa).bitcast(type)


def scale_biased(x: Scalar, twice_biased: Scalar) -> Scalar:
    """`x * 2^n`, from `n + 2 * bias`. Two factors reach the subnormals and infinity, and only the last rounds."""
    mantissa = format_of(x.type).mantissa
    first = twice_biased >> 1 << mantissa
    second = (twice_biased << mantissa) - first
    return x * first.bitcast(x.type) * second.bitcast(x.type)


def scale(x: Scalar, n: Scalar) -> Scalar:
    """`x * 2^n`, for an integer n of less than twice the bias in size."""
    return scale_biased(x, n + 2 * format_of(x.type).bias)


def split_normal(x: Scalar, low: float = 1) -> tuple[Scalar, Scalar]:
    """m from `low` to `2 * low` and the integer e, such that the positive, normal `x` is `m * 2^e`."""
    mantissa, bits = format_of(x.type).mantissa, x.signed()
    excess = bits - int(np.array(low, x.type.dtype).view(bits.type.dtype))
    return (bits - (excess & -1 << mantissa)).bitcast(x.type), excess >> mantissa


def split(x: Scalar, low: float = 1) -> tuple[Scalar, Scalar]:
    """`split_normal`, for subnormals too."""
    format = format_of(x.type)
    is_tiny = x < format.tiny
    m, e = split_normal(is_tiny.select(x * format.whole, x), low)
    return m, is_tiny.select(e - format.mantissa, e)


def to_float(n: Scalar, type: Type) -> Scalar:
    """A small integer as a float. Few machines convert vectors of i64."""
    return n.convert(i32).convert(type)


def rarely(condition: Scalar, slow: Callable[[], Sequence[Scalar]], usual: Sequence[Scalar]) -> list[Scalar]:
    """`slow()` where `condition` holds, and else `usual`. A vector skips `slow` if none of its lanes needs it."""
    if isinstance(condition.type, TensorType):
        return [condition.select(a, b) for a, b in zip(slow(), usual, strict=True)]
    build, types = condition.build, [x.type for x in usual]
    then, otherwise = region_of(build, [], slow, scf.Yield), region_of(build, [], lambda: usual, scf.Yield)
    choice = build.op(scf.If, condition.value, then=then, otherwise=otherwise, types=types)
    return [condition.like(result) for result in choice.results]


def repeat(count: int, step: Callable[..., Sequence[Scalar]], *state: Scalar) -> Sequence[Scalar]:
    """`state = step(*state)`, `count` times."""
    build, types = state[0].build, [x.type for x in state]
    bounds = [Scalar.constant(build, n, index).value for n in (0, count, 1)]
    body = region_of(build, [index, *types], lambda _, *carried: step(*carried), scf.Yield)
    loop = build.op(scf.For, *bounds, [x.value for x in state], body=body, types=types)
    return [Scalar(build, result) for result in loop.results]


def region_of(build: Builder, types: Sequence[Type], body: Callable[..., Any], terminator: type[Op]) -> Region:
    """`build` itself moves into the region for a while, so that `body` can use the Scalars around it."""
    region, outside = Region(Block(types)), (build.block, build.anchor)
    build.block, build.anchor = region.block, None
    returned = body(*(Scalar(build, value) for value in region.arguments))
    build.insert(
        terminator([x.value for x in ([returned] if isinstance(returned, Scalar) else returned)], loc=build.loc)
    )
    build.block, build.anchor = outside
    return region
