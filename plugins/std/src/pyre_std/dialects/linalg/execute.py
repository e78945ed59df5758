"""How the interpreter runs a loop nest: tile by tile, with the body working on whole arrays.

Every array has one axis for each loop, of length 1 where it does not depend on that loop. Only loops whose
order matters run a step at a time. Sums and their kin do not count as ordered, and sums of products go to BLAS.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pyre.interpreter import Frame, run_op
from pyre.ir import AffineMap, Array, Op, Region, Type, compact
from pyre_std.dialects.linalg.bounds import dims_of
from pyre_std.dialects.linalg.reductions import Reduction, ordered_loops, reductions
from pyre_std.lanes import runs_in_lanes

POSITION = "linalg.index"  # in a frame's context: gives the positions of a loop in the current tile

_TILE = 1 << 18  # elements of the largest array that a body makes
_PRODUCT_TILE = 1 << 22
_LONG_LOOP = 256
_FLOAT_SUMS = {"arith.addf": np.float64, "complex.add": np.complex128}

Tile = Sequence[slice]


class _Access:
    """An operand as the loops see it."""

    def __init__(self, array: Array, map: AffineMap, extents: Sequence[int]) -> None:
        self.array, self.map, self.dims = np.asarray(array), map, dims_of(map.results)
        self.strided = all(result.linear for result in map.results) and not self.array.dtype.hasobject
        if self.strided:
            shape = [extent if dim in self.dims else 1 for dim, extent in enumerate(extents)]
            steps = [
                sum(result.factor(dim) * step for result, step in zip(map.results, self.array.strides)) * (size > 1)
                for dim, size in enumerate(shape)
            ]
            corner: Any = (*(slice(result.constant, None) for result in map.results), ...)
            first = self.array[corner]
            # as_strided does not know the types of ml_dtypes.
            self.array = as_strided(first.view(f"V{first.itemsize}"), shape, steps).view(first.dtype)

    def _index(self, tile: Tile) -> tuple[Any, ...]:
        if self.strided:
            return (*(part if dim in self.dims else slice(None) for dim, part in enumerate(tile)), ...)
        return (*self.map([_positions(tile, dim) for dim in range(len(tile))]), ...)

    def read(self, tile: Tile) -> Array:
        return compact(np.asarray(self.array[self._index(tile)]))

    def write(self, tile: Tile, values: Array) -> None:
        self.array[self._index(tile)] = values


def _positions(tile: Tile, dim: int) -> Array:
    return np.arange(tile[dim].start, tile[dim].stop).reshape([-1 if i == dim else 1 for i in range(len(tile))])


def _tiles(
    extents: Sequence[int], ordered: Collection[int], footprints: Iterable[Collection[int]], limit: int
) -> Iterator[Tile]:
    """Boxes that cover the loops in row-major order. An array over the loops of any footprint fits the limit."""
    sizes = [1 if dim in ordered else extent for dim, extent in enumerate(extents)]
    for dims in footprints:
        while math.prod(sizes[dim] for dim in dims) > limit:
            longest = max(dims, key=sizes.__getitem__)
            sizes[longest] = (sizes[longest] + 1) // 2
    return itertools.product(
        *([slice(at, min(at + size, end)) for at in range(0, end, size)] for size, end in zip(sizes, extents))
    )


def run_nest(
    frame: Frame, body: Region, maps: Sequence[AffineMap], extents: Sequence[int], operands: Sequence[Array]
) -> list[Array]:
    """The results of a nest whose maps stay in bounds. They share no memory with the operands."""
    outer = frame.context.get(POSITION)
    results = _Nest(frame, body, maps, extents).run(operands)
    frame.context[POSITION] = outer
    return results


class _Nest:
    def __init__(self, frame: Frame, body: Region, maps: Sequence[AffineMap], extents: Sequence[int]) -> None:
        self.frame, self.body, self.maps, self.extents = frame, body, maps, extents
        self.loops, self.first = range(len(extents)), len(maps) - len(body.yielded)
        self.reduced = ordered_loops(maps[self.first :], extents)
        self.inputs: list[_Access] = []
        self.outputs: list[_Access] = []

    def run(self, operands: Sequence[Array]) -> list[Array]:
        found = reductions(self.body, self.maps[self.first :], self.extents)
        results = [np.array(init, order="C") for init in operands[self.first :]]
        if 0 in self.extents:
            return results
        in_lanes = runs_in_lanes(self.body)
        if found and in_lanes:
            results = [array.astype(_total_dtype(each), copy=False) for array, each in zip(results, found)]
        self.inputs = [_Access(array, map, self.extents) for array, map in zip(operands[: self.first], self.maps)]
        self.outputs = [_Access(array, map, self.extents) for array, map in zip(results, self.maps[self.first :])]
        if not in_lanes:
            self._run_points()
        elif found:
            self._run_reductions(found)
        elif self._may_skip_steps():
            self._run_skipping(self.reduced[-1])
        else:
            for tile in _tiles(self.extents, self.reduced, [self.loops], _TILE):
                self._store(tile, self.frame.run(self.body, self._enter(tile)))
        return results

    def _enter(self, tile: Tile) -> list[Array]:
        self.frame.context[POSITION] = lambda dim: _positions(tile, dim)
        return [access.read(tile) for access in (*self.inputs, *self.outputs)]

    def _store(self, tile: Tile, yielded: Sequence[Array]) -> None:
        if len(yielded) > 1:  # one may be a view of another output
            yielded = [np.array(values) for values in yielded]
        for output, values in zip(self.outputs, yielded):
            output.write(tile, values)

    def _run_points(self) -> None:
        for tile in _tiles(self.extents, self.loops, (), 1):
            arguments = [array.reshape(()) for array in self._enter(tile)]
            self.frame.context[POSITION] = [np.array(part.start) for part in tile].__getitem__
            self._store(tile, self.frame.run(self.body, arguments))

    def _may_skip_steps(self) -> bool:
        if not self.reduced or self.extents[dim := self.reduced[-1]] < _LONG_LOOP:
            return False
        harmless = all(op.pure and not op.regions for op in self.body.block)
        return harmless and not any(dim in output.dims for output in self.outputs)

    def _run_skipping(self, dim: int) -> None:
        """Most steps of a search, such as argmax, change nothing. Try many at once, and go to the first that does."""
        length, others = self.extents[dim], [1 if loop == dim else extent for loop, extent in enumerate(self.extents)]
        for outer in _tiles(others, self.reduced, [self.loops], _TILE // _LONG_LOOP):
            tile, start, span = list(outer), 0, 1
            while start < length:
                tile[dim] = slice(start, min(start + span, length))
                arguments = self._enter(tile)
                yielded = [self._spread(values, tile) for values in self.frame.run(self.body, arguments)]
                step = min(_first_change(old, new, dim) for old, new in zip(arguments[self.first :], yielded))
                self._store(tile, [values.take([step], dim) for values in yielded])
                start, span = start + step + 1, min(2 * (step + 1), 4 * _LONG_LOOP)

    def _run_reductions(self, found: list[Reduction]) -> None:
        skipped = {self.body.block.terminator, *(op for each in found for op in (each.combiner, each.product))}
        ops, values = [op for op in self.body.block if op not in skipped], self.frame.values
        products = all(each.product for each in found)
        footprints = self._footprints(ops) if products else {frozenset(self.loops)}
        for tile in _tiles(self.extents, (), footprints, _PRODUCT_TILE if products else _TILE):
            values.update(zip(self.body.arguments, self._enter(tile)))
            for op in ops:
                values.update(zip(op.results, run_op(op, self.frame, [values[value] for value in op.operands])))
            for output, each in zip(self.outputs, found):
                if each.product:
                    lhs, rhs = (self._spread(values[factor], tile) for factor in each.product.operands)
                    total = _sum_of_products(lhs, rhs, self.reduced, each.term.type, _total_dtype(each))
                else:
                    total = self._combine_all(each, self._spread(values[each.term], tile))
                output.write(tile, self._combine(each, output.read(tile), total))

    def _footprints(self, ops: Sequence[Op]) -> set[frozenset[int]]:
        """The loops that each argument and each result of `ops` depends on, and the reduced ones."""
        reduced = frozenset(self.reduced)
        found = {value: access.dims for value, access in zip(self.body.arguments, (*self.inputs, *self.outputs))}
        for op in ops:
            sources = [found.get(value, ()) for value in (*op.operands, *op.captures())]
            dims = frozenset([op.attrs["dim"]] if op.name == POSITION else ()).union(*sources)
            found |= dict.fromkeys(op.results, dims)
        accumulators = self.body.arguments[self.first :]
        return {dims if value in accumulators else dims | reduced for value, dims in found.items()}

    def _spread(self, array: Array, tile: Tile) -> Array:
        """`array` with the tile's full length along each reduced loop."""
        shape = [part.stop - part.start if dim in self.reduced else 1 for dim, part in enumerate(tile)]
        return np.broadcast_to(array, np.broadcast_shapes(array.shape, shape))

    def _combine(self, reduction: Reduction, a: Array, b: Array) -> Array:
        if (dtype := _total_dtype(reduction)) != reduction.term.type.dtype:
            return (np.add if reduction.combiner.name in _FLOAT_SUMS else np.multiply)(
                a.astype(dtype, copy=False), b.astype(dtype, copy=False)
            )
        return run_op(reduction.combiner, self.frame, [a, b])[0]

    def _combine_all(self, reduction: Reduction, terms: Array) -> Array:
        """Halves each reduced axis again and again, so that the op's own semantics serve."""
        for dim in self.reduced:
            terms = np.moveaxis(terms, dim, 0)
            while half := len(terms) // 2:
                odd, terms = terms[2 * half :], self._combine(reduction, terms[:half], terms[half : 2 * half])
                terms = np.concatenate([terms, odd.astype(terms.dtype)]) if len(odd) else terms
            terms = np.moveaxis(terms, 0, dim)
        return terms


def _total_dtype(reduction: Reduction) -> np.dtype[Any]:
    """Float sums are made in double precision, in which neither BLAS nor a chain of many tiles drifts."""
    return np.dtype(
        _FLOAT_SUMS.get(reduction.combiner.name, np.float32 if reduction.widens else reduction.term.type.dtype)
    )


def _first_change(old: Array, new: Array, dim: int) -> int:
    """The first position along `dim` where some bit differs, or else the last."""
    differs = old.view(f"V{old.itemsize}") != new.view(f"V{new.itemsize}")
    changes = differs.any(tuple(axis for axis in range(new.ndim) if axis != dim))
    return int(changes.argmax()) if changes.any() else len(changes) - 1


def _sum_of_products(lhs: Array, rhs: Array, reduced: Sequence[int], type: Type, dtype: Any) -> Array:
    """`(lhs * rhs).sum(reduced, keepdims=True)` as one batched matrix product. Integers wrap around."""
    kept = [dim for dim in range(lhs.ndim) if dim not in reduced]
    rows = [dim for dim in kept if rhs.shape[dim] == 1]
    columns = [dim for dim in kept if dim not in rows and lhs.shape[dim] == 1]
    batch = [dim for dim in kept if dim not in rows + columns]
    sizes = np.broadcast_shapes(lhs.shape, rhs.shape)
    b, m, n, k = (math.prod(sizes[dim] for dim in dims) for dims in (batch, rows, columns, reduced))
    if type.is_integer:
        largest = math.prod(int(abs(compact(x).astype(np.float64)).max()) for x in (lhs, rhs))
        dtype = np.float64 if largest * k < 1 << 52 else np.int64  # BLAS is exact on such integers
    left = lhs.astype(dtype, copy=False).transpose(*batch, *rows, *reduced, *columns).reshape(b, m, k)
    right = rhs.astype(dtype, copy=False).transpose(*batch, *reduced, *columns, *rows).reshape(b, k, n)
    total = left @ right
    if type.is_integer:
        spare = 64 - type.bits
        total = (total.astype(np.int64) << spare >> spare).astype(type.dtype)
    order = [*batch, *rows, *columns, *reduced]
    return total.reshape([1 if dim in reduced else sizes[dim] for dim in order]).transpose(np.argsort(order))
