"""Running the regions that compute on single elements, for many elements at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import Array, Commutative, ConstantLike, Elementwise, Op, Region, Value
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import dequantized, expressed, quantized
from pyre_std.numerics import convert


def is_pointwise(region: Region) -> bool:
    """Whether the region only computes scalars from scalars, each in one step."""
    *ops, _ = region.block
    return all(
        (op.traits & {Elementwise, ConstantLike} or op.name == "stablehlo.bitcast_convert")
        and not any(value.type.rank for value in (*op.operands, *op.results))
        for op in ops
    )


def combiner(region: Region) -> Op | None:
    """The op that is all of the region, if it combines the two arguments in a way that any order agrees on."""
    *ops, terminator = region.block
    if (
        len(ops) != 1
        or len(region.arguments) != 2
        or ops[0].dialect is not stablehlo
        or Commutative not in ops[0].traits
    ):
        return None
    return ops[0] if set(ops[0].operands) == set(region.arguments) and terminator.operands == ops[0].results else None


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
    order = np.argsort(targets, kind="stable")
    ordered = targets[order]
    heads = np.flatnonzero(np.diff(ordered, prepend=-1))
    while heads.size:  # each round takes the next update of every element that has one left
        places = ordered[heads]
        arguments = [*(result[places] for result in results), *(update[order[heads]] for update in updates)]
        for result, combined in zip(results, apply(frame, region, arguments)):
            result[places] = combined
        heads = heads[heads + 1 < ordered.size] + 1
        heads = heads[ordered[heads] == ordered[heads - 1]]
