"""Gives symbols to the sizes that come from data, for `refine-shapes`.

An op that takes a size as an operand gets a `size.value` there, after a `size.bind`, and is refined like any other.
A tensor whose size changes in a loop or a branch keeps `?` while it is handed over, and is named where it arrives.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from pyre.ir import Array, Block, Builder, FunctionLike, Op, Size, Value, index, sizes
from pyre.ir.sizes import Undecided
from pyre.ir.symbolic import renamed, resize
from pyre_std import structured
from pyre_std.dialects import scf, tensor
from pyre_std.dialects.mixed import index_value, known
from pyre_std.dialects.size import Bind, Require, SizeValue, known_size, known_sizes
from pyre_std.dialects.tensor.slices import Slicing
from pyre_std.passes import decompose, size_rules
from pyre_std.scalar import Scalar

_DEPTH = 8  # of the ops behind a size that are looked at

# By the op's name: what makes its sizes known, by changing its operands or its result's type. `refining` adds more.
RULES: dict[str, Callable[[Any, Binder], None]] = {}
# The ops that only change an integer's type.
CONVERSIONS = {"arith.index_cast", "arith.extsi"}


@dataclass(frozen=True)
class Unknown:
    """An element of a value, by its position in row-major order."""

    value: Value
    position: int = 0


class Binder:
    """Makes the symbols of one function. The same number gets the same symbol wherever that is in scope."""

    def __init__(self, function: FunctionLike) -> None:
        self._names = _free_names([op for op in function.walk() if isinstance(op, Bind)])
        self._bound: dict[Unknown, tuple[Bind, Size]] = {}

    def apply(self, op: Op) -> bool:
        """Returns whether it changed the op."""
        if op.name not in RULES or not can_bind(op.block) or not all(type.sized for type in op.operand_types):
            return False
        before = op.operands, op.result_types
        RULES[op.name](op, self)
        return before != (op.operands, op.result_types) or not op.block

    def entries(self, op: Op, value: Value) -> list[Size | Unknown]:
        """What `op` can know of each element of an integer or of a small tensor of them."""
        return list(self._traced(value, set(_around(op.block)), _DEPTH).flat)

    def size(self, op: Op, entry: Size | Unknown | Scalar, most: Size | None = None) -> Size:
        """A number that `op` needs to be at least 0, and at most `most`."""
        entry = Unknown(entry.value) if isinstance(entry, Scalar) else entry
        if not isinstance(entry, Unknown):
            return entry
        build, found = Builder.before(op), self._bound.get(entry)
        if not found or found[0].block not in _around(op.block):
            name = next(self._names)
            symbol = sizes.Symbol(name) if most is None else sizes.Symbol(name, typical=max(sizes.typical(most), 1))
            found = self._bound[entry] = build.op(Bind, scalar(build, entry).value, symbol=name), symbol.size
        size = found[1]
        if most is not None:
            message = f"{op.name} needs {sizes.text(most)} >= {sizes.text(size)}"
            build.op(Require, condition=sizes.natural(most - size), message=message)
        return size

    def name_operand(self, op: Op, position: int, most: Sequence[Size | None] = ()) -> None:
        """Make each element of an operand a size."""
        if known_sizes(value := op.operands[position]) is None:
            entries = self.entries(op, value)
            set_operand(op, position, [self.size(op, *pair) for pair in zip(entries, most or [None] * len(entries))])

    def name_arrival(self, value: Value) -> Value:
        """Let the users of a block's argument, or of a result of a loop or a branch, have it with sizes."""
        owner = value.owner
        build = Builder.after(owner) if isinstance(owner, Op) else Builder(owner, owner.first, value.loc)  # type: ignore[arg-type, union-attr]
        users, shape = list(value.uses), list(value.type.shape)
        for axis in (axis for axis, size in enumerate(value.type.shape) if size is None):
            earlier = next(_binds_of(users, axis, value.block), None)  # it keeps the name from an earlier pass
            name = earlier.symbol if earlier else next(self._names)
            build.op(Bind, build(tensor.Dim, value, index_value(build, axis)), symbol=name)
            shape[axis] = sizes.Symbol(name).size
            if earlier:
                earlier.erase()
        named = build(tensor.Cast, value, type=value.type.with_shape(shape))
        for user in users:
            user.set_operands(named if operand is value else operand for operand in user.operands)
        return named

    def _traced(self, value: Value, scope: set[Block], depth: int) -> Array:
        if (found := known_sizes(value)) is not None:
            return (found.astype(int) if found.dtype == bool else found).astype(object)
        op, entries = value.owner, np.empty(value.type.count, object)
        entries[:] = [self._settled(Unknown(value, i), scope) for i in range(len(entries))]
        entries = entries.reshape(value.type.sizes)
        if not depth or not isinstance(op, Op) or op.name not in size_rules.RULES or _are_known([entries]):
            return entries
        if not all(map(size_rules.holds_sizes, (value, *op.operands))):
            return entries
        operands = [self._traced(operand, scope, depth - 1) for operand in op.operands]
        if op.name in CONVERSIONS and _widens(op.operands[0], value):
            return operands[0]
        if _moves(op) or (_are_known(operands) and not value.type.is_unsigned):
            try:
                if (result := size_rules.RULES[op.name](op, *operands)) is not None:
                    return np.broadcast_to(np.array(result, object), value.type.sizes)
            except Undecided:
                pass
        return entries

    def _settled(self, entry: Unknown, scope: set[Block]) -> Size | Unknown:
        found = self._bound.get(entry)
        return found[1] if found and found[0].block in scope else entry


def tell_copies_apart(function: FunctionLike) -> None:
    """Where a `size.bind` has been copied, as by inlining, each copy gets a symbol of its own."""
    binds = [op for op in function.walk() if isinstance(op, Bind)]
    firsts, names = {op.symbol: op for op in reversed(binds)}, _free_names(binds)
    for op in reversed(binds):
        if firsts[op.symbol] is not op:
            _rename(op, next(names))


def _free_names(binds: Sequence[Bind]) -> Iterator[str]:
    taken = {op.symbol for op in binds}
    return (name for number in count() if (name := f"data{number}") not in taken)


def can_bind(block: Block | None) -> bool:
    """Whether its ops run one after another, in a function without jumps, and not for each element of a tensor."""
    for each in _around(block):
        if not each.region or len(each.region.blocks) > 1:
            return False
        if isinstance(each.parent, FunctionLike):
            return True
        if not hasattr(each.parent, "flows"):
            return False
    return False


def scalar(build: Builder, entry: Size | Unknown) -> Scalar:
    """It as an index."""
    if not isinstance(entry, Unknown):
        return Scalar.constant(build, entry, index)
    value = entry.value
    if value.type is value.type.element:
        return Scalar(build, value).convert(index)
    position = [int(i) for i in np.unravel_index(entry.position, value.type.sizes)] if value.type.rank else []
    return structured.extract(build, value, position).convert(index)


def set_operand(op: Op, position: int, values: Sequence[Size]) -> None:
    operands = list(op.operands)
    operands[position] = Builder.before(op)(SizeValue, values=values, type=operands[position].type)
    op.set_operands(operands)


def _rename(bind: Bind, name: str) -> None:
    names, bind.symbol, op = {bind.symbol: name}, name, bind.next
    while op:
        for inner in op.walk():
            resize(inner, lambda size: renamed(size, names))
        op = op.next


def _around(block: Block | None) -> list[Block]:
    return [block, *_around(block.parent.block if block.parent else None)] if block else []


def _binds_of(users: Sequence[Op], axis: int, block: Block | None) -> Iterator[Bind]:
    dims = (op for op in users if isinstance(op, tensor.Dim) and known(op.axis) == axis)
    return (bind for dim in dims for bind in dim.result.uses if isinstance(bind, Bind) and bind.block is block)


def _are_known(arrays: Iterable[Array]) -> bool:
    return not any(isinstance(entry, Unknown) for array in arrays for entry in array.flat)


def _widens(source: Value, result: Value) -> bool:
    return not source.type.is_bool and source.type.bits <= result.type.bits and not result.type.is_unsigned


def _moves(op: Op) -> bool:
    """Whether its rule works on elements of any kind."""
    if isinstance(op, tensor.Extract):
        return all(known(at) is not None for at in op.indices)
    return isinstance(op, tensor.FromElements) or size_rules.RULES[op.name] is size_rules.moving


# The rules of the standard dialects


def _last_operands(op: Any, binder: Binder) -> None:
    for position in range(len(op.operands) - len(op.dynamic_sizes), len(op.operands)):
        binder.name_operand(op, position)


def _box(op: Slicing, binder: Binder) -> None:
    position = len(op.tensors) + len(op.dynamic_offsets)
    for size, stride, whole in zip(op.sizes, op.strides, op.tensors[-1].type.sizes):
        if isinstance(size, Value):
            binder.name_operand(op, position, [whole if known(stride) else None])
            position += 1


def _shape(op: tensor.Reshape, binder: Binder) -> None:
    if op.shape.type.static and not op.result.type.static:
        binder.name_operand(op, 1)


def _edges(op: tensor.Pad, binder: Binder) -> None:
    """An edge may be negative, so the symbol is for the result's size."""
    build, shape, position = Builder.before(op), list(op.result.type.shape), 1 + len(op.dynamic_low)
    for axis, (low, high, size) in enumerate(zip(op.low, op.high, op.source.type.sizes)):
        start = known_size(low)
        if shape[axis] is None and None in (start, known_size(high)):
            shape[axis] = padded = binder.size(op, Scalar.constant(build, size, index) + low + high)
            if start is not None:
                set_operand(op, position, [padded - start - size])
        position += isinstance(high, Value)
    if not op.result.type.sized:
        op.result.type = op.result.type.with_shape(shape)


def _in_plain_loops(op: scf.Forall, binder: Binder) -> None:
    """Its stores have no place for a symbol's value."""
    if any(store.dynamic_sizes for store in op.stores):
        op.replace(decompose.forall_as_loops(op, Builder.before(op)))


RULES |= dict.fromkeys(("tensor.empty", "tensor.splat", "tensor.generate", "tensor.expand_shape"), _last_operands)
RULES |= dict.fromkeys(("tensor.extract_slice", "tensor.insert_slice"), _box)
RULES |= {"tensor.reshape": _shape, "tensor.pad": _edges, "scf.forall": _in_plain_loops}
