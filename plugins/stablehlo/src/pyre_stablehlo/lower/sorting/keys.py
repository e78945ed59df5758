"""Finds the keys that a comparator orders by, however it is spelled.

A key is a value that the comparator computes alike from both sides, and then compares. The logic on those comparisons
is tried with each way in which the keys can relate, and must give what comparing them one after another would.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pyre.ir import Array, Block, Builder, IntegerType, Op, Type, Value, f32, i32, i64
from pyre.passes import structure
from pyre_stablehlo.lower.scalars import call
from pyre_stablehlo.ops.regions import is_pointwise
from pyre_stablehlo.ops.sorting import Sort
from pyre_std.scalar import Scalar

_RELATIONS = np.array([(0, 0), (0, 1), (1, 0), (math.nan, 0), (0, math.nan), (math.nan, math.nan)], np.float32)
_MOST_KEYS = 6
_LOGIC = "arith.andi", "arith.ori", "arith.xori", "arith.select", "arith.cmpi", "arith.constant"


class Key(NamedTuple):
    value: Value
    unsigned: bool
    descending: bool
    nans_last: bool

    def word(self, x: Scalar, type: Type) -> Scalar:
        """A signed integer that rises as the elements follow each other."""
        if not x.type.is_float:
            x = x.unsigned().convert(type) ^ 1 << type.bits - 1 if self.unsigned else x.convert(type)
            return ~x if self.descending else x
        wide = x.widened()
        bits, top = wide.bitcast(IntegerType(wide.type.bits)), (1 << wide.type.bits - 1) - 1
        size, infinity = bits & top, np.array(math.inf, wide.type.dtype).view(bits.type.dtype).item()
        rank = (bits >= 0 if self.descending else bits < 0).select(-size, size)
        return (size > infinity).select(top if self.nans_last else -top, rank).convert(type)

    def integer(self, type: Type, word: Scalar) -> Scalar:
        """The one that has this word."""
        word = ~word if self.descending else word
        return (word ^ 1 << word.type.bits - 1 if self.unsigned else word).convert(type)


@dataclass
class Order:
    """The first of `keys` that differs decides. They are values of `block`, which is the comparator on scalars."""

    block: Block
    keys: list[Key]
    allows_nans: bool  # if not, the comparator gives no order once a key is a NaN

    @property
    def type(self) -> Type:
        return i32 if all(key.value.type.bits <= 32 for key in self.keys) else i64

    @property
    def is_of_integers(self) -> bool:
        """Whether the first input has integers, which are the only key."""
        key = self.keys[0].value
        cast = key.made_by("builtin.unrealized_conversion_cast")
        is_bare = (cast.operands[0] if cast else key) in self.block.arguments[:2]
        return is_bare and key.type.is_integer and len(self.keys) == 1

    def values(self, elements: Sequence[Scalar]) -> list[Scalar]:
        """The keys, for an element of each input."""
        build = elements[0].build
        known: dict[Any, Any] = {argument: elements[i // 2].value for i, argument in enumerate(self.block.arguments)}
        copies = [build.insert(op.clone(known)) for op in self.block]
        found = [known[key.value] for key in self.keys]
        for op in reversed(copies):
            if op.dead and op.result not in found:
                op.erase()
        return [Scalar(build, value) for value in found]

    def words(self, type: Type, elements: Sequence[Scalar]) -> list[Scalar]:
        return [key.word(x, type) for key, x in zip(self.keys, self.values(elements))]


def order_of(op: Sort) -> Order | None:
    if not is_pointwise(op.comparator) or any(value.constant is None for value in op.captures()):
        return None
    block = Block(value.type.element for value in op.comparator.arguments)
    build = Builder(block, None, op.loc)
    (answer,) = call(op.comparator, [Scalar(build, argument) for argument in block.arguments])
    logic = _Logic(block)
    if not logic.explains(answer.value) or not 0 < len(logic.keys) <= _MOST_KEYS:
        return None
    cases = [range(len(_RELATIONS) if key.type.is_float else 3) for key in logic.keys.values()]
    samples = dict(zip(logic.keys, _RELATIONS[list(zip(*itertools.product(*cases))), :]))
    table = logic.answers(samples)[answer.value]
    numbers = np.asarray(~np.isnan(list(samples.values())).any((0, 2)))
    for allows_nans in (True, False):
        if keys := logic.in_turn(samples, table, numbers | allows_nans):
            return Order(block, keys, allows_nans)
    return None


class _Logic:
    """The comparisons of keys in a block, and the ops on their answers. A key goes by the number of its formula."""

    def __init__(self, block: Block) -> None:
        self._block, self._logic, self._tests = block, set[Op](), set[Op]()
        self.keys: dict[Hashable, Value] = {}
        self._unsigned: dict[Hashable, bool] = {}
        self._sides = {argument: {i % 2} for i, argument in enumerate(block.arguments)}
        self._formulas: dict[object, Hashable] = {value: ("input", i // 2) for i, value in enumerate(block.arguments)}
        numbers: dict[Hashable, int] = {}
        for op in block:
            self._sides[op.result] = set().union(*(self._sides[value] for value in op.operands))
            self._formulas[op.result] = numbers.setdefault(structure(op, self._formulas), len(numbers))

    def explains(self, answer: Value) -> bool:
        """Whether it follows from comparisons of keys alone."""
        wanted = {answer}
        for op in reversed(list(self._block)):
            if op.result in wanted and self._is_test(op):
                self._tests.add(op)
            elif op.result in wanted:
                if op.name not in _LOGIC or not op.result.type.is_bool:
                    return False
                self._logic.add(op)
                wanted.update(op.operands)
        return wanted.isdisjoint(self._block.arguments)

    def _is_test(self, op: Op) -> bool:
        if op.name not in ("arith.cmpf", "arith.cmpi"):
            return False
        (lhs, rhs), predicate = op.operands, op.attrs["predicate"]
        formula = self._formulas[lhs]
        if formula != self._formulas[rhs] or any(len(self._sides[value]) != 1 for value in op.operands):
            return False
        if lhs.type.is_integer and predicate not in ("eq", "ne"):
            unsigned = predicate[0] == "u" or lhs.type.is_bool
            if self._unsigned.setdefault(formula, unsigned) != unsigned:
                return False
        self.keys[formula] = lhs
        return True

    def answers(self, samples: dict[Hashable, Array]) -> dict[Value, Array]:
        found: dict[Value, Any] = {}
        for op in self._block:
            if op in self._tests:
                type = op.operands[0].type
                pair = samples[self._formulas[op.operands[0]]].astype((f32 if type.is_float else type).dtype)
                found[op.result] = op.evaluate(*(pair[:, min(self._sides[value])] for value in op.operands))
            elif op in self._logic:
                operands = [found[value] for value in op.operands]
                found[op.result] = np.asarray(op.evaluate(*operands), bool) if operands else op.result.constant
        return found

    def in_turn(self, samples: dict[Hashable, Array], table: Array, tied: Array) -> list[Key]:
        """Keys that give this table of answers in the cases `tied`, or none."""
        keys, left = [], list(self.keys)
        while (table & tied).any():
            for formula, descending, nans_last in itertools.product(left, (False, True), (True, False)):
                a, b = np.nan_to_num(samples[formula] * (1 - 2 * descending), nan=2 if nans_last else -2).T
                if (table == (a < b))[tied & (a != b)].all():
                    keys.append(Key(self.keys[formula], self._unsigned.get(formula, False), descending, nans_last))
                    left.remove(formula)
                    tied = tied & (a == b)
                    break
            else:
                return []
        return keys
