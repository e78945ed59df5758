"""`kernel-wide-sums`: adds up f32 numbers, or their products, as a 64-bit integer with an exponent of its own.

The integer keeps at least 31 bits of the largest term, and is rounded once, at the end. A term that fits it costs
a multiplication, a shift and an addition, where soft float would unpack, normalize and round twice.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Builder, Module, Value, f32, i32, i64
from pyre_codegen.analysis import Contraction
from pyre_codegen.expand.integer import multiply_extended
from pyre_codegen.kernel import Reduce
from pyre_codegen.soft import arithmetic
from pyre_codegen.soft.routines import caller, routine, when
from pyre_codegen.soft.unpacked import (
    Unpacked,
    is_finite,
    is_normal,
    pack_integer,
    sign,
    size,
    u32,
    u64,
    unpack,
    unpack_normal,
)
from pyre_std.scalar import Scalar

_TERMS = range(8, 1 << 28)  # fewer do not repay the rounding, and more leave no room for the slack
_POINT = 2 * 127 + 30  # the sum is `total * 2^(scale - _POINT)`
_EMPTY = -1000  # the scale while every term has been -0
_SPECIAL = 1000  # the scale once `total` holds the bits of an infinity or a NaN
_SLACK = 3  # bits by which a later term may be larger without a change of scale


def wide_sums(module: Module) -> None:
    for op in module.walk():
        if isinstance(op, Reduce) and op.combiners and op.points in _TERMS:
            for each in Contraction.all(op):
                if each.total.type is f32 and each.add.name == "arith.addf":
                    _widen(op, each)
                    op.combiners = None


def _widen(op: Reduce, contraction: Contraction) -> None:
    """The total changes its type, and its scale is one more value for the loop to carry."""
    total, add, product = contraction.total, contraction.add, contraction.product
    block, position = op.body.block, total.index
    init, result, end = op.inits[position], op.results[position], block.terminator

    build = caller(op, Builder.before(add))
    factors = [Scalar(build, factor.value) for factor in contraction.factors]
    a, b = (x.bitcast(u32) for x in [*factors, factors[0].like(1)][:2])
    total.type = result.type = i64
    room = 32 - op.points.bit_length()
    new_total, new_scale = _accumulate(Scalar(build, total), Scalar(build, block.add_argument(i32)), a, b, room)
    add.replace([new_total.value])
    end.set_operands([*end.operands, new_scale.value])
    if product:
        product.erase()

    zero, empty = (Scalar.constant(Builder.before(op), *start).value for start in ((0, i64), (_EMPTY, i32)))
    op.set_operands([*op.inits[:position], zero, *op.inits[position + 1 :], empty])
    scale, rounded = Value(i32, op, len(op.results)), Value(f32)
    op.results = (*op.results, scale)
    result.replace_uses(rounded)
    build = caller(op, Builder.after(op))
    whole = _round_sum(Scalar(build, result), Scalar(build, scale)).bitcast(f32)
    rounded.replace_uses((whole + init).value)


def _product(a: Unpacked, b: Unpacked) -> Scalar:
    return multiply_extended(a.digits << 1, b.digits << 1)[1]


def _shifted(word: Scalar, distance: Scalar) -> Scalar:
    """As 64 bits, for a distance below 32. Word by word, since LLVM would test for a greater one."""
    return (word >> 1 >> (~distance & 31)).convert(u64) << 32 | (word << (distance & 31)).convert(u64)


def _added(total: Scalar, term: Scalar, signs: Scalar) -> Scalar:
    return when(signs.signed() < 0, lambda: total - term.signed(), lambda: total + term.signed())


def _accumulate(total: Scalar, scale: Scalar, a: Scalar, b: Scalar, room: int) -> Sequence[Scalar]:
    """Add `a * b`. A term may be shifted up by less than `room` bits, so that all together cannot overflow."""
    x, y = unpack_normal(a), unpack_normal(b)
    shift = (x.exponent + y.exponent - scale).unsigned()

    def unusual() -> Sequence[Scalar]:
        is_zero = (size(a) == 0) & is_finite(b) | (size(b) == 0) & is_finite(a)
        return when(
            is_zero & (scale != _EMPTY),
            lambda: (total, scale),
            lambda: _accumulate_any(total, scale, a, b, scale.like(room)),
        )

    return when(
        is_normal(a) & is_normal(b) & (shift < room),
        lambda: (_added(total, _shifted(_product(x, y), shift), a ^ b), scale),
        unusual,
    )


@routine
def _accumulate_any(total: Scalar, scale: Scalar, a: Scalar, b: Scalar, room: Scalar) -> Sequence[Scalar]:
    def special() -> Sequence[Scalar]:
        so_far = (scale == _SPECIAL).select(total.convert(u32), 0)
        return arithmetic.add(so_far, arithmetic.multiply(a, b)).convert(i64), scale.like(_SPECIAL)

    def ordinary() -> Sequence[Scalar]:
        x, y = unpack(a), unpack(b)
        power = x.exponent + y.exponent
        raised = (power - scale >= room).select(power - room + _SLACK, scale)
        kept = abs(total) >> (raised - scale).convert(i64)
        term = _product(x, y).convert(u64) << 31 >> (raised - power + 31).convert(u64)
        return _added((total < 0).select(-kept, kept), term, a ^ b), raised

    def finite() -> Sequence[Scalar]:
        after_zero = (sign(a ^ b) == 0).select(scale.maximum(_EMPTY + 1), scale)
        return when((size(a) == 0) | (size(b) == 0), lambda: (total, after_zero), ordinary)

    return when(is_finite(a) & is_finite(b) & (scale != _SPECIAL), finite, special)


@routine
def _round_sum(total: Scalar, scale: Scalar) -> Scalar:
    return when(
        (scale == _SPECIAL) | (total == 0),
        lambda: (scale == _EMPTY).select(1 << 31, total.convert(u32)),
        lambda: pack_integer(abs(total).unsigned(), total < 0, scale - _POINT, u32),
    )
