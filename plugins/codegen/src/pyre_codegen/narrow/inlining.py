"""`kernel-inline-weights`: decodes a narrow weight where it is read, so that no wide copy of it exists."""

from __future__ import annotations

from pyre.ir import Builder, Constant, Module, Op, Value
from pyre.ir.sizes import is_symbolic
from pyre_codegen.builder import is_reshape
from pyre_codegen.kernel import Access, Load, Map, Store, build_access, domain
from pyre_codegen.kernel.indexing import delinearize, dims, linearize, rejoin, substitute
from pyre_codegen.kernel.weights import is_constant
from pyre_codegen.narrow.readers import read, readers, retire, tidy

_LONGEST_DECODING = 40  # ops
_SLOW = ("math.", "complex.", "arith.rem")


def inline_weights(module: Module) -> None:
    for op in [op for op in module.walk() if isinstance(op, Map)]:
        if (store := _decoded(op)) and (loads := _only_loads(op.result)):
            tidy([_inline(op, store, load) for load in loads])
            _erase_with_reshapes(op)
    _share_transposes(module)


def _decoded(op: Map) -> Store | None:
    """Its one store, if it fills a tensor with a cheap function of constants, of which one is narrow."""
    *body, _ = op.body.block
    loads, store = [each for each in body if isinstance(each, Load)], body[-1] if body else None
    if not any(load.result.type.bits < 32 for load in loads) or not all(is_constant(load.memory) for load in loads):
        return None
    if not isinstance(store, Store) or len(op.results) != 1 or is_symbolic(op.points) or len(body) > _LONGEST_DECODING:
        return None
    if any(each.regions or each.name.startswith(_SLOW) or not each.results for each in body[:-1]):
        return None
    if not all(map(is_constant, op.captures())) or any(each.symbols for each in op.accesses):
        return None
    is_whole = store.offset == linearize(dims(len(op.extents)), op.extents, op.extents)
    return store if is_whole and op.points == op.result.type.count else None


def _only_loads(value: Value) -> list[Load]:
    """Those of a tensor under any shape, if nothing else uses it."""
    found = [[user] if isinstance(user, Load) else is_reshape(user) and _only_loads(user.result) for user in value.uses]
    return [load for loads in found if loads for load in loads] if all(found) else []


def _inline(decoder: Map, store: Store, load: Load) -> Op | None:
    """Returns what the load was in."""
    build, extents, known = Builder.before(load), domain(load), dict[Value, Value]()
    point, owner = delinearize(load.offset, decoder.extents, extents), load.parent
    for op in list(decoder.body.block)[:-2]:
        if isinstance(op, Access):
            offset = rejoin(substitute(op.offset, point, extents), extents)
            known[op.result] = build_access(build, type(op), *op.operands, offset=offset, symbols=load.symbols).result
        else:
            build.insert(op.clone(known))
    load.replace([known[store.value]])
    return owner


def _erase_with_reshapes(op: Op) -> None:
    for reshape in list(op.result.uses):
        _erase_with_reshapes(reshape)
    dests = [value.owner for value in op.operands if isinstance(op, Map)]
    op.erase()
    tidy((), *dests)


def _share_transposes(module: Module) -> None:
    """Folding makes a matrix's transpose another constant. Where rows of the first are looked up, both read that."""
    found = {weight: loads for weight, loads in readers(module).items() if weight.type.rank == 2}
    for table in [weight for weight, loads in found.items() if any(load.symbols for load in loads)]:
        if found.pop(table, None) is None:
            continue
        rows, length = table.type.sizes
        loads = found.pop(Constant(table.array.T, table.type.with_shape((length, rows))), [])
        for load in loads:
            column, row = delinearize(load.offset, (length, rows), extents := domain(load))
            load.result.replace_uses(read(load, table, rejoin(row * length + column, extents)).value)
        retire(loads)
