"""Finds the first few elements of an order, in a time that does not depend on the data.

A row is dealt into piles, as cards are. Its least k elements lie in the k piles with the least minima, so all others
are dropped. Those piles are found in the same way.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce

from pyre.ir import Builder, Size, Type, Value, index
from pyre.ir.sizes import at_most, is_symbolic, largest, smallest, typical
from pyre_stablehlo.lower.sorting.integer_keys import before, greatest, in_blocks
from pyre_stablehlo.lower.sorting.runs import sort_words, sorting_cycles
from pyre_std import structured
from pyre_std.scalar import Scalar

_DEPTHS = 4, 8, 16, 32, 64
_ANY_DEPTH, _LEAST_GAIN = 32, 8  # for symbolic sizes: the deepest pile, and the piles for each that is kept
_FEW = 48  # results that are found one at a time in rows of any length
_BLOCK = 1 << 14  # elements that stay in the cache for all rounds
# Cycles: for an element to be dealt, gathered and compared in a round; for a round to combine its lanes; and for the
# kernels of one more level, which also take time to compile.
_DEALING, _GATHERING, _COMPARING, _COMBINING, _LAUNCHING = 0.25, 3, 0.35, 30, 20_000


@dataclass(frozen=True)
class Rows:
    """Matrices that are ordered together. `words` gets an element of each and its place in the row."""

    tensors: Sequence[Value]
    type: Type  # of the words
    count: int
    words: Callable[[Sequence[Scalar], Scalar], list[Scalar]]
    place: Callable[[Scalar], Scalar] = lambda position: position  # of the element that has this last word

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.tensors[0].type.sizes


def least(build: Builder, rows: Rows, keep: Size, *, in_rounds: bool, may_deal: bool = True) -> Value:
    """The positions of the first `keep` elements of each row. With `in_rounds`, no network sorts them."""
    (count, length), dims = rows.shape, structured.loops(2)
    if keep == length or not may_deal:
        depth = 1
    elif is_symbolic(length, keep):
        depth = smallest(largest(length // (_LEAST_GAIN * largest(keep, 1)), 1), _ANY_DEPTH)
    else:
        depth = _best_depth(count, length, keep)[1]
    if depth == 1:
        reads, outputs = [(x, dims) for x in rows.tensors], [(rows.type.with_shape(rows.shape), dims)] * rows.count
        words = structured.generic(
            build, rows.shape, reads, outputs, lambda at, *xs: rows.words(xs, at[1]), indexed=True
        )
    else:
        words = _candidates(build, rows, keep, depth, in_rounds)
    length = words[0].type.sizes[1]
    if is_symbolic(length, keep):
        in_rounds |= at_most(keep, _FEW)
    else:
        in_rounds |= _round_cycles(length, keep) < sorting_cycles(count, length, keep)
    if not in_rounds:
        return sort_words(build, words, keep)
    return in_blocks(build, words, max(_BLOCK // max(typical(length), 1), 1), partial(_in_rounds, keep), keep)


def _round_cycles(length: int, keep: int) -> float:
    return keep * (length * _COMPARING + _COMBINING)


@cache
def _best_depth(rows: Size, length: int, keep: int) -> tuple[float, int]:
    """The cycles for each row, and the elements of a pile, which is 1 if none is dropped."""

    def all_of(length: int) -> float:
        return min(_round_cycles(length, keep), sorting_cycles(rows, length, keep))

    def some_of(depth: int) -> float:
        left = (keep + 1) * depth
        own = length * _DEALING + left * _GATHERING + _LAUNCHING / max(typical(rows), 1)
        return own + _best_depth(rows, length // depth, keep)[0] + all_of(left)

    options = [(some_of(depth), depth) for depth in _DEPTHS if 2 * keep * depth <= length]
    return min([(all_of(length) + 2 * length * _DEALING, 1), *options])


def _minima(build: Builder, rows: Rows, piles: Size, depth: Size) -> Rows:
    (row, pile, step), given, top = structured.loops(3), len(rows.tensors), greatest(rows.type)
    shape = rows.shape[0], piles

    def lower(at: list[Scalar], *elements: Scalar) -> list[Scalar]:
        place = (at[2] * piles).convert(rows.type) + at[1].convert(rows.type)
        own, best = rows.words(elements[:given], place), elements[given:]
        return list(map(before(own, best).select, own, best))

    reads = [(x, (row, step * piles + pile)) for x in rows.tensors]
    starts = [(structured.fill(build, top, rows.type.with_shape(shape)), (row, pile)) for _ in range(rows.count)]
    minima = structured.generic(build, [*shape, depth], reads, starts, lower, indexed=True)
    return Rows(minima, rows.type, rows.count, lambda words, _: list(words), lambda at: rows.place(at) % piles)


def _candidates(build: Builder, rows: Rows, keep: Size, depth: Size, in_rounds: bool) -> list[Value]:
    """The words of the best piles, and of the elements that are left over from dealing."""
    count, length = rows.shape
    piles = length // depth
    minima = _minima(build, rows, piles, depth)
    best = least(build, minima, keep, in_rounds=in_rounds, may_deal=not is_symbolic(piles, keep))
    has_rest = piles * depth != length

    def read(at: list[Scalar]) -> list[Scalar]:
        row, number, step = at
        first = minima.place(structured.extract(row.build, best, [row, number]).convert(index))
        place = first + step * piles
        if has_rest:
            place = (number < keep).select(place, step + piles * depth)
        words = rows.words([structured.extract(row.build, x, [row, place]) for x in rows.tensors], place)
        return [(place < length).select(word, greatest(rows.type)) for word in words] if has_rest else words

    shape = [count, keep + has_rest, depth]
    outputs = [(rows.type.with_shape(shape), structured.loops(3))] * rows.count
    words = structured.generic(build, shape, [], outputs, read, indexed=True)
    return [structured.reshape(build, word, [count, shape[1] * depth]) for word in words]


def _in_rounds(keep: Size, build: Builder, words: Sequence[Value]) -> Value:
    """Again and again, find the least element that comes after the last one found, a word at a time."""
    (rows, length), count, type = words[0].type.sizes, len(words), words[0].type.element
    dims, top, column = structured.loops(2), greatest(type), type.with_shape([rows])

    def lower(*elements: Scalar) -> Scalar:
        own, last, (*best, total) = elements[:count], elements[count : 2 * count], elements[2 * count :]
        follows = before(last[len(best) :], own[len(best) :])
        if best:
            is_tie = reduce(operator.and_, map(operator.eq, best, last))
            if len(best) == count - 1:
                follows = own[-1] > is_tie.select(last[-1], -1)
            else:
                follows |= ~is_tie
        counts = reduce(operator.and_, map(operator.eq, own, best), follows)
        return total.minimum(counts.select(own[len(best)], top))

    def find(build: Builder, turn: Scalar, found: Value, *last: Value) -> list[Value]:
        best: list[Value] = []
        for _ in words:
            reads = [*((word, dims) for word in words), *((word, dims[:1]) for word in (*last, *best))]
            best += structured.generic(
                build, [rows, length], reads, [(structured.fill(build, top, column), dims[:1])], lower
            )
        return [structured.insert_slice(build, structured.reshape(build, best[-1], [rows, 1]), found, [0, turn]), *best]

    starts = [structured.fill(build, ~top, column) for _ in words]
    found = structured.empty(build, type.with_shape([rows, keep]))
    return structured.for_loop(build, 0, keep, [found, *starts], find)[0]
