"""Sorts rows of words of any length: the network sorts short runs, and then merges them level by level.

Each run of a merged sequence is made on its own. A binary search tells where it begins in the two sequences, and the
lesser of one read forward and the other backward are its elements, in a bitonic order.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from pyre.ir import Builder, Size, Value, index
from pyre.ir.sizes import ceiling, is_symbolic, largest, typical
from pyre_stablehlo.lower.sorting.integer_keys import before, greatest, in_blocks
from pyre_stablehlo.lower.sorting.network import passes, sort_runs
from pyre_std import structured
from pyre_std.scalar import Scalar

_LANES = 16
_BLOCK = 1024  # elements of short runs that are sorted together
_LONGEST_RUN = 12  # bits
_ANY_RUN = 6  # bits, for rows of any length
_FEW_ROWS = 4  # that a symbolic number of them may be
# Cycles: of a vector in a pass, of taking it to the network and back, of finding a run, and of compiling the merges.
# Among merges, a vector also passes through memory twice.
_PASS, _MOVING, _SEARCH, _MERGING = 10, 50, 200, 5000


def sort_words(build: Builder, words: Sequence[Value], keep: Size) -> Value:
    """The last word of each row's least elements, in order."""
    rows, length = words[0].type.sizes
    run = 1 << (_ANY_RUN if is_symbolic(length) else _best_run(rows, length, typical(keep))[1])
    runs, lanes = ceiling(length, run), max(_LANES, _BLOCK // run)
    words = [structured.pad(build, word, greatest(word.type), [0, 0], [0, runs * run - length]) for word in words]
    if runs == 1 and not is_symbolic(rows):
        positions = in_blocks(build, words, lanes, lambda build, block: sort_runs(build, block)[-1], run)
        return structured.extract_slice(build, positions, [0, 0], [rows, keep])
    count, kept = rows * runs, ceiling(keep, run)
    lanes = _LANES if is_symbolic(count) else min(lanes, ceiling(count, _LANES) * _LANES)
    spare = ceiling(count + 1, lanes) * lanes - count  # a run that begins anywhere can be read whole
    words = [
        structured.pad(build, structured.reshape(build, word, [count, run]), 0, [0, 0], [spare, 0]) for word in words
    ]

    def merge_all(build: Builder, total: Scalar, height: Scalar, span: Scalar, *words: Value) -> list[Any]:
        level = _Level(total, height, span, span.minimum(largest(kept, 1)))
        results = [structured.empty(build, word.type) for word in words]
        made, block = count if kept == runs else level.made * rows, partial(_block, level, words, lanes)
        results = structured.for_loop(build, 0, made, results, block, lanes, independent=True)
        return [level.made, level.tallest, level.tallest * 2, *results]

    start = [Scalar.constant(build, size, index) for size in (runs, 1, 1)]
    *_, positions = structured.while_loop(
        build, [*start, *words], lambda _, total, height, span, *words: (total > height) | (span == 1), merge_all
    )
    positions = structured.extract_slice(build, positions, [0, 0], [rows * kept, run])
    return structured.extract_slice(
        build, structured.reshape(build, positions, [rows, kept * run]), [0, 0], [rows, keep]
    )


class _Level:
    """A row has `total` runs, in sorted sequences of `height`. Each `span` of them give one of at most `tallest`.

    The first level has the span 1, and sorts each run alone.
    """

    def __init__(self, total: Scalar, height: Scalar, span: Scalar, tallest: Scalar) -> None:
        self.total, self.height, self.span, self.tallest = total, height, span, tallest
        self.made = total / span * tallest + (total % span).minimum(tallest)


def _block(
    level: _Level, words: Sequence[Value], lanes: int, build: Builder, first: Scalar, *results: Value
) -> list[Value]:
    """`results` with so many more of the level's runs."""
    (count, run), top = words[0].type.sizes, greatest(words[0].type)
    flat, dims = [structured.reshape(build, word, [count * run]) for word in words], structured.loops(2)

    def read(at: Scalar) -> list[Scalar]:
        return [structured.extract(at.build, word, [at]) for word in flat]

    def locate(at: list[Scalar]) -> list[Scalar]:
        """Where each of the two sequences goes on, and how many of a run's elements it still has."""
        column = at[0] + first
        row, number = column / level.made, column % level.made
        start = number / level.tallest * level.span
        ends = [start, (start + level.height).minimum(level.total), (start + level.span).minimum(level.total)]
        start, middle, end = ((row * level.total + each) * run for each in ends)
        diagonal = start + middle + number % level.tallest * run  # the sum of the two places

        def halve(_: Builder, low: Scalar, high: Scalar) -> list[Scalar]:
            guess = low + high >> 1
            is_taken = before(read(guess), read(-guess + diagonal - 1))
            return [is_taken.select(guess + 1, low), is_taken.select(high, guess)]

        bounds = start.maximum(diagonal - end), middle.minimum(diagonal - middle)
        a, _ = structured.while_loop(column.build, bounds, lambda _, low, high: low < high, halve)
        return [a, diagonal - a, middle - a, end - (diagonal - a)]

    def lesser(at: list[Scalar], a: Scalar, b: Scalar, *left: Scalar) -> list[Scalar]:
        sides = []
        for start, step, most in zip((a, b), (at[1], run - 1 - at[1]), left):
            is_inside = step.convert(words[0].type) < most.minimum(run).convert(words[0].type)
            sides.append([is_inside.select(x, top) for x in read(start.clamp(0, (count - 1) * run) + step)])
        return list(map(before(*sides).select, *sides))

    places = structured.generic(build, [lanes], [], [(index.with_shape([lanes]), dims[:1])] * 4, locate, indexed=True)
    outputs = [(words[0].type.with_shape([lanes, run]), dims)] * len(words)
    block = structured.generic(build, [lanes, run], [(x, dims[:1]) for x in places], outputs, lesser, indexed=True)
    block = sort_runs(build, block, first.like(level.span) > 1)
    return [structured.insert_slice(build, part, into, [first, 0]) for part, into in zip(block, results)]


def sorting_cycles(rows: Size, length: int, keep: int) -> float:
    """A guess at the time of one row."""
    return _best_run(rows, length, keep)[0]


def _best_run(rows: Size, length: int, keep: int) -> tuple[float, int]:
    """The cycles for each row, and the bits of a run. Long runs take more passes and padding, and fill fewer lanes."""
    count = _FEW_ROWS if is_symbolic(rows) else rows

    def cycles(bits: int) -> float:
        (early, last), runs = map(len, passes(bits)), ceiling(length, 1 << bits)

        def level(runs: int, vector: int, search: int) -> int:
            return (ceiling(count * runs, _LANES) << bits) * vector + count * runs * search

        levels = _levels(runs, max(ceiling(keep, 1 << bits), 1))
        merges = [level(made, last * _PASS + 3 * _MOVING, _SEARCH) for made in levels]
        first = level(runs, (early + last) * _PASS + _MOVING * (3 if merges else 1), 0)
        return (first + sum(merges) + _MERGING * bool(merges)) / count

    return min((cycles(bits), bits) for bits in range(1, min(max(length - 1, 1).bit_length(), _LONGEST_RUN) + 1))


def _levels(total: int, kept: int) -> Iterator[int]:
    """The runs that each merge makes of a row."""
    height = 1
    while total > height:
        span, height = 2 * height, min(2 * height, kept)
        yield (total := total // span * height + min(total % span, height))
