"""Finds the loads of each weight, so that a pass can give all of them another form of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyre.ir import Affine, Builder, Constant, Module, Op
from pyre.ir.sizes import is_symbolic, quotient
from pyre_codegen.builder import erase_unused
from pyre_codegen.builder.domains import simplify_domain
from pyre_codegen.kernel import Load, Map, Reduce, build_access, contents, domain
from pyre_codegen.kernel.weights import weight_of
from pyre_std.scalar import Scalar

LARGE = 1 << 12  # elements; a smaller constant is left as it is


def readers(module: Module) -> dict[Constant, list[Load]]:
    """For each large constant that nothing but loads use."""
    users: dict[Constant, list[Op]] = {}
    for op in module.walk():
        if len(op.results) == 1 and (weight := weight_of(op.result)) and weight.type.count >= LARGE:
            users.setdefault(weight, []).extend(op.result.uses)
    found = {weight: [op for op in ops if isinstance(op, Load)] for weight, ops in users.items()}
    return {weight: loads for weight, loads in found.items() if 0 < len(loads) == len(users[weight])}


class Run(NamedTuple):
    """A dimension of a kernel along which a load takes `length` elements of its weight, that are `step` apart."""

    dim: int
    length: int
    step: int


def summed_runs(load: Load) -> list[Run]:
    """Those of its reduction that go along a whole axis of the weight, as some shape of it has them."""
    if not isinstance(load.parent, Reduce) or load.symbols or not load.offset.linear or load.offset.symbolic:
        return []
    extents, count = domain(load), load.memory.type.count
    runs = [Run(d, extents[d], load.offset.factor(d)) for d in range(len(extents))[-len(load.parent.extents) :]]
    return [r for r in runs if r.step > 0 and not is_symbolic(r.length) and count % (r.length * r.step) == 0]


def goes_along_rows(load: Load, dim: int, length: int) -> bool:
    """Whether its memory falls into rows of this length, and it starts at the beginning of one and follows `dim`."""
    rest = load.offset - Affine.dim(dim)
    steps = contents(load.memory).length, rest.constant, *rest.terms.values()
    return not rest.factor(dim) and all(not step or quotient(step, length) for step in steps)


def read(load: Load, weight: Constant, offset: Affine) -> Scalar:
    """An element of another weight, in front of `load` and with its symbols."""
    source, build = load.memory.owner, Builder.before(load)
    assert isinstance(source, Op)
    memory = Builder.after(source).op("arith.constant", value=weight)
    memory.loc = source.loc  # which is its name
    return Scalar(build, build_access(build, Load, memory.result, offset=offset, symbols=load.symbols).result)


def retire(loads: Sequence[Load]) -> None:
    """Erase loads whose values have been replaced, and the weight that they read."""
    owners, sources = [load.parent for load in loads], [load.memory.owner for load in loads]
    for load in loads:
        load.erase()
    tidy(owners, *sources)


def tidy(owners: Iterable[Op | None], *sources: object) -> None:
    """Simplify the kernels that these ops are or stand in, and erase the `sources` that are no longer read."""
    for kernel in dict.fromkeys(map(kernel_of, owners)):
        if kernel:
            erase_unused(kernel.walk()[1:])
        if kernel and not kernel.tiling:
            simplify_domain(kernel)
    erase_unused([source for source in sources if isinstance(source, Op)])


def kernel_of(op: Op | None) -> Map | None:
    return op if op is None or isinstance(op, Map) else kernel_of(op.parent)
