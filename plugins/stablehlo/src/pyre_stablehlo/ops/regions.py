"""The regions that compute on single elements: what they do, and running them for many elements at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import Array, Commutative, ComplexType, ConstantLike, Elementwise, Op, Region, Type, Value, f32, f64
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import dequantized, expressed, quantized
from pyre_stablehlo.ops.constraints import is_quantized
from pyre_stablehlo.ops.elementwise import Compare
from pyre_std.numerics import convert


def is_pointwise(region: Region) -> bool:
    """Whether the region only computes scalars from scalars, each in one step."""
    *ops, _ = region.block
    return all(
        (op.traits & {Elementwise, ConstantLike} or op.name == "stablehlo.bitcast_convert")
        and not any(value.type.rank for value in (*op.operands, *op.results))
        for op in ops
    )


def computes(value: Value, formula: Any) -> bool:
    """Whether `value` is `formula`: a value, or a tuple of an op's mnemonic and a formula for each operand.

    A comparison goes by its direction, and the operands of a commutative op may stand in either order.
    """
    if isinstance(formula, Value):
        return value is formula
    (name, *parts), op = formula, value.owner
    if not isinstance(op, Op) or op.dialect is not stablehlo or len(op.operands) != len(parts):
        return False
    if isinstance(op, Compare):
        if op.direction != name or op.compare_type == "TOTALORDER":
            return False
    elif op.name != f"stablehlo.{name}":
        return False
    swaps = Commutative in op.traits or name in ("EQ", "NE")
    return any(all(map(computes, order, parts)) for order in (op.operands, op.operands[::-1])[: 1 + swaps])


def separate_ops(region: Region) -> list[Op]:
    """If all that a reducer does is one binary op for each result, on that result's own two arguments: those ops."""
    *ops, terminator = region.block
    count, arguments = len(terminator.operands), region.arguments
    found = [value.owner for value in terminator.operands if isinstance(value.owner, Op)]
    if len(found) != count or set(found) != set(ops) or len(arguments) != 2 * count:
        return []
    for op, *pair in zip(found, arguments, arguments[count:]):
        if Elementwise not in op.traits or not computes(op.results[0], (op.name.removeprefix("stablehlo."), *pair)):
            return []
    return [] if any(is_quantized(op.result.type) for op in found) else found


def combiners(region: Region) -> list[Op]:
    """The `separate_ops`, if each combines elements in a way that any order agrees on."""
    ops = separate_ops(region)
    return ops if all(Commutative in op.traits for op in ops) else []


def is_float_sum(op: Op) -> bool:
    """Whether one of the `separate_ops` rounds a total, so that many steps of it would drift."""
    type = op.result.type
    return op.name in ("stablehlo.add", "stablehlo.subtract") and (type.is_float or type.is_complex)


def accumulator(op: Op) -> Type:
    """The type of the total of one of the `separate_ops`. Sums and products of narrow floats are made in f32."""
    type = op.result.type.element
    widens = type.is_float and type.bits < 32 and (is_float_sum(op) or op.name == "stablehlo.multiply")
    return f32 if widens else type


def doubled(type: Type) -> Type:
    """The type in which the interpreter sums floats or complex numbers, however many they are."""
    return ComplexType(f64) if type.is_complex else f64


def apply(frame: Frame, region: Region, arrays: Sequence[Array]) -> list[Array]:
    """What the region returns for the elements at each position of some arrays of one shape."""
    shape = arrays[0].shape
    if is_pointwise(region):
        return [np.broadcast_to(result, shape) for result in frame.run(region, arrays)]
    results = [np.empty(shape, value.type.dtype) for value in region.yielded]
    for at in np.ndindex(*shape):
        for result, element in zip(results, frame.run(region, [array[(*at, ...)] for array in arrays])):
            result[at] = element
    return results


def promoted(arrays: Sequence[Array], values: Sequence[Value], region: Region) -> list[Array]:
    """The arrays of `values`, with the element types of the region's first arguments."""
    results = []
    for array, value, argument in zip(arrays, values, region.arguments):
        if value.type.element is not argument.type.element:
            array = quantized(convert(dequantized(array, value.type), expressed(argument.type)), argument.type)
        results.append(array)
    return results


def combine_at(
    frame: Frame, region: Region, results: Sequence[Array], targets: Array, updates: Sequence[Array]
) -> None:
    """Combine each update into the element of the flat `results` that `targets` names, in order."""
    if not (ops := separate_ops(region)):
        _combine_in_rounds(partial(apply, frame, region), results, targets, updates)
    for op, result, update in zip(ops, results, updates):
        type = op.result.type
        if is_float_sum(op):
            totals = convert(result, doubled(type))
            (np.add if Commutative in op.traits else np.subtract).at(totals, targets, convert(update, doubled(type)))
            result[targets] = convert(totals, type.element)[targets]
        elif op.name == "stablehlo.add" and result.dtype.kind in "iu":
            np.add.at(result, targets, update)
        else:
            _combine_in_rounds(lambda pair, op=op: [op.evaluate(*pair)], [result], targets, [update])


def _combine_in_rounds(
    combine: Callable[..., Sequence[Array]], results: Sequence[Array], targets: Array, updates: Sequence[Array]
) -> None:
    order = np.argsort(targets, kind="stable")
    ordered = targets[order]
    heads = np.flatnonzero(np.diff(ordered, prepend=-1))
    while heads.size:  # each round takes the next update of every element that has one left
        places = ordered[heads]
        arguments = [*(result[places] for result in results), *(update[order[heads]] for update in updates)]
        for result, combined in zip(results, combine(arguments)):
            result[places] = combined
        heads = heads[heads + 1 < ordered.size] + 1
        heads = heads[ordered[heads] == ordered[heads - 1]]
