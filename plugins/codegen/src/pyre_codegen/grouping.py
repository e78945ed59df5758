"""`kernel-group`: runs a chain of kernels slab by slab, so that what one stores the next finds in the cache.

A chain is cut into `count` runs if every buffer that passes between its kernels falls into that many contiguous
slabs, each stored and loaded by one run alone. A buffer that nothing else uses shrinks to one slab. This turns
softmax and layer norm into one pass over memory, and attention into a kernel that never stores its scores.
Where the number of slabs is symbolic, a run takes some rows of them, and the last run what is left.
Such a group may stand inside another, as the rows of one head of attention do after the copies of its keys.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, takewhile

from pyre.ir import Affine, Block, Builder, FunctionLike, Module, Op, Region, Size, Value, index
from pyre.ir.sizes import (
    Symbol,
    ceiling,
    common_factor,
    content,
    is_symbolic,
    largest,
    quotient,
    smallest,
    typical,
)
from pyre.target import Target
from pyre_codegen.analysis import Analysis, if_large, typical_bytes
from pyre_codegen.indexing import delinearize, lies_within, stride
from pyre_codegen.kernel import (
    Access,
    Alloc,
    BufferType,
    Group,
    Index,
    Load,
    Map,
    Store,
    Yield,
    contents,
    size_in_bytes,
)
from pyre_codegen.machine import Machine, machine_of
from pyre_std.dialects import arith, scf
from pyre_std.dialects.mixed import known_size
from pyre_std.dialects.size import Bind
from pyre_std.scalar import Scalar

RUN_ROWS = "run.rows"  # the symbol for the slabs that one run takes
Cut = tuple[tuple[int, Size], ...]  # dimensions, outermost first, each with the number of parts that it falls into
_LONGEST = 12  # kernels in a chain
_FEWEST_RUNS, _ENOUGH_RUNS = 4, 8  # for threads to share
_ROW_VECTORS = 32  # that a run leaves to a row of a large tensor; shorter pieces defeat prefetching
_RUN_BYTES = 26 << 10  # a few rows, so that the lanes of one are combined while the next is read
_LONG_SIZE = 512  # up to which a symbolic size should keep a run in the cache
_MOST_ROWS = 4096
_TILE_ROWS = 24  # that a run leaves to a contraction, to repay reading its other operand


@dataclass
class _Chain:
    """`count` slabs. A run takes one, or else up to `rows` out of each `length` that follow each other."""

    stages: list[Analysis]
    count: Size
    cuts: list[Cut]
    rows: Size = 1
    length: Size = 1
    nested: bool = False  # in another group, which the threads share

    @property
    def runs(self) -> Size:
        return self.count // self.length * ceiling(self.length, self.rows)


def group(module: Module, target: Target) -> None:
    machine = machine_of(target)
    owners = [op for op in module.walk() if isinstance(op, FunctionLike | scf.For | scf.While | scf.If)]
    for block in (block for owner in owners for region in owner.regions for block in region.blocks):
        for stages in _sequences(block, machine) if machine.l2_bytes else ():
            cut_stage = cache(_stage_cut)  # each longer chain asks again
            while len(stages) > 1:
                stages = stages[: -_group_last(stages, machine, cut_stage)]


def _group_last(stages: list[Analysis], machine: Machine, cut_stage: Callable[..., Cut]) -> int:
    """Group as many of the last stages as can be. Returns how many are dealt with."""
    chain = inner = None
    for length in range(2, min(len(stages), _LONGEST) + 1):
        longer = _cut(stages[-length:], machine, cut_stage)
        if not longer and chain and (inner or is_symbolic(chain.length)):
            longer = _cut(stages[-length:], machine, cut_stage, around=inner or chain)
            inner = inner or (longer and chain)
        if not longer:
            break
        chain = longer
    if not chain:
        return 1
    _rewrite(chain)
    if inner and (rows := _cut([Analysis(s.op, machine) for s in inner.stages], machine, _stage_cut, nested=True)):
        _rewrite(rows)
    return len(chain.stages)


def _sequences(block: Block, machine: Machine) -> Iterator[list[Analysis]]:
    """Maps that follow each other with nothing but allocations and constants between them."""
    stages: list[Analysis] = []
    for op in block:
        if isinstance(op, Map) and op.extents:
            stages.append(Analysis(op, machine))
        elif not isinstance(op, Alloc | arith.Constant):
            yield stages
            stages = []


def _cut(
    stages: list[Analysis],
    machine: Machine,
    cut_stage: Callable[..., Cut],
    *,
    around: _Chain | None = None,
    nested: bool = False,
) -> _Chain | None:
    """The best way to run these together, if there is one. A run may hold all rows of the shorter chain `around`."""
    accesses = [[*stage.inner, *stage.outer] for stage in stages]
    stored = {access.memory for each in accesses for access in each if isinstance(access, Store)}
    touched = [{access.memory for access in each} & stored for each in accesses]
    shared = {memory for memory in stored if sum(memory in each for each in touched) > 1}
    if not all(each & shared for each in touched):
        return None
    linked = [tuple(access for access in each if access.memory in shared) for each in accesses]
    most = common_factor(*(contents(memory).length for memory in shared), *(stage.op.points for stage in stages))
    most = common_factor(most, *(_finest(each[0], stage) for stage, each in zip(stages, linked)))
    swept = [{a.memory for a in each if stage.reuse(a) == 1} - stored for stage, each in zip(stages, accesses)]
    reread = {memory for i, each in enumerate(swept) for later in swept[i + 1 :] for memory in each & later}
    total, best = sum(map(size_in_bytes, shared | reread)), None
    contracts = any(stage.reuse(load) > 1 for stage in stages for load in stage.inner)
    passing = sum(map(size_in_bytes, stored.union(*swept)))  # the next run's share of these is in the cache too
    spread, room = (total, machine.l2_bytes // 16) if contracts else (passing, min(machine.l1_bytes, _RUN_BYTES))
    counts = _counts(most, stages) if if_large(total, _LONG_SIZE) > machine.l1_bytes // 2 else []
    for count in [count for count in counts if not around or count == around.count // around.length]:
        if not (around or is_symbolic(count)) and (
            count < _FEWEST_RUNS or typical(total) // count > machine.l2_bytes // 2
        ):
            continue
        cuts = list(takewhile(bool, (cut_stage(*pair, count) for pair in zip(stages, linked))))
        if len(cuts) < len(stages):
            continue
        chain = _Chain(stages, count, cuts, nested=nested)
        if is_symbolic(count) and not around:
            _choose_rows(chain, largest(spread // count, 1), room, contracts)
        fits = if_large(total // count * chain.rows, _LONG_SIZE) <= machine.l2_bytes // 2 or is_symbolic(chain.rows)
        if (fits or around) and all(_stays_efficient(chain, *pair) for pair in zip(stages, cuts)):
            best = chain
            if is_symbolic(chain.length) or (
                if_large(count, 1) >= _ENOUGH_RUNS and if_large(spread // count, _LONG_SIZE) <= room
            ):
                break
    return best if best and (is_symbolic(best.length) or if_large(best.count, 1) >= _FEWEST_RUNS) else None


def _counts(most: Size, stages: list[Analysis]) -> list[Size]:
    """The factors of `most` that are worth a try, from the smallest."""
    if not is_symbolic(most):
        return _divisors(most)
    found = {most // divisor for divisor in (1, *_divisors(content(most)))}
    found.update(count for stage in stages for count in accumulate(stage.op.extents, operator.mul))
    return sorted(
        (count for count in found - {1} if quotient(most, count)), key=lambda count: (typical(count), str(count))
    )


def _choose_rows(chain: _Chain, slab_bytes: Size, room: int, contracts: bool) -> None:
    """Let a run take several slabs, if that many fit its `room` and the last cut is into a symbolic number of them."""
    length = common_factor(*(cut[-1][1] for cut in chain.cuts))
    if is_symbolic(length) and typical(slab_bytes) * (_TILE_ROWS if contracts else 1) <= room:
        rows = _TILE_ROWS * min(room // typical(slab_bytes) // _TILE_ROWS, 4)
        chain.length, chain.rows = length, rows if contracts else largest(smallest(room // slab_bytes, _MOST_ROWS), 1)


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


def _stays_efficient(chain: _Chain, stage: Analysis, cut: Cut) -> bool:
    """Vectors stay whole, and a contraction keeps its panels and enough rows to repay reading them again."""
    machine = stage.machine
    if any(stride(load.offset, dim) is None for load in stage.inner for dim, _ in cut):
        return False
    pieces = {dim: float(max(typical(parts), 1)) for dim, parts in cut}
    if is_symbolic(chain.length):
        pieces[cut[-1][0]] /= min(typical(chain.rows), typical(chain.length))
    for dim, parts in pieces.items():
        contiguous = [access for access in (*stage.inner, *stage.outer) if access.offset.factor(dim) == 1]
        if stage.extents[dim] // parts < _ROW_VECTORS * stage.lanes and any(
            _is_large(access, machine) for access in contiguous
        ):
            return False
    for load in stage.inner:
        dims = stage.dims(load)
        rereads = math.prod(parts for dim, parts in pieces.items() if dim not in dims)
        size = math.prod(stage.extents[dim] // pieces.get(dim, 1) for dim in dims) * load.result.type.dtype.itemsize
        large = min(size, typical_bytes(load.memory)) > machine.l1_bytes // 4
        if rereads > 1 and large and (stage.reuse(load) // rereads < _TILE_ROWS or size > machine.l2_bytes // 2):
            return False
        is_narrow = is_symbolic(chain.length) and not chain.nested and if_large(chain.runs, 1) < _FEWEST_RUNS
        if rereads > 1 and large and is_narrow:
            return False  # with few rows, its columns would be left to one thread
    return True


def _is_large(access: Load | Store, machine: Machine) -> bool:
    return typical_bytes(access.memory) > machine.l1_bytes * 2


def _rewrite(chain: _Chain) -> None:
    last, block = chain.stages[-1].op, Block([index])
    all_rows = chain.count if is_symbolic(chain.length) else None
    whole = Builder.after(last).op(Group, count=chain.runs, rows=all_rows, body=Region(block))
    build = Builder(block, None, last.loc)
    first, rows = _slabs_of_run(chain, build, block.arguments[0])
    for stage in chain.stages:
        block.insert(stage.op)
    inside = set(whole.walk())
    accesses = [access for stage in chain.stages for access in (*stage.inner, *stage.outer)]
    memories = dict.fromkeys(access.memory for access in accesses)
    private = [memory for memory in memories if _is_private(memory, inside, whole.block, chain)]
    for buffer in private:
        assert isinstance(buffer.owner, Op)
        if not chain.nested:  # or it is private already
            block.insert(buffer.owner, block.first)
        buffer.type = BufferType(contents(buffer).length // chain.count * chain.rows, contents(buffer).of)
    for stage, cut in zip(chain.stages, chain.cuts):
        _restrict(stage.op, cut, first, rows, private)
    build.op(Yield, ())


def _slabs_of_run(chain: _Chain, build: Builder, run: Value) -> tuple[Value, Size]:
    """The first slab that a run takes, and how many."""
    if not is_symbolic(chain.length):
        return run, 1
    outer, block = delinearize(Affine.symbol(0), [chain.count // chain.length, ceiling(chain.length, chain.rows)], ())
    left = Scalar(build, build(Index, [run], offset=chain.length - block * chain.rows))
    build.op(Bind, left.minimum(chain.rows).value, symbol=RUN_ROWS)
    rows = Symbol(RUN_ROWS, typical=typical(chain.rows)).within(
        1, _MOST_ROWS if is_symbolic(chain.rows) else chain.rows
    )
    return build(Index, [run], offset=outer * chain.length + block * chain.rows), rows.size


def usual_rows(bind: Bind) -> Size:
    """How many slabs each run takes that is not the last."""
    least = bind.value.made_by("arith.minsi")
    rows = least and known_size(least.operands[1])
    return rows or 1


def _is_private(memory: Value, inside: set[Op], around: Block | None, chain: _Chain) -> bool:
    """Whether it only passes between the chain's kernels. One from an outer block may pass between a loop's turns."""
    users = [stage for stage in chain.stages if any(a.memory is memory for a in (*stage.inner, *stage.outer))]
    stored = any(isinstance(user, Store) for user in memory.uses)
    local = memory.producer(Alloc) is not None and memory.block is around
    return local and stored and len(users) > 1 and inside.issuperset(memory.uses)


def _restrict(op: Map, cut: Cut, first: Value, rows: Size, private: list[Value]) -> None:
    """Leave a map with the part of its domain that belongs to one run."""
    build, extents = Builder.before(op), list(op.extents)
    counts = [parts for _, parts in cut]
    positions = [build(Index, [first], offset=offset) for offset in delinearize(Affine.symbol(0), counts, ())]
    for dim, parts in cut:
        extents[dim] //= parts
    access: Access
    for access in op.accesses:
        used = {variable.position for variable in access.offset.variables() if variable.kind == "d"}
        values = {dim: Affine.dim(dim) for dim in used}
        symbols = [Affine.symbol(i) for i in range(len(access.symbols))]
        for (dim, _), position in zip(cut, positions):
            if dim in used and not (isinstance(access, Load | Store) and access.memory in private):
                values[dim] += Affine.symbol(len(access.symbols)) * extents[dim]
                access.set_operands([*access.operands, position])
        access.offset = Affine.of(access.offset(values, symbols))
    extents[cut[-1][0]] *= rows
    op.extents = tuple(extents)
