"""Instructions that LLVM does not find by itself. Other CPUs get portable code instead."""

from __future__ import annotations

from functools import partial

from pyre.ir import IntegerType, Type, f32, i1, i8, i16, i32, i64
from pyre_codegen.machine import Dot
from pyre_codegen.schedule import Register
from pyre_llvm.ir import RULES, Function, Rule, in_registers

_U8 = IntegerType(8, "u")
_CURRENT_ROUNDING = 4
_NAN_OR_SUBNORMAL = 0xA1  # classes of vfpclass


def _masked(
    name: str, f: Function, a: Register, b: Register, where: Register | None = None, control: str = ""
) -> Register:
    """An intrinsic on two whole registers. The lanes outside `where` become NaN."""
    type, lanes = a.type, a.lanes
    vector, others = f.spelled(type, lanes), f.splat(f.constant(float("nan"), type), lanes)
    mask = f.define(f"bitcast {f.typed(where)} to i{lanes}", IntegerType(lanes)).name if where else -1
    arguments = f"{f.typed(a)}, {f.typed(b)}, {control}{f.typed(others)}, i{lanes} {mask}, i32 {_CURRENT_ROUNDING}"
    suffix = "ps" if type is f32 else "pd"
    return f.define(f"call {vector} @llvm.x86.avx512.mask.{name}.{suffix}.512({arguments})", type, lanes)


def _scale(f: Function, type: Type, value: Register, exponent: Register) -> Register:
    return in_registers(f, partial(_masked, "scalef", f), 512 // type.bits, value, exponent)


def _lookup(f: Function, type: Type, table: Register, position: Register) -> Register:
    def whole(position: Register) -> Register:
        arguments = f"{f.typed(table)}, {f.typed(position)}"
        return f.define(f"call <16 x float> @llvm.x86.avx512.permvar.sf.512({arguments})", type, 16)

    return in_registers(f, whole, 16, position)


def _extreme(name: str, f: Function, type: Type, a: Register, b: Register) -> Register:
    """vrange orders the zeros as IEEE's maximum does, but passes a NaN over."""
    if a.lanes * type.bits < 256 or not a.name[0] == b.name[0] == "%":  # with a constant, LLVM does as well
        return RULES[name](f, type, a, b)

    def whole(a: Register, b: Register) -> Register:
        numbers = f.compute("arith.cmpf", a, b, type=i1, predicate="ord")
        return _masked("range", f, a, b, numbers, f"i32 {5 if name == 'arith.maximumf' else 4}, ")

    return in_registers(f, whole, 512 // type.bits, a, b)


def _extreme_both_ways(name: str, f: Function, type: Type, a: Register, b: Register) -> Register:
    """maxps and minps give their second operand for a NaN and for two zeros, so the two orders have both."""
    if not a.lanes or not a.name[0] == b.name[0] == "%":
        return RULES[name](f, type, a, b)
    bits, order = IntegerType(type.bits), "ogt" if name == "arith.maximumf" else "olt"

    def chosen(a: Register, b: Register) -> Register:
        first = f.compute("arith.select", f.compute("arith.cmpf", a, b, type=i1, predicate=order), a, b)
        return f.compute("arith.bitcast", first, type=bits)

    if order == "olt":
        return f.compute("arith.bitcast", f.compute("arith.ori", chosen(a, b), chosen(b, a)), type=type)
    nan = f.compute("arith.extsi", f.compute("arith.cmpf", a, b, type=i1, predicate="uno"), type=bits)
    both = f.compute("arith.andi", chosen(a, b), chosen(b, a))
    return f.compute("arith.bitcast", f.compute("arith.ori", both, nan), type=type)


def _select(f: Function, type: Type, condition: Register, a: Register, b: Register) -> Register:
    """By halves for the widest elements: LLVM 22 chooses wrong lanes of i128 with AVX-512's masks."""
    if not a.lanes or type.bits <= 64:
        return RULES["arith.select"](f, type, condition, a, b)
    count = 2 * a.lanes
    halves = [f.define(f"bitcast {f.typed(x)} to <{count} x i64>", i64, count) for x in (a, b)]
    chosen = _select(f, i64, f.shuffle(condition, condition, [i // 2 for i in range(count)]), *halves)
    return f.define(f"bitcast {f.typed(chosen)} to {f.spelled(type, a.lanes)}", type, a.lanes)


def _divide(f: Function, type: Type, x: Register, divisor: Register) -> Register:
    """By a divisor that all lanes share, in less time and still rounded correctly.

    See Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point division when the divisor is
    known in advance". That needs an exact remainder, so a subnormal one, or a NaN, leads to the real division.
    One that underflows to 0 does no harm: with a divisor of at least 1, the first quotient is then the nearest.
    """
    d = f.shared(divisor)
    if d is None or type is not f32 or x.lanes != 16:
        return RULES["arith.divf"](f, type, x, divisor)

    def invert() -> Register:
        """NaN unless 1 <= d < 2^22. From there on, a subnormal quotient may leave a normal remainder."""
        above_one = f.compute("arith.subi", f.compute("arith.bitcast", d, type=i32), f.constant(127 << 23, i32))
        suits = f.compute("arith.cmpi", above_one, f.constant(22 << 23, i32), type=i1, predicate="ult")
        inverse = f.compute("arith.divf", f.constant(1.0, f32), d)
        return f.splat(f.compute("arith.select", suits, inverse, f.constant(float("nan"), f32)), x.lanes)

    reciprocal = f.beside(d, invert)
    quotient = f.compute("arith.mulf", x, reciprocal)
    excess = f.compute("math.fma", quotient, d, f.compute("arith.negf", x))  # this way round, -0 stays
    test = f"call <16 x i1> @llvm.x86.avx512.fpclass.ps.512({f.typed(excess)}, i32 {_NAN_OR_SUBNORMAL})"
    corrected = f.compute("math.fma", f.compute("arith.negf", excess), reciprocal, quotient)
    extreme = f.any(f.define(test, i1, 16))
    return f.branch(extreme, lambda: [RULES["arith.divf"](f, type, x, divisor)], lambda: [corrected], rarely=True)[0]


_BYTE_PAIRS = (  # pmaddubsw, and then pmaddwd
    ("ssse3", 4, "llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.sse2.pmadd.wd"),
    ("avx2", 8, "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    ("avx512bw", 16, "llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
)


def dots_for(features: frozenset[str]) -> tuple[Dot, ...]:
    wide = {"avx512vnni", "avx512vl", "avx512bw"} <= features
    widths = (4, 8, 16) if wide else (4, 8) if "avxvnni" in features else ()
    return (
        *(
            Dot(lhs=_U8, rhs=i8, depth=4, total=i32, lanes=n, intrinsic=f"llvm.x86.avx512.vpdpbusd.{32 * n}")
            for n in widths
        ),
        *(
            Dot(lhs=_U8, rhs=i8, depth=4, total=i32, lanes=n, fused=False, pairs=pairs, intrinsic=sums)
            for feature, n, pairs, sums in _BYTE_PAIRS
            if feature in features and not widths
        ),
        Dot(lhs=i16, rhs=i16, depth=2, total=i32, fused=bool(widths)),  # LLVM finds pmaddwd, or VNNI's vpdpwssd
    )


def rules_for(features: frozenset[str]) -> dict[str, Rule]:
    extreme = _extreme if "avx512dq" in features else _extreme_both_ways
    rules: dict[str, Rule] = {name: partial(extreme, name) for name in ("arith.maximumf", "arith.minimumf")}
    rules["arith.select"] = _select
    if "avx512dq" in features:
        rules["arith.divf"] = _divide
        rules |= {"kernel.scale": _scale, "kernel.lookup": _lookup}
    return rules
