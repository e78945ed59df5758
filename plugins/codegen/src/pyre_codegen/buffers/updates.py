"""Kernels that change a tensor which they also read. Most of them need no copy of it."""

from __future__ import annotations

from pyre.ir import Affine, Builder
from pyre.ir.sizes import typical
from pyre_codegen.builder import identity
from pyre_codegen.builder.domains import simplify_domain
from pyre_codegen.kernel import Alloc, BufferType, Load, Map, Store, Yield, contents
from pyre_codegen.kernel.indexing import linearize


def _only_store(op: Map, position: int) -> Store | None:
    users = list(op.body.arguments[position].uses)
    return users[0] if len(users) == 1 and isinstance(users[0], Store) else None


def reads_own_elements(op: Map, position: int) -> bool:
    """Whether each point loads from this destination only what it then stores to."""
    store, memory = _only_store(op, position), op.dests[position]
    readers = [each for each in op.walk()[1:] if memory in each.operands]
    return store is not None and all(
        isinstance(load, Load)
        and load.parent is op
        and (load.offset, list(load.symbols)) == (store.offset, list(store.symbols))
        for load in readers
    )


def write_aside(op: Map, position: int) -> bool:
    """If it changes only a small part, let it store that elsewhere, and a new kernel after it put that in place."""
    store, held = _only_store(op, position), contents(op.dests[position])
    if not store or typical(op.points) * 4 > typical(held.length):
        return False
    if any(symbol.block is op.body.block for symbol in store.symbols):
        return False
    aside = Builder.before(op)(Alloc, type=BufferType(op.points, held.of))
    dense = linearize(identity(op.extents), op.extents, op.extents) if op.extents else Affine()

    def body(inner: Builder) -> tuple[()]:
        inner.op(Store, inner(Load, aside, (), offset=dense), op.dests[position], store.symbols, offset=store.offset)
        return ()

    build = Builder.after(op)
    simplify_domain(build.op(Map, (), extents=op.extents, body=build.region([], body, Yield)))
    store.set_operands([store.value, aside])
    store.offset = dense
    return True
