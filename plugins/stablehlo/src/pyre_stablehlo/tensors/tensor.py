"""`Tensor`, and what its operators are made of: constants, broadcasting and regions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import (
    Array,
    Block,
    Builder,
    Constant,
    Region,
    Size,
    Type,
    Value,
    f32,
    i32,
    i64,
    tensor,
)
from pyre.ir.sizes import is_symbolic, zero
from pyre_stablehlo.ops.base import RETURN
from pyre_stablehlo.tensors.element_types import element_type, neutral
from pyre_stablehlo.tensors.float_sizes import truncated
from pyre_stablehlo.tensors.folding import FoldingBuilder, broadcast_size, has_equal_sizes, meeting
from pyre_stablehlo.tensors.spans import Axes, Span, axes_of, axis_of, completed, sizes_of, spelled_out
from pyre_std import numerics
from pyre_std.dialects.size import SizeValue, known_sizes

Operand = Any  # a Tensor, or a number, a size or an array that takes the element type of the tensor beside it
_FEW = 8  # numbers, as in a shape


def _binary(name: str, *, reflected: bool = False) -> Callable[[Operand, Operand], Tensor]:
    return lambda a, b: elementwise(name if "." in name else f"stablehlo.{name}", *((b, a) if reflected else (a, b)))


def _operator(name: str) -> tuple[Callable[[Tensor, Operand], Tensor], Callable[[Tensor, Operand], Tensor]]:
    return _binary(name), _binary(name, reflected=True)


def _comparison(direction: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda a, b: elementwise("stablehlo.compare", a, b, direction=direction)


def _unary(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: x.emit(name if "." in name else f"stablehlo.{name}", x)


class Tensor:
    """A value with numpy's operators and broadcasting. Sizes may be symbolic; only elementwise work may have a `?`."""

    __array_ufunc__ = None  # so that `array * tensor` comes here

    def __init__(self, build: Builder, value: Value) -> None:
        self.build, self.value = build, value

    def __repr__(self) -> str:
        return f"<Tensor of type {self.type}>"

    def emit(self, name: str, *operands: Tensor | Sequence[Tensor], **fields: Any) -> Tensor:
        """The first result of a new op."""
        return self.emit_all(name, *operands, **fields)[0]

    def emit_all(self, name: str, *operands: Tensor | Sequence[Tensor], **fields: Any) -> list[Tensor]:
        return emit(self.build, name, *operands, **fields)

    # What is known while compiling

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
    def shape(self) -> tuple[Size, ...]:
        return self.type.sizes

    @property
    def ndim(self) -> int:
        return self.type.rank

    @property
    def size(self) -> Size:
        return math.prod(self.shape)

    @property
    def known(self) -> Array | None:
        """Its elements, if they are constants or symbolic sizes."""
        return known_sizes(self.value)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value until the program runs; use `where` or `cond`")

    # Elementwise work

    __add__, __radd__ = _operator("add")
    __sub__, __rsub__ = _operator("subtract")
    __mul__, __rmul__ = _operator("multiply")
    __truediv__, __rtruediv__ = _operator("divide")
    __pow__, __rpow__ = _operator("power")
    __and__, __rand__ = _operator("and")
    __or__, __ror__ = _operator("or")
    __xor__, __rxor__ = _operator("xor")
    __lshift__, __rlshift__ = _operator("shift_left")
    __lt__, __le__, __gt__, __ge__ = _comparison("LT"), _comparison("LE"), _comparison("GT"), _comparison("GE")
    __neg__, __invert__ = _unary("negate"), _unary("not")

    maximum, minimum, fmod, atan2 = _binary("maximum"), _binary("minimum"), _binary("remainder"), _binary("atan2")
    copysign, nextafter = _binary("math.copysign"), _binary("chlo.next_after")
    floor, ceil, rint = _unary("floor"), _unary("ceil"), _unary("round_nearest_even")
    sqrt, rsqrt, cbrt, sigmoid = _unary("sqrt"), _unary("rsqrt"), _unary("cbrt"), _unary("logistic")
    exp, exp2, expm1 = _unary("exponential"), _unary("exp2"), _unary("exponential_minus_one")
    log, log2, log1p = _unary("log"), _unary("log2"), _unary("log_plus_one")
    sin, cos, tan, tanh = _unary("sine"), _unary("cosine"), _unary("tan"), _unary("tanh")
    asin, acos, atan, sinh = _unary("chlo.asin"), _unary("chlo.acos"), _unary("chlo.atan"), _unary("chlo.sinh")
    cosh, asinh, acosh, atanh = _unary("chlo.cosh"), _unary("chlo.asinh"), _unary("chlo.acosh"), _unary("chlo.atanh")
    erf, erfc, erfinv = _unary("chlo.erf"), _unary("chlo.erfc"), _unary("chlo.erf_inv")
    lgamma, digamma = _unary("chlo.lgamma"), _unary("chlo.digamma")

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return _comparison("EQ")(self, other)

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return _comparison("NE")(self, other)

    def __rshift__(self, other: Operand) -> Tensor:
        return _binary("shift_right_logical" if self.type.is_unsigned else "shift_right_arithmetic")(self, other)

    def __abs__(self) -> Tensor:
        return self if self.type.is_unsigned or self.type.is_bool else _unary("abs")(self)

    def __mod__(self, other: Operand) -> Tensor:
        """It has the sign of `other`, as in Python."""
        rest = self.fmod(other)
        return rest if self.type.is_unsigned else where(rest._opposes(other), rest + other, rest)

    def __floordiv__(self, other: Operand) -> Tensor:
        if self.type.is_unsigned:
            return self / other
        rest = self.fmod(other)
        whole = self / other if self.type.is_integer else ((self - rest) / other).rint()
        whole = where(rest._opposes(other), whole - 1, whole)
        return whole if self.type.is_integer else where(rest.isnan(), (self / other).floor(), whole)

    def _opposes(self, other: Operand) -> Tensor:
        return (self != 0) & ((self < 0) != (as_tensors(self, other)[1] < 0))

    def sign(self) -> Tensor:
        return self.minimum(1) if self.type.is_unsigned or self.type.is_bool else _unary("sign")(self)

    def trunc(self) -> Tensor:
        return where(self < 0, self.ceil(), self.floor())

    def clip(self, low: Operand = None, high: Operand = None) -> Tensor:
        raised = self if low is None else self.maximum(low)
        return raised if high is None else raised.minimum(high)

    def isnan(self) -> Tensor:
        return self != self

    def isinf(self) -> Tensor:
        if self.type.is_complex:
            return self.real.isinf() | self.imag.isinf()
        return abs(self.widened()) == math.inf if self.type.is_float else self.isnan()

    def isfinite(self) -> Tensor:
        return ~(self.isnan() | self.isinf())

    @property
    def real(self) -> Tensor:
        return self.emit("stablehlo.real", self) if self.type.is_complex else self

    @property
    def imag(self) -> Tensor:
        return self.emit("stablehlo.imag", self) if self.type.is_complex else full_like(self, 0)

    def conj(self) -> Tensor:
        return make_complex(self.real, -self.imag) if self.type.is_complex else self

    def astype(self, element: Any) -> Tensor:
        element = element_type(element)
        if element is self.element:
            return self
        may_hold_sizes = isinstance(self.build, FoldingBuilder) and self.type.is_float and self.known is None
        if may_hold_sizes and element in (i32, i64) and (sizes := truncated(self.value)) is not None:
            return constant(self.build, sizes, element)
        return self.emit("stablehlo.convert", self, type=self.type.with_element(element))

    def widened(self) -> Tensor:
        """Narrow floats as f32."""
        return self.astype(f32) if self.type.is_float and self.type.bits < 32 else self

    def view(self, element: Any) -> Tensor:
        """The same bits as another type of the same width."""
        return self.emit("stablehlo.bitcast_convert", self, type=self.type.with_element(element_type(element)))

    # Shapes

    def reshape(self, shape: Iterable[Size]) -> Tensor:
        type = self.type.with_shape(completed(list(shape), self.size))
        return self if type is self.type else self.emit("stablehlo.reshape", self, type=type)

    def squeeze(self, axis: Axes = None) -> Tensor:
        """Without `axis`, it drops the dimensions that are known to have the size 1."""
        dropped = [i for i, size in enumerate(self.shape) if size == 1] if axis is None else axes_of(axis, self.ndim)
        return self.reshape(size for i, size in enumerate(self.shape) if i not in dropped)

    def unsqueeze(self, axis: int | Iterable[int]) -> Tensor:
        added, sizes = list(axis) if isinstance(axis, Iterable) else [axis], iter(self.shape)
        added = axes_of(added, rank := self.ndim + len(added))
        return self.reshape(1 if i in added else next(sizes) for i in range(rank))

    def transpose(self, *axes: int) -> Tensor:
        order = axes_of(axes, self.ndim)
        return self if order == list(range(self.ndim)) else self.emit("stablehlo.transpose", self, permutation=order)

    def moveaxis(self, source: int, destination: int) -> Tensor:
        axes = list(range(self.ndim))
        axes.insert(axis_of(destination, self.ndim), axes.pop(axis_of(source, self.ndim)))
        return self.transpose(*axes)

    @property
    def transposed(self) -> Tensor:
        """Each matrix of a stack, transposed."""
        return self.moveaxis(-1, -2)

    @property
    def adjoint(self) -> Tensor:
        return self.transposed.conj()

    # Reductions

    def __matmul__(self, other: Tensor) -> Tensor:
        from pyre_stablehlo.tensors.products import matmul  # which builds on this module

        return matmul(self, other)

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self.reduce("add", 0, axis, keepdims=keepdims)

    def prod(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self.reduce("multiply", 1, axis, keepdims=keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False, initial: Any = None) -> Tensor:
        return self.reduce("maximum", initial, axis, keepdims=keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False, initial: Any = None) -> Tensor:
        return self.reduce("minimum", initial, axis, keepdims=keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self.astype(bool).reduce("or", False, axis, keepdims=keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self.astype(bool).reduce("and", True, axis, keepdims=keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        axes = axes_of(axis, self.ndim)
        total = self.widened().sum(axes, keepdims=keepdims)
        return (total / math.prod(self.shape[i] for i in axes)).astype(self.element)

    def reduce(self, name: str, init: Any, axis: Axes, *, keepdims: bool = False) -> Tensor:
        """Combine the elements along some dimensions with the binary op `name`."""
        axes, (start, body) = sorted(axes_of(axis, self.ndim)), reducer(self, name, init)
        if len(axes) == self.ndim and self._may_be_sizes():  # so that a product of sizes is a size
            flat = self.reshape([-1])
            terms = [start] * (init is not None or not flat.size) + [flat[i] for i in range(flat.size)]
            total = functools.reduce(_binary(name), terms)
        else:
            total = self.emit("stablehlo.reduce", [self], [start], dimensions=axes, body=body())
        return total.unsqueeze(axes) if keepdims else total

    def _may_be_sizes(self) -> bool:
        """Exporters may convert them to floats to take the largest."""
        source = op.operands[0] if (op := self.value.made_by("stablehlo.convert")) else self.value
        is_few = isinstance(self.build, FoldingBuilder) and self.type.static and self.size <= _FEW
        return bool(self.value.producer(SizeValue)) or (is_few and known_sizes(source) is not None)

    # Boxes

    def __getitem__(self, index: Any) -> Tensor:
        """Basic indexing. An index that is a tensor of rank 0 clamps into range."""
        spans, starts, shape = self._spans(index)
        box = self._reversed(spans)
        if any(span.step != 1 for span in spans):
            box = box._sliced([Span(0, n) if at is not None else span for span, at, n in zip(spans, starts, box.shape)])
            spans = [Span(0, span.count) for span in spans]
        corner = [span.start if at is None else at for span, at in zip(spans, starts)]
        return box.box(corner, [span.count for span in spans]).reshape(shape)

    def put(self, index: Any, update: Operand) -> Tensor:
        """A copy with `update` at `index`, which `numpy.s_` can spell."""
        spans, starts, shape = self._spans(index)
        whole, box = self._reversed(spans), broadcast_to(as_tensors(self, update)[1], shape)
        box = box.reshape(span.count for span in spans)
        corner = [span.start if at is None else at for span, at in zip(spans, starts)]
        if any(span.step != 1 for span in spans):
            steps = [span.step for span in spans]
            chosen, box = (spread(x, steps) for x in (constant(self.build, True, bool, box.shape), box))
            box = where(chosen, box, whole.box(corner, box.shape))
        return whole.put_box(corner, box)._reversed(spans)

    def box(self, starts: Sequence[Tensor | Size], sizes: Sequence[Size]) -> Tensor:
        """The box of these sizes. A start that is a tensor moves as far as it must for the box to fit."""
        if any(isinstance(at, Tensor) for at in starts):
            return self.emit("stablehlo.dynamic_slice", self, self._corner(starts), sizes=sizes_of(sizes))
        return self._sliced([Span(at, at + size) for at, size in zip(starts, sizes_of(sizes))])  # type: ignore[arg-type]

    def put_box(self, starts: Sequence[Tensor | Size], update: Tensor) -> Tensor:
        """A copy with `update` at `starts`, which move as far as they must for it to fit."""
        return self.emit("stablehlo.dynamic_update_slice", self, update, self._corner(starts))

    def _spans(self, index: Any) -> tuple[list[Span], list[Tensor | None], list[Size]]:
        """For each dimension its span, and its start if that is computed; and the shape that indexing gives."""
        spans, starts, shape, sizes = [], [], [], iter(self.shape)
        for item in spelled_out(index, self.ndim):
            if item is not None:
                size, is_computed = next(sizes), isinstance(item, Tensor)
                spans.append(Span(0, 1) if is_computed else Span.of(item, size))
                starts.append(item if is_computed else None)
            shape += [1] if item is None else [spans[-1].count] if isinstance(item, slice) else []
        return spans, starts, shape

    def _reversed(self, spans: Sequence[Span]) -> Tensor:
        return flip(self, *(axis for axis, span in enumerate(spans) if span.backward))

    def _sliced(self, spans: Sequence[Span]) -> Tensor:
        if list(spans) == [Span(0, size) for size in self.shape]:
            return self
        start, limit, strides = ([getattr(span, name) for span in spans] for name in ("start", "stop", "step"))
        return self.emit("stablehlo.slice", self, start=start, limit=limit, strides=strides)

    def _corner(self, starts: Sequence[Tensor | Size]) -> list[Tensor]:
        """A wide index stays wide, so that one far out of range clamps and does not wrap around."""
        wide = i64 if any(isinstance(at, Tensor) and at.type.bits + at.type.is_unsigned > 32 for at in starts) else i32
        return [at.astype(wide) if isinstance(at, Tensor) else constant(self.build, at, wide) for at in starts]


make_complex = _binary("complex")


def wrap(build: Builder, values: Iterable[Value]) -> list[Tensor]:
    return [Tensor(build, value) for value in values]


def values(tensors: Iterable[Tensor]) -> list[Value]:
    return [x.value for x in tensors]


def emit(build: Builder, name: str, *operands: Tensor | Sequence[Tensor], **fields: Any) -> list[Tensor]:
    op = build.op(name, *(group.value if isinstance(group, Tensor) else values(group) for group in operands), **fields)
    return wrap(build, build.simplest(op) if isinstance(build, FoldingBuilder) else op.results)


def region(build: Builder, types: Iterable[Type], body: Callable[..., Iterable[Tensor]]) -> Region:
    """The region that `body` writes. Meanwhile all tensors of `build`, outer ones too, emit into it."""
    block, outer = Block(types), (build.block, build.anchor)
    made = Region(block)
    build.block, build.anchor = block, None
    try:
        build.op(RETURN, values(body(*wrap(build, block.arguments))))
    except Exception:
        discard(made)
        raise
    finally:
        build.block, build.anchor = outer
    return made


def discard(made: Region) -> None:
    """So that the values from outside it no longer count as used."""
    for op in reversed(list(made.block)):
        op.erase()


def reducer(x: Tensor, name: str, init: Any = None) -> tuple[Tensor, Callable[[], Region]]:
    """Where combining elements with the op `name` starts, and what makes its region."""
    start = constant(x.build, neutral(name, x.element) if init is None else init, x.element)
    return start, lambda: region(x.build, [start.type] * 2, lambda a, b: [_binary(name)(a, b)])


# Constants


def constant(build: Builder, value: Any, element: Any, shape: Iterable[Size] | None = None) -> Tensor:
    """A number or an array, repeated to `shape`. The numbers and the shape may both be symbolic sizes."""
    array, element = np.asarray(value), element_type(element)
    shape = array.shape if shape is None else sizes_of(shape)
    if array.dtype == object and is_symbolic(*array.flat):
        sizes = [size if is_symbolic(size) else int(size) for size in array.flat]
        type = tensor(array.shape, element if element in (i32, i64) else i64)
        return broadcast_to(emit(build, SizeValue.name, values=sizes, type=type)[0].astype(element), shape)
    if is_symbolic(*shape):
        return broadcast_to(constant(build, value, element), shape)
    if array.dtype != element.dtype:
        array = numerics.convert(np.array(array.tolist()) if array.dtype == object else array, element)
    return emit(build, "stablehlo.constant", value=Constant(array, tensor(shape, element)))[0]


def full_like(model: Tensor, value: Any) -> Tensor:
    if model.type.sized:
        return constant(model.build, value, model.element, model.shape)
    return broadcast(constant(model.build, value, model.element), model)[0]


def as_tensors(*operands: Operand) -> list[Tensor]:
    """The operands as tensors. Numbers become constants, with the type of the first that is a tensor."""
    if (model := next((x for x in operands if isinstance(x, Tensor)), None)) is None:
        raise TypeError("one operand must be a tensor, to give the others their type")

    def converted(x: Operand) -> Tensor:
        if model.type.is_integer and isinstance(x, float) and not x.is_integer():
            raise Error(f"{x} is not a number of type {model.element}; convert the tensor first")
        return constant(model.build, x, model.element)

    return [x if isinstance(x, Tensor) else converted(x) for x in operands]


# Moving elements


def flip(x: Tensor, *axes: int) -> Tensor:
    return x.emit("stablehlo.reverse", x, dimensions=axes_of(axes, x.ndim)) if axes else x


def spread(x: Tensor, steps: Sequence[int]) -> Tensor:
    """`x` with zeros between its elements, which are then `steps` apart."""
    none, interior = [0] * x.ndim, [step - 1 for step in steps]
    return x.emit("stablehlo.pad", x, constant(x.build, 0, x.element), low=none, high=none, interior=interior)


def broadcast_to(x: Tensor, shape: Sequence[Size], axes: Sequence[int] | None = None) -> Tensor:
    """`x` repeated to `shape`, in which its own dimensions are `axes`, or else the last."""
    shape = sizes_of(shape)
    if axes is None and x.shape == shape:
        return x
    if x.ndim > len(shape):
        raise Error(f"cannot broadcast {x.type} to the shape {list(shape)}")
    axes, type = range(len(shape) - x.ndim, len(shape)) if axes is None else axes, x.type.with_shape(shape)
    if not x.ndim and type.static and (number := x.value.constant) is not None:
        return constant(x.build, number, x.element, shape)
    return x.emit("stablehlo.broadcast_in_dim", x, dimensions=axes, type=type)


def broadcast(*tensors: Tensor, axes: Sequence[Sequence[int]] | None = None) -> list[Tensor]:
    """The tensors with one shape. `axes` has each one's dimensions in it; without it they are the last."""
    if axes is None and len({x.type.shape for x in tensors}) == 1:
        return list(tensors)
    rank, build = max(x.ndim for x in tensors), tensors[0].build
    axes = axes or [range(rank - x.ndim, rank) for x in tensors]
    sources = [[(x, list(own).index(axis)) for x, own in zip(tensors, axes) if axis in own] for axis in range(rank)]
    if all(x.type.sized for x in tensors):
        sizes = tuple(meeting(build, [x.shape[axis] for x, axis in along]) for along in sources)
        return [x if x.shape == sizes else stretched(x, sizes, own) for x, own in zip(tensors, axes)]
    shape = tuple(broadcast_size(x.type.shape[axis] for x, axis in along) for along in sources)
    extents = tensors[0].emit("stablehlo.concatenate", [_dynamic_size(along)[None] for along in sources], dimension=0)
    return [
        x.emit("stablehlo.dynamic_broadcast_in_dim", x, extents, dimensions=own, type=x.type.with_shape(shape))
        for x, own in zip(tensors, axes)
    ]


def stretched(x: Tensor, shape: Sequence[Size], axes: Sequence[int]) -> Tensor:
    """`broadcast_to`, except that a symbolic size grows only if the builder lets it be 1."""
    if has_equal_sizes(x.build):
        for own, size in zip(x.shape, (shape[axis] for axis in axes)):
            if own not in (1, size):
                message = "cannot broadcast the sizes {0} and {1}"
                x.build.op("size.require", condition=zero(own - size), message=message, shown=[own, size])
        x = x.reshape(own if own == 1 else shape[axis] for own, axis in zip(x.shape, axes))
    return x if x.shape == tuple(shape) and list(axes) == sorted(axes) else broadcast_to(x, shape, axes)


def _dynamic_size(sources: Sequence[tuple[Tensor, int]]) -> Tensor:
    size, *others = (x.emit("stablehlo.get_dimension_size", x, dimension=axis) for x, axis in sources)
    for other in others:
        size = where(size == 1, other, size)
    return size


def elementwise(name: str, *operands: Operand, **fields: Any) -> Tensor:
    """Any op of each element, on operands that are first broadcast."""
    tensors = broadcast(*as_tensors(*operands))
    return tensors[0].emit(name, *tensors, **fields)


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    """One of `a` and `b` must be a tensor."""
    return condition.emit("stablehlo.select", *broadcast(condition, *as_tensors(a, b)))
