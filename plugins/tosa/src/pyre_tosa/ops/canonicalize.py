"""Canonicalizations. Each keeps every bit of every result; the ops' `fold` methods drop those that do nothing."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyre.ir import Builder, Constant, Op, Value, compact
from pyre_std import numerics
from pyre_tosa.ops.arithmetic import limits, wide
from pyre_tosa.ops.base import is_dynamic, known, least, tosa
from pyre_tosa.ops.building import emit, holds_only, instead_of, reshape, static_sizes
from pyre_tosa.ops.control_flow import CondIf
from pyre_tosa.ops.conversion import Cast
from pyre_tosa.ops.data import const
from pyre_tosa.ops.elementwise import Clamp, Mul, Negate, Pointwise, Select
from pyre_tosa.ops.image import Resize
from pyre_tosa.ops.layout import Concat, Pad, Reshape, Slice, Transpose
from pyre_tosa.ops.types import number
from pyre_tosa.ops.windows import Conv2d, Conv3d, DepthwiseConv2d, Forward, MaxPool2d

canonicalization = tosa.canonicalization
_LARGEST_PAD = 8192  # MAX_KERNEL of level 8K, which a program must not come to break


def _if_same_type(op: Op, value: Value) -> Value | None:
    return value if value.type is op.result.type else None


# Elementwise ops


@canonicalization("tosa.add", "tosa.sub", "tosa.intdiv", Mul)
def drop_neutral_operand(op: Pointwise, build: Builder) -> Value | None:
    """x + 0, x - 0, x * 1, x / 1 -> x. A float's zero needs the sign that keeps -0."""
    if isinstance(op, Mul) and not holds_only(op.shift, 0):
        return None
    a, b = op.inputs
    adds = op.name in ("tosa.add", "tosa.sub")
    for x, neutral in [(a, b), (b, a)] if op.name in ("tosa.add", "tosa.mul") else [(a, b)]:
        if not holds_only(neutral, 0 if adds else 1) or not _keeps_shape(op, x, neutral):
            continue
        signs = np.signbit(wide(compact(neutral.constant)))  # type: ignore[arg-type]
        if not (adds and op.element.is_float) or (signs == (op.name == "tosa.add")).all():
            return x
    return None


def _keeps_shape(op: Op, x: Value, other: Value) -> bool:
    """Whether the result has the type of `x`, and broadcasting with `other` cannot stretch it."""
    if x.type is not op.result.type or not (x.type.ranked and other.type.ranked):
        return False
    pairs = zip(x.type.shape, other.type.shape)
    return other is x or all(size in (1, own or 1) or least(own) > 1 for own, size in pairs)


@canonicalization(Mul)
def multiply_by_zero(op: Mul, build: Builder) -> Value | None:
    """x * 0 -> 0, for integers"""
    if op.element.is_integer and op.result.type.static and any(holds_only(x, 0) for x in op.inputs):
        return const(build, 0, op.result.type)
    return None


@canonicalization("tosa.equal", "tosa.greater_equal", "tosa.greater")
def compare_with_itself(op: Pointwise, build: Builder) -> Value | None:
    """x == x -> true, for integers"""
    a, b = op.inputs
    if a is not b or number(a.type).is_float or not op.result.type.static:
        return None
    return const(build, op.name != "tosa.greater", op.result.type)


@canonicalization("tosa.abs", "tosa.ceil", "tosa.floor")
def apply_once(op: Pointwise, build: Builder) -> Value | None:
    """abs(abs(x)) -> abs(x)"""
    return _if_same_type(op, op.operands[0]) if op.operands[0].made_by(op.name) else None


@canonicalization("tosa.bitwise_not", "tosa.logical_not", Negate)
def cancel_negations(op: Pointwise, build: Builder) -> Value | None:
    """not(not(x)) -> x. An integer negate saturates, so it does not cancel."""
    inner = op.operands[0].made_by(op.name)
    if inner is None or (isinstance(op, Negate) and not op.element.is_float):
        return None
    return _if_same_type(op, inner.operands[0])


@canonicalization(Cast)
def cancel_widening(op: Cast, build: Builder) -> Value | None:
    """cast(cast(x)) -> x, through a wider type of the same kind"""
    inner = op.input.producer(Cast)
    if inner is None or inner.element.is_float != op.element.is_float or inner.element.bits <= op.element.bits:
        return None
    return _if_same_type(op, inner.input)


@canonicalization(Clamp)
def drop_idle_clamp(op: Clamp, build: Builder) -> Value | None:
    """clamp(x) -> x, where the bounds are those of the type"""
    if op.element.is_float and op.nan_mode == "IGNORE":
        return None
    bounds = tuple(numerics.native(bound).item() for bound in op.bounds)
    return _if_same_type(op, op.input) if bounds == limits(op.element) else None


@canonicalization(Clamp)
def merge_clamps(outer: Clamp, build: Builder) -> Value | None:
    """clamp(clamp(x)) -> clamp(x)"""
    inner = outer.input.producer(Clamp)
    if inner is None or (inner.nan_mode, outer.nan_mode) == ("PROPAGATE", "IGNORE"):
        return None  # a NaN becomes the outer min_val, which may lie below the inner one
    low, high = (Constant(outer.evaluate(bound), outer.element) for bound in inner.bounds)
    return build(Clamp, inner.input, min_val=low, max_val=high, nan_mode=inner.nan_mode, type=outer.result.type)


@canonicalization(Select)
def simplify_select(op: Select, build: Builder) -> Value | None:
    """select(not c, a, b) -> select(c, b, a), and a choice that is already made"""
    if negation := op.condition.made_by("tosa.logical_not"):
        return build(Select, negation.operands[0], op.on_false, op.on_true, type=op.result.type)
    if op.on_true is op.on_false or holds_only(op.condition, True):
        chosen = op.on_true
    elif holds_only(op.condition, False):
        chosen = op.on_false
    else:
        return None
    return chosen if all(_keeps_shape(op, chosen, other) for other in op.inputs) else None


# Layout


@canonicalization(Reshape)
def merge_reshapes(op: Reshape, build: Builder) -> Value | None:
    """reshape(reshape(x)) -> reshape(x)"""
    inner = op.input.producer(Reshape)
    return build(Reshape, inner.input, op.sizes, type=op.result.type) if inner else None


@canonicalization(Transpose)
def merge_transposes(op: Transpose, build: Builder) -> Value | None:
    """transpose(transpose(x)) -> transpose(x)"""
    inner = op.input.producer(Transpose)
    if inner is None:
        return None
    return instead_of(op, emit(build, Transpose, inner.input, perms=[inner.perms[axis] for axis in op.perms]), build)


def keeps_order(value: Value, perms: Sequence[int]) -> bool:
    """Whether transposing `value` moves only axes of size 1, so that a reshape can do it."""
    if not value.type.ranked or sum(map(is_dynamic, value.type.shape)) > 1:
        return False
    moved = [axis for axis in perms if value.type.shape[axis] != 1]
    return moved == sorted(moved)


@canonicalization(Transpose)
def transpose_as_reshape(op: Transpose, build: Builder) -> Value | None:
    """transpose(x) -> reshape(x), where no element moves"""
    if not keeps_order(op.input, op.perms) or any(isinstance(user, Transpose) for user in op.result.uses):
        return None  # a transpose that follows may cancel this one
    return instead_of(op, reshape(build, op.input, [op.input.type.shape[axis] for axis in op.perms]), build)


@canonicalization(Concat)
def flatten_concats(op: Concat, build: Builder) -> Value | None:
    """concat(x) -> x, and concat(concat(a, b), c) -> concat(a, b, c)"""
    if len(op.inputs) == 1:
        return _if_same_type(op, op.inputs[0])
    parts: list[Value] = []
    for value in op.inputs:
        inner = value.producer(Concat)
        parts += inner.inputs if inner and inner.axis == op.axis and value.uses == {op: 1} else [value]
    if tuple(parts) == op.inputs or len(parts) > 64:  # MAX_TENSOR_LIST_SIZE of level 8K
        return None
    return build(Concat, parts, axis=op.axis, type=op.result.type)


@canonicalization(Slice)
def slice_the_source(op: Slice, build: Builder) -> Value | None:
    """A slice that lies within one input of a concat, a pad or another slice takes from that input."""
    starts, sizes = static_sizes(op.start), static_sizes(op.result)
    if starts is None or sizes is None:
        return None
    for source, corner in _parts(op.input):
        inner = [start - at for start, at in zip(starts, corner)]
        if all(0 <= at <= whole - size for at, size, whole in zip(inner, sizes, source.type.sizes)):
            return instead_of(op, emit(build, Slice, source, inner, sizes), build)
    return None


def _parts(value: Value) -> list[tuple[Value, Sequence[int]]]:
    """The static tensors that `value` is copied from, each with the place of its first element in `value`."""
    op = value.owner
    if not isinstance(op, Concat | Pad | Slice) or not all(map(static_sizes, op.operands)):
        return []
    if isinstance(op, Pad):
        return [(op.input, (static_sizes(op.padding) or ())[::2])]
    if isinstance(op, Slice):
        return [(op.input, [-start for start in static_sizes(op.start) or ()])]
    parts: list[tuple[Value, Sequence[int]]] = []
    corner = [0] * op.inputs[0].type.rank
    for part in op.inputs:
        parts.append((part, tuple(corner)))
        corner[op.axis] += part.type.sizes[op.axis]
    return parts


# Windows


@canonicalization(Conv2d, Conv3d, DepthwiseConv2d, MaxPool2d)
def absorb_pad(op: Forward | MaxPool2d, build: Builder) -> Op | None:
    """conv(pad(x)) -> conv(x), where the value is the one that the op itself pads with"""
    pad = op.input.producer(Pad)
    amounts = pad and static_sizes(pad.padding)
    if pad is None or not amounts or any(amounts[:2] + amounts[-2:]):
        return None
    total = [own + more for own, more in zip(op.pad, amounts[2:-2])]
    if isinstance(op, Forward):
        value, point = pad.pad_const.constant, op.input_zp.constant
        fits = value is not None and point is not None and value == point
    else:
        fits = op.nan_mode == "PROPAGATE" and holds_only(pad.pad_const, limits(op.element)[0])
        fits &= all(amount < op.kernel[i // 2] for i, amount in enumerate(total))
    if not fits or max(total) > _LARGEST_PAD:
        return None
    op.pad = tuple(total)
    op.set_operands([pad.input, *op.operands[1:]])
    if pad.dead:
        pad.erase()
    return op


@canonicalization(MaxPool2d)
def drop_idle_pool(op: MaxPool2d, build: Builder) -> Value | None:
    """max_pool2d(x) -> x, for a window of one element"""
    return _if_same_type(op, op.input) if op.kernel == op.stride == (1, 1) else None


@canonicalization(Resize)
def drop_idle_resize(op: Resize, build: Builder) -> Value | None:
    """resize(x) -> x, at a scale of 1. Bilinear mode is left: it scales integers, and spreads NaN."""
    scale = static_sizes(op.scale)
    if op.mode != "NEAREST_NEIGHBOR" or scale is None or scale[::2] != scale[1::2]:
        return None
    return _if_same_type(op, op.input) if known(op.offset) == known(op.border) == (0, 0) else None


# Control flow


@canonicalization(CondIf)
def take_known_branch(op: CondIf, build: Builder) -> Sequence[Value] | None:
    """cond_if(true) -> its first region"""
    if (condition := op.condition.constant) is None:
        return None
    region = op.then if condition.item() else op.otherwise
    if [value.type for value in (*region.arguments, *region.yielded)] != op.operand_types[1:] + op.result_types:
        return None
    return build.inline(region, op.inputs)
