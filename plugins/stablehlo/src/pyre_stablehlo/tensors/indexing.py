"""Reading and writing at positions that a tensor holds. Out of range, a read clamps and a write is dropped."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyre import Error
from pyre.ir import Array, Op, Size, i32, i64
from pyre.ir.sizes import at_most, smallest
from pyre_stablehlo.ops.indexing import GatherDimensions, ScatterDimensions
from pyre_stablehlo.tensors.control import require
from pyre_stablehlo.tensors.float_sizes import MOVING
from pyre_stablehlo.tensors.spans import axes_of, axis_of
from pyre_stablehlo.tensors.tensor import Operand, Tensor, as_tensors, broadcast, broadcast_to, region, where

Combine = Callable[[Tensor, Tensor], Tensor]  # of the element that is there and the one that comes


def positions(indices: Tensor, size: Size, *, negative: bool = True) -> Tensor:
    """The indices into a dimension, counted from its start. One that is out of range ends the call."""
    is_signed = not indices.type.is_unsigned
    at = indices if indices.element is i32 else indices.astype(i64)
    if (
        (pool := _drawn_from(indices)) is not None
        and pool.size
        and pool.min() >= 0
        and at_most(int(pool.max()) + 1, size)
    ):
        return at
    at = where(at < 0, at + size, at) if negative and is_signed else at
    require((at >= 0) & (at < size), "an index is out of range")
    return at


def _drawn_from(x: Tensor) -> Array | None:
    """A constant that has all of its elements, as a table of positions does before it is cut to a length."""
    value = x.value
    while isinstance(op := value.owner, Op) and op.name in MOVING and len(op.operands) == 1:
        (value,) = op.operands
    return value.constant


def _joined(indices: Sequence[Tensor]) -> tuple[Tensor, tuple[Size, ...]]:
    """The indices as one tensor, in which those of a position follow each other, and the shape of the positions."""
    if len({at.element for at in indices}) > 1:
        indices = [at.astype(i64) for at in indices]
    first, *others = parts = broadcast(*indices)
    joined = (
        first.emit("stablehlo.concatenate", [at[..., None] for at in parts], dimension=first.ndim) if others else first
    )
    return joined, first.shape


def _places(x: Tensor, axes: Sequence[int], rank: int, at: int) -> tuple[int, ...]:
    """Where the dimensions of `x` that are not indexed go, if `rank` dimensions of indices stand at `at`."""
    return tuple(i if i < at else i + rank for i in range(x.ndim - len(axes)))


def gather(x: Tensor, indices: Sequence[Tensor], axes: Sequence[int], at: int = 0) -> Tensor:
    """Index each of `axes` by a tensor. Those broadcast, and their dimensions stand at `at` in the result."""
    axes, (joined, shape) = axes_of(axes, x.ndim), _joined(indices)
    numbers = GatherDimensions(_places(x, axes, len(shape), at), tuple(sorted(axes)), (), (), tuple(axes), len(shape))
    sizes = [smallest(size, 1) if axis in axes else size for axis, size in enumerate(x.shape)]
    return x.emit("stablehlo.gather", x, joined, numbers=numbers, sizes=sizes)


def take(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return gather(x, [indices], [axis], axis_of(axis, x.ndim))


def take_rows(a: Tensor, rows: Tensor) -> Tensor:
    """Of each matrix of a stack, the rows at its own positions."""
    numbers = GatherDimensions((2,), (1,), (0,), (0,), (1,), 2)
    sizes = smallest(a.shape[0], 1), smallest(a.shape[1], 1), a.shape[2]
    return a.emit("stablehlo.gather", a, rows, numbers=numbers, sizes=sizes)


def _under(x: Tensor, indices: Tensor, axis: int) -> tuple[Tensor, tuple[int, ...]]:
    """The part of `x` that indices along `axis` can reach, and the other dimensions."""
    if x.ndim != indices.ndim:
        raise Error(f"the indices into {x.type} must have its rank, but are {indices.type}")
    shape = *indices.shape[:axis], x.shape[axis], *indices.shape[axis + 1 :]
    return x.box([0] * x.ndim, shape), tuple(i for i in range(x.ndim) if i != axis)


def take_along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """The result has the shape of `indices`, which in the other dimensions may be smaller than that of `x`."""
    x, others = _under(x, indices, axis := axis_of(axis, x.ndim))
    numbers = GatherDimensions((), (axis,), others, others, (axis,), x.ndim)
    return x.emit("stablehlo.gather", x, indices, numbers=numbers, sizes=[smallest(size, 1) for size in x.shape])


def _scatter(x: Tensor, at: Tensor, updates: Tensor, numbers: ScatterDimensions, combine: Combine | None) -> Tensor:
    body = region(x.build, [x.type.with_shape(())] * 2, lambda old, new: [combine(old, new) if combine else new])
    return x.emit("stablehlo.scatter", [x], at, [updates], numbers=numbers, body=body)


def scatter(
    x: Tensor,
    indices: Sequence[Tensor],
    axes: Sequence[int],
    updates: Operand,
    at: int = 0,
    *,
    combine: Combine | None = None,
) -> Tensor:
    """A copy of `x` with `updates` in the places that `gather` would read. Without `combine`, the last one stays."""
    axes, (joined, shape) = axes_of(axes, x.ndim), _joined(indices)
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    updates = broadcast_to(as_tensors(x, updates)[1], [*kept[:at], *shape, *kept[at:]])
    numbers = ScatterDimensions(_places(x, axes, len(shape), at), tuple(sorted(axes)), (), (), tuple(axes), len(shape))
    return _scatter(x, joined, updates, numbers, combine)


def scatter_along_axis(
    x: Tensor, indices: Tensor, updates: Operand, axis: int, *, combine: Combine | None = None
) -> Tensor:
    """A copy of `x` with `updates` in the places that `take_along_axis` would read."""
    part, others = _under(x, indices, axis := axis_of(axis, x.ndim))
    numbers = ScatterDimensions((), (axis,), others, others, (axis,), x.ndim)
    changed = _scatter(part, indices, broadcast_to(as_tensors(x, updates)[1], indices.shape), numbers, combine)
    return changed if part is x else x.put_box([0] * x.ndim, changed)
