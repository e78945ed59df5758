"""Turns a chain into a `kernel.group`. A buffer that nothing else uses shrinks to what one run takes."""

from __future__ import annotations

from collections.abc import Collection

from pyre.ir import Affine, Block, Builder, Op, Region, Size, Value, index
from pyre.ir.sizes import Symbol, ceiling, is_symbolic, typical
from pyre_codegen.grouping.cuts import Chain, Cut, accesses, shared_by
from pyre_codegen.grouping.sizing import MOST_ROWS
from pyre_codegen.kernel import Access, Alloc, BufferType, Group, Index, Load, Map, Store, Yield, contents
from pyre_codegen.kernel.indexing import delinearize
from pyre_std.dialects.size import Bind, known_size
from pyre_std.scalar import Scalar

RUN_ROWS = "run.rows"  # the symbol for the slabs that one run takes


def make_group(chain: Chain, *, nested: bool = False, local: Collection[Value] = ()) -> Value:
    """Returns the first slab of a run. Offsets into `local` buffers start there, as those into private ones do."""
    last, block = chain.stages[-1].op, Block([index])
    all_rows = chain.count if is_symbolic(chain.length) else None
    whole = Builder.after(last).op(Group, count=chain.runs, rows=all_rows, body=Region(block))
    build = Builder(block, None, last.loc)
    first, rows = _slabs_of_run(chain, build, block.arguments[0])
    for stage in chain.stages:
        block.insert(stage.op)
    inside, shared = set(whole.walk()), shared_by(chain.stages)
    memories = dict.fromkeys(access.memory for stage in chain.stages for access in accesses(stage))
    private = [memory for memory in memories if memory in shared and is_private(memory, inside, whole.block)]
    for buffer in private:
        assert isinstance(buffer.owner, Op)
        if not nested:  # or it is private already
            block.insert(buffer.owner, block.first)
        buffer.type = BufferType(contents(buffer).length // chain.count * chain.rows, contents(buffer).of)
    for stage, cut in zip(chain.stages, chain.cuts):
        _restrict(stage.op, cut, first, rows, [*private, *local])
    build.op(Yield, ())
    return first


def _slabs_of_run(chain: Chain, build: Builder, run: Value) -> tuple[Value, Size]:
    """The first slab that a run takes, and how many."""
    if chain.length == 1:
        return run, 1
    blocks = ceiling(chain.length, chain.rows)
    outer, block = delinearize(Affine.symbol(0), [chain.count // chain.length, blocks], ())
    if not is_symbolic(chain.length):  # spread evenly, so that each run finds its rows prefetched
        start = block * (chain.length - chain.rows) // (blocks - 1) if chain.overlaps else block * chain.rows
        return build(Index, [run], offset=outer * chain.length + start), chain.rows
    left = Scalar(build, build(Index, [run], offset=chain.length - block * chain.rows))
    build.op(Bind, left.minimum(chain.rows).value, symbol=RUN_ROWS)
    rows = Symbol(RUN_ROWS, typical=typical(chain.rows)).within(1, MOST_ROWS if is_symbolic(chain.rows) else chain.rows)
    return build(Index, [run], offset=outer * chain.length + block * chain.rows), rows.size


def usual_rows(bind: Bind) -> Size:
    """How many slabs each run takes that is not the last."""
    least = bind.value.made_by("arith.minsi")
    rows = least and known_size(least.operands[1])
    return rows or 1


def is_private(memory: Value, inside: set[Op], around: Block | None) -> bool:
    """Whether only these ops use it. A buffer from an outer block may pass between a loop's turns."""
    return memory.producer(Alloc) is not None and memory.block is around and inside.issuperset(memory.uses)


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
