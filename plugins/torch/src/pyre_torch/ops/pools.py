"""Pools, and their gradients. The windows lie in the last dimensions."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from pyre.ir import Size
from pyre.ir.sizes import is_symbolic, largest, quotient
from pyre_stablehlo.tensors import (
    Tensor,
    arange,
    constant,
    pad,
    pool,
    pooled_positions,
    scatter,
    scatter_along_axis,
    take,
    where,
)
from pyre_torch.ops.operands import along, each_axis
from pyre_torch.rules import Node, rule

Numbers = Sequence[int]
_FEW_WINDOWS = 16  # over one element; asking more of them takes longer than scattering


@dataclass(frozen=True)
class _Axis:
    """`count` windows over `size` elements."""

    size: Size
    count: Size
    taps: int
    stride: int
    low: int
    dilation: int

    @property
    def high(self) -> Size:
        return largest((self.count - 1) * self.stride + (self.taps - 1) * self.dilation + 1 - self.low - self.size, 0)

    def starts(self, like: Tensor) -> Tensor:
        return arange(self.count, like=like) * self.stride - self.low

    def positions(self, like: Tensor) -> Tensor:
        return self.starts(like)[:, None] + arange(self.taps, like=like) * self.dilation


def _axes(
    rank: int, x: Tensor, result: Sequence[Size], kernel: Numbers, strides: Numbers, *rest: Numbers
) -> list[_Axis]:
    numbers = (each_axis(given, rank) for given in (kernel, strides or kernel, *rest))
    return [_Axis(*each) for each in zip(x.shape[-rank:], result[-rank:], *numbers)]


def _pool(x: Tensor, kind: str, axes: Sequence[_Axis], ceil_mode: bool) -> Tensor:
    padding = [(axis.low, axis.high if ceil_mode else axis.low) for axis in axes]
    strides, dilations = [axis.stride for axis in axes], [axis.dilation for axis in axes]
    return pool(x, kind, [axis.taps for axis in axes], strides=strides, padding=padding, dilations=dilations)


def _max_pool(
    rank: int,
    x: Tensor,
    kernel: Numbers,
    strides: Numbers,
    padding: Numbers,
    gaps: Numbers,
    ceil_mode: bool,
    *,
    node: Node,
) -> tuple[Tensor, Tensor | None]:
    axes = _axes(rank, x, node.shape, kernel, strides, padding, gaps)
    y = _pool(x, "max", axes, ceil_mode).reshape(node.shape)
    return y, pooled_positions(x, y, [axis.positions(x) for axis in axes]) if node.uses(1) else None


def _max_pool_backward(
    rank: int,
    grad: Tensor,
    x: Tensor,
    kernel: Numbers,
    strides: Numbers,
    padding: Numbers,
    gaps: Numbers,
    _: bool,
    at: Tensor,
) -> Tensor:
    """The image is cut into cells of one stride. Each asks the few windows that reach it."""
    axes, first = _axes(rank, x, grad.shape, kernel, strides, padding, gaps), x.ndim - rank
    reach = [(axis.taps - 1) * axis.dilation // axis.stride for axis in axes]
    if math.prod(r + 1 for r in reach) > _FEW_WINDOWS:
        return _scattered(rank, grad, x, at)
    cells = [(axis.size + axis.low + axis.stride - 1) // axis.stride for axis in axes]
    flat, inner = constant(x.build, 0, "i4"), range(first + 1, first + 2 * rank, 2)
    for i, (axis, count) in enumerate(zip(axes, cells)):
        places = arange(-axis.low, count * axis.stride - axis.low, like=x).reshape([count, axis.stride])
        flat = flat * axis.size + along(places, 2 * i, 2 * rank)
    widths = [(r, count - axis.count) for r, count, axis in zip(reach, cells, axes)]
    padded, outer, terms = (pad(grad.widened(), widths), pad(at.astype("i4"), widths)), x.shape[:first], []
    for starts in itertools.product(*(range(r + 1) for r in reach)):
        share, chosen = (y.box([*[0] * first, *starts], [*outer, *cells]).unsqueeze(inner) for y in padded)
        terms.append(where(chosen == flat, share, 0))
    whole = reduce(operator.add, terms).reshape([*outer, *(n * axis.stride for n, axis in zip(cells, axes))])
    return whole.box([*[0] * first, *(axis.low for axis in axes)], x.shape)


def _scattered(rank: int, grad: Tensor, x: Tensor, at: Tensor) -> Tensor:
    def flat(y: Tensor) -> Tensor:
        return y.reshape([*y.shape[:-rank], math.prod(y.shape[-rank:])])

    blank = flat(constant(x.build, 0, grad.widened().element, x.shape))
    return scatter_along_axis(blank, flat(at), flat(grad.widened()), -1, combine=operator.add).reshape(x.shape)


def _divisor(x: Tensor, axes: Sequence[_Axis], counts_padding: bool, ceil_mode: bool) -> Tensor | int:
    divisor: Tensor | int = 1
    for i, axis in enumerate(axes):
        if not ceil_mode and (counts_padding or not axis.low):
            divisor *= axis.taps
        else:
            edge, starts = axis.low * counts_padding, axis.starts(x)
            inside = (starts + axis.taps).minimum(axis.size + edge) - starts.maximum(-edge)
            divisor *= along(inside.astype(x.element), i, len(axes))
    return divisor


def _average_pool(
    rank: int,
    x: Tensor,
    kernel: Numbers,
    strides: Numbers,
    padding: Numbers,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
    *,
    node: Node,
) -> Tensor:
    x, axes = x.widened(), _axes(rank, x, node.shape, kernel, strides, padding, [1])
    return _pool(x, "sum", axes, ceil_mode).reshape(node.shape) / (
        divisor or _divisor(x, axes, counts_padding, ceil_mode)
    )


def _average_pool_backward(
    rank: int,
    grad: Tensor,
    x: Tensor,
    kernel: Numbers,
    strides: Numbers,
    padding: Numbers,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Tensor:
    grad, axes = grad.widened(), _axes(rank, x, grad.shape, kernel, strides, padding, [1])
    shares, none = grad / (divisor or _divisor(grad, axes, counts_padding, ceil_mode)), [0] * (x.ndim - rank)
    spaced = shares.emit(
        "stablehlo.pad",
        shares,
        constant(x.build, 0, shares.element),
        low=none + [axis.taps - 1 - axis.low for axis in axes],
        high=none + [axis.size + axis.low - (axis.count - 1) * axis.stride - 1 for axis in axes],
        interior=none + [axis.stride - 1 for axis in axes],
    )
    return pool(spaced, "sum", [axis.taps for axis in axes])


def _adaptive_windows(size: Size, count: Size, like: Tensor) -> tuple[Tensor, Tensor]:
    """The positions in each window, which are -1 after its end, and how many it has."""
    steps = arange(count, like=like, dtype="i8")
    starts, ends = steps * size / count, ((steps + 1) * size + count - 1) / count
    longest = size // count + (2 if is_symbolic(size, count) or size % count else 0)
    at = starts[:, None] + arange(longest, like=like, dtype="i8")
    return where(at < ends[:, None], at, -1).astype("i4"), ends - starts


def _adaptive_average(x: Tensor, counts: Sequence[Size]) -> Tensor:
    x = x.widened()
    if set(counts) == {1}:
        return x.mean(range(-len(counts), 0), keepdims=True)
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        if taps := quotient(x.shape[axis], count):
            x = x.reshape([*x.shape[:axis], count, taps, *x.shape[axis + 1 :]]).mean(axis + 1)
        else:
            at, lengths = _adaptive_windows(x.shape[axis], count, x)
            sums = where(along(at >= 0, axis, x.ndim + 1), take(x, at, axis), 0).sum(axis + 1)
            x = sums / along(lengths.astype(x.element), axis, x.ndim)
    return x


def _adaptive_average_backward(rank: int, grad: Tensor, x: Tensor) -> Tensor:
    grad = grad.widened()
    for axis in range(x.ndim - rank, x.ndim):
        at, lengths = _adaptive_windows(x.shape[axis], grad.shape[axis], x)
        shares = (grad / along(lengths.astype(grad.element), axis, x.ndim)).unsqueeze(axis + 1)
        blank = constant(x.build, 0, grad.element, [*x.shape[: axis + 1], *grad.shape[axis + 1 :]])
        grad = scatter(blank, [at], [axis], shares, axis, combine=operator.add)
    return grad


def _adaptive_max(rank: int, x: Tensor, counts: Sequence[Size], *, node: Node) -> tuple[Tensor, Tensor | None]:
    y, windows = x, [_adaptive_windows(size, count, x)[0] for size, count in zip(x.shape[-rank:], node.shape[-rank:])]
    for axis, at in enumerate(windows, x.ndim - rank):
        y = take(y, where(at < 0, at[:, :1], at), axis).max(axis + 1)
    return y, pooled_positions(x, y, windows) if node.uses(1) else None


for _rank in (2, 3):
    rule(f"max_pool{_rank}d_with_indices")(partial(_max_pool, _rank))
    rule(f"adaptive_max_pool{_rank}d")(partial(_adaptive_max, _rank))
    rule(f"max_pool{_rank}d_with_indices_backward")(partial(_max_pool_backward, _rank))
    rule(f"adaptive_max_pool{_rank}d_backward")(partial(_scattered, _rank))
    rule(f"avg_pool{_rank}d")(partial(_average_pool, _rank))
    rule(f"avg_pool{_rank}d_backward")(partial(_average_pool_backward, _rank))
    rule(f"_adaptive_avg_pool{_rank}d")(_adaptive_average)
    rule(f"_adaptive_avg_pool{_rank}d_backward")(partial(_adaptive_average_backward, _rank))
