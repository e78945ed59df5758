"""Lets each run of a chain compute the band of an image that its window reads, so that the image is never whole.

A band is a padded image of its own. Neighbouring bands overlap by a window's height, and those rows are computed twice.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pyre.ir import Affine, Array, Builder, Op, Value
from pyre_codegen.analysis import Analysis, typical_bytes
from pyre_codegen.builder.domains import simplify_domain
from pyre_codegen.grouping.cuts import Chain, Cutter, accesses, can_repeat, shared_by, stored_by
from pyre_codegen.grouping.runs import is_private, make_group
from pyre_codegen.grouping.sizing import NEXT_CACHE, is_efficient
from pyre_codegen.kernel import BufferType, Index, Load, Map, Store, Yield, contents
from pyre_codegen.kernel.indexing import bounds, delinearize, dims, stride, substitute
from pyre_std.dialects import arith
from pyre_std.scalar import Scalar

_NEAR, _FAR = 0.05, 0.4  # cycles that a byte's way to the third-level cache and back costs, and to main memory
_FEWEST_BANDS = 16  # for threads to share, which had many more tasks in the kernels apart


@dataclass(frozen=True)
class _Image:
    """A buffer that only `load` reads. `writer` stores a box of it, and `fills` the same constant around that."""

    writer: Analysis
    store: Store
    fills: Sequence[Analysis]
    load: Load

    @property
    def cycles(self) -> float:
        """That it costs to store it whole and to fetch it again."""
        size, cache = typical_bytes(self.load.memory), self.writer.machine.l2_bytes
        far = max(size - NEXT_CACHE * cache // 2, 0)
        return _NEAR * (size - far) + _FAR * far


@dataclass(frozen=True)
class _Bands:
    """The writer's dimension `dim` has the image's rows. A run of `chain` reads `rows` of them."""

    image: _Image
    chain: Chain
    dim: int
    rows: int

    @property
    def pitch(self) -> int:
        return self.image.store.offset.factor(self.dim)

    @property
    def cycles(self) -> float:
        """Of the work that is done twice."""
        chain, writer = self.chain, self.image.writer
        written = chain.runs * self.rows / math.prod(writer.extents[: self.dim + 1])
        read = chain.runs * chain.rows / chain.count
        return (written - 1) * writer.cycles + (read - 1) * sum(stage.cycles for stage in chain.stages)


def group_in_bands(before: Sequence[Analysis], stages: Sequence[Analysis], cutter: Cutter) -> list[Analysis]:
    """Group `stages` with the last of those `before` them, if that pays. Returns those of `before` that it took."""
    image = _image(before, stages)
    options = _options(image, stages, cutter) if image else ()
    best = min(options, key=lambda bands: bands.cycles, default=None)
    if not best or best.cycles > best.image.cycles:
        return []
    _rewrite(best)
    return [*best.image.fills, best.image.writer]


def is_fill(stage: Analysis) -> bool:
    match accesses(stage):
        case [Store() as store]:
            return store.value.constant is not None and not store.symbols
    return False


def _image(before: Sequence[Analysis], stages: Sequence[Analysis]) -> _Image | None:
    writer, reader = before[-1], stages[0]
    stores = [access for access in writer.outer if isinstance(access, Store)]
    if len(stores) != 1 or typical_bytes((store := stores[0]).memory) <= reader.machine.l2_bytes:
        return None
    load = next((load for load in reader.inner if load.memory is store.memory), None)
    fills = [stage for stage in before[:-1] if is_fill(stage) and stage.outer[0].memory is store.memory]
    if not load or not is_private(store.memory, {store, load, *(fill.outer[0] for fill in fills)}, writer.op.block):
        return None
    is_plain = store.offset.linear and load.offset.linear and not load.symbols and can_repeat([writer, *stages])
    values = {_value(fill).tobytes() for fill in fills}
    is_static = all(stage.is_static for stage in (writer, *stages))
    return _Image(writer, store, fills, load) if is_plain and is_static and len(values) <= 1 else None


def _value(fill: Analysis) -> Array:
    (store,) = fill.outer
    assert isinstance(store, Store) and store.value.constant is not None
    return store.value.constant


def _options(image: _Image, stages: Sequence[Analysis], cutter: Cutter) -> Iterator[_Bands]:
    """Those whose runs stay in the cache and are efficient."""
    reader, offset, shared = stages[0], image.load.offset, shared_by(stages)
    total, size = sum(map(typical_bytes, shared)), image.load.result.type.dtype.itemsize
    for chain in cutter.chains(stages, shared or stored_by(stages)):
        cut, length = chain.cuts[0], chain.row_of_slabs
        if (dim := _row_dim(image, chain)) is None:
            continue
        pitch, height = image.store.offset.factor(dim), image.writer.extents[dim]
        for rows in range(1, length + 1):
            extents = [1 if d < len(cut) else n for d, n in enumerate(reader.extents)]
            extents[len(cut) - 1] = rows
            low, high = bounds(offset, extents)
            bands = _Bands(image, replace(chain, length=length, rows=rows), dim, high // pitch + 1)
            held = bands.rows * pitch * size + total // chain.count * rows
            if low < 0 or bands.rows > height or held > reader.machine.l2_bytes * 5 // 8:
                break
            if bands.chain.runs >= _FEWEST_BANDS and is_efficient(bands.chain, total):
                yield bands


def _row_dim(image: _Image, chain: Chain) -> int | None:
    """The writer's dimension along which the slabs follow each other, if each of its steps stores one dense run."""
    reader, writer, stored, loaded = chain.stages[0], image.writer, image.store.offset, image.load.offset
    cut = chain.cuts[0]
    if list(cut) != list(enumerate(reader.extents[: len(cut)])):
        return None
    *outer, step = (loaded.factor(dim) for dim, _ in cut)
    pitches = [stored.factor(dim) for dim in range(writer.parallel)]
    dim = next((dim for dim, pitch in enumerate(pitches) if 0 < pitch <= step), None)
    if (
        dim is None
        or step % pitches[dim]
        or any(stride(a.offset, d) is None for a in writer.op.accesses for d in range(dim + 1))
    ):
        return None
    row = [math.prod(writer.extents[d + 1 : writer.parallel]) for d in range(dim, writer.parallel)]
    if not row[1:] or pitches[dim + 1 :] != row[1:] or stored.constant % pitches[dim] + row[0] > pitches[dim]:
        return None
    if dim:  # the images of a batch are padded one by one
        is_alike = pitches[:dim] == outer and writer.extents[:dim] == reader.extents[: len(outer)]
        ends = (bounds(offset, [*[1] * dim, *s.extents[dim:]])[1] for offset, s in ((loaded, reader), (stored, writer)))
        return dim if is_alike and max(ends) < outer[-1] else None
    return dim if all(factor >= 0 and factor % pitches[0] == 0 for factor in outer) else None


def _rewrite(bands: _Bands) -> None:
    image, chain, dim, pitch = bands.image, bands.chain, bands.dim, bands.pitch
    writer, buffer, count = image.writer, image.store.memory, len(chain.cuts[0])
    offset, extents = image.load.offset, chain.stages[0].extents
    top, height = image.store.offset.constant // pitch, writer.extents[dim]
    whole = bounds(offset, [*[1] * dim, *extents[dim:]])[1] // pitch + 1  # the rows of a padded image
    size = (max(whole - height, top) + bands.rows) * pitch

    first, build = make_group(chain, local=[buffer]), Builder.before(chain.stages[0].op)
    position = delinearize(Affine.symbol(0), extents[:count], ())
    wanted = sum((position[d] * (offset.factor(d) // pitch) for d in range(dim, count)), Affine())
    start = (Scalar(build, build(Index, [first], offset=wanted - top))).maximum(0).minimum(height - bands.rows).value
    shift = build(Index, [first, start], offset=wanted - Affine.symbol(1))
    image.load.set_operands([buffer, shift])
    image.load.offset += Affine.symbol(0) * pitch

    assert isinstance(buffer.owner, Op)
    build.insert(buffer.owner)
    buffer.type = BufferType(size, contents(buffer).of)
    if image.fills:
        _fill_borders(build, bands, size)
    corner = [build(Index, [first], offset=each) for each in position[:dim]]
    _move_writer(build, bands, [*corner, build(Index, [start], offset=Affine.symbol(0))])
    for fill in image.fills:
        fill.op.erase()


def _fill_borders(build: Builder, bands: _Bands, size: int) -> None:
    """What lies before the band's first row, between its rows, and after its last one."""
    store, pitch, writer = bands.image.store, bands.pitch, bands.image.writer
    head, row = store.offset.constant, math.prod(writer.extents[bands.dim + 1 : writer.parallel])
    end, value = head + (bands.rows - 1) * pitch + row, _value(bands.image.fills[0])
    for start, count, length in ((0, 1, head), (head + row, bands.rows - 1, pitch - row), (end, 1, size - end)):
        offset = Affine.dim(0) * pitch + Affine.dim(1) + start

        def body(inner: Builder, offset: Affine = offset) -> tuple[()]:
            inner.op(Store, arith.constant(inner, value, store.value.type), store.memory, (), offset=offset)
            return ()

        if count and length:
            simplify_domain(build.op(Map, (), extents=[count, length], body=build.region([], body, Yield)))


def _move_writer(build: Builder, bands: _Bands, corner: Sequence[Value]) -> None:
    """Into the run, with the band's part of its domain."""
    writer, dim = build.insert(bands.image.writer.op), bands.dim
    writer.extents = (*[1] * dim, bands.rows, *writer.extents[dim + 1 :])
    for access in writer.accesses:
        point = dims(len(writer.all_extents))
        for d, position in enumerate(corner if access is not bands.image.store else ()):
            if access.offset.factor(d):
                point[d] += Affine.symbol(len(access.symbols))
                access.set_operands([*access.operands, position])
        access.offset = substitute(access.offset, point, writer.all_extents)
