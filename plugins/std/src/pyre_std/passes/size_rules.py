"""Computes on symbolic sizes, as folding does on constants, so that arithmetic on shapes leaves no kernel.

A rule gets the op and its operands as arrays of Python's integers and symbolic sizes, with truth as 1 or 0.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pyre.ir import Array, Builder, Op, Size, Value, sizes
from pyre.ir.sizes import Undecided, at_most, natural, zero
from pyre_std.dialects import arith
from pyre_std.dialects.size import SizeValue, known_sizes

SMALL = 64  # elements of the largest tensor that counts as part of a shape computation
_FEW_VALUES = 256  # of a symbol, at each of which two sizes may be compared

Rule = Callable[..., Any]
# By the op's name. A front end adds those of its dialect.
RULES: dict[str, Rule] = {}
# For the ops that ask for a shape: the size that an op gives, from the op alone.
QUERIES: dict[str, Callable[[Any], Any]] = {}


def fold_sizes(op: Op, build: Builder) -> Value | None:
    """The op's result as a `size.value` or a constant, if it follows from symbolic sizes."""
    if op.name not in RULES and op.name not in QUERIES:
        return None
    if not holds_sizes(op.result) or (found := _result(op)) is None:
        return None
    type = op.result.type
    values = np.broadcast_to(np.array(found, object), type.sizes).ravel().tolist()
    if type.is_unsigned and not all(at_most(0, value) for value in values):
        return None
    if sizes.is_symbolic(*values):
        return build(SizeValue, values=values, type=type)
    wrapped = np.array([value % (1 << 64) for value in values], np.uint64).astype(type.dtype)
    return arith.constant(build, wrapped.reshape(type.sizes), type)


def holds_sizes(value: Value) -> bool:
    """Narrower integers would wrap around."""
    type = value.type
    return type.is_integer and type.static and type.count <= SMALL and (type.is_bool or type.bits >= 32)


def _result(op: Op) -> Any:
    if op.name in QUERIES:
        return QUERIES[op.name](op)
    if not any(value.producer(SizeValue) for value in op.operands) or not all(map(holds_sizes, op.operands)):
        return None
    arrays = [array for value in op.operands if (array := known_sizes(value)) is not None]
    if len(arrays) < len(op.operands):
        return None
    try:
        with np.errstate(all="ignore"):  # the infinite ends of a size's range raise the flags that numpy reports
            return RULES[op.name](op, *((a.astype(int) if a.dtype == bool else a).astype(object) for a in arrays))
    except Undecided:
        return None


def each(function: Callable[..., Size], on_truth: Callable[..., Size] | None = None) -> Rule:
    """The rule of an elementwise op. For i1 it has one only with `on_truth`."""

    def rule(op: Op, *arrays: Array) -> Any:
        chosen = on_truth if op.result.type.is_bool else function
        return chosen and np.frompyfunc(chosen, len(arrays), 1)(*arrays)

    return rule


def moving(op: Op, *arrays: Array) -> Any:
    """The rule of an op that only moves elements."""
    return op.evaluate(*arrays)


def undecided(*operands: Size) -> Size:
    raise Undecided("has no rule for these sizes")


def unsigned(function: Callable[..., Size]) -> Callable[..., Size]:
    return lambda *operands: (function if all(at_most(0, x) for x in operands) else undecided)(*operands)


def divide(a: Size, b: Size) -> Size:
    """Toward zero."""
    if not b or not at_most(0, b):
        return undecided()
    if at_most(1 - b, a) and at_most(a, b - 1):
        return 0
    if at_most(a, 0):
        return -sizes.floor(-a, b)
    return sizes.largest(sizes.floor(a, b), 0) - sizes.largest(sizes.floor(-a, b), 0)


def remainder(a: Size, b: Size) -> Size:
    return a - divide(a, b) * b


def negation(test: Size) -> Size:
    atom = sizes.as_atom(test)
    return natural(-atom.operands[0] - 1) if isinstance(atom, sizes.Function) and atom.kind == "natural" else 1 - test


def either(a: Size, b: Size) -> Size:
    return a + b - a * b


COMPARISONS: dict[str, Callable[[Size, Size], Size]] = {
    "eq": lambda a, b: zero(a - b),
    "ne": lambda a, b: 1 - zero(a - b),
    "lt": lambda a, b: natural(b - a - 1),
    "le": lambda a, b: natural(b - a),
    "gt": lambda a, b: natural(a - b - 1),
    "ge": lambda a, b: natural(a - b),
}


def select(test: Size, a: Size, b: Size) -> Size:
    for extreme, gap in ((sizes.largest, a - b), (sizes.smallest, b - a)):
        if sizes.is_symbolic(test) and test in (natural(gap), natural(gap - 1)):
            return extreme(a, b)
    return _without_cases(_without_remainders(b + test * (a - b)))


def _without_remainders(size: Size) -> Size:
    """`d` divides `x` just where `x // d` steps up, so a quotient that is corrected by that test is another one."""
    atoms = size.atoms if isinstance(size, sizes.Symbolic) else ()
    for atom in sorted(atoms, key=str):
        if isinstance(atom, sizes.Function) and atom.kind == "floor" and at_most(1, atom.operands[1]):
            x, d = atom.operands
            if (test := sizes.as_atom(zero(x - atom.size * d))) in atoms and test:
                size = sizes.substitute(size, {test: atom.size - sizes.floor(x - 1, d)})
    return size


@lru_cache(1024)
def _without_cases(size: Size) -> Size:
    """Exporters spell a rounded division with tests of signs. The form for a large symbol often holds for any."""
    for symbol in sorted(sizes.symbols(size), key=str):
        few = range(symbol.least, symbol.least + _FEW_VALUES)
        if symbol.most >= few.stop + 1 and ("natural(" in sizes.text(size) or "zero(" in sizes.text(size)):
            large = symbol.within(few.stop)
            plain = sizes.substitute(sizes.substitute(size, {symbol: large.size}), {large: symbol.size})
            if plain != size and not any(sizes.substitute(plain - size, {symbol: value}) for value in few):
                size = plain
    return size


def _compare(op: Op, a: Array, b: Array) -> Any:
    predicate = op.attrs["predicate"]
    test = COMPARISONS[predicate[-2:]]
    test = unsigned(test) if predicate[0] == "u" else test
    return None if op.operands[0].type.is_bool and len(predicate) > 2 else np.frompyfunc(test, 2, 1)(a, b)


def _extend(op: Op, x: Array) -> Any:
    if op.name.endswith("ui"):
        return each(unsigned(_same))(op, x)
    return each(operator.neg if op.operands[0].type.is_bool else _same)(op, x)


def _same(x: Size) -> Size:
    return x


def _dimension(op: Any) -> Size | None:
    axis, type = op.axis.constant, op.source.type
    return type.shape[axis] if axis is not None and type.symbolic and 0 <= axis < type.rank else None


def _clamped(indices: Sequence[Array], whole: Array) -> tuple[int, ...]:
    return tuple(min(max(int(i.item()), 0), n - 1) for i, n in zip(indices, whole.shape))


def _extract(op: Op, source: Array, *indices: Array) -> Any:
    return source[_clamped(indices, source)] if source.size else 0


def _settled(op: SizeValue) -> Array | None:
    return None if sizes.is_symbolic(*op.values) else known_sizes(op.result)


def _shape(op: Any) -> Any:
    type = op.source.type
    return type.sizes if type.sized and type.symbolic else None


def _extent(op: Op, shape: Array, axis: Array) -> Any:
    return shape[axis.item()] if 0 <= axis.item() < len(shape) else None


def _slice(op: Any, source: Array, *dynamic: Array) -> Any:
    return None if dynamic else source[op.box(source.shape, ())[0]].reshape(op.result.type.sizes)


def _insert(op: Op, item: Array, dest: Array, *indices: Array) -> Array:
    if dest.size:
        dest[_clamped(indices, dest)] = item.item()
    return dest


def _shift(function: Callable[[Size, Size], Size]) -> Callable[[Size, Size], Size]:
    return lambda a, bits: function(a, 1 << bits) if 0 <= int(bits) < 31 else undecided()


QUERIES |= {"tensor.dim": _dimension, "shape.shape_of": _shape, "size.value": _settled}
RULES |= {
    "arith.addi": each(operator.add),
    "arith.subi": each(operator.sub),
    "arith.muli": each(operator.mul),
    "arith.divsi": each(divide),
    "arith.divui": each(unsigned(divide)),
    "arith.remsi": each(remainder),
    "arith.remui": each(unsigned(remainder)),
    "arith.floordivsi": each(lambda a, b: sizes.floor(a, b) if b else undecided()),
    "arith.ceildivsi": each(lambda a, b: sizes.ceiling(a, b) if b and at_most(0, b) else undecided()),
    "arith.ceildivui": each(unsigned(lambda a, b: sizes.ceiling(a, b) if b else undecided())),
    "arith.maxsi": each(sizes.largest),
    "arith.minsi": each(sizes.smallest),
    "arith.maxui": each(unsigned(sizes.largest)),
    "arith.minui": each(unsigned(sizes.smallest)),
    "arith.shli": each(_shift(operator.mul)),
    "arith.shrsi": each(_shift(sizes.floor)),
    "arith.shrui": each(unsigned(_shift(sizes.floor))),
    "math.absi": each(abs),
    "arith.andi": each(undecided, operator.mul),
    "arith.ori": each(undecided, either),
    "arith.xori": each(undecided, lambda a, b: negation(a) if b == 1 else a + b - 2 * a * b),
    "arith.select": each(select, select),
    "arith.cmpi": _compare,
    **dict.fromkeys(("arith.index_cast", "arith.index_castui", "arith.extsi", "arith.extui", "arith.trunci"), _extend),
    "shape.get_extent": _extent,
    "tensor.extract": _extract,
    "tensor.extract_slice": _slice,
    "tensor.insert": _insert,
    "tensor.splat": lambda op, item: item,
    "tensor.from_elements": lambda op, *items: np.reshape([item.item() for item in items], op.result.type.sizes),
    **dict.fromkeys(("tensor.concat", "tensor.collapse_shape", "tensor.expand_shape", "tensor.cast"), moving),
}
