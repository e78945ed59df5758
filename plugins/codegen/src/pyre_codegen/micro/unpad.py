"""`kernel-unpad`: where a padded tensor would set the size of the arena, stores it without its border.

The window that read it becomes a kernel for the inside, and one for each edge and corner, which skips the taps that
fall outside. That takes more code, so smaller tensors keep their borders.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, product

from pyre.ir import Affine, Array, Builder, Module, Value
from pyre_codegen.domains import Domain, simplify_domain
from pyre_codegen.fusion.drafts import empty
from pyre_codegen.indexing import bounds, delinearize, dims, linearize, substitute
from pyre_codegen.kernel import BufferType, Load, Map, Reduce, Store, size_in_bytes
from pyre_codegen.micro.known import known
from pyre_std.dialects import tensor

_TOLERATED = 1.1  # times the largest tensor without a border
_LEAST_SAVING = 1024  # bytes
_MOST_PIECES = 9

Piece = dict[int, range]  # the part that it takes of some dimensions


@dataclass
class _Padded:
    """A tensor that holds `value` wherever `store` does not write, which is outside the box `inside`."""

    tensor: Value
    store: Store
    inside: list[range]
    value: Array
    borders: list[Map]

    @property
    def shape(self) -> list[int]:
        return [len(span) for span in self.inside]

    @property
    def inner_bytes(self) -> int:
        return math.prod(self.shape) * self.tensor.type.dtype.itemsize


def unpad(module: Module) -> None:
    for function in module.functions:
        maps = [op for op in function.walk() if isinstance(op, Map)]
        stored = [result for op in maps for result in op.results if not any(isinstance(u, Map) for u in result.uses)]
        found = {value: padded for value in stored if (padded := _as_padded(value))}
        largest = max((found[v].inner_bytes if v in found else size_in_bytes(v) for v in stored), default=0)
        for value, padded in reversed(found.items()):  # a reader is split only once its own result is settled
            if size_in_bytes(value) > max(largest * _TOLERATED, padded.inner_bytes + _LEAST_SAVING):
                _remove_border(padded)


def _only_store(op: Map) -> Store | None:
    stores = [access for access in op.accesses if isinstance(access, Store)]
    return stores[0] if len(stores) == len(op.dests) == 1 and not stores[0].symbols else None


def _as_padded(value: Value) -> _Padded | None:
    """Recognise kernels that fill an empty tensor with one constant, followed by one that writes a box in it."""
    writer = value.producer(Map)
    if not writer or not (store := _only_store(writer)):
        return None
    borders, fills, dest = [], [], writer.dests[0]
    while (border := dest.producer(Map)) and len(dest.uses) == 1 and (fill := _only_store(border)):
        borders.append(border)
        fills.append(fill.value.constant)
        dest = border.dests[0]
    if not dest.producer(tensor.Empty) or any(fill is None for fill in fills):
        return None
    values = {fill.tobytes(): fill for fill in fills if fill is not None}
    domain = _split(writer, store)
    box = [bounds(index, domain.extents) for index in domain.expressions[len(writer.accesses) :]]
    inside = [range(low, high + 1) for low, high in box]
    if len(values) != 1 or math.prod(map(len, inside)) != writer.points:
        return None
    return _Padded(value, store, inside, values.popitem()[1], borders)


def _split(op: Map, access: Load | Store) -> Domain:
    """A domain with all offsets of the kernel, and after them the indices of `access` in its tensor."""
    shape = (op.dests[0] if isinstance(access, Store) else access.memory).type.sizes
    indices = delinearize(access.offset, shape, op.all_extents)
    domain = Domain([*(each.offset for each in op.accesses), *indices], list(op.all_extents), len(op.extents))
    domain.split()
    return domain


def _remove_border(padded: _Padded) -> None:
    load, *others = padded.tensor.uses
    reduction = load.parent
    if others or not isinstance(load, Load) or load.symbols or not isinstance(reduction, Reduce):
        return
    reader = reduction.parent
    assert isinstance(reader, Map)
    domain = _split(reader, load)
    indices = domain.expressions[len(reader.accesses) :]
    pieces = _pieces(indices, padded.inside, domain)
    if not pieces or not _is_ignored(reduction, load, padded.value):
        return
    load.set_operands([_without_border(padded)])
    domain.expressions[reader.accesses.index(load)] = _offset(indices, padded, domain)
    results = reader.dests
    for piece in pieces:
        part = Builder.before(reader).insert(reader.clone())
        part.set_operands(results)
        _restrict(part, domain, piece)
        results = part.results
    reader.replace(results)


def _is_ignored(reduction: Reduce, load: Load, value: Array) -> bool:
    """Whether a step that loads `value` leaves every total as it is."""
    for total, yielded in zip(reduction.body.arguments, reduction.body.yielded):
        step = yielded.made_by(*reduction.combiners or ())
        if not step:
            return False
        operands = [None if operand is total else known(operand, {load.result: value}) for operand in step.operands]
        if step.fold(*operands) is not total:
            return False
    return True


def _pieces(indices: Sequence[Affine], inside: Sequence[range], domain: Domain) -> list[Piece]:
    """Parts of the domain that together have just the points whose indices are inside; or none."""
    choices, taken = [], set[int]()
    for index, span in zip(indices, inside):
        if not all(bound in span for bound in bounds(index, domain.extents)):
            used = sorted(variable.position for variable in index.variables())
            if not index.linear or len(used) != 2 or not used[0] < domain.parallel <= used[1] or taken & set(used):
                return []
            taken.update(used)
            choices.append(list(_runs(index, span, *used, extents=domain.extents)))
    if math.prod(map(len, choices)) > _MOST_PIECES:
        return []
    pieces = [{dim: span for run in runs for dim, span in run.items()} for runs in product(*choices)]
    return pieces if all(span for piece in pieces for span in piece.values()) else []


def _runs(index: Affine, span: range, step: int, tap: int, *, extents: Sequence[int]) -> Iterator[Piece]:
    """The runs of a window's steps in which the same taps are inside."""

    def taps(i: int) -> range:
        start = index.constant + index.factor(step) * i
        kept = [k for k in range(extents[tap]) if start + index.factor(tap) * k in span]
        return range(kept[0], kept[-1] + 1) if kept else range(0)

    for kept, group in groupby(range(extents[step]), taps):
        steps = list(group)
        yield {step: range(steps[0], steps[-1] + 1), tap: kept}


def _offset(indices: Sequence[Affine], padded: _Padded, domain: Domain) -> Affine:
    return linearize([index - span.start for index, span in zip(indices, padded.inside)], padded.shape, domain.extents)


def _without_border(padded: _Padded) -> Value:
    """Let the writer fill a smaller tensor, or drop it if it is then a mere copy."""
    writer, store, type = padded.tensor.producer(Map), padded.store, padded.tensor.type.with_shape(padded.shape)
    assert writer
    domain = _split(writer, store)
    domain.expressions[writer.accesses.index(store)] = _offset(domain.expressions[-type.rank :], padded, domain)
    _restrict(writer, domain, {})
    writer.set_operands([empty(Builder.before(writer), type)])
    writer.result.type, writer.body.arguments[0].type = type, BufferType.holding(type)
    for border in padded.borders:
        border.erase()
    source = store.value.producer(Load)
    if source and source.offset == store.offset and source.memory.type is type:
        memory = source.memory
        writer.replace([memory])
        return memory
    return writer.result


def _restrict(op: Map, domain: Domain, piece: Piece) -> None:
    spans = [piece.get(dim, range(extent)) for dim, extent in enumerate(domain.extents)]
    extents = tuple(map(len, spans))
    point = [dim + span.start for dim, span in zip(dims(len(spans)), spans)]
    for access, offset in zip(op.accesses, domain.expressions):
        access.offset = substitute(offset, point, extents)
    op.extents = extents[: domain.parallel]
    if reduction := op.reduction:
        reduction.extents = extents[domain.parallel :]
    simplify_domain(op)
