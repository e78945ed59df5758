"""Tensors that read like numpy's, and whose every step adds TOSA ops, or is computed at once on constants."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import Array, Builder, Constant, Region, TensorType, Type, Value, i1, i8, i32, index, tensor, verify
from pyre.ir.sizes import is_symbolic, quotient
from pyre.passes import fold
from pyre_tflite.model import UINT8, Numbers, Quantization


class Emitter:
    """Adds ops to one function. `build` is in the region that is being made."""

    def __init__(self, build: Builder) -> None:
        self.build = build

    def constant(self, numbers: Any, element: Type) -> Tensor:
        """Integers wrap."""
        array = np.asarray(numbers).astype(element.dtype, copy=False)
        type = tensor(array.shape, element)
        return Tensor(self, self.build("tosa.const", values=Constant(array, type), type=type))

    def single(self, number: float, element: Type) -> Tensor:
        return self.constant([number], element)

    def sizes(self, sizes: Iterable[int]) -> Value:
        array = np.array([-1 if is_symbolic(size) else size for size in sizes], np.int64)
        return self.build("tosa.const_shape", values=Constant(array, tensor(array.shape, index)))

    def emit(self, name: str, *operands: Tensor | Value | list[Tensor], element: Type, **fields: Any) -> Tensor:
        groups: list[Any] = [[x.value for x in g] if isinstance(g, list) else getattr(g, "value", g) for g in operands]
        type = TensorType(None, element) if name.startswith("tosa.") else groups[0].type
        verify(op := self.build.op(name, *groups, type=type, **fields))
        inferred = op.infer(*op.operand_types)
        assert inferred is not None
        op.result.type = inferred if isinstance(inferred, Type) else inferred[0]
        return Tensor(self, (fold(op, self.build) or op.results)[0])

    def region(self, like: Sequence[Tensor], body: Callable[..., Sequence[Tensor]]) -> Region:
        """`body` may use any tensor from outside."""

        def inside(build: Builder, *arguments: Value) -> list[Value]:
            outer, self.build = self.build, build
            try:
                return [x.value for x in body(*(Tensor(self, argument) for argument in arguments))]
            finally:
                self.build = outer

        return self.build.region([x.value.type for x in like], inside, "tosa.yield")

    def while_loop(
        self, condition: Callable[..., Tensor], body: Callable[..., Sequence[Tensor]], *state: Tensor
    ) -> list[Tensor]:
        regions = {"cond": self.region(state, lambda *now: [condition(*now)]), "body": self.region(state, body)}
        op = self.build.op("tosa.while_loop", [x.value for x in state], types=[x.value.type for x in state], **regions)
        return [Tensor(self, result) for result in op.results]

    def cond(self, condition: Tensor, *branches: Callable[[], Sequence[Tensor]]) -> list[Tensor]:
        then, otherwise = (self.region([], branch) for branch in branches)
        types = [value.type for value in then.yielded]
        op = self.build.op("tosa.cond_if", condition.value, [], types=types, then=then, otherwise=otherwise)
        return [Tensor(self, result) for result in op.results]


def _binary(name: str, *, swapped: bool = False, element: Type | None = None) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        a, b = aligned(self, self.like(other))
        return (b.apply(name, a, element=element)) if swapped else a.apply(name, b, element=element)

    return method


@dataclass(frozen=True, eq=False)
class Tensor(Numbers):
    """Only a tensor of the model has a `quantization`: what is computed from one is plain numbers."""

    emitter: Emitter
    value: Value
    quantization: Quantization | None = None

    __array_ufunc__ = None  # so that `array * tensor` comes here

    @property
    def element(self) -> Type:
        return self.value.type.element

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.type.sizes

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def known(self) -> Array | None:
        return self.value.constant

    def integers(self, what: str, count: int | None = None) -> list[int]:
        """Its elements, which must be constant."""
        if self.known is None or not self.element.is_integer:
            raise Error(f"it needs constant integers for its {what}")
        if count not in (None, self.size):
            raise Error(f"it has {self.size} numbers for its {what}, and needs {count}")
        return self.known.reshape(-1).tolist()

    def axis(self, axis: int, more: int = 0) -> int:
        """The dimension that an axis names, once the tensor has `more` of them."""
        if not -(rank := self.ndim + more) <= axis < rank:
            raise Error(f"it has the axis {axis}, which is not one of {rank}")
        return axis % rank

    def ranked(self, *ranks: int) -> tuple[int, ...]:
        """Its shape, which must have one of these ranks."""
        if self.ndim not in ranks:
            raise Error(f"it needs a tensor of rank {' or '.join(map(str, ranks))}, not {self.value.type}")
        return self.shape

    def like(self, other: Any) -> Tensor:
        return other if isinstance(other, Tensor) else self.emitter.constant(other, self.element)

    def apply(self, name: str, *others: Tensor | Value, element: Type | None = None, **fields: Any) -> Tensor:
        """An op on this tensor and others. One without a dialect is TOSA's."""
        name = name if "." in name else f"tosa.{name}"
        return self.emitter.emit(name, self, *others, element=element or self.element, **fields)

    def exactly(self, name: str, other: Any) -> Tensor:
        """An op of arith, for a result that TOSA's ops could only come near."""
        a, b, always = self, self.like(other), self.emitter.constant(True, i1)
        if a.shape != b.shape:
            a, b = where(always, a, b), where(always, b, a)
        return a.apply(name, b)

    __add__ = __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swapped=True)
    __lshift__, __rlshift__ = _binary("logical_left_shift"), _binary("logical_left_shift", swapped=True)
    __gt__, __lt__ = _binary("greater", element=i1), _binary("greater", swapped=True, element=i1)
    __ge__, __le__ = _binary("greater_equal", element=i1), _binary("greater_equal", swapped=True, element=i1)
    equals, maximum, minimum, power = (
        _binary("equal", element=i1),
        _binary("maximum"),
        _binary("minimum"),
        _binary("pow"),
    )
    shifted_as_bits = _binary("logical_right_shift")

    def _bits(self, name: str, other: Any) -> Tensor:
        return _binary(f"{'logical' if self.element.is_bool else 'bitwise'}_{name}")(self, other)

    def __and__(self, other: Any) -> Tensor:
        return self._bits("and", other)

    def __or__(self, other: Any) -> Tensor:
        return self._bits("or", other)

    def __xor__(self, other: Any) -> Tensor:
        return self._bits("xor", other)

    def __invert__(self) -> Tensor:
        return self.apply("logical_not" if self.element.is_bool else "bitwise_not")

    def __neg__(self) -> Tensor:
        return self * -1 if self.element.is_float else 0 - self

    def __abs__(self) -> Tensor:
        return self.apply("abs")

    def __mul__(self, other: Any) -> Tensor:
        return self.times(other, 0)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Tensor:
        """Integers round toward zero."""
        return self.exactly("arith.divf", other) if self.element.is_float else _binary("intdiv")(self, other)

    def __rshift__(self, bits: Any) -> Tensor:
        return self.shifted(bits, round=False)

    def times(self, other: Any, shift: int) -> Tensor:
        """The product of two i32 over `2**shift`, with halves rounded up."""
        a, b = aligned(self, self.like(other))
        return a.apply("mul", b, self.emitter.single(shift, i8))

    def shifted(self, bits: Any, *, round: bool = True) -> Tensor:
        """Over `2**bits`, with halves rounded up."""
        a, b = aligned(self, self.like(bits))
        return a.apply("arithmetic_right_shift", b, round=round)

    def clip(self, low: float, high: float) -> Tensor:
        return self.apply("clamp", min_val=Constant(low, self.element), max_val=Constant(high, self.element))

    def astype(self, element: Type) -> Tensor:
        """Integers wrap, and floats round to the nearest integer."""
        return self.apply("cast", element=element)

    def to_outside(self) -> Value:
        """As the file declares it, for a caller or a custom operator: uint8 is held as int8 only inside."""
        return ((self.astype(i32) + 128).astype(UINT8) if self.offset else self).value

    def from_outside(self, own: Numbers) -> Tensor:
        return (self.astype(i32) - 128).astype(i8) if own.offset else self

    def reduce(self, kind: str, axes: Iterable[int]) -> Tensor:
        """The axes stay, with the size 1."""
        x = self
        for axis in axes:
            x = x.apply(f"reduce_{kind}", axis=self.axis(axis))
        return x

    def reshape(self, *shape: int) -> Tensor:
        """One size may be -1."""
        given = math.prod(size for size in shape if size != -1)
        rest = quotient(self.size, given) if -1 in shape and given != 0 else 1
        if rest is None or rest * given != self.size or shape.count(-1) > 1:
            raise Error(f"it cannot arrange {self.value.type} as {list(shape)}")
        if shape == self.shape:
            return Tensor(self.emitter, self.value)
        return self.apply("reshape", self.emitter.sizes(rest if size == -1 else size for size in shape))

    def unsqueeze(self, axis: int) -> Tensor:
        axis = self.axis(axis, 1)
        return self.reshape(*self.shape[:axis], 1, *self.shape[axis:])

    def squeeze(self, axes: Iterable[int]) -> Tensor:
        gone = {self.axis(axis) for axis in axes}
        return self.reshape(*(size for axis, size in enumerate(self.shape) if axis not in gone))

    def transpose(self, *axes: int) -> Tensor:
        return self.apply("transpose", perms=[self.axis(axis) for axis in axes])

    def swapaxes(self, a: int, b: int) -> Tensor:
        a, b = self.axis(a), self.axis(b)
        return self.transpose(*({a: b, b: a}.get(axis, axis) for axis in range(self.ndim)))

    def flip(self, axis: int) -> Tensor:
        return self.apply("reverse", axis=self.axis(axis))

    def part(self, axis: int, start: int, size: int) -> Tensor:
        axis = self.axis(axis)
        if start < 0 or size < 1:
            raise Error(f"it takes {size} elements from {start} on, but a tensor cannot be empty or start below 0")
        starts, sizes = [0] * self.ndim, list(self.shape)
        starts[axis], sizes[axis] = start, size
        return self.apply("slice", self.emitter.sizes(starts), self.emitter.sizes(sizes))

    def pad(self, widths: Sequence[int], value: Tensor | float = 0) -> Tensor:
        """`widths` has the amounts before and after each axis in turn."""
        return self.apply("pad", self.emitter.sizes(widths), self.like(value).reshape(1))

    def pad_axis(self, axis: int, before: int, after: int, value: float = 0) -> Tensor:
        return self.pad([n for i in range(self.ndim) for n in ((before, after) if i == axis else (0, 0))], value)

    def tile(self, multiples: Sequence[int]) -> Tensor:
        if is_symbolic(*multiples):
            raise Error("it needs to know how often to repeat a tensor")
        return self.apply("tile", self.emitter.sizes(multiples))

    def broadcast_to(self, shape: Sequence[int]) -> Tensor:
        x = self.reshape(*[1] * (len(shape) - self.ndim), *self.shape)
        if x.ndim != len(shape) or any(own not in (1, size) for own, size in zip(x.shape, shape)):
            raise Error(f"it cannot broadcast {self.value.type} to {list(shape)}")
        return x.tile([1 if own == size else size for own, size in zip(x.shape, shape)])

    def take(self, indices: Tensor | Array, axis: int = 0, batch: int = 0) -> Tensor:
        """As in numpy, but the first `batch` axes of both go together, and an index out of range is clamped."""
        at = indices if isinstance(indices, Tensor) else self.emitter.constant(indices, i32)
        axis = self.axis(axis)
        if not 0 <= batch <= axis or at.shape[:batch] != self.shape[:batch]:
            raise Error(f"it cannot pair the first {batch} axes of {self.value.type} and {at.value.type}")
        count, others = math.prod(self.shape[:batch]), [i for i in range(batch, self.ndim) if i != axis]
        rows = self.transpose(*range(batch), axis, *others).reshape(count, self.shape[axis], -1)
        found = rows.apply("gather", at.reshape(count, -1)).reshape(*at.shape, *(self.shape[i] for i in others))
        end = at.ndim + axis - batch
        return found.transpose(*range(batch), *range(at.ndim, end), *range(batch, at.ndim), *range(end, found.ndim))


def aligned(*tensors: Tensor) -> list[Tensor]:
    """With one rank, as TOSA broadcasts."""
    rank = max(x.ndim for x in tensors)
    return [x.reshape(*[1] * (rank - x.ndim), *x.shape) for x in tensors]


def where(condition: Tensor, a: Any, b: Any) -> Tensor:
    model = a if isinstance(a, Tensor) else b
    condition, a, b = aligned(condition, model.like(a), model.like(b))
    return condition.apply("select", a, b, element=model.element)


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    first = parts[0]
    return first.emitter.emit("tosa.concat", list(parts), element=first.element, axis=first.axis(axis))
