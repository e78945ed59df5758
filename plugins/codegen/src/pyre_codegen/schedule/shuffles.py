"""Turns the columns of a tile into rows, and its rows into one run of memory, without leaving the registers."""

from __future__ import annotations

from pyre_codegen.schedule.emitter import Emitter, Register

_SEGMENT = 16  # bytes of a vector within which one instruction interleaves two


def transpose(emitter: Emitter, columns: list[Register]) -> list[Register]:
    """Fill up to a square, swap its large off-diagonal blocks, and interleave the rows of the smallest ones."""
    shuffle, height = emitter.shuffle, columns[0].lanes
    count = 1 << (max(len(columns), height) - 1).bit_length()
    block = min(count, max(_SEGMENT // columns[0].type.dtype.itemsize, 1))
    rows = [shuffle(x, x, [i if i < height else -1 for i in range(count)]) for x in columns]
    rows += rows[-1:] * (count - len(rows))
    for size in (1 << power for power in reversed(range(block.bit_length() - 1, count.bit_length() - 1))):
        upper = [count + k - size if k & size else k for k in range(count)]
        lower = [count + k if k & size else k + size for k in range(count)]
        rows = [shuffle(rows[i & ~size], rows[i | size], lower if i & size else upper) for i in range(count)]
    half, sources = block // 2, [i - i % block + i % block // 2 for i in range(count)]
    picks = [[source + side + k % 2 * count for k, source in enumerate(sources)] for side in (0, half)]
    for _ in range(block.bit_length() - 1):
        rows = [shuffle(rows[source], rows[source + half], picks[i % 2]) for i, source in enumerate(sources)]
    return [shuffle(row, row, range(len(columns))) for row in rows[:height]]


def interleave(emitter: Emitter, rows: list[Register]) -> Register:
    lanes, picks = rows[0].lanes, range(2 * rows[0].lanes)
    a, b, c, d = [*rows, *rows][:4]
    first, second = emitter.shuffle(a, b, picks), emitter.shuffle(c, d, picks)
    return emitter.shuffle(first, second, [row * lanes + i for i in range(lanes) for row in range(len(rows))])
