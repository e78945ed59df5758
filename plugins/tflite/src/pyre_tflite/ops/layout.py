"""Operators that move elements to places that are known while compiling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate

from pyre import Error
from pyre.ir.sizes import is_symbolic
from pyre_tflite.quantized import activated, rescale
from pyre_tflite.rules import Node, rule
from pyre_tflite.tensors import Tensor, concatenate, where


@rule("RESHAPE")
def reshape(node: Node, x: Tensor, shape: Tensor | None = None) -> Tensor:
    """The declared shape comes first, since the operand may be computed."""
    out = node.out
    if x.size == math.prod(out.shape):
        return x.reshape(*out.shape)
    if len(out.dynamic) == 1:
        return x.reshape(*(-1 if axis in out.dynamic else size for axis, size in enumerate(out.shape)))
    return x.reshape(*(shape.integers("shape") if shape else node["new_shape"] or out.shape))


@rule("SQUEEZE")
def squeeze(node: Node, x: Tensor) -> Tensor:
    if not node["squeeze_dims"] and is_symbolic(x.size):
        raise Error("it needs to know which sizes are 1")
    return x.squeeze(node["squeeze_dims"] or [axis for axis, size in enumerate(x.shape) if size == 1])


@rule("EXPAND_DIMS")
def expand_dims(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    return x.unsqueeze(*axis.integers("axis", 1))


@rule("TRANSPOSE")
def transpose(node: Node, x: Tensor, order: Tensor) -> Tensor:
    return x.transpose(*order.integers("permutation", x.ndim))


@rule("REVERSE_V2")
def reverse(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    for axis in axes.integers("axes"):
        x = x.flip(axis)
    return x


@rule("CONCATENATION")
def concatenation(node: Node, first: Tensor, *others: Tensor) -> Tensor:
    """TFLite Micro needs one scale for all. Old models for uint8 have several."""
    out, parts = node.out, [x for x in (first, *others) if x.size != 0] or [first]
    if out.offset:
        parts = [rescale(x, x.scale / out.scale, out) for x in parts]
    return activated(node, concatenate(parts, node["axis"]))


@rule("PACK")
def pack(node: Node, first: Tensor, *others: Tensor) -> Tensor:
    return concatenate([x.unsqueeze(node["axis"]) for x in (first, *others)], node["axis"])


@rule("UNPACK")
def unpack(node: Node, x: Tensor) -> list[Tensor]:
    axis = x.axis(node["axis"])
    return [part.squeeze([axis]) for part in _pieces(x, axis, [1] * len(node.operator.outputs))]


@rule("SPLIT")
def split(node: Node, axis: Tensor, x: Tensor) -> list[Tensor]:
    along, count = x.axis(*axis.integers("axis", 1)), len(node.operator.outputs)
    return _pieces(x, along, [x.shape[along] // count for _ in range(count)])


@rule("SPLIT_V")
def split_v(node: Node, x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    along, given = x.axis(*axis.integers("axis", 1)), sizes.integers("sizes", len(node.operator.outputs))
    return _pieces(x, along, [x.shape[along] - sum(given) - 1 if size == -1 else size for size in given])


def _pieces(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    if sum(sizes) != x.shape[axis]:
        raise Error(f"it cannot cut {x.shape[axis]} elements into {len(sizes)} pieces that have {sum(sizes)}")
    return [x.part(axis, start, size) for start, size in zip(accumulate(sizes, initial=0), sizes)]


@rule("PAD", "PADV2")
def pad(node: Node, x: Tensor, widths: Tensor, value: Tensor | None = None) -> Tensor:
    return x.pad(widths.integers("paddings", 2 * x.ndim), value or node.out.zero_point)


@rule("MIRROR_PAD")
def mirror_pad(node: Node, x: Tensor, widths: Tensor) -> Tensor:
    amounts, edge = widths.integers("paddings", 2 * x.ndim), 0 if node["mode"] else 1
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2])):
        head = [x.part(axis, edge, before).flip(axis)] if before else []
        tail = [x.part(axis, x.shape[axis] - edge - after, after).flip(axis)] if after else []
        x = concatenate([*head, x, *tail], axis) if before or after else x
    return x


@rule("SPACE_TO_DEPTH")
def space_to_depth(node: Node, x: Tensor) -> Tensor:
    (n, h, w, c), block = x.ranked(4), node.positive("block_size")
    blocks = x.reshape(n, h // block, block, w // block, block, c)
    return blocks.swapaxes(2, 3).reshape(n, h // block, w // block, -1)


@rule("DEPTH_TO_SPACE")
def depth_to_space(node: Node, x: Tensor) -> Tensor:
    (n, h, w, _), block = x.ranked(4), node.positive("block_size")
    return x.reshape(n, h, w, block, block, -1).swapaxes(2, 3).reshape(n, h * block, w * block, -1)


def _blocks(x: Tensor, blocks: Tensor, margins: Tensor) -> tuple[Tensor, list[int], list[int]]:
    """All three for an image, even if `x` has one spatial axis."""
    spatial = len(x.ranked(3, 4)) - 2
    sizes, amounts = blocks.integers("block", spatial), margins.integers("margins", 2 * spatial)
    if min(sizes) < 1:
        raise Error(f"it cannot have a block of {sizes}")
    return (x, sizes, amounts) if spatial == 2 else (x.unsqueeze(2), [*sizes, 1], [*amounts, 0, 0])


@rule("SPACE_TO_BATCH_ND")
def space_to_batch(node: Node, x: Tensor, blocks: Tensor, widths: Tensor) -> Tensor:
    image, (high, wide), amounts = _blocks(x, blocks, widths)
    n, h, w, c = (image := image.pad([0, 0, *amounts, 0, 0], node.out.zero_point)).shape
    image = image.reshape(n, h // high, high, w // wide, wide, c).transpose(2, 4, 0, 1, 3, 5)
    return image.reshape(-1, *(h // high, w // wide)[: x.ndim - 2], c)


@rule("BATCH_TO_SPACE_ND")
def batch_to_space(node: Node, x: Tensor, blocks: Tensor, crops: Tensor) -> Tensor:
    image, (high, wide), (top, bottom, left, right) = _blocks(x, blocks, crops)
    _, h, w, c = image.shape
    image = image.reshape(high, wide, -1, h, w, c).transpose(2, 3, 0, 4, 1, 5).reshape(-1, h * high, w * wide, c)
    image = image.part(1, top, h * high - top - bottom).part(2, left, w * wide - left - right)
    return image.squeeze([2] * (x.ndim == 3))


@rule("TILE")
def tile(node: Node, x: Tensor, multiples: Tensor) -> Tensor:
    return x.tile(multiples.integers("multiples"))


@rule("BROADCAST_TO")
def broadcast_to(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    return x.broadcast_to(shape.integers("shape"))


@rule("FILL")
def fill(node: Node, shape: Tensor, value: Tensor) -> Tensor:
    return value.reshape().broadcast_to(shape.integers("shape"))


@rule("ZEROS_LIKE")
def zeros_like(node: Node, x: Tensor) -> Tensor:
    return x.like(0).broadcast_to(x.shape)


@rule("SHAPE", "RANK")
def shape_of(node: Node, x: Tensor) -> Tensor:
    return node.emitter.constant(x.ndim if node.operator.kind == "RANK" else [*map(int, x.shape)], node.out.element)


@rule("BROADCAST_ARGS")
def broadcast_args(node: Node, a: Tensor, b: Tensor) -> Tensor:
    rank = max(*a.ranked(1), *b.ranked(1))
    a, b = (x.pad_axis(0, rank - x.size, 0, 1) if x.size else x.like([1] * rank) for x in (a, b))
    return where(a.equals(1), b, a)
