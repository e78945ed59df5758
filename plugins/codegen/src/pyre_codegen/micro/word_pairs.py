"""Computes on i64 as pairs of i32, for a vector unit whose lanes have no more than 32 bits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyre.ir import Builder, Op, Value, i32, i64
from pyre_codegen.analysis.constants import known
from pyre_codegen.builder import erase_unused
from pyre_codegen.kernel import Load, Map
from pyre_codegen.kernel.weights import is_constant
from pyre_std.dialects import arith
from pyre_std.scalar import Scalar

_SHIFTS = "arith.shli", "arith.shrsi", "arith.shrui"


class _Pair(NamedTuple):
    low: Scalar
    high: Scalar


def is_wide(op: Op) -> bool:
    return i64 in (*op.operand_types, *op.result_types)


def can_split(op: Op) -> bool:
    if isinstance(op, Load):
        return op.result.type is i64 and is_constant(op.memory) and not op.symbols
    if op.name in _SHIFTS:
        distances = known(op.operands[1])
        return distances is not None and 0 <= distances.min() <= distances.max() < 64
    return op.name in _RULES and all(type.bits <= 32 or type is i64 for type in (*op.operand_types, *op.result_types))


def split(kernel: Map, ops: Sequence[Op]) -> None:
    """These ops of the kernel are in order, and include every user of their i64 results."""
    pairs: dict[Value, _Pair] = {}
    for op in ops:
        build, operands = Builder.before(op), list[_Pair | Scalar]()
        for value in op.operands:
            whole = Scalar(build, value)
            if value in pairs:
                operands.append(_Pair(*(Scalar(build, word.value) for word in pairs[value])))
            else:
                operands.append(_Pair(whole.convert(i32), (whole >> 32).convert(i32)) if value.type is i64 else whole)
        result = _RULES[op.name](op, *operands)
        if isinstance(result, _Pair):
            pairs[op.result] = result
        else:
            op.result.replace_uses(result.value)
    tables = [value.owner for value in kernel.captures() if is_constant(value) and isinstance(value.owner, Op)]
    erase_unused([*tables, *kernel.walk()[1:]])


def _load(op: Load, *_: Scalar) -> _Pair:
    """A table becomes one of low words, and one of high words unless those follow from the signs."""
    table, source, build = op.memory.constant, op.memory.owner, Builder.before(op)
    assert table is not None and isinstance(source, Op)

    def word(bits: int) -> Scalar:
        words = arith.constant(Builder.after(source), (table >> bits).astype("i4"), op.memory.type.with_element(i32))
        return Scalar(build, build(Load, words, (), offset=op.offset))

    return _Pair(low := word(0), low >> 31 if _is_a_word(op.result) else word(32))


def _compare(predicate: str, a: Scalar, b: Scalar) -> Scalar:
    return Scalar(a.build, a.build("arith.cmpi", a.value, b.value, predicate=predicate))


def _compare_pairs(predicate: str, a: _Pair, b: _Pair) -> Scalar:
    by_low = _compare(predicate.replace("s", "u"), a.low, b.low)
    return (a.high == b.high).select(by_low, _compare(predicate, a.high, b.high))


def _select(condition: Scalar, a: _Pair, b: _Pair) -> _Pair:
    return _Pair(*map(condition.select, a, b))


def _extend(op: Op, x: Scalar) -> _Pair:
    low = x if x.type is i32 else x.apply(op.name, type=i32)
    return _Pair(low, low >> 31 if op.name == "arith.extsi" else low.like(0))


def _add(op: Op, a: _Pair, b: _Pair) -> _Pair:
    low, high = a.low + b.low, a.high + b.high
    return _Pair(low, _compare("ult", low, a.low).select(high + 1, high))


def _subtract(op: Op, a: _Pair, b: _Pair) -> _Pair:
    high = a.high - b.high
    return _Pair(a.low - b.low, _compare("ult", a.low, b.low).select(high - 1, high))


def _is_a_word(value: Value) -> bool:
    if (numbers := known(value)) is not None:
        return bool(numbers.min() >= -(1 << 31) and numbers.max() < 1 << 31)
    return value.made_by("arith.extsi") is not None


def _multiply(op: Op, a: _Pair, b: _Pair) -> _Pair:
    if (factor := op.operands[1].constant) is not None and int(factor) > 0 and int(factor).bit_count() == 1:
        bits = int(factor).bit_length() - 1  # LLVM would make it a shift of 64 bits
        return _shift("arith.shli", a, b.low.like(bits), bits, bits)
    are_words = all(map(_is_a_word, op.operands))
    product = a.low.build.op(f"arith.mul{'s' if are_words else 'u'}i_extended", a.low.value, b.low.value)
    low, high = (Scalar(a.low.build, word) for word in product.results)
    return _Pair(low, high if are_words else high + a.low * b.high + a.high * b.low)


def _shift(name: str, a: _Pair, distance: Scalar, least: int, most: int) -> _Pair:
    """By a distance between these bounds. Bits leave the word `source` for the other one."""
    is_left = name == "arith.shli"
    source, other = a if is_left else a[::-1]
    forth, back = ("arith.shli", "arith.shrui") if is_left else ("arith.shrui", "arith.shli")
    within = distance & 31
    moved = source.apply(name, within)
    near = _Pair(moved, other.apply(forth, within) | source.apply(back, 1).apply(back, within ^ 31))
    far = _Pair(source >> 31 if name == "arith.shrsi" else source.like(0), moved)
    words = near if most < 32 else far if least >= 32 else _select(distance < 32, near, far)
    return words if is_left else _Pair(*words[::-1])


def _shift_by_table(op: Op, a: _Pair, distance: _Pair) -> _Pair:
    distances = known(op.operands[1])
    assert distances is not None
    return _shift(op.name, a, distance.low, int(distances.min()), int(distances.max()))


def _extreme(op: Op, a: _Pair, b: _Pair) -> _Pair:
    return _select(_compare_pairs(op.name[-2] + ("lt" if "min" in op.name else "gt"), a, b), a, b)


def _bitwise(op: Op, a: _Pair, b: _Pair) -> _Pair:
    return _Pair(a.low.apply(op.name, b.low), a.high.apply(op.name, b.high))


_RULES: dict[str, Callable[..., _Pair | Scalar]] = {
    "kernel.load": _load,
    "arith.addi": _add,
    "arith.subi": _subtract,
    "arith.muli": _multiply,
    "arith.select": lambda op, *operands: _select(*operands),
    "arith.cmpi": lambda op, a, b: _compare_pairs(op.predicate, a, b),
    "arith.trunci": lambda op, a: a.low if op.result.type is i32 else a.low.apply(op.name, type=op.result.type),
    **dict.fromkeys(("arith.extsi", "arith.extui"), _extend),
    **dict.fromkeys(("arith.andi", "arith.ori", "arith.xori"), _bitwise),
    **dict.fromkeys(("arith.minsi", "arith.maxsi", "arith.minui", "arith.maxui"), _extreme),
    **dict.fromkeys(_SHIFTS, _shift_by_table),
}
