"""Copies of an operand in panels: strips of a tile's width, each with all the steps of its reduction."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyre.ir import Affine, Array, Builder, Constant, Module, Op, Size, Type, Value, tensor
from pyre.ir.sizes import ceiling, quotient
from pyre_codegen.analysis import Analysis, Factor
from pyre_codegen.builder import Draft, after_definition, empty, erase_unused
from pyre_codegen.kernel import Load, domain
from pyre_codegen.kernel.indexing import delinearize, dims, linearize, strided_view, substitute
from pyre_codegen.kernel.weights import Derived, derive, is_constant, weight_of


class _Piece(NamedTuple):
    """Some panels, all with one number of lanes: where they go, and the kernel's dimensions in terms of theirs."""

    point: list[Affine]
    extents: list[Size]
    values: list[Affine]


class _Panels:
    """The copy's dimensions are the other parallel ones, the panel, those of the reduction, and the lane."""

    def __init__(self, analysis: Analysis, used: frozenset[int], along: int, width: Size) -> None:
        others, length = sorted(used - {along}), analysis.sizes[along]
        order = [*(d for d in others if d < analysis.parallel), along, *(d for d in others if d >= analysis.parallel)]
        count, self.axis = quotient(length, width) or ceiling(length, width), order.index(along)
        self.shape = shape = [count if dim == along else analysis.sizes[dim] for dim in order] + [width]
        self.pieces: list[_Piece] = []
        whole = length // width
        for first, panels, lanes in ((0, whole, width), (whole, count - whole, length % width)):
            if panels and lanes:
                point, values = dims(len(shape)), [Affine()] * len(analysis.extents)
                point[self.axis] += first
                for dim, index in zip(order, point):
                    values[dim] = index * width + point[-1] if dim == along else index
                self.pieces.append(
                    _Piece(point, [*shape[: self.axis], panels, *shape[self.axis + 1 : -1], lanes], values)
                )
        indices = [Affine.dim(dim) // width if dim == along else Affine.dim(dim) for dim in order]
        offset = linearize([*indices, Affine.dim(along) % width], shape, analysis.sizes)
        self.offset = substitute(offset, dims(len(analysis.sizes)), analysis.sizes)

    def fill(self, build: Builder, type: Type, element: Callable[[Builder, _Piece], Value]) -> Value:
        """By a kernel for each piece."""
        packed = empty(build, tensor(self.shape, type))
        for piece in self.pieces:
            draft = Draft(build, piece.extents, [packed])
            draft.store(element(draft.scope.front(), piece), piece.point)
            draft.finish()
            packed = draft.op.result
        return packed


def put_in_panels(load: Load, analysis: Analysis, along: int, width: Size) -> None:
    panels, source = _Panels(analysis, analysis.dims(load), along, width), load.memory
    build = after_definition(source, analysis.op)

    def offset(piece: _Piece) -> Affine:
        return substitute(load.offset, piece.values, piece.extents)

    if is_constant(source):
        views = tuple((each.point[panels.axis].constant, offset(each), tuple(each.extents)) for each in panels.pieces)
        packed = derive(build, tensor(panels.shape, load.result.type), _fill_panels, source, panels.axis, views)
    else:
        packed = panels.fill(build, load.result.type, lambda inner, each: inner(Load, source, (), offset=offset(each)))
    load.offset = panels.offset
    load.set_operands([packed])
    if isinstance(source.owner, Op) and source.owner.dead:
        source.owner.erase()


def decode_in_panels(factor: Factor, analysis: Analysis, along: int, width: int) -> None:
    """A kernel just before its own computes a factor that is made of constants."""
    maker, ops = factor.value.owner, factor.ops
    assert isinstance(maker, Op)
    panels = _Panels(analysis, analysis.dims(maker), along, width)

    def element(build: Builder, piece: _Piece) -> Value:
        return factor.at(
            build, {each: substitute(each.offset, piece.values, piece.extents) for each in factor.accesses}
        )

    decoded = panels.fill(Builder.before(analysis.op), factor.value.type, element)
    factor.value.replace_uses(Builder.after(maker)(Load, decoded, (), offset=panels.offset))
    erase_unused(ops)


def look_up_in_panels(module: Module) -> None:
    """A table that is also multiplied by, as a language model's embeddings are, then needs no second copy."""
    loads = [op for op in module.walk() if isinstance(op, Load) and is_constant(op.memory)]
    tables: dict[Constant | None, list[Load]] = {}
    for load in loads:
        tables.setdefault(weight_of(load.memory), []).append(load)
    for panels in [weight for weight in tables if isinstance(weight, Derived) and weight.recipe[0] is _fill_panels]:
        readers, place = tables.get(panels.recipe[1], []), _placing(panels)
        for load in tables.pop(panels.recipe[1], []) if place and all(load.symbols for load in readers) else ():
            source = load.memory.owner
            assert isinstance(source, Op) and place
            load.offset = place(load.offset, domain(load))
            load.set_operands([Builder.after(source).op("arith.constant", value=panels).result, *load.symbols])
            erase_unused([source])


def _placing(panels: Derived) -> Callable[[Affine, Sequence[Size]], Affine] | None:
    """What turns an offset in a weight into one in its panels, if they have each of its elements once."""
    _, weight, (axis, pieces) = panels.recipe
    (_, offset, _), (*shape, width) = pieces[0], panels.type.sizes
    steps = [offset.factor(len(shape) if dim == axis else dim) for dim in range(len(shape))]
    shape[axis] = sum(extents[axis] * extents[-1] for *_, extents in pieces)
    order = sorted(range(len(shape)), key=lambda dim: -steps[dim])
    sizes = [shape[dim] for dim in order]
    is_dense = all(steps[dim] == math.prod(sizes[i + 1 :]) for i, dim in enumerate(order) if shape[dim] > 1)
    if offset.constant or not is_dense or math.prod(shape) != weight.type.count:
        return None

    def place(offset: Affine, extents: Sequence[Size]) -> Affine:
        indices = [index for _, index in sorted(zip(order, delinearize(offset, sizes, extents)), key=lambda x: x[0])]
        indices[axis], lane = delinearize(indices[axis], (0, width), extents)
        return linearize([*indices, lane], panels.type.sizes, extents)

    return place


def _fill_panels(out: Array, weights: Array, axis: int, pieces: Sequence[tuple[int, Affine, Sequence[int]]]) -> None:
    """Each piece has its first panel along `axis`, and its offset and extents in the weights."""
    for first, offset, extents in pieces:
        panels = out[(*[slice(None)] * axis, slice(first, first + extents[axis]))]
        panels[..., : extents[-1]], panels[..., extents[-1] :] = strided_view(weights, offset, extents), 0
