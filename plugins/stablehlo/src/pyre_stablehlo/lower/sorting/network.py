"""Batcher's bitonic network, on runs of words, with one run in each lane of a vector.

A pass compares along a few bits of the position, and stores with those bits innermost. So one kernel serves all
passes, which differ only in where they read.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyre.ir import Builder, Value, i32, index
from pyre_stablehlo.lower.sorting.integer_keys import before
from pyre_std import structured
from pyre_std.scalar import Scalar

Pass = tuple[int, int]  # the lowest of its bits, and the length of the runs of which it reads every second backward


def passes(bits: int, span: int = 3) -> tuple[list[Pass], list[Pass]]:
    """Those that make a run bitonic, and those that then sort it. Each kind comes in pairs.

    A comparison along a higher bit, or along one bit again, does no harm.
    """

    def phase(bits: int) -> list[Pass]:
        return [(max(top - span, 0), 1 << bits - 1 if top == bits else 0) for top in range(bits, 0, -span)]

    early, last = [each for size in range(1, bits) for each in phase(size)], phase(bits)
    return early + [(0, 0)] * (len(early) % 2), last + [(0, 0)] * (len(last) % 2)


def _reads(bits: int, span: int, passes: Sequence[Pass]) -> Iterator[list[int]]:
    """For each pass, how far it rotates a group's position, and the bits to flip in that for each member."""
    stored = 0
    for low, run in passes:
        members = [member << low for member in range(1 << span)]
        members = [at ^ run - 1 if at & run else at for at in members]
        yield [(low - stored) % bits, *((at >> stored | at << bits - stored) % (1 << bits) for at in members)]
        stored = low


def sort_runs(build: Builder, words: Sequence[Value], are_bitonic: Scalar | None = None) -> list[Value]:
    """Sort each row, whose length is a power of two. One that rises and then falls takes only the last passes."""
    (lanes, run), count = words[0].type.sizes, len(words)
    bits = run.bit_length() - 1
    span = min(bits, 3 if count <= 2 else 2)  # a group's words should fit the registers
    early, last = passes(bits, span)
    reads = list(_reads(bits, span, early + last))
    edges: list[Scalar | int] = [0, len(reads)]
    if are_bitonic is not None:
        reads += _reads(bits, span, [(low, 0) for low, _ in last])
        edges = [
            are_bitonic.select(a, Scalar.constant(build, b, index)) for a, b in zip([*edges[1:], len(reads)], edges)
        ]
    table, (at, _, lane) = structured.constant(build, reads, i32), structured.loops(3)

    def two_passes(build: Builder, turn: Scalar, state: Value) -> Value:
        first, second = (
            [structured.extract(build, table, [turn + i, j]).convert(index) for j in range(len(reads[0]))]
            for i in (0, 1)
        )
        return _pass(build, _pass(build, state, structured.empty(build, state.type), *first), state, *second)

    columns = [structured.view(build, word, [run, 1, lanes], [lane, at]) for word in words]
    state = structured.reshape(build, structured.concat(build, columns, 1), [run >> span, count << span, lanes])
    (state,) = structured.for_loop(build, edges[0], edges[1], [state], two_passes, 2)
    state, (lane, at) = structured.reshape(build, state, [run, count, lanes]), structured.loops(2)
    return [structured.view(build, state, [lanes, run], [at, word, lane]) for word in range(count)]


def _pass(build: Builder, state: Value, dest: Value, rotation: Scalar, *flips: Scalar) -> Value:
    """`state` has the groups, the words of their members, and the lanes."""
    (groups, height, lanes), size = state.type.sizes, len(flips)
    run, count = groups * size, height // size
    source = structured.reshape(build, state, [run, count, lanes])

    def exchange(at: list[Scalar]) -> list[Scalar]:
        first = at[0] * size
        first = first << rotation | first >> run.bit_length() - 1 - first.like(rotation)
        places = [(first ^ flip) & run - 1 for flip in flips]
        members = [[structured.extract(first.build, source, [p, w, at[2]]) for w in range(count)] for p in places]
        for distance in (size >> shift for shift in range(1, size.bit_length())):
            for low in (i for i in range(size) if not i & distance):
                a, b = members[low], members[low + distance]
                swaps = before(b, a)
                members[low], members[low + distance] = list(map(swaps.select, b, a)), list(map(swaps.select, a, b))
        return [word for member in members for word in member]

    outputs = [(state.type.with_shape([groups, 1, lanes]), structured.loops(3))] * height
    for i, part in enumerate(structured.generic(build, [groups, 1, lanes], [], outputs, exchange, indexed=True)):
        dest = structured.insert_slice(build, part, dest, [0, i, 0])
    return dest
