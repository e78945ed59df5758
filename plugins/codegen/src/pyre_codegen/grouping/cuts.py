"""The ways in which a chain of kernels falls into runs.

A chain is cut into `count` slabs if every buffer that passes between its kernels falls into that many contiguous
parts, each stored and loaded for one slab alone.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, takewhile

from pyre.ir import Affine, Size, Value
from pyre.ir.sizes import ceiling, common_factor, content, is_symbolic, quotient, typical
from pyre_codegen.analysis import Analysis
from pyre_codegen.kernel import Load, Store, contents
from pyre_codegen.kernel.indexing import lies_within, stride

Cut = tuple[tuple[int, Size], ...]  # dimensions, outermost first, each with the number of parts that it falls into


@dataclass(frozen=True)
class Chain:
    """`count` slabs. A run takes one, or else `rows` out of each `length` that follow each other.

    Of a symbolic length, the last run takes what is left. Of another, all take equally many, and they may overlap.
    """

    stages: Sequence[Analysis]
    count: Size
    cuts: Sequence[Cut]
    rows: Size = 1
    length: Size = 1

    @property
    def runs(self) -> Size:
        return self.count // self.length * ceiling(self.length, self.rows)

    @property
    def row_of_slabs(self) -> Size:
        """How many slabs follow each other along the innermost cut of each stage."""
        return common_factor(*(cut[-1][1] for cut in self.cuts))

    @property
    def overlaps(self) -> bool:
        return not is_symbolic(self.length) and self.length % self.rows != 0


def accesses(stage: Analysis) -> list[Load | Store]:
    return [*stage.inner, *stage.outer]


def stored_by(stages: Sequence[Analysis]) -> set[Value]:
    return {access.memory for stage in stages for access in stage.outer if isinstance(access, Store)}


def shared_by(stages: Sequence[Analysis]) -> set[Value]:
    """The buffers that one of them stores and another touches."""
    touched = [{access.memory for access in accesses(stage)} for stage in stages]
    return {memory for memory in stored_by(stages) if sum(memory in each for each in touched) > 1}


def can_repeat(stages: Sequence[Analysis]) -> bool:
    """Whether a slab may be done twice, even at one time: each buffer has one store, before all its loads."""
    seen: set[Value] = set()
    for stage in stages:
        seen.update(access.memory for access in accesses(stage) if isinstance(access, Load))
        for store in (access for access in stage.outer if isinstance(access, Store)):
            if store.memory in seen or store.symbols:
                return False
            seen.add(store.memory)
    return True


class Cutter:
    """Remembers the cuts of each stage, since each longer chain asks again."""

    def __init__(self) -> None:
        self._cut = cache(_stage_cut)

    def chains(self, stages: Sequence[Analysis], shared: set[Value]) -> Iterator[Chain]:
        """Those that keep each access to a `shared` buffer in its own slab, from the one with the fewest slabs."""
        linked = [tuple(access for access in accesses(stage) if access.memory in shared) for stage in stages]
        if not all(linked):
            return
        most = common_factor(*(contents(memory).length for memory in shared), *(stage.op.points for stage in stages))
        most = common_factor(most, *(_finest(each[0], stage) for stage, each in zip(stages, linked)))
        for count in _counts(most, stages):
            cuts = list(takewhile(bool, (self._cut(*pair, count) for pair in zip(stages, linked))))
            if len(cuts) == len(stages):
                yield Chain(stages, count, cuts)


def _counts(most: Size, stages: Sequence[Analysis]) -> list[Size]:
    """The factors of `most` that are worth a try, from the smallest."""
    if not is_symbolic(most):
        return _divisors(most)
    found = {most // divisor for divisor in (1, *_divisors(content(most)))}
    found.update(count for stage in stages for count in accumulate(stage.op.extents, operator.mul))
    return sorted(
        (count for count in found - {1} if quotient(most, count)), key=lambda count: (typical(count), str(count))
    )


def _stage_cut(stage: Analysis, linked: tuple[Load | Store, ...], count: Size) -> Cut:
    """The cut that suits all its accesses to shared buffers, or none."""
    cut = _slabs(linked[0], stage, count)
    return cut if cut and all(_slabs(other, stage, count) == cut for other in linked[1:]) else ()


def _finest(access: Load | Store, stage: Analysis) -> Size:
    """A multiple of each count that `_slabs` accepts."""
    return math.prod(extent for dim, extent in enumerate(stage.op.extents) if access.offset.factor(dim))


def _divisors(n: int) -> list[int]:
    small = [d for d in range(1, math.isqrt(n) + 1) if n % d == 0]
    return sorted({*small, *(n // d for d in small)})[1:]


def _slabs(access: Load | Store, stage: Analysis, count: Size) -> Cut | None:
    """How to cut the stage so that this access stays in the run's own slab."""
    rest, size, cut = access.offset, contents(access.memory).length, []
    if access.symbols:
        return None
    while count != 1:
        dim = next((d for d, n in enumerate(stage.op.extents) if n != 1 and (stride(rest, d) or 0) * n == size), None)
        if dim is None:
            return None
        extent, factor = stage.op.extents[dim], rest.factor(dim)
        parts = extent if quotient(count, extent) else count
        if not quotient(extent, parts):
            return None
        rest, size, count = rest - Affine.dim(dim) * factor, factor, count // parts
        if not lies_within(rest, stage.sizes, size):
            return None
        cut.append((dim, parts))
    return tuple(cut)
