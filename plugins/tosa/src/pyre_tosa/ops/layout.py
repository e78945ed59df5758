"""Ops that move elements and do not change them."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from pyre.ir import I32, Array, Attr, I32Array, Operand, Operands, Pure, Shape, Value
from pyre.ir.sizes import agree, fits
from pyre_tosa.ops.base import TensorOp, divided, known, show, tosa
from pyre_tosa.ops.reduction import AlongAxis
from pyre_tosa.ops.types import INTEGER, Single, Sizes, Tensor


class Layout(TensorOp):
    """An op that rearranges one tensor."""

    input = Operand(Tensor())
    alike: ClassVar[tuple[str, ...]] = ("input result",)

    @property
    def idle(self) -> bool:
        """Whether a result with the type of the input is the input."""
        return True

    def fold(self, *operands: Array | None) -> Value | None:
        return self.input if self.input.type is self.result.type and self.idle else None

    def check_length(self, what: str, sizes: Shape, rank: int, per_axis: int = 1) -> None:
        if len(sizes) != per_axis * rank:
            raise self.error(f"needs {per_axis * rank} entries in '{what}' for rank {rank}, not {len(sizes)}")

    def check_least(self, what: str, sizes: Shape, least: int) -> None:
        if not all(fits(least, size) for size in sizes):
            raise self.error(f"needs each entry of '{what}' to be at least {least}, but has {list(sizes)}")


@tosa.op("identity", Pure)
class Identity(Layout):
    """Its input."""

    def shape(self, *operands: Shape) -> Shape:
        return operands[0]

    def evaluate(self, x: Array) -> Array:
        return x


@tosa.op("concat", Pure)
class Concat(TensorOp):
    """Join tensors along an axis."""

    inputs = Operands(Tensor())
    axis = Attr(I32)
    alike = ("inputs result",)

    def verify(self) -> None:
        if not self.inputs:
            raise self.error("needs at least one input")
        if self.axis < 0:
            raise self.error(f"has the negative axis {self.axis}")
        super().verify()

    def implied_rank(self) -> int | None:
        return next((type.rank for type in self.operand_types if type.ranked), None)

    def shape(self, *operands: Shape) -> Shape:
        self.agree("rank", *map(len, operands))
        self.check_axis(self.axis, len(operands[0]))
        return tuple(
            self.agree(f"dimension {axis}", *sizes) if axis != self.axis else None if None in sizes else sum(sizes)
            for axis, sizes in enumerate(zip(*operands))
        )

    def evaluate(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, self.axis)


@tosa.op("pad", Pure)
class Pad(Layout):
    """Put a value around a tensor. `padding` has the amounts before and after each axis in turn."""

    padding = Operand(Sizes())
    pad_const = Operand(Single())
    alike = ("input pad_const result",)

    @property
    def idle(self) -> bool:
        return set(known(self.padding) or ()) <= {0}

    def implied_rank(self) -> int:
        return self.padding.type.count // 2

    def shape(self, *operands: Shape) -> Shape:
        x, padding, _ = operands
        self.check_length("padding", padding, len(x), per_axis=2)
        self.check_least("padding", padding, 0)
        return tuple(None if None in parts else sum(parts) for parts in zip(x, padding[::2], padding[1::2]))  # type: ignore[arg-type]

    def evaluate(self, x: Array, padding: Array, value: Array) -> Array:
        result = np.full(x.shape + padding[::2] + padding[1::2], value[0], x.dtype)
        result[tuple(slice(before, before + size) for before, size in zip(padding[::2], x.shape))] = x
        return result


@tosa.op("reshape", Pure)
class Reshape(Layout):
    """The same elements in another shape. As in MLIR, one size may be -1, for whatever remains."""

    sizes = Operand(Sizes())

    @property
    def idle(self) -> bool:
        return self.input.type.ranked and self.input.type.shape.count(None) < 2

    def implied_rank(self) -> int:
        return 1  # any rank would do: only the number of elements matters

    def shape(self, *operands: Shape) -> Shape:
        x, sizes = operands
        if sizes.count(-1) > 1 or not all(size == -1 or fits(1, size) for size in sizes):
            raise self.error(f"needs sizes of at least 1, and at most one -1, but has {list(sizes)}")
        if None in x or None in sizes:
            return tuple(None if size == -1 else size for size in sizes)
        count, given = math.prod(filter(None, x)), math.prod(size for size in sizes if size and size != -1)
        rest = divided(count, given) if -1 in sizes else 1
        if not agree(count, rest * given):
            raise self.error(f"cannot arrange the {count} elements of {show(x)} as {list(sizes)}", self.input)
        return tuple(rest if size == -1 else size for size in sizes)

    def evaluate(self, x: Array, sizes: Array) -> Array:
        return x.reshape(sizes)


@tosa.op("reverse", Pure)
class Reverse(AlongAxis):
    """Flip an axis."""

    input = Operand(Tensor())
    alike = ("input result",)

    def shape(self, *operands: Shape) -> Shape:
        self.check_axis(self.axis, len(operands[0]))
        return operands[0]

    def evaluate(self, x: Array) -> Array:
        return np.flip(x, self.axis)


@tosa.op("slice", Pure)
class Slice(Layout):
    """A box of elements. As in MLIR, a size of -1 reaches to the end of its axis."""

    start = Operand(Sizes())
    size = Operand(Sizes())

    @property
    def idle(self) -> bool:
        x, starts, sizes = (known(value) or () for value in self.operands)
        return set(starts) <= {0} and all(size in (-1, whole or -1) for size, whole in zip(sizes, x)) and bool(x)

    def implied_rank(self) -> int:
        return self.start.type.count

    def shape(self, *operands: Shape) -> Shape:
        x, starts, sizes = operands
        self.check_length("start", starts, len(x))
        self.check_length("size", sizes, len(x))
        self.check_least("start", starts, 0)
        if not all(size == -1 or fits(1, size) for size in sizes):
            raise self.error(f"needs each entry of 'size' to be at least 1, but has {list(sizes)}")
        found = []
        for axis, (whole, start, size) in enumerate(zip(x, starts, sizes)):
            rest = None if whole is None or start is None else whole - start
            if not fits(1 if size in (None, -1) else size, rest):
                raise self.error(f"takes {size} from {start} on in dimension {axis}, which has only {whole}")
            found.append(rest if size == -1 else size)
        return tuple(found)

    def evaluate(self, x: Array, starts: Array, sizes: Array) -> Array:
        return x[tuple(slice(start, None if size == -1 else start + size) for start, size in zip(starts, sizes))]


@tosa.op("tile", Pure)
class Tile(Layout):
    """Repeat a tensor along each axis."""

    multiples = Operand(Sizes())

    @property
    def idle(self) -> bool:
        return set(known(self.multiples) or ()) <= {1}

    def implied_rank(self) -> int:
        return self.multiples.type.count

    def shape(self, *operands: Shape) -> Shape:
        x, multiples = operands
        self.check_length("multiples", multiples, len(x))
        self.check_least("multiples", multiples, 1)
        return tuple(None if size is None or times is None else size * times for size, times in zip(x, multiples))

    def evaluate(self, x: Array, multiples: Array) -> Array:
        if all(1 in pair for pair in zip(x.shape, multiples)):  # a view, so that folding stores nothing more
            return np.broadcast_to(x, [size * times for size, times in zip(x.shape, multiples)])
        return np.tile(x, multiples)


@tosa.op("transpose", Pure)
class Transpose(Layout):
    """Reorder the axes: axis `i` of the result is axis `perms[i]` of the input."""

    perms = Attr(I32Array)

    @property
    def idle(self) -> bool:
        return list(self.perms) == sorted(self.perms)

    def implied_rank(self) -> int:
        return len(self.perms)

    def shape(self, *operands: Shape) -> Shape:
        (x,) = operands
        if sorted(self.perms) != list(range(len(x))):
            raise self.error(f"needs 'perms' to order the {len(x)} axes of its input, but has {list(self.perms)}")
        return tuple(x[axis] for axis in self.perms)

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.perms)


@tosa.op("gather", Pure)
class Gather(TensorOp):
    """For each batch of [N, K, C], the rows that [N, W] names. An index out of range is clamped."""

    values = Operand(Tensor(rank=3))
    indices = Operand(Tensor(INTEGER, 2))
    alike = ("values result",)

    def shape(self, *operands: Shape) -> Shape:
        values, indices = operands
        return self.agree("the batch size", values[0], indices[0]), indices[1], values[2]

    def evaluate(self, values: Array, indices: Array) -> Array:
        return values[_rows(values, indices)]


@tosa.op("scatter", Pure)
class Scatter(TensorOp):
    """[N, K, C] with the rows that [N, W] names replaced by those of [N, W, C]. The last write to a row wins."""

    values = Operand(Tensor(rank=3))
    indices = Operand(Tensor(INTEGER, 2))
    input = Operand(Tensor(rank=3))
    alike = ("values input result",)

    def shape(self, *operands: Shape) -> Shape:
        values, indices, x = operands
        written = self.agree("the number of rows to write", indices[1], x[1])
        if written is not None and values[1] is not None and not fits(written, values[1]):
            raise self.error(f"writes {written} rows to a tensor that has {values[1]}, and none may be written twice")
        batch = self.agree("the batch size", values[0], indices[0], x[0])
        return batch, values[1], self.agree("the channels", values[2], x[2])

    def evaluate(self, values: Array, indices: Array, x: Array) -> Array:
        result = values.copy()
        result[_rows(values, indices)] = x
        return result


def _rows(values: Array, indices: Array) -> tuple[Array, Array]:
    return np.arange(len(values))[:, None], np.clip(indices.astype(np.int64), 0, values.shape[1] - 1)
