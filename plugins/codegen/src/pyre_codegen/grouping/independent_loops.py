"""Makes a group of a loop whose turns are independent, so that each thread takes whole turns."""

from __future__ import annotations

from pyre.ir import Affine, Block, Builder, Op, Region, Size, TensorType, index
from pyre.ir.sizes import ceiling, is_symbolic, largest, typical
from pyre_codegen.analysis import Analysis
from pyre_codegen.kernel import Alloc, Call, Cell, Group, Index, Load, Map, Put, Store, Take, Yield
from pyre_codegen.machine import Machine
from pyre_std.dialects import arith, scf
from pyre_std.dialects.size import Bind, Require, known_size

_WORTH_THREADS = 20_000  # cycles


def is_shareable(loop: Op, machine: Machine) -> bool:
    """Its lowering has promised that no turn needs another's results. That must not have changed with their buffers."""
    if not isinstance(loop, scf.For) or not loop.independent or loop.results or _turns(loop) is None:
        return False
    inside = loop.walk()
    if any(isinstance(op, Bind | Require | Call | Cell | Put | Take | Group) for op in inside):
        return False
    own = {op.result for op in inside if isinstance(op, Alloc)}
    stored = {op.memory for op in inside if isinstance(op, Store)} - own
    if not stored or any(isinstance(op, Load) and op.memory in stored for op in inside):
        return False
    return _cycles(loop, machine) > _WORTH_THREADS


def _turns(loop: scf.For) -> Size | None:
    start, stop, step = map(known_size, loop.operands[:3])
    if start is None or stop is None or step is None or is_symbolic(start, step) or start < 0 or step <= 0:
        return None
    return largest(ceiling(stop - start, step), 0)


def _cycles(op: Op, machine: Machine) -> float:
    if isinstance(op, Map):
        return Analysis(op, machine).cycles
    each = sum(_cycles(inner, machine) for region in op.regions for block in region.blocks for inner in block)
    return each * (typical(_turns(op) or 1) if isinstance(op, scf.For) else 1) + 1 / machine.ports


def share(loop: scf.For) -> None:
    block, build = Block([index]), Builder.before(loop)
    inner = Builder(block, None, loop.loc)
    for op in loop.walk():
        if isinstance(op, Alloc):
            inner.insert(op)
        elif isinstance(op, arith.Constant) and isinstance(op.result.type, TensorType):
            build.insert(op)
    start, _, step = (known_size(value) or 0 for value in loop.operands)
    loop.body.arguments[0].replace_uses(inner(Index, block.arguments, offset=Affine.symbol(0) * step + start))
    for op in list(loop.body.block)[:-1]:
        inner.insert(op)
    inner.op(Yield, ())
    build.op(Group, count=_turns(loop), body=Region(block))
    loop.erase()
