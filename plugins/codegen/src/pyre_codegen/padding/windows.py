"""Recognises a padded tensor among kernels, and the window that slides over it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pyre.ir import Affine, Array, Builder, Value
from pyre_codegen.builder.domains import Domain, simplify_domain
from pyre_codegen.kernel import Load, Map, Reduce, Store, size_in_bytes
from pyre_codegen.kernel.indexing import bounds, delinearize, dims, linearize, substitute
from pyre_std.dialects import tensor

Piece = dict[int, range]  # the part that it takes of some dimensions


@dataclass
class Padded:
    """A tensor that holds `value` wherever `store` does not write, which is outside the box `inside`."""

    tensor: Value
    writer: Map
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

    def offset_inside(self, indices: Sequence[Affine], domain: Domain) -> Affine:
        """Where an element would lie without the border."""
        return linearize([index - span.start for index, span in zip(indices, self.inside)], self.shape, domain.extents)

    def source(self) -> Value | None:
        """The tensor that the inside is a mere copy of."""
        load, domain = self.store.value.producer(Load), domain_with_indices(self.writer, self.store)
        if not load or load.parent is not self.writer or size_in_bytes(load.memory) != self.inner_bytes:
            return None
        place = self.offset_inside(domain.expressions[-len(self.inside) :], domain)
        return load.memory if domain.expressions[self.writer.accesses.index(load)] == place else None


@dataclass
class Slide:
    """The `index` along an axis with a border, made of the dimensions of a window's `step` and its `tap`."""

    axis: int
    index: Affine
    step: int
    tap: int

    def taps_in(self, span: range, step: int, extents: Sequence[int]) -> range:
        start = self.index.constant + self.index.factor(self.step) * step
        kept = [k for k in range(extents[self.tap]) if start + self.index.factor(self.tap) * k in span]
        return range(kept[0], kept[-1] + 1) if kept else range(0)


@dataclass
class Window:
    """The only reader of a padded tensor. `domain` ends with the `indices` at which its reduction loads."""

    reader: Map
    reduction: Reduce
    load: Load
    domain: Domain
    indices: list[Affine]
    slides: list[Slide]

    @staticmethod
    def on(padded: Padded) -> Window | None:
        load, *others = padded.tensor.uses
        if others or not isinstance(load, Load) or load.symbols or not isinstance(load.parent, Reduce):
            return None
        reader = load.parent.parent
        assert isinstance(reader, Map)
        domain = domain_with_indices(reader, load)
        indices, slides, taken = domain.expressions[len(reader.accesses) :], [], set[int]()
        for axis, (index, span) in enumerate(zip(indices, padded.inside)):
            if not all(bound in span for bound in bounds(index, domain.extents)):
                used = sorted(variable.position for variable in index.variables())
                if not index.linear or len(used) != 2 or not used[0] < domain.parallel <= used[1] or taken & set(used):
                    return None
                taken.update(used)
                slides.append(Slide(axis, index, *used))
        return Window(reader, load.parent, load, domain, indices, slides)

    def read_inside(self, padded: Padded, source: Value) -> None:
        """Let the pieces made from now on load from `source`, which has no border."""
        self.load.set_operands([source])
        self.domain.expressions[self.reader.accesses.index(self.load)] = padded.offset_inside(self.indices, self.domain)

    def in_pieces(self, pieces: Sequence[Piece], dests: Sequence[Value]) -> Sequence[Value]:
        """What `dests` hold after a copy of the reader for each piece."""
        for piece in pieces:
            part = Builder.before(self.reader).insert(self.reader.clone())
            part.set_operands(dests)
            restrict(part, self.domain, piece)
            dests = part.results
        return dests


def _only_store(op: Map) -> Store | None:
    stores = [access for access in op.accesses if isinstance(access, Store)]
    return stores[0] if len(stores) == len(op.dests) == 1 and not stores[0].symbols else None


def as_padded(value: Value) -> Padded | None:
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
    domain = domain_with_indices(writer, store)
    box = [bounds(index, domain.extents) for index in domain.expressions[len(writer.accesses) :]]
    inside = [range(low, high + 1) for low, high in box]
    if len(values) != 1 or math.prod(map(len, inside)) != writer.points:
        return None
    return Padded(value, writer, store, inside, values.popitem()[1], borders)


def domain_with_indices(op: Map, access: Load | Store) -> Domain:
    """A domain with all offsets of the kernel, and after them the indices of `access` in its tensor."""
    shape = (op.dests[0] if isinstance(access, Store) else access.memory).type.sizes
    indices = delinearize(access.offset, shape, op.all_extents)
    domain = Domain([*(each.offset for each in op.accesses), *indices], list(op.all_extents), len(op.extents))
    domain.split()
    return domain


def restrict(op: Map, domain: Domain, piece: Piece) -> None:
    spans = [piece.get(dim, range(extent)) for dim, extent in enumerate(domain.extents)]
    point, extents = [dim + span.start for dim, span in zip(dims(len(spans)), spans)], [*map(len, spans)]
    offsets = [substitute(offset, point, extents) for offset in domain.expressions[: len(op.accesses)]]
    Domain(offsets, extents, domain.parallel).give_to(op)
    simplify_domain(op)
