"""Views and their inverses, joins and padding: operators that move elements to places that do not depend on data."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial

import torch

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import at_most, largest, natural, smallest
from pyre_stablehlo import tensors
from pyre_stablehlo.tensors import Tensor, arange, broadcast_to, concatenate, make_complex, pad, stack, take
from pyre_torch.arrays import dtype_of
from pyre_torch.ops.operands import along, ranked
from pyre_torch.rules import Node, Scalar, example, rule, rules

rules(
    {
        "view _unsafe_view": lambda x, shape, *, node: x.reshape(_asked(shape, node)),
        "squeeze squeeze.dim squeeze.dims unsqueeze": lambda x, *_, node: x.reshape(node.shape),
        "expand": lambda x, shape, *, implicit, node: broadcast_to(x, _asked(shape, node)),
        "prims::broadcast_in_dim": lambda x, shape, axes: broadcast_to(x, shape, axes),
        "permute": lambda x, dims: x.transpose(*dims),
        "t": lambda x: x.transpose(*reversed(range(x.ndim))),
        "flip prims::rev": lambda x, dims: tensors.flip(ranked(x), *dims),
        "repeat": tensors.tile,
        "split_with_sizes": tensors.split,
        "view_as_real": lambda x: stack([x.real, x.imag], -1),
        "view_as_complex": lambda x: make_complex(x[..., 0], x[..., 1]),
    }
)


def _asked(shape: Sequence[Size], node: Node) -> list[Size]:
    """PyTorch's spelling of the shape, where Pyre has its formulas."""
    found = map(node.sizes.find, example(node.source).shape)
    return [given if size is None else size for given, size in zip(shape, found)]


@rule("transpose.int")
def transpose(x: Tensor, a: int, b: int) -> Tensor:
    order = list(range(ranked(x).ndim))
    order[a], order[b] = order[b], order[a]
    return ranked(x).transpose(*order)


@rule("view.dtype")
def view_bits(x: Tensor, dtype: torch.dtype, *, node: Node) -> Tensor:
    x = stack([x.real, x.imag], -1) if x.type.is_complex else x.astype("u1") if x.type.is_bool else x
    new = dtype_of(torch.uint8 if dtype == torch.bool else dtype.to_real())
    shape = [math.prod(node.shape) * (2 if dtype.is_complex else 1)]
    if new.itemsize > x.dtype.itemsize:
        x = x.reshape([*shape, new.itemsize // x.dtype.itemsize])
    else:
        x = x.reshape([x.size])
        shape = [x.size, *[x.dtype.itemsize // new.itemsize] * (new.itemsize < x.dtype.itemsize)]
    y = x.emit("stablehlo.bitcast_convert", x, type=node.tensor(0, new).type.with_shape(shape)).reshape([-1])
    return (make_complex(y[::2], y[1::2]) if dtype.is_complex else y).reshape(node.shape)


def _at(x: Tensor, dim: int, item: slice | Size) -> tuple[slice | Size, ...]:
    return *[slice(None)] * (dim % x.ndim), item


def _start(at: Size | None, x: Tensor, dim: int, node: Node) -> Size:
    """Where a view begins. If that comes from data, PyTorch has a new symbol for its place in memory."""
    first = smallest(largest(at + x.shape[dim] * (1 - natural(at)), 0), x.shape[dim]) if at else 0
    whole, offset = example(node.source.args[0]), example(node.source).storage_offset()
    if node.source.meta.get("unbacked_bindings") and node.sizes.find(offset) is None:
        node.sizes.learn([(offset, node.sizes.get(whole.storage_offset()) + first * node.sizes.get(whole.stride(dim)))])
    return first


@rule("select.int")
def select(x: Tensor, dim: int, index: Size, *, node: Node) -> Tensor:
    _start(index, x, dim, node)
    return x[_at(x, dim, index)]


@rule("select_scatter")
def select_scatter(x: Tensor, source: Tensor, dim: int, index: Size) -> Tensor:
    return x.put(_at(x, dim, index), source.astype(x.element))


@rule("slice.Tensor")
def sliced(x: Tensor, dim: int, start: Size | None, end: Size | None, step: Size, *, node: Node) -> Tensor:
    first, count = _start(start, x, dim, node), node.sizes.find(example(node.source).shape[dim])
    if count is None or step != 1:
        return x[_at(x, dim, slice(start, end, step))]
    corner, shape = [0] * x.ndim, list(x.shape)
    corner[dim], shape[dim] = first, count
    return x.box(corner, shape)


@rule("slice_scatter")
def slice_scatter(x: Tensor, source: Tensor, dim: int, start: Size | None, end: Size | None, step: Size) -> Tensor:
    return x.put(_at(x, dim, slice(start, end, step)), source.astype(x.element)) if source.size else x


@rule("cat")
def cat(parts: Sequence[Tensor], dim: int, *, node: Node) -> Tensor:
    return concatenate([node.tensor(part) for part in parts if part.shape != (0,)], dim)


def _diagonal(count: Size, offset: int, like: Tensor) -> list[Tensor]:
    return [arange(first, first + count, like=like) for first in (max(-offset, 0), max(offset, 0))]


@rule("diagonal")
def diagonal(x: Tensor, offset: int, dim1: int, dim2: int, *, node: Node) -> Tensor:
    return tensors.gather(x, _diagonal(node.shape[-1], offset, x), [dim1, dim2], x.ndim - 2)


@rule("diagonal_scatter")
def diagonal_scatter(x: Tensor, source: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    places = _diagonal(source.shape[-1], offset, x)
    return tensors.scatter(x, places, [dim1, dim2], source.astype(x.element), x.ndim - 2)


@rule("unfold")
def unfold(x: Tensor, dim: int, size: int, step: int, *, node: Node) -> Tensor:
    if not x.ndim:
        return x
    dim %= x.ndim
    starts = arange(node.shape[dim], like=x) * step
    return take(x, starts[:, None] + arange(size, like=x), dim).moveaxis(dim + 1, -1)


def _storage(
    x: Tensor, shape: Sequence[Size], strides: Sequence[Size], offset: Size | None, node: Node
) -> tuple[list[int], Tensor]:
    """The order of the dimensions of `x` in PyTorch's memory, and the positions in that which a view has."""
    fake = example(node.source.args[0])
    order = torch._prims_common.compute_elementwise_output_logical_to_physical_perm(fake)[0]
    start = 0 if offset is None else offset - node.sizes.get(fake.storage_offset())
    last = start + sum((size - 1) * stride for size, stride in zip(shape, strides))
    if (
        not torch._prims_common.is_non_overlapping_and_dense_or_false(fake)
        or at_most(start, -1)
        or at_most(x.size, last)
    ):
        raise Error("a view by strides must stay inside a tensor that has no gaps; make that contiguous first")
    steps = [
        along(arange(size, like=x) * stride, i, len(shape)) for i, (size, stride) in enumerate(zip(shape, strides))
    ]
    return order, sum(steps, node.tensor(start, "i4"))


@rule("as_strided")
def as_strided(x: Tensor, shape: list[Size], strides: list[Size], offset: Size | None, *, node: Node) -> Tensor:
    order, at = _storage(x, shape, strides, offset, node)
    return take(x.transpose(*order).reshape([x.size]), at)


@rule("as_strided_scatter")
def as_strided_scatter(
    x: Tensor, source: Tensor, shape: list[Size], strides: list[Size], offset: Size | None, *, node: Node
) -> Tensor:
    order, at = _storage(x, shape, strides, offset, node)
    stored = x.transpose(*order)
    changed = tensors.scatter(stored.reshape([x.size]), [at], [0], source.astype(x.element))
    return changed.reshape(stored.shape).transpose(*map(order.index, range(x.ndim)))


def _widths(edges: Sequence[Size]) -> list[tuple[Size, Size]]:
    return list(zip(edges[::2], edges[1::2]))[::-1]


@rule("constant_pad_nd")
def constant_pad(x: Tensor, edges: Sequence[Size], value: Scalar, *, node: Node) -> Tensor:
    return pad(x, _widths(edges), node.tensor(value))


def _pad(mode: str, x: Tensor, edges: Sequence[Size]) -> Tensor:
    return pad(x, _widths(edges), mode=mode)


def _pad_backward(mode: str, grad: Tensor, x: Tensor, edges: Sequence[Size]) -> Tensor:
    grad = grad.widened()
    for axis, width in enumerate(_widths(edges), x.ndim - len(edges) // 2):
        sources = pad(arange(x.shape[axis], like=x), [width], mode=mode)
        blank = tensors.constant(x.build, 0, grad.element, [*x.shape[: axis + 1], *grad.shape[axis + 1 :]])
        grad = tensors.scatter(blank, [sources], [axis], grad, axis, combine=operator.add)
    return grad


for _name, _mode in (("reflection", "reflect"), ("replication", "edge")):
    rule(*(f"{_name}_pad{rank}d" for rank in (1, 2, 3)))(partial(_pad, _mode))
    rule(*(f"{_name}_pad{rank}d_backward" for rank in (1, 2, 3)))(partial(_pad_backward, _mode))


@rule("resize")
def resized(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """The first elements, and zeros if those are too few."""
    return pad(x.reshape([x.size]), [(0, math.prod(shape) - x.size)]).reshape(shape)
