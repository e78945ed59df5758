"""`kernel-winograd`: 3x3 convolutions with up to four times fewer multiplications.

Patches of the input and the filters are transformed, multiplied point by point, and transformed back, as in Lavin and
Gray, "Fast Algorithms for Convolutional Neural Networks". The results differ from a direct sum's by rounding.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from pyre.ir import Affine, Array, Builder, Module, Op, Value, f32, tensor
from pyre.target import Target
from pyre_codegen.analysis import Analysis, Contraction
from pyre_codegen.builder import Draft, after_definition, empty, erase_unused
from pyre_codegen.builder.domains import simplify_domain
from pyre_codegen.kernel import Access, Load, Map, Reduce, Yield
from pyre_codegen.kernel.indexing import delinearize, dims, linearize, strided_view, substitute
from pyre_codegen.machine import Machine, machine_of
from pyre_std.dialects import arith
from pyre_std.scalar import Scalar

Patch = tuple[int, int]  # its outputs along y and x
_TAPS = 3
# By the outputs on a side of a patch. The last are a quarter as far off as the usual 1 and 2.
_POINTS: dict[int, tuple[float, ...]] = {2: (0, 1, -1), 3: (0, 1, -1, 2), 4: (0, 0.625, -0.625, 1.5, -1.5)}
_MEMORY_BYTES_PER_CYCLE = 4
_BLOCK = range(24, 73)  # patches that go through all three steps together
_LONGEST_EPILOGUE = 16  # ops; it is repeated for each output of a patch


@dataclass
class _Convolution:
    """`order` lists the map's dimensions as batches, y, x and filter. `*_steps` are along y, x and a channel."""

    op: Map
    reduction: Reduce
    image: Load
    filters: Load
    channels: int
    order: list[int]
    image_steps: tuple[int, int, int]
    filter_steps: tuple[int, int, int]
    epilogue_work: int

    @property
    def extents(self) -> list[int]:
        return [self.op.extents[dim] for dim in self.order]

    def placed(self, point: Sequence[Affine]) -> list[Affine]:
        """The map's dimensions, from values for those of `order`."""
        return [point[self.order.index(dim)] for dim in range(len(point))]

    def keeps_epilogue(self, patch: Patch) -> bool:
        """Whether each output of a patch can be finished as soon as it is transformed back."""
        *_, height, width, _ = self.extents
        whole = height % patch[0] == width % patch[1] == 0
        return whole and self.order[-1] == len(self.order) - 1 and self.epilogue_work <= _LONGEST_EPILOGUE


class _Side(NamedTuple):
    """The patches along y or x. Where they do not divide it, the last one overlaps its neighbour."""

    length: int
    patch: int

    @property
    def tiles(self) -> int:
        return math.ceil(self.length / self.patch)

    def start(self, tile: Affine) -> Affine:
        overlap = -self.length % self.patch
        return tile * self.patch - (tile // (self.tiles - 1) * overlap if overlap else 0)

    def place(self, tile: Affine, output: int) -> Affine:
        """Where an output of a patch goes. One that the neighbour has too goes past the end."""
        repeated = output < -self.length % self.patch
        return self.start(tile) + output + (tile // (self.tiles - 1) * self.patch if repeated else 0)


def winograd(module: Module, target: Target) -> None:
    machine = machine_of(target)
    for op in module.walk():
        found = _match(Analysis(op, machine)) if isinstance(op, Map) and len(op.extents) >= 3 else None
        if found and (patch := _best_patch(found, machine)):
            _rewrite(found, patch, machine)


def _match(analysis: Analysis) -> _Convolution | None:
    op, reduction, n, found = analysis.op, analysis.reduction, analysis.parallel, Contraction.of(analysis.op)
    if not reduction or not found or found.total.type is not f32 or not analysis.is_static:
        return None
    if not all(f.is_simple and f.ops == [f.load] for f in found.factors):
        return None
    if len(analysis.inner) != 2 or {factor.load for factor in found.factors} != set(analysis.inner):
        return None
    filters, image = sorted(analysis.inner, key=lambda load: len(analysis.dims(load)))
    own = [dim for dim in analysis.dims(filters) if dim < n]
    if len(own) != 1 or own[0] in analysis.dims(image):
        return None
    order = [*(dim for dim in range(n) if dim not in own), *own]
    loops = [
        (extent, image.offset.factor(d), filters.offset.factor(d)) for d, extent in enumerate(reduction.extents, n)
    ]
    if len(loops) == 2 and loops[1][0] % _TAPS == 0:  # the last tap and the channel have become one dimension
        extent, a, b = loops.pop()
        loops += [(_TAPS, a * extent // _TAPS, b * extent // _TAPS), (extent // _TAPS, a, b)]
    steps = (image.offset.factor(order[-3]), image.offset.factor(order[-2]), 1)
    for nest in itertools.permutations(loops, 3) if len(loops) == 3 else ():
        (rows, columns, channels), in_image, in_filters = zip(*nest)
        if (rows, columns) == (_TAPS, _TAPS) and in_image == steps:
            return _Convolution(op, reduction, image, filters, channels, order, steps, in_filters, analysis.outer_work)
    return None


def _best_patch(conv: _Convolution, machine: Machine) -> Patch | None:
    """Larger ones save more multiplications, but have larger filters."""
    *batch, height, width, count = conv.extents
    lanes, constant = machine.vector_bytes // 4, conv.filters.memory.constant is not None

    def cycles(patch: Patch | None) -> float:
        y, x = patch or (1, 1)
        points, patches = (
            (y + _TAPS - 1) * (x + _TAPS - 1),
            math.prod(batch) * _Side(height, y).tiles * _Side(width, x).tiles,
        )
        weights = points * conv.channels * count
        multiplying = max(patches * weights / lanes / machine.ports, 4 * weights / _MEMORY_BYTES_PER_CYCLE)
        if not patch:
            return multiplying
        moved = points * patches * (conv.channels + count) + (0 if constant else weights)
        return multiplying + 10 * (moved + (0 if conv.keeps_epilogue(patch) else conv.op.points)) / lanes

    patches = [(y, x) for y in _POINTS for x in _POINTS if y <= height and x <= width]
    best = min(patches, key=cycles) if patches and min(conv.channels, count) >= lanes > 1 else None
    return best if best and cycles(best) < 0.85 * cycles(None) else None


def _block(conv: _Convolution, patches: int, points: int, machine: Machine) -> int:
    """How many patches to keep together, so that `kernel-group` can leave their transforms in the cache."""
    count, room = conv.extents[-1], machine.l2_bytes // 2 // 4
    sizes = [n for n in _BLOCK if patches % n == 0 and points * n * (conv.channels + count) <= room]
    return sizes[0] if sizes and points * conv.channels * count <= room else patches


@cache
def _matrices(outputs: int) -> tuple[Array, Array, Array]:
    """The transforms of the input, the filter and the product: Toom-Cook at `_POINTS` and at infinity."""
    points = _POINTS[outputs]
    size, others = len(points) + 1, [[q for q in points if q != p] for p in points]

    def powers(count: int) -> Array:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    inputs = np.array([np.pad(np.poly(r)[::-1], (0, size - len(r) - 1)) for r in (*others, points)])
    scales = [*(math.prod(p - q for q in rest) for p, rest in zip(points, others)), 1]
    return inputs, powers(_TAPS) / np.array(scales)[:, None], powers(outputs).T


def _transform(grid: list[list[Scalar]], matrices: Sequence[Array], fma: bool) -> list[list[Scalar]]:
    """`matrices[0] @ grid @ matrices[1].T`"""

    def combine(factors: Array, values: Sequence[Scalar]) -> Scalar:
        terms = sorted(((float(f), v) for f, v in zip(factors, values) if f), key=lambda term: term[0] != 1)
        total = terms[0][1] if terms[0][0] == 1 else terms[0][1] * terms[0][0]
        for factor, value in terms[1:]:
            if abs(factor) == 1:
                total = total + value if factor > 0 else total - value
            else:
                total = value.math("fma", factor, total) if fma else total + value * factor
        return total

    rows = [[combine(factors, row) for factors in matrices[1]] for row in grid]
    columns = [[combine(factors, column) for factors in matrices[0]] for column in zip(*rows)]
    return [list(row) for row in zip(*columns)]


def _transformed(
    build: Builder,
    source: Value,
    corner: Affine,
    steps: Sequence[int],
    extents: list[int],
    matrices: Sequence[Array],
    fma: bool,
) -> Value:
    """The tensor `[extents[0], y, x, *extents[1:]]` of the transformed patches that start at `corner`."""
    sides = [len(matrix) for matrix in matrices]
    draft = Draft(build, extents, [empty(build, tensor([extents[0], *sides, *extents[1:]], f32))])
    inner = draft.scope.front()
    grid = [
        [
            Scalar(inner, inner(Load, source, (), offset=corner + y * steps[0] + x * steps[1]))
            for x in range(matrices[1].shape[1])
        ]
        for y in range(matrices[0].shape[1])
    ]
    result = _transform(grid, matrices, fma)
    for y, x in np.ndindex(*sides):
        draft.store(result[y][x].value, [Affine.dim(0), Affine(y), Affine(x), *dims(len(extents) - 1, 1)])
    draft.finish()
    return draft.op.result


def _transformed_filters(conv: _Convolution, matrices: Sequence[Array], fma: bool) -> Value:
    source, offset, shape = conv.filters.memory, conv.filters.offset, [1, conv.channels, conv.extents[-1]]
    start = offset.constant + Affine.dim(1) * conv.filter_steps[2] + Affine.dim(2) * offset.factor(conv.order[-1])
    build = after_definition(source, conv.op)
    if source.constant is None:
        return _transformed(build, source, start, conv.filter_steps, shape, matrices, fma)
    taps = start + Affine.dim(3) * conv.filter_steps[0] + Affine.dim(4) * conv.filter_steps[1]
    old = strided_view(source.constant, taps, [*shape, _TAPS, _TAPS]).transpose(3, 4, 0, 1, 2)
    new = np.kron(*matrices).astype(np.float32) @ old.reshape(_TAPS**2, -1)
    return arith.constant(build, new, tensor(new.shape, f32))


def _rewrite(conv: _Convolution, patch: Patch, machine: Machine) -> None:
    """The transforms run over blocks, the patches in a block, and channels."""
    build, fma, source = Builder.before(conv.op), "fma" in machine.native, conv.filters.memory
    *batch, height, width, count = conv.extents
    down, across = _Side(height, patch[0]), _Side(width, patch[1])
    into, for_filters, back = zip(*map(_matrices, patch))
    sides, tiles = [len(matrix) for matrix in into], [*batch, down.tiles, across.tiles]
    size = _block(conv, math.prod(tiles), math.prod(sides), machine)
    blocks, (block, within, channel) = math.prod(tiles) // size, dims(3)
    *images, row, column = delinearize(block * size + within, tiles, [blocks, size])

    first = conv.placed([*images, down.start(row), across.start(column), Affine()])
    corner = substitute(conv.image.offset, [*first, *[Affine()] * 3], [blocks, size]) + channel
    filters = _transformed_filters(conv, for_filters, fma)
    image = _transformed(build, conv.image.memory, corner, conv.image_steps, [blocks, size, conv.channels], into, fma)
    products = _multiply(build, image, filters, [blocks, math.prod(sides), size, count], conv.channels)

    def sums(inner: Builder) -> list[list[Scalar]]:
        def load(y: int, x: int) -> Scalar:
            offset = linearize([block, Affine(y), Affine(x), within, channel], [blocks, *sides, size, count], ())
            return Scalar(inner, inner(Load, products, (), offset=offset))

        return _transform([[load(y, x) for x in range(sides[1])] for y in range(sides[0])], back, fma)

    points = {at: [*images, down.place(row, at[0]), across.place(column, at[1]), channel] for at in np.ndindex(*patch)}
    if conv.keeps_epilogue(patch):
        _repeat_epilogue(conv, (blocks, size, count), sums, points)
    else:
        shape = [*batch, down.tiles * down.patch, across.tiles * across.patch, count]
        draft = Draft(build, [blocks, size, count], [empty(build, tensor(shape, f32))])
        totals = sums(draft.scope.front())
        for (y, x), point in points.items():
            draft.store(totals[y][x].value, point)
        draft.finish()
        _load_totals(conv, draft.op.result)
    erase_unused([source.owner] if isinstance(source.owner, Op) else [])  # and so free the old filters


def _repeat_epilogue(
    conv: _Convolution,
    extents: tuple[int, ...],
    sums: Callable[[Builder], list[list[Scalar]]],
    points: Mapping[tuple[int, ...], list[Affine]],
) -> None:
    """Let the convolution's kernel transform the products back, and finish each output of a patch."""
    op, (*old_ops, terminator) = conv.op, conv.op.body.block
    inner = Builder.before(terminator)
    totals, op.extents = sums(inner), extents
    for (y, x), point in points.items():
        known: dict[Value, Value] = {}
        for original in old_ops:
            if original is conv.reduction:
                known[original.result] = (totals[y][x] + known.get(original.operands[0], original.operands[0])).value
                continue
            for copy in inner.insert(original.clone(known)).walk():
                if isinstance(copy, Access):
                    copy.offset = substitute(copy.offset, conv.placed(point), extents)
    for original in reversed(old_ops):
        original.erase()
    simplify_domain(op)


def _load_totals(conv: _Convolution, totals: Value) -> None:
    """Leave the convolution's kernel with its epilogue."""
    build = Builder.before(conv.reduction)
    offset = linearize([Affine.dim(dim) for dim in conv.order], totals.type.sizes, ())
    conv.reduction.replace([(Scalar(build, build(Load, totals, (), offset=offset)) + conv.reduction.inits[0]).value])
    simplify_domain(conv.op)


def _multiply(build: Builder, image: Value, filters: Value, extents: list[int], channels: int) -> Value:
    """For each block, a matrix product for each point of a patch."""
    draft = Draft(build, extents, [empty(build, tensor(extents, f32))])
    inner, (block, point, patch, column, channel) = draft.scope.front(), dims(5)

    def step(body: Builder, total: Value) -> list[Value]:
        a = body(Load, image, (), offset=linearize([block, point, patch, channel], [*extents[:3], channels], ()))
        b = body(Load, filters, (), offset=(point * channels + channel) * extents[3] + column)
        return [(Scalar(body, a) * b + total).value]

    region = inner.region([f32], step, Yield)
    total = inner(Reduce, [arith.constant(inner, 0, f32)], extents=[channels], body=region, combiners=["arith.addf"])
    draft.store(total, dims(4))
    draft.finish()
    return draft.op.result
