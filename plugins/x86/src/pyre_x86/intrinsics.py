"""Instructions of AVX-512 and VNNI that LLVM does not find by itself. Other CPUs get portable code instead."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from pyre.ir import Type, f32, i1, i8, i32
from pyre_codegen.schedule import Register
from pyre_llvm.ir.function import Function
from pyre_llvm.ir.instructions import RULES, Rule

_CURRENT_ROUNDING = 4


def _call(name: str, control: str, f: Function, type: Type, a: Register, b: Register) -> Register:
    """A masked intrinsic on two vectors, in as many whole registers as their lanes need."""
    lanes, suffix = 512 // type.bits, "ps" if type.bits == 32 else "pd"
    vector = f.spelled(type, lanes)

    def whole(a: Register, b: Register) -> Register:
        arguments = f"{f.typed(a)}, {f.typed(b)}, {control}{vector} poison, i{lanes} -1, i32 {_CURRENT_ROUNDING}"
        return f.define(f"call {vector} @llvm.x86.avx512.mask.{name}.{suffix}.512({arguments})", type, lanes)

    return _in_registers(f, whole, lanes, a, b)


def _in_registers(f: Function, whole: Callable[..., Register], lanes: int, *operands: Register) -> Register:
    count = operands[0].lanes
    if not count:
        result = whole(*(f.splat(operand, lanes) for operand in operands))
        return f.shuffle(result, result, 0)
    done = None
    for start in range(0, count, lanes):
        # Spare lanes repeat the last, since stray subnormals would be slow.
        picks, size = [min(i, count - 1) for i in range(start, start + lanes)], min(lanes, count - start)
        part = whole(*(f.shuffle(operand, operand, picks) for operand in operands))
        part = f.shuffle(part, part, [i - start if 0 <= i - start < size else -1 for i in range(count)])
        done = f.shuffle(done, part, [i + count * (i >= start) for i in range(count)]) if done else part
    assert done
    return done


def _extreme(name: str, f: Function, type: Type, a: Register, b: Register) -> Register:
    """vrange orders the zeros as IEEE's maximum does, but passes a NaN over."""
    if a.lanes * type.bits < 256 or not a.name[0] == b.name[0] == "%":  # with a constant, LLVM does as well
        return RULES[name](f, type, a, b)
    ordered = _call("range", f"i32 {5 if name == 'arith.maximumf' else 4}, ", f, type, a, b)
    unordered = f.compute("arith.cmpf", a, b, type=i1, predicate="uno")
    return f.compute("arith.select", unordered, f.constant(float("nan"), type), ordered)


def _divide(f: Function, type: Type, x: Register, divisor: Register) -> Register:
    """By a divisor that all lanes share, in a third of the time and still rounded correctly.

    See Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point division when the divisor is
    known in advance". That needs no step to underflow or overflow, so extreme operands take the real division.
    """
    d = f.shared(divisor)
    if d is None or type is not f32 or x.lanes != 16:
        return RULES["arith.divf"](f, type, x, divisor)

    def below(value: Register, limit: Register) -> Register:
        return f.compute("arith.cmpi", value, limit, type=i1, predicate="ult")

    def word(number: int) -> Register:
        return f.constant(number, i32)

    d_bits, x_bits = (f.compute("arith.bitcast", value, type=i32) for value in (d, x))
    moderate = below(f.compute("arith.subi", d_bits, word(127 - 24 << 23)), word(48 << 23))  # 2^-24 <= d < 2^24
    size = f.compute("arith.addi", x_bits, x_bits)  # without the sign
    tiny = below(f.compute("arith.subi", size, word(1)), word(127 - 96 << 24))  # but not zero
    huge = below(
        f.compute("arith.select", moderate, word(127 + 96 << 24), word(0)), f.compute("arith.ori", size, word(1))
    )

    def by_reciprocal() -> list[Register]:
        quotient = f.compute("arith.mulf", x, reciprocal)
        excess = f.compute("math.fma", quotient, d, f.compute("arith.negf", x))  # this way round, -0 stays
        return [f.compute("math.fma", f.compute("arith.negf", excess), reciprocal, quotient)]

    reciprocal = f.compute("arith.divf", f.constant(1.0, f32), d)
    extreme = f.any(f.compute("arith.ori", tiny, huge))
    return f.branch(extreme, lambda: [RULES["arith.divf"](f, type, x, divisor)], by_reciprocal)[0]


def _dot4(widest: int, f: Function, type: Type, a: Register, b: Register, total: Register) -> Register:
    lanes = min(max(1 << ((a.lanes or 1) - 1).bit_length(), 4), widest)
    vector, octets = f.spelled(type, lanes), f.spelled(i8, 4 * lanes)

    def whole(a: Register, b: Register, total: Register) -> Register:
        a, b = (f.define(f"bitcast {f.typed(x)} to {octets}", i8, 4 * lanes) for x in (a, b))
        name = f"llvm.x86.avx512.vpdpbusd.{32 * lanes}"
        return f.define(f"call {vector} @{name}({f.typed(total)}, {f.typed(a)}, {f.typed(b)})", type, lanes)

    return _in_registers(f, whole, lanes, a, b, total)


def rules_for(features: frozenset[str]) -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    if "avx512dq" in features:
        rules["arith.divf"] = _divide
        rules["kernel.scale"] = partial(_call, "scalef", "")
        rules |= {name: partial(_extreme, name) for name in ("arith.maximumf", "arith.minimumf")}
    if (wide := {"avx512vnni", "avx512vl", "avx512bw"} <= features) or "avxvnni" in features:
        rules["kernel.dot4"] = partial(_dot4, 16 if wide else 8)
    return rules
