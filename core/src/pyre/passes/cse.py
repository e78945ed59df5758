"""Common subexpression elimination."""

from __future__ import annotations

from collections.abc import Hashable

from pyre.ir import Commutative, ConstantLike, Isolated, Module, NoFold, Op


def cse(module: Module) -> None:
    _visit(module, {})


def _visit(parent: Op, outer: dict[Hashable, Op]) -> None:
    known = {} if Isolated in parent.traits else outer
    for block in (block for region in parent.regions for block in region.blocks):
        added: list[Hashable] = []
        for op in block:
            if op.regions:
                _visit(op, known)
            if not op.results or not op.pure:
                continue
            key = (block, structure(op)) if NoFold in op.traits else structure(op)
            first = known.setdefault(key, op)
            if first is op:
                added.append(key)
            else:
                op.replace(first.results)
        for key in added:
            del known[key]


def structure(op: Op, local: dict[object, Hashable] | None = None) -> Hashable:
    """A key that is equal for ops that compute the same. `local` gives stand-ins for values, and gains the op's own."""
    operands = op.operands if local is None else tuple([local.get(value, value) for value in op.operands])
    key: tuple[object, ...] = (
        type(op),
        frozenset(operands) if Commutative in op.traits else operands,
        frozenset(op.attrs.items()) if op.attrs else None,
        *[result.type for result in op.results],
    )
    if not op.regions and local is None:
        return key
    local = {} if local is None else local
    inside: list[Hashable] = [local.get(block, block) for block in op.successors]
    for region in op.regions:
        for block in region.blocks:
            inside.append((block is region.block, *(value.type for value in block.arguments)))
            for defined in (block, *block.arguments):
                local[defined] = len(local)
            # Where a constant stands in a block tells nothing, so it goes by its value.
            constants = {inner: structure(inner) for inner in block if ConstantLike in inner.traits}
            local.update((inner.result, value) for inner, value in constants.items())
            inside += [structure(inner, local) for inner in block if inner not in constants]
    for result in op.results:
        local[result] = len(local)
    return key, tuple(inside)
