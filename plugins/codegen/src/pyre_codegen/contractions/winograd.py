"""`kernel-winograd`: 3x3 convolutions with up to four times fewer multiplications.

Patches of the input and the filters are transformed, multiplied point by point, and transformed back, as in Lavin and
Gray, "Fast Algorithms for Convolutional Neural Networks". The results differ from a direct sum's by rounding.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from pyre.ir import Affine, Array, Builder, Module, Op, Value, f32, tensor
from pyre.target import Target
from pyre_codegen.fusion.drafts import Draft, after_definition, empty, erase_unused
from pyre_codegen.indexing import dims, linearize, strided_view, substitute
from pyre_codegen.kernel import Access, Load, Map, Reduce, Yield
from pyre_codegen.machine import Machine, machine_of
from pyre_codegen.tiling import Analysis
from pyre_std.dialects import arith
from pyre_std.scalar import Scalar

_TAPS = 3
# By the outputs on a side of a patch. The last are a quarter as far off as the usual 1 and 2.
_POINTS: dict[int, tuple[float, ...]] = {2: (0, 1, -1), 3: (0, 1, -1, 2), 4: (0, 0.625, -0.625, 1.5, -1.5)}
_MEMORY_BYTES_PER_CYCLE = 4
_LONGEST_EPILOGUE = 16  # ops; it is repeated for each output of a patch


@dataclass
class _Convolution:
    """A map with the dimensions `[*batch, y, x, filter]`. Each `*_steps` are the strides along y, x and a channel."""

    op: Map
    reduction: Reduce
    image: Load
    filters: Load
    channels: int
    image_steps: tuple[int, int, int]
    filter_steps: tuple[int, int, int]


def winograd(module: Module, target: Target) -> None:
    machine = machine_of(target)
    for op in module.walk():
        found = _match(Analysis(op, machine)) if isinstance(op, Map) and len(op.extents) >= 3 else None
        if found and (patch := _best_patch(found, machine)):
            _rewrite(found, patch, "fma" in machine.native)


def _match(analysis: Analysis) -> _Convolution | None:
    op, reduction, n = analysis.op, analysis.reduction, analysis.parallel
    if not reduction or reduction.combiners != ("arith.addf",) or reduction.result_types != [f32]:
        return None
    if sorted(each.name for each in reduction.body.block)[:4] != ["arith.addf", "arith.mulf", *["kernel.load"] * 2]:
        return None
    product = next(each for each in reduction.body.block if each.name == "arith.mulf")
    if len(reduction.walk()) != 6 or set(product.operands) != {load.result for load in analysis.inner}:
        return None
    if analysis.outer_work > _LONGEST_EPILOGUE or any(a.symbols or not a.offset.linear for a in analysis.inner):
        return None
    image, filters = sorted(analysis.inner, key=lambda load: n - 1 in analysis.dims(load))
    if n - 1 in analysis.dims(image) or {d for d in analysis.dims(filters) if d < n} != {n - 1}:
        return None
    loops = [
        (extent, image.offset.factor(d), filters.offset.factor(d)) for d, extent in enumerate(reduction.extents, n)
    ]
    if len(loops) == 2 and loops[1][0] % _TAPS == 0:  # the last tap and the channel have become one dimension
        extent, a, b = loops.pop()
        loops += [(_TAPS, a * extent // _TAPS, b * extent // _TAPS), (extent // _TAPS, a, b)]
    steps = [image.offset.factor(n - 3), image.offset.factor(n - 2), 1]
    for order in itertools.permutations(loops, 3) if len(loops) == 3 else ():
        (rows, columns, channels), in_image, in_filters = zip(*order)
        if (rows, columns) == (_TAPS, _TAPS) and list(in_image) == steps:
            return _Convolution(op, reduction, image, filters, channels, in_image, in_filters)
    return None


def _best_patch(conv: _Convolution, machine: Machine) -> tuple[int, int] | None:
    """The outputs of a patch along y and x. Larger ones save more multiplications, but have larger filters."""
    *batch, height, width, count = conv.op.extents
    lanes, constant = machine.vector_bytes // 4, conv.filters.memory.constant is not None

    def cycles(patch: tuple[int, int] | None) -> float:
        points = math.prod(side + _TAPS - 1 for side in patch or (1, 1))
        patches, weights = math.prod(batch) * height * width / math.prod(patch or ()), points * conv.channels * count
        multiplying = max(patches * weights / lanes / 2, 4 * weights / _MEMORY_BYTES_PER_CYCLE)
        moved = points * patches * (conv.channels + count) + (0 if constant else weights)
        return multiplying + (10 * moved / lanes if patch else 0)

    patches = [(y, x) for y in _POINTS for x in _POINTS if height % y == width % x == 0]
    best = min(patches, key=cycles) if patches and min(conv.channels, count) >= lanes > 1 else None
    return best if best and cycles(best) < 0.85 * cycles(None) else None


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
    """The tensor `[y, x, *extents]` of the transformed patches that start at `corner`."""
    sides = [len(matrix) for matrix in matrices]
    draft = Draft(build, extents, [empty(build, tensor(sides + extents, f32))])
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
        draft.store(result[y][x].value, [Affine(y), Affine(x), *dims(len(extents))])
    draft.finish()
    return draft.op.result


def _rewrite(conv: _Convolution, patch: tuple[int, int], fma: bool) -> None:
    op, n, build = conv.op, len(conv.op.extents), Builder.before(conv.op)
    *batch, height, width, count = op.extents
    tiles = [*batch, height // patch[0], width // patch[1]]
    into, for_filters, back = zip(*map(_matrices, patch))
    sides = [len(matrix) for matrix in into]

    def point(y: int, x: int) -> list[Affine]:
        """The old dimensions, at one output of a patch."""
        return [*dims(n - 3), Affine.dim(n - 3) * patch[0] + y, Affine.dim(n - 2) * patch[1] + x, Affine.dim(n - 1)]

    start = conv.filters.offset.constant + Affine.dim(1) * conv.filters.offset.factor(n - 1)
    start += Affine.dim(0) * conv.filter_steps[2]
    source = conv.filters.memory
    early = after_definition(source, op)
    if source.constant is None:
        filters = _transformed(early, source, start, conv.filter_steps, [conv.channels, count], for_filters, fma)
    else:
        taps = start + Affine.dim(2) * conv.filter_steps[0] + Affine.dim(3) * conv.filter_steps[1]
        old = strided_view(source.constant, taps, [conv.channels, count, _TAPS, _TAPS]).transpose(2, 3, 0, 1)
        new = np.kron(*for_filters).astype(np.float32) @ old.reshape(_TAPS**2, -1)
        filters = arith.constant(early, new, tensor(new.shape, f32))

    corner = substitute(conv.image.offset, [*point(0, 0), *[Affine()] * 3], tiles) + Affine.dim(n - 1)
    image = _transformed(build, conv.image.memory, corner, conv.image_steps, [*tiles, conv.channels], into, fma)
    products = _multiply(build, image, filters, [math.prod(sides), math.prod(tiles), count], conv.channels)

    old_ops, inner = list(op.body.block), Builder.before(op.body.block.terminator)
    offsets = [
        [linearize([Affine(y), Affine(x), *dims(n)], [*sides, *tiles, count], ()) for x in range(sides[1])]
        for y in range(sides[0])
    ]
    sums = _transform(
        [[Scalar(inner, inner(Load, products, (), offset=at)) for at in row] for row in offsets], back, fma
    )
    op.extents = (*tiles, count)
    for y, x in np.ndindex(*patch):
        known: dict[Value, Value] = {}
        for original in old_ops[:-1]:
            if original is conv.reduction:
                known[original.result] = (sums[y][x] + known.get(original.operands[0], original.operands[0])).value
                continue
            for copy in inner.insert(original.clone(known)).walk():
                if isinstance(copy, Access):
                    copy.offset = substitute(copy.offset, point(y, x), op.extents)
    for original in reversed(old_ops[:-1]):
        original.erase()
    erase_unused([source.owner] if isinstance(source.owner, Op) else [])  # and so free the old filters


def _multiply(build: Builder, image: Value, filters: Value, extents: list[int], channels: int) -> Value:
    """A matrix product for each point of a patch."""
    _, patches, count = extents
    draft = Draft(build, extents, [empty(build, tensor(extents, f32))])
    inner, (point, patch, column, channel) = draft.scope.front(), dims(4)

    def step(body: Builder, total: Value) -> list[Value]:
        a = body(Load, image, (), offset=(point * patches + patch) * channels + channel)
        b = body(Load, filters, (), offset=(point * channels + channel) * count + column)
        return [(Scalar(body, a) * b + total).value]

    region = inner.region([f32], step, Yield)
    total = inner(Reduce, [arith.constant(inner, 0, f32)], extents=[channels], body=region, combiners=["arith.addf"])
    draft.store(total, dims(3))
    draft.finish()
    return draft.op.result
