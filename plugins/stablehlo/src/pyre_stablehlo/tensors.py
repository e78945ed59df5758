"""Array programs written as with numpy, each step of which emits StableHLO. Decompositions are made of these."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyre.diagnostics import Error
from pyre.ir import Block, Builder, Constant, Region, Shape, Size, Type, Value, f32, i1, i32, i64, tensor, type_of
from pyre.ir.sizes import at_most, ceiling, is_symbolic, largest, natural, smallest
from pyre.ir.sizes import broadcast as broadcast_sizes
from pyre_stablehlo.ops.base import RETURN
from pyre_stablehlo.ops.constraints import category
from pyre_stablehlo.ops.dot import DotDimensions
from pyre_stablehlo.ops.indexing import GatherDimensions
from pyre_std import numerics
from pyre_std.dialects.size import SizeValue

Operand = Any  # a Tensor, or a number or an array that takes the element type of the tensor beside it


def _binary(name: str, *, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    return lambda a, b: elementwise(f"stablehlo.{name}", *((b, a) if reflected else (a, b)))


def _comparison(direction: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda a, b: elementwise("stablehlo.compare", a, b, direction=direction)


def _unary(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: x.emit(name, x)


class Tensor:
    """A value with numpy's operators and broadcasting. Sizes may be symbolic; only elementwise work may have a `?`."""

    __array_ufunc__ = None  # so that `array * tensor` comes here

    def __init__(self, build: Builder, value: Value) -> None:
        self.build, self.value = build, value

    __add__, __radd__ = _binary("add"), _binary("add", reflected=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", reflected=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", reflected=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", reflected=True)
    __mod__, __pow__ = _binary("remainder"), _binary("power")
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__ = _binary("shift_left")
    __lt__, __le__, __gt__, __ge__ = _comparison("LT"), _comparison("LE"), _comparison("GT"), _comparison("GE")
    __neg__, __invert__, __abs__ = _unary("stablehlo.negate"), _unary("stablehlo.not"), _unary("stablehlo.abs")

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return _comparison("EQ")(self, other)

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return _comparison("NE")(self, other)

    def __rshift__(self, other: Operand) -> Tensor:
        return _binary("shift_right_logical" if self.type.is_unsigned else "shift_right_arithmetic")(self, other)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value until the program runs; use `where`")

    def __matmul__(self, other: Tensor) -> Tensor:
        """The products of two stacks of matrices."""
        batch = tuple(range(self.ndim - 2))
        return dot(self, other, DotDimensions(batch, batch, (self.ndim - 1,), (self.ndim - 2,)))

    def emit(self, name: str, *operands: Tensor | Sequence[Tensor], **fields: Any) -> Tensor:
        """The first result of a new op."""
        return self.emit_all(name, *operands, **fields)[0]

    def emit_all(self, name: str, *operands: Tensor | Sequence[Tensor], **fields: Any) -> list[Tensor]:
        groups = [group.value if isinstance(group, Tensor) else values(group) for group in operands]
        return wrap(self.build, self.build.op(name, *groups, **fields).results)

    @property
    def type(self) -> Type:
        return self.value.type

    @property
    def element(self) -> Type:
        return self.type.element

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.sizes

    @property
    def ndim(self) -> int:
        return self.type.rank

    @property
    def real(self) -> Tensor:
        return self.emit("stablehlo.real", self) if self.type.is_complex else self

    @property
    def imag(self) -> Tensor:
        return self.emit("stablehlo.imag", self) if self.type.is_complex else full_like(self, 0)

    def conj(self) -> Tensor:
        return make_complex(self.real, -self.imag) if self.type.is_complex else self

    def astype(self, element: Any) -> Tensor:
        element = _element(element)
        if element is self.element:
            return self
        return self.emit("stablehlo.convert", self, type=self.type.with_element(element))

    def widened(self) -> Tensor:
        """Narrow floats as f32."""
        return self.astype(f32) if self.type.is_float and self.type.bits < 32 else self

    def view(self, element: Type) -> Tensor:
        """The same bits as another type of the same width."""
        return self.emit("stablehlo.bitcast_convert", self, type=self.type.with_element(_element(element)))

    def reshape(self, shape: Iterable[int]) -> Tensor:
        type = self.type.with_shape(shape)
        return self if type is self.type else self.emit("stablehlo.reshape", self, type=type)

    def transpose(self, *axes: int) -> Tensor:
        return self if list(axes) == sorted(axes) else self.emit("stablehlo.transpose", self, permutation=axes)

    def moveaxis(self, source: int, destination: int) -> Tensor:
        axes = list(range(self.ndim))
        axes.insert(destination % self.ndim, axes.pop(source))
        return self.transpose(*axes)

    @property
    def transposed(self) -> Tensor:
        """Each matrix of a stack, transposed."""
        return self.moveaxis(-1, -2)

    @property
    def adjoint(self) -> Tensor:
        return self.transposed.conj()

    def sum(self, *axes: int) -> Tensor:
        return self.reduce("add", 0, axes)

    def max(self, *axes: int) -> Tensor:
        """The greatest of numbers that are not negative."""
        return self.reduce("maximum", 0, axes)

    def any(self, *axes: int) -> Tensor:
        return self.reduce("or", False, axes)

    def reduce(self, name: str, init: Any, axes: Sequence[int]) -> Tensor:
        """Combine the elements along some dimensions with the binary op `name`."""
        start = constant(self.build, init, self.element)
        body = region(self.build, [start.type] * 2, lambda a, b: [_binary(name)(a, b)])
        dimensions = sorted(axis % self.ndim for axis in axes)
        return self.emit("stablehlo.reduce", [self], [start], dimensions=dimensions, body=body)

    def __getitem__(self, index: Any) -> Tensor:
        """Basic indexing, with positive steps. An index that is a tensor of rank 0 clamps into range."""
        spans, shape = self._box(index)
        box, sizes = self, [span.count for span in spans]
        if any(isinstance(span.start, Tensor) for span in spans):
            box = self.emit("stablehlo.dynamic_slice", self, self._corner(spans), sizes=sizes)
        elif tuple(sizes) != self.shape:
            starts, limit, strides = zip(*spans)
            box = self.emit("stablehlo.slice", self, start=starts, limit=limit, strides=strides)
        return box.reshape(shape)

    def put(self, index: Any, update: Tensor) -> Tensor:
        """A copy with `update` at `index`, which `numpy.s_` can spell."""
        spans, shape = self._box(index)
        box = broadcast_to(update, shape).reshape(span.count for span in spans)
        return self.emit("stablehlo.dynamic_update_slice", self, box, self._corner(spans))

    def _box(self, index: Any) -> tuple[list[_Span], list[Size]]:
        """What a box spans in each dimension, and the shape that indexing gives it."""
        items = list(index) if isinstance(index, tuple) else [index]
        gap = next((i for i, item in enumerate(items) if item is ...), len(items))
        named = sum(item is not None and item is not ... for item in items)
        items[gap : gap + 1] = [slice(None)] * (self.ndim - named)
        spans, shape, sizes = [], [], iter(self.shape)
        for item in items:
            if item is None:
                shape.append(1)
                continue
            spans.append(_span(item, next(sizes)))
            shape += [spans[-1].count] if isinstance(item, slice) else []
        return spans, shape

    def _corner(self, spans: Sequence[_Span]) -> list[Tensor]:
        return [at.astype(i32) if isinstance(at, Tensor) else constant(self.build, at, i32) for at, _, _ in spans]


class _Span(NamedTuple):
    start: Any
    stop: Any
    step: int = 1

    @property
    def count(self) -> Size:  # type: ignore[override]
        return 1 if isinstance(self.start, Tensor) else ceiling(self.stop - self.start, self.step)


def _span(item: Any, size: Size) -> _Span:
    def position(at: Size) -> Size:
        return at + size * (1 - natural(at))

    if isinstance(item, Tensor):
        return _Span(item, None)
    if not isinstance(item, slice):
        return _Span(position(item), position(item) + 1)
    start = 0 if item.start is None else smallest(largest(position(item.start), 0), size)
    stop = size if item.stop is None else smallest(largest(position(item.stop), start), size)
    return _Span(start, stop, item.step or 1)


def _element(element: Any) -> Type:
    type = element if isinstance(element, Type) else type_of(np.dtype(element))
    if category(type) is None:
        raise Error(f"needs elements of type {type} to be compiled, and StableHLO has none")
    return type


def wrap(build: Builder, values: Iterable[Value]) -> list[Tensor]:
    return [Tensor(build, value) for value in values]


def values(tensors: Iterable[Tensor]) -> list[Value]:
    return [x.value for x in tensors]


# New tensors


def constant(build: Builder, value: Any, element: Type, shape: Iterable[int] | None = None) -> Tensor:
    """A number or an array, repeated to `shape`. Both the number and the shape may be symbolic."""
    shape = None if shape is None else tuple(shape)
    if is_symbolic(value):
        number = Tensor(build, build(SizeValue, values=[value], type=tensor((), i64))).astype(element)
        return broadcast_to(number, shape or ())
    if shape and is_symbolic(*shape):
        return broadcast_to(constant(build, value, element), shape)
    array = numerics.convert(value, element)
    data = Constant(array, tensor(np.shape(array) if shape is None else shape, element))
    return Tensor(build, build("stablehlo.constant", value=data))


def full_like(model: Tensor, value: Any) -> Tensor:
    if model.type.sized:
        return constant(model.build, value, model.element, model.shape)
    return broadcast(constant(model.build, value, model.element), model)[0]


def arange(count: int, *, like: Tensor, dtype: Any = i32) -> Tensor:
    return like.emit("stablehlo.iota", dimension=0, type=tensor([count], _element(dtype)))


def concatenate(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    parts = [part for part in parts if part.shape[axis]] or parts[:1]
    return parts[0].emit("stablehlo.concatenate", parts, dimension=axis % parts[0].ndim) if parts[1:] else parts[0]


def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concatenate([part[(*[slice(None)] * axis, None)] for part in parts], axis)


def pad(x: Tensor, shape: Sequence[int]) -> Tensor:
    """`x` with zeros after its elements, up to `shape`."""
    none, high = [0] * x.ndim, [new - old for new, old in zip(shape, x.shape)]
    if not any(high):
        return x
    return x.emit("stablehlo.pad", x, constant(x.build, 0, x.element), low=none, high=high, interior=none)


def flip(x: Tensor, *axes: int) -> Tensor:
    return x.emit("stablehlo.reverse", x, dimensions=[axis % x.ndim for axis in axes])


def take_rows(a: Tensor, rows: Tensor) -> Tensor:
    """Of each matrix of a stack, the rows at its own positions."""
    numbers = GatherDimensions((2,), (1,), (0,), (0,), (1,), 2)
    return a.emit("stablehlo.gather", a, rows, numbers=numbers, sizes=(smallest(a.shape[0], 1), 1, a.shape[2]))


def dot(a: Tensor, b: Tensor, numbers: DotDimensions) -> Tensor:
    return a.emit("stablehlo.dot_general", a, b, numbers=numbers)


# Elementwise work


def broadcast_to(x: Tensor, shape: Sequence[int], axes: Sequence[int] | None = None) -> Tensor:
    """`x` repeated to `shape`, in which its own dimensions are `axes`, or else the last."""
    if axes is None and x.shape == tuple(shape):
        return x
    axes = range(len(shape) - x.ndim, len(shape)) if axes is None else axes
    return x.emit("stablehlo.broadcast_in_dim", x, dimensions=axes, type=x.type.with_shape(shape))


def broadcast(*tensors: Tensor, axes: Sequence[Sequence[int]] | None = None) -> list[Tensor]:
    """The tensors with one shape. `axes` has each one's dimensions in it; without it they are the last."""
    if axes is None and len({x.type.shape for x in tensors}) == 1:
        return list(tensors)
    rank = max(x.ndim for x in tensors)
    axes = axes or [range(rank - x.ndim, rank) for x in tensors]
    sources = [[(x, list(own).index(axis)) for x, own in zip(tensors, axes) if axis in own] for axis in range(rank)]
    shape = tuple(broadcast_size(x.type.shape[axis] for x, axis in along) for along in sources)
    if all(x.type.sized for x in tensors):
        sizes = tensor(shape, i1).sizes
        return [x if x.shape == sizes else broadcast_to(x, sizes, own) for x, own in zip(tensors, axes)]
    extents = stack([_dynamic_size(along) for along in sources])
    return [
        x.emit("stablehlo.dynamic_broadcast_in_dim", x, extents, dimensions=own, type=x.type.with_shape(shape))
        for x, own in zip(tensors, axes)
    ]


def broadcast_size(sizes: Iterable[int | None]) -> int | None:
    """The size that these broadcast to, if they do."""
    others: Shape = tuple(size for size in sizes if size != 1)
    known = [size for size in others if size is not None]
    size = broadcast_sizes(*known)
    return None if None in others and (not known or is_symbolic(size)) else size


def _dynamic_size(sources: Sequence[tuple[Tensor, int]]) -> Tensor:
    size, *others = (x.emit("stablehlo.get_dimension_size", x, dimension=axis) for x, axis in sources)
    for other in others:
        size = where(size == 1, other, size)
    return size


def _tensors(operands: Sequence[Operand], fallback: Tensor | None = None) -> list[Tensor]:
    """The operands as tensors. Numbers become constants, with the type of the first that is a tensor."""
    model = next((x for x in operands if isinstance(x, Tensor)), fallback)
    assert model is not None
    return [
        x if isinstance(x, Tensor) else constant(model.build, x, model.element) if np.ndim(x) else full_like(model, x)
        for x in operands
    ]


def elementwise(name: str, *operands: Operand, **fields: Any) -> Tensor:
    tensors = broadcast(*_tensors(operands))
    return tensors[0].emit(name, *tensors, **fields)


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    """One of `a` and `b` must be a tensor."""
    return condition.emit("stablehlo.select", *broadcast(condition, *_tensors([a, b])))


def polynomial(x: Tensor, coefficients: Sequence[Operand]) -> Tensor:
    """The coefficients start with the constant one."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = x * total + coefficient
    return total


def copysign(size: Operand, sign: Tensor) -> Tensor:
    return elementwise("math.copysign", size, sign)


def isinf(x: Tensor) -> Tensor:
    return abs(x) == math.inf


maximum, minimum, atan2, make_complex = map(_binary, ("maximum", "minimum", "atan2", "complex"))
sqrt, rsqrt, exp, log, log1p, sin, cos, tan, rint = (
    _unary(f"stablehlo.{name}")
    for name in ["sqrt", "rsqrt", "exponential", "log", "log_plus_one", "sine", "cosine", "tan", "round_nearest_even"]
)


# Regions


def region(build: Builder, types: Iterable[Type], body: Callable[..., Iterable[Tensor]]) -> Region:
    """The region that `body` writes. Meanwhile all tensors of `build`, outer ones too, emit into it."""
    block, outer = Block(types), (build.block, build.anchor)
    made = Region(block)
    build.block, build.anchor = block, None
    try:
        build.op(RETURN, values(body(*wrap(build, block.arguments))))
    finally:
        build.block, build.anchor = outer
    return made


def while_loop(condition: Callable[..., Tensor], body: Callable[..., Iterable[Tensor]], *state: Tensor) -> list[Tensor]:
    build, types = state[0].build, [x.type for x in state]
    regions = region(build, types, lambda *now: [condition(*now)]), region(build, types, body)
    return state[0].emit_all("stablehlo.while", state, cond=regions[0], body=regions[1], types=types)


def repeat(count: int, body: Callable[..., Iterable[Tensor]], *state: Tensor) -> list[Tensor]:
    """The state after `body(k, *state)` has replaced it for each k below `count`."""
    if at_most(count, 0):
        return list(state)
    start = constant(state[0].build, 0, i32)
    return while_loop(lambda k, *_: k < count, lambda k, *now: [k + 1, *body(k, *now)], start, *state)[1:]


def argsort(rows: Tensor, *, descending: bool) -> list[Tensor]:
    """Each row in a stable order, and the positions that its elements came from."""
    operands = [rows, broadcast_to(arange(rows.shape[-1], like=rows), rows.shape)]
    types = [x.type.with_shape(()) for x in operands for _ in range(2)]
    comparator = region(rows.build, types, lambda a, b, *_: [a > b if descending else a < b])
    return rows.emit_all("stablehlo.sort", operands, dimension=rows.ndim - 1, is_stable=True, comparator=comparator)
