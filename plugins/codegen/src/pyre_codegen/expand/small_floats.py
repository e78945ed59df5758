"""The pass arith-emulate-unsupported-floats: floats narrower than f32 become mere bits.

Constants, selects and bitcasts of them stay. Every other op computes in f32, and rounds back with integer ops.
"""

from __future__ import annotations

from math import inf, nan

from pyre.ir import Builder, Module, Op, Patterns, Type, Value, f16, f32, i32
from pyre.passes import rewrite
from pyre_codegen.expand.formats import Format, format_of
from pyre_codegen.expand.math import native_names
from pyre_codegen.expand.rounding import format_patterns
from pyre_std.defining import ScalarOp
from pyre_std.scalar import Scalar

_CONVERSIONS = ("arith.extf", "arith.truncf", "arith.sitofp", "arith.uitofp")
_ON_BITS = ("arith.constant", "arith.select", "arith.bitcast")


def emulate_floats(module: Module, native: str = "") -> None:
    """With `native=f16`, the machine itself converts between f16 and f32. `f16+addf` also keeps that op on f16."""
    has = native_names(native, ["f16", "addf", "subf", "mulf"])
    kept, halves = [{f16, f32}] * ("f16" in has), {f"arith.{name}" for name in has}
    patterns = Patterns(format_patterns)

    @patterns(ScalarOp)
    def compute(op: Op, build: Builder) -> list[Value] | None:
        return None if op.name in halves and op.result.type.element is f16 else compute_in_f32(op, build)

    @patterns(*_CONVERSIONS)
    def convert(op: Op, build: Builder) -> Value | None:
        x, target = Scalar(build, op.operands[0]), op.result.type.element
        source = x.type.element
        if _is_narrow(source) and target is f32 and x.type is source and x.value.constant is not None:
            return Scalar.constant(build, x.value.constant, f32).value
        if not (_is_narrow(source) or _is_narrow(target)) or {source, target} in kept:
            return None
        if source.is_integer:
            return _from_integer(x, op.name, target).convert(target).value
        if _is_narrow(source):
            return (_extend(x) if target is f32 else x.convert(f32).convert(target)).value
        return _truncate(x, target).value

    rewrite(module, patterns)


def _is_narrow(type: Type) -> bool:
    return type.is_float and type.bits < 32


def compute_in_f32(op: Op, build: Builder) -> list[Value] | None:
    if op.dialect.name not in ("arith", "math") or op.name in (*_CONVERSIONS, *_ON_BITS):
        return None
    if not any(_is_narrow(type) for type in op.operand_types):
        return None
    operands = [Scalar(build, value).widened().value for value in op.operands]
    types = [type.with_element(f32) if _is_narrow(type) else type for type in op.result_types]
    wide = build.insert(type(op)(operands, types, dict(op.attrs), loc=op.loc))
    return [Scalar(build, value).convert(narrow).value for value, narrow in zip(wide.results, op.result_types)]


def _from_integer(n: Scalar, conversion: str, target: Type) -> Scalar:
    """An f32 that rounds to `target` as the integer itself would."""
    digits, overflows_before_f32_rounds = format_of(f32).mantissa + 1, format_of(target).greatest < format_of(f32).whole
    spare = digits - format_of(target).mantissa - 3  # all but the target's bits, a rounding bit and a sticky one
    for length in () if overflows_before_f32_rounds else range(digits, n.type.bits, spare):
        is_long = (abs(n) if conversion == "arith.sitofp" else n).compare("uge", 1 << length)
        dropped = (1 << length - digits + spare) - 1
        n = is_long.select((n | (n & dropped) + dropped) & ~dropped, n)
    return n.apply(conversion, type=n.type.with_element(f32))


def _extend(x: Scalar) -> Scalar:
    """A narrow float as f32."""
    narrow, wide = format_of(x.type), format_of(f32)
    bits, shift = x.unsigned().convert(i32), wide.mantissa - narrow.mantissa
    if _is_top_of(narrow, wide):
        return (bits << shift).bitcast(f32)
    size = bits & ~narrow.sign
    value = ((size << shift) + (wide.bias - narrow.bias << wide.mantissa)).bitcast(f32)
    small = size.convert(f32) * (narrow.tiny / narrow.whole) if narrow.mantissa else narrow.tiny
    value = (size < 1 << narrow.mantissa).select(small, value)
    if narrow.nan:
        value = (bits == narrow.nan if narrow.nan == narrow.sign else size > narrow.greatest_bits).select(nan, value)
    if narrow.infinity:
        value = (size == narrow.infinity).select(inf, value)
    return (value.signed() | (bits ^ size) << wide.bits - narrow.bits).bitcast(f32)


def _truncate(x: Scalar, target: Type) -> Scalar:
    """An f32 or f64 as the nearest narrow float. What is too large becomes infinite, else NaN, else the greatest."""
    narrow = format_of(target)
    return _narrow_bits(x, narrow).convert(narrow.integer).bitcast(target)


def _narrow_bits(x: Scalar, narrow: Format) -> Scalar:
    wide = format_of(x.type)
    top = x.signed() >> wide.bits - narrow.bits
    if narrow.nan and _is_top_of(narrow, wide):
        return x.is_nan().select(top | narrow.nan, _shift_to_even(x.signed(), wide.bits - narrow.bits))
    size = _size_bits(abs(x), narrow)
    if narrow.nan == narrow.sign:  # it has no -0, since those bits mean NaN
        return (size > narrow.greatest_bits).select(narrow.sign, (size == 0).select(size, size | top & narrow.sign))
    beyond = narrow.infinity or narrow.nan or narrow.greatest_bits
    if not narrow.is_signed:
        return (x > 0).select(size.minimum(beyond), beyond)
    return x.is_nan().select(narrow.nan or narrow.sign, size.minimum(beyond)) ^ top & narrow.sign


def _size_bits(size: Scalar, narrow: Format) -> Scalar:
    """The bits of the nearest float to `size`, as if the narrow format's exponents went on upward."""
    wide = format_of(size.type)
    shift, rebiased = wide.mantissa - narrow.mantissa, size.signed() - (wide.bias - narrow.bias << wide.mantissa)
    if not narrow.mantissa:  # it has no subnormals and no zero, and halves round up
        return (size < 1.5 * narrow.tiny).select(0, (rebiased + (1 << shift - 1)).apply("arith.shrui", shift))
    shifter = size.like(narrow.tiny * 2.0**shift)  # its last place is that of the narrow subnormals
    return (size < narrow.tiny).select((size + shifter).signed() - shifter.signed(), _shift_to_even(rebiased, shift))


def _shift_to_even(bits: Scalar, shift: int) -> Scalar:
    return (bits + ((1 << shift - 1) - 1) + (bits >> shift & 1)).apply("arith.shrui", shift)


def _is_top_of(narrow: Format, wide: Format) -> bool:
    """Whether `narrow` is just the upper bits of `wide`, as bf16 is of f32."""
    return narrow.bias == wide.bias and narrow.is_signed
