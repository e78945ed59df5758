"""Evens out the sizes of a weight's numbers along its sum, and gives the other factor the difference.

Training leaves small weights to large activations. In a block with larger weights, rounding would lose most of those.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from pyre.ir import Affine, Array, Builder, Constant, Value, f32, tensor
from pyre_codegen.analysis import Contraction, Factor
from pyre_codegen.builder import Draft, after_definition, empty, erase_unused
from pyre_codegen.kernel import Load, Map, contents
from pyre_codegen.kernel.indexing import delinearize, dims
from pyre_codegen.kernel.weights import is_constant
from pyre_codegen.narrow.readers import Run, goes_along_rows
from pyre_std.dialects import arith
from pyre_std.scalar import Scalar

_MOST = 16  # times by which a number grows or shrinks


def balance(weights: Mapping[Constant, tuple[Run, Sequence[Load]]]) -> dict[Constant, Array]:
    """Multiplies the other factors, and returns what each weight must be divided by along its run.

    Weights with the same other factor get the same, so that they go on sharing it.
    """
    groups: dict[Hashable, dict[Constant, list[Factor]]] = {}
    for weight, (run, loads) in weights.items():
        factors = [factor for load in loads if (factor := _other_factor(load, run))]
        if len(factors) == len(loads):
            key = run.length, frozenset((factor.load.memory, factor.formula) for factor in factors)
            groups.setdefault(key, {})[weight] = factors
    found: dict[Constant, Array] = {}
    for group in groups.values():
        squares = np.mean([_mean_squares(weight.array, weights[weight][0]) for weight in group], 0)
        sizes, made = np.sqrt(squares).clip(1 / _MOST, _MOST).astype(np.float32), dict[Hashable, Value]()
        for factor in (factor for factors in group.values() for factor in factors):
            load, place = factor.load, after_definition(factor.load.memory, factor.kernel)
            same = load.memory, factor.formula, place.block
            made[same] = made.get(same) or _times(factor, sizes, place)
            factor.value.replace_uses(Builder.before(load)(Load, made[same], (), offset=load.offset))
            erase_unused(factor.ops)
        found |= dict.fromkeys(group, sizes)
    return found


def _other_factor(load: Load, run: Run) -> Factor | None:
    """If it is a simple one, of which the run takes whole rows."""
    kernel = load.parent and load.parent.parent
    found = Contraction.of(kernel) if isinstance(kernel, Map) else None
    if not found or found.total.type is not f32:
        return None
    other, own = sorted(found.factors, key=lambda factor: load in factor.ops)
    step = delinearize(load.offset, (0, run.length, run.step), own.kernel.all_extents)[1].variable
    is_plain = all(op is load or op.name == "arith.extf" for op in own.ops) and load in own.ops
    if not (is_plain and step and other.is_simple) or is_constant(other.load.memory):
        return None
    return other if goes_along_rows(other.load, step.position, run.length) else None


def _mean_squares(weight: Array, run: Run) -> Array:
    """For each step of the run, relative to those of all."""
    rows = weight.reshape(-1, run.length, run.step).astype(np.float32, copy=False)
    squares = np.einsum("ijk,ijk->j", rows, rows).astype(np.float64)
    return squares / squares.mean() if 0 < squares.mean() < np.inf else np.ones(run.length)


def _times(factor: Factor, sizes: Array, build: Builder) -> Value:
    shape, point = [contents(factor.load.memory).length // len(sizes), len(sizes)], dims(2)
    table = arith.constant(build, sizes, tensor(sizes.shape, f32))
    draft = Draft(build, shape, [empty(build, tensor(shape, f32))])
    inner = draft.scope.front()
    value = Scalar(inner, factor.at(inner, {factor.load: point[0] * len(sizes) + point[1]}))
    draft.store((value * inner(Load, table, (), offset=Affine.dim(1))).value, point)
    draft.finish()
    return draft.op.result
