"""The routines of Arm's run-time ABI that LLVM calls on a Cortex-M0+, which cannot divide and has no 64-bit results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyre.ir import IntegerType, Type, i32, i64
from pyre_codegen.soft import divide
from pyre_std.scalar import Scalar

u32, u64 = IntegerType(32, "u"), IntegerType(64, "u")


def _words(x: Scalar) -> tuple[Scalar, Scalar]:
    return x.convert(u32), (x >> 32).convert(u32)


def _joined(low: Scalar, high: Scalar) -> Scalar:
    return high.convert(u64) << 32 | low.convert(u64)


def _multiply(a: Scalar, b: Scalar) -> Scalar:
    """The high word of `x * y` comes from products of their halves."""
    (x, above_x), (y, above_y) = _words(a), _words(b)
    first = (x >> 16) * (y & 0xFFFF) + ((x & 0xFFFF) * (y & 0xFFFF) >> 16)
    second = (x & 0xFFFF) * (y >> 16) + (first & 0xFFFF)
    return _joined(x * y, (x >> 16) * (y >> 16) + (first >> 16) + (second >> 16) + x * above_y + above_x * y)


def _shift_left(x: Scalar, n: Scalar) -> Scalar:
    (low, high), by = _words(x), n & 31
    return (n < 32).select(_joined(low << by, high << by | low >> 1 >> (by ^ 31)), _joined(low.like(0), low << by))


def _shift_right(x: Scalar, n: Scalar) -> Scalar:
    """With the sign, if its type has one."""
    (low, high), by = _words(x), n & 31
    top = high if x.type is u64 else high.signed()
    moved = top >> by.convert(top.type)
    return (n < 32).select(
        _joined(low >> by | high << 1 << (by ^ 31), moved), _joined(moved.convert(u32), top >> 31 >> 1)
    )


def _leading_zeros(x: Scalar) -> Scalar:
    count = x.like(0)
    for bits in (16, 8, 4, 2, 1):
        step = (x >> 32 - bits == 0).select(x.like(bits), x.like(0))
        count, x = count + step, x << step
    return count


HELPERS: dict[str, tuple[Sequence[Type], Callable[..., Any]]] = {
    "__aeabi_lmul": ((u64, u64), _multiply),
    "__aeabi_llsl": ((u64, u32), _shift_left),
    "__aeabi_llsr": ((u64, u32), _shift_right),
    "__aeabi_lasr": ((i64, u32), _shift_right),
    "__aeabi_idiv": ((i32, i32), lambda a, b: divide(a, b)[0]),
    "__aeabi_uidiv": ((u32, u32), lambda a, b: divide(a, b)[0]),
    "__aeabi_idivmod": ((i32, i32), divide),
    "__aeabi_uidivmod": ((u32, u32), divide),
    "__clzsi2": ((u32,), _leading_zeros),
}
