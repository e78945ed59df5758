"""Rewrites to simpler ops that give exactly the same results."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pyre.ir import Builder, Commutative, FunctionLike, Op, Value, compact
from pyre.ir.sizes import at_most
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import RETURN
from pyre_stablehlo.ops.constraints import is_quantized
from pyre_stablehlo.ops.elementwise import ElementwiseOp, Select
from pyre_stablehlo.ops.shapes import BroadcastInDim, Concatenate, Reshape, Reverse, Transpose
from pyre_stablehlo.ops.slicing import DynamicSlice, DynamicUpdateSlice, Pad, Slice, clamped
from pyre_std.dialects.size import known_sizes
from pyre_std.numerics import native

if TYPE_CHECKING:
    from pyre_stablehlo.ops.control_flow import Branching

canonicalization = stablehlo.canonicalization


def _standing_for(op: Op, value: Value) -> Value | None:
    """`value`, if it has the type of the op's result."""
    return value if value.type is op.result.type else None


def _repeated(value: Value) -> Value:
    """The constant scalar that fills a tensor of symbolic size, or else the value itself."""
    fill = value.producer(BroadcastInDim)
    is_filled = fill and value.type.symbolic and not fill.operand.type.rank and fill.operand.constant is not None
    return fill.operand if fill and is_filled else value


def _splat(value: Value) -> complex | None:
    """The number that a constant repeats."""
    array = _repeated(value).constant
    if array is None or is_quantized(value.type) or (array := compact(array)).size != 1:
        return None
    return native(array).item()


def _is_all(value: Value, number: int) -> bool:
    return value.constant is not None and bool(np.all(value.constant == number))


@canonicalization(Transpose, BroadcastInDim)
def drop_identity_permutation(op: Transpose | BroadcastInDim, build: Builder) -> Value | None:
    axes = op.permutation if isinstance(op, Transpose) else op.dimensions
    return _standing_for(op, op.operand) if axes == tuple(range(len(axes))) else None


@canonicalization(Transpose)
def merge_transposes(outer: Transpose, build: Builder) -> Value | None:
    if not (inner := outer.operand.producer(Transpose)):
        return None
    permutation = [inner.permutation[axis] for axis in outer.permutation]
    return build(Transpose, inner.operand, permutation=permutation, type=outer.result.type)


@canonicalization(BroadcastInDim)
def merge_broadcasts(outer: BroadcastInDim, build: Builder) -> Value | None:
    if not (inner := outer.operand.producer(BroadcastInDim)):
        return None
    dimensions = [outer.dimensions[axis] for axis in inner.dimensions]
    return build(BroadcastInDim, inner.operand, dimensions=dimensions, type=outer.result.type)


@canonicalization(ElementwiseOp)
def compute_fill_once(op: ElementwiseOp, build: Builder) -> Value | None:
    """f(fill(c)) -> fill(f(c)), which folds."""
    scalars, type = list(map(_repeated, op.operands)), op.result.type
    if not type.symbolic or any(scalar.constant is None for scalar in scalars) or is_quantized(type):
        return None
    once = build.insert(op.__class__(scalars, [type.with_shape(())], dict(op.attrs), [], op.loc))
    return build(BroadcastInDim, once.result, dimensions=(), type=type)


@canonicalization(Reshape)
def merge_reshapes(outer: Reshape, build: Builder) -> Value | None:
    inner = outer.operand.producer(Reshape)
    return build(Reshape, inner.operand, type=outer.result.type) if inner else None


@canonicalization(Reverse)
def drop_idle_reverse(op: Reverse, build: Builder) -> Value | None:
    return _standing_for(op, op.operand) if all(op.operand.type.shape[axis] == 1 for axis in op.dimensions) else None


@canonicalization(Slice, DynamicSlice)
def drop_whole_slice(op: Slice | DynamicSlice, build: Builder) -> Value | None:
    return _standing_for(op, op.operand) if op.operand.type.sized else None


@canonicalization(DynamicSlice)
def slice_at_constant_start(op: DynamicSlice, build: Builder) -> Value | None:
    starts = [array for start in op.starts if (array := start.constant) is not None]
    if len(starts) < len(op.starts) or not op.operand.type.static:
        return None
    corner = clamped(starts, op.sizes, op.operand.type.sizes)
    limit, strides = np.add(corner, op.sizes), [1] * len(corner)
    return build(Slice, op.operand, start=corner, limit=limit, strides=strides, type=op.result.type)


@canonicalization("stablehlo.real_dynamic_slice")
def slice_at_clamped_start(op: Op, build: Builder) -> Value | None:
    """JAX spells a `dynamic_slice` of symbolic sizes with vectors, each of which would cost a kernel."""
    operand, start, limit, strides = op.operands
    clamp, sum = start.made_by("stablehlo.clamp"), limit.made_by("stablehlo.add")
    if not (clamp and sum and start in sum.operands and operand.type.sized and _is_all(strides, 1)):
        return None
    least, wanted, most = clamp.operands
    sizes, last = known_sizes(sum.operands[sum.operands[0] is start]), known_sizes(most)
    if sizes is None or last is None or not _is_all(least, 0) or tuple((last + sizes).tolist()) != operand.type.sizes:
        return None
    pieces = joined.inputs if (joined := wanted.producer(Concatenate)) else [wanted]
    if any(piece.type.shape != (1,) for piece in pieces) or any(at_most(size, -1) for size in sizes.tolist()):
        return None
    starts = [build(Reshape, piece, type=piece.type.with_shape(())) for piece in pieces]
    return build(DynamicSlice, operand, starts, sizes=sizes.tolist())


@canonicalization(DynamicUpdateSlice)
def drop_whole_update(op: DynamicUpdateSlice, build: Builder) -> Value | None:
    return _standing_for(op, op.update) if op.update.type.sized else None


@canonicalization(Concatenate)
def drop_empty_inputs(op: Concatenate, build: Builder) -> Value | None:
    inputs = [value for value in op.inputs if value.type.shape[op.dimension] != 0] or op.inputs[:1]
    if len(inputs) < len(op.inputs):
        return build(Concatenate, inputs, dimension=op.dimension, type=op.result.type)
    return _standing_for(op, inputs[0]) if len(inputs) == 1 else None


@canonicalization(Pad)
def drop_idle_pad(op: Pad, build: Builder) -> Value | None:
    return None if any(op.low + op.high + op.interior) else _standing_for(op, op.operand)


@canonicalization(Pad)
def merge_pads(outer: Pad, build: Builder) -> Value | None:
    """pad(pad(x, v), v) -> pad(x, v)"""
    inner = outer.operand.producer(Pad)
    if inner is None or inner.value is not outer.value or any(outer.interior):
        return None
    if not all(at_most(0, edge) for edge in (*inner.low, *inner.high)):
        return None  # elements that the inner op cropped would come back
    low, high = np.add(inner.low, outer.low), np.add(inner.high, outer.high)
    return build(Pad, inner.operand, inner.value, low=low, high=high, interior=inner.interior, type=outer.result.type)


@canonicalization(Select)
def select_by_constant(op: Select, build: Builder) -> Value | None:
    pred = True if op.on_true is op.on_false else _splat(op.pred)
    return None if pred is None else _standing_for(op, op.on_true if pred else op.on_false)


_NEUTRAL = {"add": 0, "subtract": 0, "or": 0, "xor": 0, "multiply": 1, "divide": 1}


@canonicalization(*(f"stablehlo.{name}" for name in _NEUTRAL))
def drop_neutral_operand(op: Op, build: Builder) -> Value | None:
    """x * 1 -> x. A float keeps its sum with 0, which turns -0 into +0, and a complex number its product with 1."""
    neutral, type = _NEUTRAL[op.name.partition(".")[2]], op.result.type
    if type.is_integer or (type.is_float and neutral == 1):
        for kept, other in (op.operands, op.operands[::-1])[: 1 + (Commutative in op.traits)]:
            if _splat(other) == neutral:
                return _standing_for(op, kept)
    return None


@canonicalization("stablehlo.if", "stablehlo.case")
def take_known_branch(op: Branching, build: Builder) -> list[Value] | None:
    selector = op.operands[0].constant
    if selector is None or op.result_types != [value.type for value in op.chosen(selector).yielded]:
        return None
    return build.inline(op.chosen(selector), [])


@canonicalization(RETURN)
def end_function(op: Op, build: Builder) -> Op | None:
    """JAX ends the comparator of ApproxTopK, which is a function, as if it were a region."""
    return build.op("func.return", op.operands) if isinstance(op.parent, FunctionLike) else None
