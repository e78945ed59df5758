"""The pass complex-to-real: complex arithmetic becomes arithmetic on the two parts.

Only complex.create, re and im are left. Whatever can cancel or overflow is computed in f64.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf, log, nan

from pyre.ir import Builder, ComplexType, IntegerType, Module, Op, Patterns, Value, f64
from pyre.passes import rewrite
from pyre_codegen.kernel import Reduce
from pyre_codegen.sums import float_sums
from pyre_std.dialects import arith
from pyre_std.numerics import part_type
from pyre_std.scalar import Scalar

Parts = tuple[Scalar, Scalar]
_patterns = Patterns()


def expand_complex(module: Module) -> None:
    for op in module.walk():
        if isinstance(op, Reduce) and any(type.is_complex for type in op.result_types):
            _carry_parts(op)
    rewrite(module, _patterns)
    for op in module.walk():
        if isinstance(op, Reduce) and not op.combiners and len(float_sums(op)) == len(op.inits):
            added = all(value.made_by("arith.addf") for value in op.body.yielded)
            op.combiners = ("arith.addf",) * len(op.inits) if added else None


def _carry_parts(op: Reduce) -> None:
    """Give each part a total of its own, so that a complex sum is two real ones."""

    def split(holder: Op) -> None:
        build = Builder.before(holder)
        pairs = [[x.value for x in _parts(build, v)] if v.type.is_complex else [v] for v in holder.operands]
        holder.set_operands(value for pair in pairs for value in pair)

    def joined(build: Builder, values: Sequence[Value]) -> list[Value]:
        parts = []
        for value in values:
            pair = [Value(part_type(value.type), value.owner) for _ in "xy"] if value.type.is_complex else [value]
            if value.type.is_complex:
                value.replace_uses(build("complex.create", *pair))
            parts += pair
        for position, part in enumerate(parts):
            part.index = position
        return parts

    block = op.body.block
    block.arguments = joined(Builder(block, block.first, op.loc), block.arguments)
    op.results = tuple(joined(Builder.after(op), op.results))
    split(op)
    split(block.terminator)


def _times(a: Scalar, b: Scalar) -> Scalar:
    """`a * b`, where a `b` of zero stays zero."""
    return (b == 0).select(b, a * b)


def _multiply(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    return a * c - b * d, a * d + b * c


def _divide(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    """Smith's method, which squares nothing."""
    is_flat = abs(c) >= abs(d)
    great, small = is_flat.select(c, d), is_flat.select(d, c)
    ratio = small / great
    divisor = great + small * ratio
    real = is_flat.select(a + b * ratio, a * ratio + b) / divisor
    imag = is_flat.select(b - a * ratio, b * ratio - a) / divisor
    is_zero = (c == 0) & (d == 0)
    return is_zero.select(a / abs(c), real), is_zero.select(b / abs(c), imag)


def _balanced(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    """A power of four, and the size of the number times it, which neither overflows nor is subnormal."""
    great = abs(x).maximum(abs(y))
    limit, shift = (2.0**500, 2.0**600) if x.type.bits == 64 else (2.0**50, 2.0**100)
    factor = (great > limit).select(1 / shift, (great < 1 / limit).select(shift, x.like(1)))
    a, b = x * factor, y * factor
    return factor, (x.is_inf() | y.is_inf()).select(inf, (a * a + b * b).sqrt())


def _abs(x: Scalar, y: Scalar) -> Scalar:
    factor, size = _balanced(x.widened(), y.widened())
    return size * (2 * factor.like(1).signed() - factor.signed()).bitcast(
        factor.type
    )  # the reciprocal of a power of two


def _sign(x: Scalar, y: Scalar) -> Parts:
    factor, size = _balanced(x, y)
    return (size == 0).select(x, x * factor / size), (size == 0).select(y, y * factor / size)


def _exp(x: Scalar, y: Scalar) -> Parts:
    """exp(x) comes in two halves, since it may overflow where its product with the cosine does not."""
    half = (x * 0.5).exp()
    is_lost = x.is_inf() & ~y.is_finite()
    real, imag = half * y.cos() * half, _times(half, _times(half, y.sin()))
    return is_lost.select(half, real), (is_lost & (x < 0)).select(half.copysign(y), imag)


def _expm1(x: Scalar, y: Scalar) -> Parts:
    (real, imag), sine = _exp(x, y), (y * 0.5).sin()
    return (abs(x) < 1).select(x.expm1() * y.cos() - 2 * sine * sine, real - 1), imag


def _log_size(x: Scalar, y: Scalar, square_less_one: Scalar) -> Scalar:
    factor, size = _balanced(x, y)
    shift = (factor == 1).select(0, x.like(600 * log(2)).copysign(1 - factor))
    return (abs(square_less_one) < 0.5).select(0.5 * square_less_one.log1p(), size.log() + shift)


def _log(x: Scalar, y: Scalar) -> Parts:
    great, small = abs(x).maximum(abs(y)), abs(x).minimum(abs(y))
    return _log_size(x, y, (great - 1) * (great + 1) + small * small), y.atan2(x)


def _log1p(x: Scalar, y: Scalar) -> Parts:
    return _log_size(1 + x, y, x * (2 + x) + y * y), y.atan2(1 + x)


def _sqrt(x: Scalar, y: Scalar) -> Parts:
    factor, size = _balanced(x, y)
    great = (0.5 * (size + abs(x) * factor)).sqrt() / factor.sqrt()
    small = (size == 0).select(0, abs(y) / (2 * great))
    real, imag = (x < 0).select(small, great), (x < 0).select(great, small)
    return y.is_inf().select(inf, real), y.is_inf().select(y, imag.copysign(y))


def _rsqrt(x: Scalar, y: Scalar) -> Parts:
    factor, size = _balanced(x, y)
    real, imag = ((size == inf).select(0, abs(part) * factor / size) for part in _sqrt(x, y))
    return (size == 0).select(inf, real), imag.copysign(-y)


def _hyperbolic(x: Scalar, by_sinh: Scalar, by_cosh: Scalar) -> Parts:
    """`sinh(x) * by_sinh` and `cosh(x) * by_cosh`, which may be finite though sinh and cosh are not."""
    is_large, half = abs(x) > 700, (0.5 * abs(x)).exp()
    rest = is_large.select(0.5 * half, 1)
    sinh, cosh = is_large.select(half, abs(x).math("sinh")), is_large.select(half, x.math("cosh"))
    by_sinh = ((x == 0) & by_sinh.is_nan()).select(1, by_sinh) * x.like(1).copysign(x)
    return _times(rest, _times(sinh, by_sinh)), _times(rest, _times(cosh, by_cosh))


def _sin(x: Scalar, y: Scalar) -> Parts:
    imag, real = _hyperbolic(y, x.cos(), x.sin())
    return real, (y.is_inf() & ~x.is_finite()).select(inf, imag)


def _cos(x: Scalar, y: Scalar) -> Parts:
    imag, real = _hyperbolic(y, -x.sin(), x.cos())
    return (y.is_inf() & ~x.is_finite()).select(inf, real), imag


def _tanh(x: Scalar, y: Scalar) -> Parts:
    """(sinh x cosh x + i sin y cos y) / (sinh² x + cos² y), which is ±1 long before it overflows."""
    sinh, sine, cosine = x.math("sinh"), y.sin(), y.cos()
    divisor, is_large = sinh * sinh + cosine * cosine, abs(x) > 22
    real = is_large.select(x.like(1).copysign(x), sinh * (1 + sinh * sinh).sqrt() / divisor)
    imag = is_large.select(4 * sine * cosine * (-2 * abs(x)).exp(), sine * cosine / divisor)
    is_lost = ~y.is_finite()
    real = (x == 0).select(x, (is_lost & ~x.is_inf()).select(nan, real))
    return real, ((y == 0) | (is_lost & x.is_inf())).select(y.like(0).copysign(y), imag)


def _tan(x: Scalar, y: Scalar) -> Parts:
    imag, real = _tanh(y, x)
    return real, imag


def _power(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    real, imag = _exp(*_multiply(c, d, *_log(a, b)))
    is_zero, is_one = (a == 0) & (b == 0) & (c > 0), (c == 0) & (d == 0) | (a == 1) & (b == 0)
    return is_one.select(1, is_zero.select(0, real)), (is_one | is_zero).select(0, imag)


def _atan2(a: Scalar, b: Scalar, c: Scalar, d: Scalar) -> Parts:
    """-i log((x + iy) / sqrt(x² + y²)), for y = a + ib and x = c + id"""
    x_square, y_square = _multiply(c, d, c, d), _multiply(a, b, a, b)
    real, imag = _log(*_divide(c - b, d + a, *_sqrt(x_square[0] + y_square[0], x_square[1] + y_square[1])))
    return imag, -real


# Each takes the parts of its operands, and gives those of its result or a real result.
PLAIN: dict[str, Callable[..., Parts | Scalar]] = {
    "complex.add": lambda a, b, c, d: (a + c, b + d),
    "complex.sub": lambda a, b, c, d: (a - c, b - d),
    "complex.mul": _multiply,
    "complex.abs": _abs,
    "complex.neg": lambda x, y: (-x, -y),
    "complex.conj": lambda x, y: (x, -y),
    "complex.eq": lambda a, b, c, d: (a == c) & (b == d),
    "complex.neq": lambda a, b, c, d: (a != c) | (b != d),
    "complex.angle": lambda x, y: y.atan2(x),
}
IN_F64: dict[str, Callable[..., Parts | Scalar]] = {
    "complex.sign": _sign,
    "complex.div": _divide,
    "complex.exp": _exp,
    "complex.expm1": _expm1,
    "complex.log": _log,
    "complex.log1p": _log1p,
    "complex.sqrt": _sqrt,
    "complex.rsqrt": _rsqrt,
    "complex.sin": _sin,
    "complex.cos": _cos,
    "complex.tan": _tan,
    "complex.tanh": _tanh,
    "complex.pow": _power,
    "complex.powi": _power,
    "complex.atan2": _atan2,
}


def _parts(build: Builder, value: Value) -> Parts:
    if made := value.made_by("complex.create"):
        return Scalar(build, made.operands[0]), Scalar(build, made.operands[1])
    return Scalar(build, value).real, Scalar(build, value).imag


@_patterns(*PLAIN, *IN_F64)
def compute_on_parts(op: Op, build: Builder) -> Value:
    parts = [part for value in op.operands for part in _parts(build, value)]
    result = PLAIN[op.name](*parts) if op.name in PLAIN else IN_F64[op.name](*(part.convert(f64) for part in parts))
    type = part_type(op.result.type)
    if isinstance(result, Scalar):
        return result.convert(type).value
    return result[0].convert(type).with_imag(result[1].convert(type)).value


@_patterns("complex.re", "complex.im")
def known_part(op: Op, build: Builder) -> Value | None:
    made = op.operands[0].made_by("complex.create")
    part = made and made.operands[op.name == "complex.im"]
    return part if part and part.type is op.result.type else None


@_patterns("complex.constant", arith.Constant)
def split_constant(op: Op, build: Builder) -> Value | None:
    type = op.result.type
    if not isinstance(type, ComplexType):
        return None
    number = op.evaluate()
    return build("complex.create", *(arith.constant(build, part, type.part) for part in (number.real, number.imag)))


@_patterns("complex.bitcast")
def bitcast_parts(op: Op, build: Builder) -> Value:
    x, type = Scalar(build, op.operands[0]), op.result.type
    if x.type is type:
        return x.value
    whole, half = IntegerType(type.bits, "u"), type.bits // 2
    if x.type.is_complex:
        low, high = (part.unsigned().convert(whole) for part in _parts(build, x.value))
        return (high << half | low).bitcast(type).value
    real, imag = (bits.convert(IntegerType(half)).bitcast(part_type(type)) for bits in (x.signed(), x.signed() >> half))
    return real.with_imag(imag).value
