"""Operators that give the same elements another shape or order, or repeat them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import is_symbolic, symbols, zero
from pyre_onnx.operands import NEEDS_SIZE, Entry, Ints, axes_of, check, entries, for_axes, one_of, scalar, sizes
from pyre_onnx.rules import rule, rules
from pyre_stablehlo.tensors import Tensor, as_size, broadcast, concatenate, constant, tile, where

rules({"Identity": lambda x: x})


@rule("Reshape")
def reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    """A size that follows from those of `x` is taken as it stands, since it is 0 only where `x` is empty."""
    wanted, own = entries(shape), symbols(*x.shape)
    unsure = [i for i, n in enumerate(wanted) if isinstance(n, Tensor) or (is_symbolic(n) and not symbols(n) & own)]
    for i, size in enumerate([] if allowzero else wanted):
        if i in unsure and i < x.ndim:
            wanted[i] = where(scalar(size, x) == 0, x.shape[i], scalar(size, x))
        elif i not in unsure and size == 0:
            if i >= x.ndim:
                raise Error(f"the 0 in its shape stands for dimension {i}, which {x.type} does not have")
            wanted[i] = x.shape[i]
    if unsure and -1 not in [size for i, size in enumerate(wanted) if i not in unsure]:
        rest = math.prod((abs(scalar(size, x)) for size in wanted), start=scalar(1, x))
        for i in unsure:
            wanted[i] = where(scalar(wanted[i], x) == -1, scalar(x.size, x) / rest.maximum(1), scalar(wanted[i], x))
    return x.reshape(map(_size, wanted))


def _size(entry: Entry) -> Size:
    return as_size(entry) if isinstance(entry, Tensor) else entry


@rule("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    if not -x.ndim <= axis <= x.ndim:
        raise Error(f"a tensor of rank {x.ndim} has no axis {axis}")
    return x.reshape([math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@rule("Squeeze")
def squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    def without(dropped: list[int]) -> Tensor:
        for axis in dropped:
            check(x, zero(x.shape[axis] - 1), f"cannot drop dimension {axis}, whose size is {{0}}", x.shape[axis])
        return x.squeeze(dropped)

    if axes is None or not entries(axes):
        for size in filter(is_symbolic, x.shape):
            check(x, 1 - zero(size - 1), f"it has no axes, and {NEEDS_SIZE} being {{0}}", size)
        return x.squeeze()
    if isinstance(axes, Tensor) and axes.known is None:  # most sets of axes cannot be dropped, so no branch is built
        shape = constant(x.build, x.shape, "int64")
        return x.reshape(sizes(for_axes(axes, x.ndim, lambda dropped: _others(shape, dropped))))
    return without(axes_of(axes, x.ndim))


def _others(shape: Tensor, dropped: list[int]) -> Tensor:
    return constant(shape.build, [n for axis, n in enumerate(sizes(shape)) if axis not in dropped], shape.element)


@rule("Unsqueeze")
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    return for_axes(axes, x.ndim + len(entries(axes)), x.unsqueeze)


@rule("Transpose")
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    if perm is not None and len(perm) != x.ndim:
        raise Error(f"{list(perm)} is not an order of the dimensions of {x.type}")
    return x.transpose(*(reversed(range(x.ndim)) if perm is None else perm))


@rule("Expand")
def expand(x: Tensor, shape: Ints) -> Tensor:
    return broadcast(x, constant(x.build, False, bool, sizes(shape)))[0]


@rule("Tile")
def tile_(x: Tensor, repeats: Ints) -> Tensor:
    if len(counts := sizes(repeats)) != x.ndim:
        raise Error(f"needs a count for each dimension of {x.type}, but has {len(counts)}")
    return tile(x, counts)


@rule("Concat")
def concat(first: Tensor, *others: Tensor, axis: int) -> Tensor:
    return concatenate([first, *others], axis)


def _image(x: Tensor, blocksize: int, mode: str) -> bool:
    """Whether the channels of one place in a block follow each other."""
    if x.ndim != 4 or blocksize < 1:
        raise Error(f"needs a tensor of rank 4 and a positive block size, but has {x.type} and {blocksize}")
    return one_of({"DCR": True, "CRD": False}, mode, "mode")


@rule("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    is_depth_first, (n, c, h, w), b = _image(x, blocksize, mode), x.shape, blocksize
    c //= b * b
    blocks = x.reshape([n, b, b, c, h, w]).moveaxis(3, 1) if is_depth_first else x.reshape([n, c, b, b, h, w])
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape([n, c, h * b, w * b])


@rule("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    is_depth_first, (n, c, h, w), b = _image(x, blocksize, mode), x.shape, blocksize
    blocks = x.reshape([n, c, h // b, b, w // b, b]).transpose(0, 1, 3, 5, 2, 4)
    return (blocks.moveaxis(1, 3) if is_depth_first else blocks).reshape([n, c * b * b, h // b, w // b])
