"""The scalar ops that are left after all expansions, as LLVM instructions. None traps or gives poison."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from pyre.ir import IntegerType, Type, f16, f32, i1
from pyre_codegen.schedule import Register
from pyre_llvm.ir.function import Function, Rule


def binary(opcode: str, f: Function, type: Type, a: Register, b: Register) -> Register:
    return f.define(f"{opcode} {f.typed(a)}, {b.name}", type, a.lanes)


def _intrinsic(name: str, f: Function, type: Type, *operands: Register, flag: str = "") -> Register:
    lanes, arguments = operands[0].lanes, ", ".join(map(f.typed, operands))
    return f.define(f"call {f.spelled(type, lanes)} @llvm.{name}({arguments}{flag})", type, lanes)


def cast(opcode: str, f: Function, type: Type, a: Register) -> Register:
    spelled = f.spelled(type, a.lanes)
    if spelled == f.spelled(a.type, a.lanes):
        return a._replace(type=type)
    return f.define(f"{opcode} {f.typed(a)} to {spelled}", type, a.lanes)


def _resize(extension: str, f: Function, type: Type, a: Register) -> Register:
    return cast(extension if f.bits(type) > f.bits(a.type) else "trunc", f, type, a)


def _select(f: Function, type: Type, condition: Register, a: Register, b: Register) -> Register:
    return f.define(f"select {f.typed(condition)}, {f.typed(a)}, {f.typed(b)}", type, a.lanes)


def _test(f: Function, a: Register, predicate: str, number: float) -> Register:
    name = "arith.cmpf" if a.type.is_float else "arith.cmpi"
    return f.compute(name, a, f.constant(number, a.type), type=i1, predicate=predicate)


def _choose(f: Function, condition: Register, number: int, other: Register) -> Register:
    return f.compute("arith.select", condition, f.constant(number, other.type), other)


def _divide(opcode: str, f: Function, type: Type, a: Register, b: Register) -> Register:
    if (f.number(b) or 0) > 0:
        return binary(opcode, f, type, a, b)
    by_zero = unsafe = _test(f, b, "eq", 0)
    if opcode[0] == "s":  # the least number over -1 overflows; over 1, it gives the defined results
        overflows = f.compute("arith.andi", _test(f, a, "eq", -1 << f.bits(type) - 1), _test(f, b, "eq", -1))
        unsafe = f.compute("arith.ori", by_zero, overflows)
    result = binary(opcode, f, type, a, _choose(f, unsafe, 1, b))
    return _choose(f, by_zero, -1, result) if opcode.endswith("div") else f.compute("arith.select", by_zero, a, result)


def _shift(opcode: str, f: Function, type: Type, a: Register, b: Register) -> Register:
    bits, known = f.bits(type), f.number(b)
    if known is not None and 0 <= known < bits:
        return binary(opcode, f, type, a, b)
    too_far = _test(f, b, "ugt", bits - 1)
    if opcode == "ashr":
        return binary(opcode, f, type, a, _choose(f, too_far, bits - 1, b))
    return _choose(f, too_far, 0, binary(opcode, f, type, a, b))


def _saturate(opcode: str, f: Function, type: Type, a: Register) -> Register:
    """Where the machine has none, LLVM's own saturating conversions go lane by lane."""
    if f.machine.saturates and (a.type.bits, f.bits(type)) in ((32, 8), (32, 16), (32, 32), (64, 64)):
        return _intrinsic(f"{opcode}.sat", f, type, a)
    signed = opcode == "fptosi"
    limit = 1 << f.bits(type) - signed
    result = _choose(f, _test(f, a, "oge", limit), limit - 1, cast(opcode, f, type, a))
    if not signed:
        return _choose(f, _test(f, a, "ule", 0), 0, result)
    return _choose(f, _test(f, a, "uno", 0), 0, _choose(f, _test(f, a, "ole", -limit), -limit, result))


def _convert_float(opcode: str, f: Function, type: Type, a: Register) -> Register:
    half, bits = f"<{a.lanes} x half>" if a.lanes else "half", f.spelled(f16, a.lanes)
    if a.type is f16:
        number = f.define(f"bitcast {f.typed(a)} to {half}", f16, a.lanes)
        return f.define(f"fpext {half} {number.name} to {f.spelled(f32, a.lanes)}", type, a.lanes)
    if type is f16:
        number = f.define(f"fptrunc {f.typed(a)} to {half}", f16, a.lanes)
        return f.define(f"bitcast {half} {number.name} to {bits}", type, a.lanes)
    return cast(opcode, f, type, a)


def _complex(f: Function, type: Type, real: Register, imag: Register) -> Register:
    low, high = (cast("zext", f, type, cast("bitcast", f, IntegerType(x.type.bits), x)) for x in (real, imag))
    return binary("or", f, type, low, binary("shl", f, type, high, _distance(f, high)))


def _part(imaginary: bool, f: Function, type: Type, a: Register) -> Register:
    moved = binary("lshr", f, a.type, a, _distance(f, a)) if imaginary else a
    return cast("bitcast", f, type, cast("trunc", f, IntegerType(type.bits), moved))


def _distance(f: Function, number: Register) -> Register:
    return f.splat(Register(str(number.type.bits // 2), number.type), number.lanes)


def in_registers(f: Function, whole: Callable[..., Register], lanes: int, *operands: Register) -> Register:
    """Apply `whole`, which takes vectors of just so many lanes, to operands with any number."""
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


def _table(dialect: str, rule: Callable[..., Register], names: str, **extra: str) -> dict[str, Rule]:
    """`names` lists ops as `mnemonic=what LLVM calls it`, or one word if that is the same."""
    pairs = [(word.partition("=")[0], word.rpartition("=")[2]) for word in names.split()]
    return {f"{dialect}.{ours}": partial(rule, theirs, **extra) for ours, theirs in pairs}


RULES: dict[str, Rule] = {
    **_table("arith", binary, "addf=fadd subf=fsub mulf=fmul divf=fdiv addi=add subi=sub muli=mul"),
    **_table("arith", binary, "andi=and ori=or xori=xor"),
    **_table("arith", _divide, "divsi=sdiv divui=udiv remsi=srem remui=urem"),
    **_table("arith", _shift, "shli=shl shrui=lshr shrsi=ashr"),
    **_table("arith", _intrinsic, "maxsi=smax minsi=smin maxui=umax minui=umin"),
    **_table("arith", _intrinsic, "maximumf=maximum minimumf=minimum maxnumf=maximumnum minnumf=minimumnum"),
    **_table("math", _intrinsic, "fma sqrt floor ceil trunc roundeven copysign ctpop absf=fabs"),
    **_table("math", _intrinsic, "ctlz cttz absi=abs", flag=", i1 false"),
    **_table("arith", cast, "extsi=sext extui=zext trunci=trunc sitofp uitofp bitcast"),
    **_table("arith", _resize, "index_cast=sext index_castui=zext"),
    **_table("arith", _saturate, "fptosi fptoui"),
    **_table("arith", _convert_float, "extf=fpext truncf=fptrunc"),
    "arith.negf": lambda f, type, a: f.define(f"fneg {f.typed(a)}", type, a.lanes),
    "arith.select": _select,
    "builtin.unrealized_conversion_cast": partial(cast, "bitcast"),
    "complex.bitcast": partial(cast, "bitcast"),
    "complex.create": _complex,
    "complex.re": partial(_part, False),
    "complex.im": partial(_part, True),
}
