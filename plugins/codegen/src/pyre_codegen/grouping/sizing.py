"""Chooses how much a run of a chain takes: little enough for a cache, and enough for its kernels to be efficient."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pyre.ir import Size
from pyre.ir.sizes import Atom, ceiling, is_symbolic, largest, smallest, substitute, symbols, typical
from pyre_codegen.analysis import Analysis, if_large, typical_bytes
from pyre_codegen.grouping.cuts import Chain, Cut, Cutter, accesses, can_repeat, shared_by, stored_by
from pyre_codegen.kernel import Load, size_in_bytes
from pyre_codegen.kernel.indexing import stride

FEWEST_RUNS, _ENOUGH_RUNS, _MANY_RUNS = 4, 8, 32  # for threads to share
MOST_ROWS = 4096
_ROW_VECTORS = 32  # that a run leaves to a row of a large tensor; shorter pieces defeat prefetching
_RUN_BYTES = 26 << 10  # a few rows, so that the lanes of one are combined while the next is read
_LONG_SIZE = 512  # up to which a symbolic size should keep a run in the cache
_TILE_ROWS = 24  # that a run leaves to a contraction, to repay reading its other operand
NEXT_CACHE = 8  # times the second-level one: a core's share of the level after it


def best_chain(
    stages: Sequence[Analysis], cutter: Cutter, *, around: Chain | None = None, nested: bool = False
) -> Chain | None:
    """The best way to run these together, if there is one. A run may hold all rows of the shorter chain `around`.

    A `nested` chain stands in another group, which the threads share.
    """
    machine, stored, shared = stages[0].machine, stored_by(stages), shared_by(stages)
    swept = [{a.memory for a in accesses(stage) if stage.reuse(a) == 1} - stored for stage in stages]
    reread = {memory for i, each in enumerate(swept) for later in swept[i + 1 :] for memory in each & later}
    total, best = sum(map(size_in_bytes, shared | reread)), None
    if if_large(total, _LONG_SIZE) <= machine.l1_bytes // 2:
        return None
    contracts = any(stage.reuse(load) > 1 for stage in stages for load in stage.inner)
    passing = sum(map(size_in_bytes, stored.union(*swept)))  # the next run's share of these is in the cache too
    spread, room = (total, machine.l2_bytes // 16) if contracts else (passing, min(machine.l1_bytes, _RUN_BYTES))
    for chain in cutter.chains(stages, shared):
        if around:
            if chain.count == around.count // around.length and is_efficient(chain, total):
                return chain if if_large(chain.count, 1) >= FEWEST_RUNS else None
            continue
        slab = largest(spread // chain.count, 1)
        if not is_symbolic(chain.count) and chain.count < FEWEST_RUNS:
            continue
        chain = _with_rows(chain, slab, room, contracts=contracts)
        size = _run_bytes(chain, total)
        if best and chain.rows != 1 and not is_symbolic(chain.length) and 2 * size > _run_bytes(best, total):
            continue  # it would not repay the slabs that it repeats
        if _fits(chain, total) and is_efficient(chain, total) and (nested or not _is_narrow(chain)):
            best = chain
            has_enough = if_large(chain.runs, 1) >= _ENOUGH_RUNS
            if is_symbolic(chain.length) or (has_enough and _run_bytes(chain, spread) <= room):
                break
    return best if best and (is_symbolic(best.length) or if_large(best.runs, 1) >= FEWEST_RUNS) else None


def _run_bytes(chain: Chain, total: Size) -> int:
    return if_large(total // chain.count * chain.rows, _LONG_SIZE)


def _fits(chain: Chain, total: Size) -> bool:
    """Whether a run stays in the second-level cache, or is a small part of a whole that no cache would hold."""
    size, cache = _run_bytes(chain, total), chain.stages[0].machine.l2_bytes
    runs = if_large(chain.runs, _LONG_SIZE if is_symbolic(chain.length) else 1)
    is_huge = runs >= _MANY_RUNS and runs * size > NEXT_CACHE * cache
    return is_symbolic(chain.rows) or is_huge or size <= cache // 2


def _with_rows(chain: Chain, slab_bytes: Size, room: int, *, contracts: bool) -> Chain:
    """Let a run take several slabs, if there is a symbolic number of them or one is too little for a contraction."""
    length = chain.row_of_slabs
    fewest = max((math.ceil(_TILE_ROWS / rows) for _, rows, _ in _reread(chain)), default=1)
    if not is_symbolic(length):
        if fewest == 1 or length < 2 * fewest or is_symbolic(slab_bytes) or not can_repeat(chain.stages):
            return chain
        rows = min(range(fewest, 2 * fewest), key=lambda rows: (ceiling(length, rows) * rows, rows))
        return replace(chain, length=length, rows=rows)
    if contracts and (fewest == _TILE_ROWS or typical(slab_bytes) * _TILE_ROWS <= room):
        rows = _TILE_ROWS * min(max(room // typical(slab_bytes) // _TILE_ROWS, 1), 4)
        return replace(chain, length=length, rows=rows)
    if not contracts and typical(slab_bytes) <= room:
        return replace(chain, length=length, rows=largest(smallest(room // slab_bytes, MOST_ROWS), 1))
    return chain


def is_efficient(chain: Chain, total: Size) -> bool:
    """Vectors stay whole, and a contraction keeps its panels and enough rows to repay reading them again.

    Panels that leave the cache must be no more than the run's share of the `total` bytes that pass between kernels.
    """
    machine = chain.stages[0].machine
    for stage, cut in zip(chain.stages, chain.cuts):
        if any(stride(load.offset, dim) is None for load in stage.inner for dim, _ in cut):
            return False
        pieces = _pieces(chain, cut)
        for dim in (dim for dim, parts in pieces.items() if stage.extents[dim] // parts < _ROW_VECTORS * stage.lanes):
            parted = [a for a in accesses(stage) if a.offset.factor(dim) == 1 and stage.dims(a) - pieces.keys()]
            if any(typical_bytes(access.memory) > 2 * machine.l1_bytes for access in parted):
                return False
    most = max(machine.l2_bytes // 2, typical(total // chain.count * chain.rows))
    return all(rows >= _TILE_ROWS and size <= most for _, rows, size in _reread(chain))


def _is_narrow(chain: Chain) -> bool:
    """Whether few rows would leave the columns of a large operand to one thread."""
    if not is_symbolic(chain.length) or if_large(chain.runs, 1) > 1:
        return False
    least: dict[Atom, Size] = {symbol: max(symbol.least, 1) for symbol in symbols(chain.length)}
    sizes = (typical(substitute(size_in_bytes(load.memory), least)) for load, _, _ in _reread(chain))
    return any(size > chain.stages[0].machine.l1_bytes // 4 for size in sizes)


def _pieces(chain: Chain, cut: Cut) -> dict[int, float]:
    """How many runs there are along each dimension."""
    pieces = {dim: float(max(typical(parts), 1)) for dim, parts in cut}
    pieces[cut[-1][0]] /= max(min(typical(chain.rows), typical(chain.length)), 1)
    return pieces


def _reread(chain: Chain) -> Iterator[tuple[Load, float, float]]:
    """The large operands that several runs read, each with the rows that share it in one and its bytes there."""
    for stage, cut in zip(chain.stages, chain.cuts):
        pieces = _pieces(chain, cut)
        for load in stage.inner:
            dims = stage.dims(load)
            rereads = math.prod(parts for dim, parts in pieces.items() if dim not in dims)
            size = math.prod(stage.extents[dim] // pieces.get(dim, 1) for dim in dims) * load.result.type.dtype.itemsize
            if rereads > 1 and min(size, typical_bytes(load.memory)) > stage.machine.l1_bytes // 4:
                yield load, max(round(stage.reuse(load) / rereads, 6), 1), size
