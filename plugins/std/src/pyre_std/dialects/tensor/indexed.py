"""Ops that read or write the slices at the coordinates that another tensor holds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyre.ir import Array, Attr, Constraint, Flag, I64Array, Op, Operand, Pure, RankedTensor, Shape, Type, compatible
from pyre.ir.sizes import fits, natural
from pyre_std.dialects.tensor.dialect import tensor

Coordinates = Constraint("a tensor of coordinates", lambda t: RankedTensor.accepts(t) and t.rank > 0 and t.is_integer)


class Indexed(Op):
    """The last dimension of `indices` holds a coordinate for each of `dims`. Coordinates clamp into range.

    The slices have the other dimensions of `indices` first, then those of the whole tensor, where `dims` have
    size 1 or are all left out.
    """

    dims: Any
    indices: Any

    def slices_shape(self, whole: Shape, indices: Shape, rank: int) -> Shape:
        dims = list(self.dims)
        if not dims or dims != sorted(set(dims) & set(range(len(whole)))) or indices[-1] != len(dims):
            raise self.error(f"needs {indices[-1]} rising dimensions below {len(whole)}, but has {dims}")
        used = math.prod(1 if size is None else natural(size - 1) for size in indices)
        if not all(fits(used, whole[axis]) for axis in dims):
            raise self.error("cannot index a dimension of size 0")
        kept = rank == len(indices) - 1 + len(whole)
        return (*indices[:-1], *(1 if axis in dims else n for axis, n in enumerate(whole) if kept or axis not in dims))

    def select(self, whole: Array, indices: Array) -> tuple[Array, Sequence[Array]]:
        """A view of `whole` with `dims` first, and the numpy index of the slices in it."""
        front = np.moveaxis(whole, self.dims, range(len(self.dims)))
        at = indices.astype(np.int64)
        return front, tuple(np.clip(at[..., i], 0, front.shape[i] - 1) for i in range(len(self.dims)))


@tensor.op("gather", Pure)
class Gather(Indexed):
    """The slices of a tensor at some coordinates."""

    source = Operand(RankedTensor)
    indices = Operand(Coordinates)
    dims = Attr(I64Array, "gather_dims")
    unique = Attr(Flag, default=False)
    syntax = "$source[$indices] gather_dims($dims) {{ unique$unique }} attr-dict : signature"

    def infer(self, source: Type, indices: Type) -> Type:
        return source.with_shape(self.slices_shape(source.shape, indices.shape, self.result.type.rank))

    def evaluate(self, source: Array, indices: Array) -> Array:
        shape: Any = self.slices_shape(source.shape, indices.shape, self.result.type.rank)
        front, at = self.select(source, indices)
        return np.reshape(front[at], shape)


@tensor.op("scatter", Pure)
class Scatter(Indexed):
    """A tensor with the slices at some coordinates replaced. Of equal coordinates, the last wins."""

    source = Operand(RankedTensor)
    dest = Operand(RankedTensor)
    indices = Operand(Coordinates)
    dims = Attr(I64Array, "scatter_dims")
    unique = Attr(Flag, default=False)
    syntax = "$source into $dest[$indices] scatter_dims($dims) {{ unique$unique }} attr-dict : signature"

    def infer(self, source: Type, dest: Type, indices: Type) -> Type:
        wanted = dest.with_shape(self.slices_shape(dest.shape, indices.shape, source.rank))
        if not compatible(source, wanted):
            raise self.error(f"needs slices of type {wanted}, not {source}", self.source)
        return dest

    def evaluate(self, source: Array, dest: Array, indices: Array) -> Array:
        self.infer(*(value.type.with_shape(a.shape) for value, a in zip(self.operands, (source, dest, indices))))
        result = np.array(dest)
        front, at = self.select(result, indices)
        front[at] = source.reshape(indices.shape[:-1] + front.shape[len(self.dims) :])
        return result
