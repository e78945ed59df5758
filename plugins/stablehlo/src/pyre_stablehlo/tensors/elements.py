"""The single elements of a shape, of which some may be known while others come from data."""

from __future__ import annotations

from itertools import accumulate

import numpy as np

from pyre.ir import Op, Value
from pyre_stablehlo.ops.elementwise import ElementwiseOp
from pyre_stablehlo.tensors.float_sizes import MOVING
from pyre_stablehlo.tensors.folding import FoldingBuilder
from pyre_stablehlo.tensors.tensor import Tensor, constant, wrap
from pyre_std.refining import holds_sizes

_DEEPEST = 24


def elements(x: Tensor) -> list[Tensor]:
    """Each as a scalar, which is known if the elements that it was computed from are."""
    return [_element(x, position, _DEEPEST) for position in range(x.size)]


def _element(x: Tensor, position: int, depth: int) -> Tensor:
    if (known := x.known) is not None:
        return constant(x.build, known.reshape(-1)[position], x.element)
    if not isinstance(build := x.build, FoldingBuilder):
        return x.reshape([-1])[position]
    if (key := (build.block, x.value, position)) not in build.scalars:
        build.scalars[key] = _traced(x, position, depth).value
    found = build.scalars[key]
    return Tensor(build, build.scalars.get((build.block, found, 0), found))  # `as_size` may have named it since


def _traced(x: Tensor, position: int, depth: int) -> Tensor:
    op = x.value.owner
    if depth and isinstance(op, Op) and all(map(holds_sizes, (x.value, *op.operands))):
        if op.name in MOVING:
            source, position = _source(op, position)
            return _element(Tensor(x.build, source), position, depth - 1)
        if isinstance(op, ElementwiseOp):
            operands = [_element(each, position if each.ndim else 0, depth - 1) for each in wrap(x.build, op.operands)]
            return x.emit(op.name, *operands, type=x.type.with_shape(()), **op.attrs)
    return x.reshape([-1])[position]


def _source(op: Op, position: int) -> tuple[Value, int]:
    """Where an element was before the op moved it."""
    starts = list(accumulate((x.type.count for x in op.operands), initial=0))
    labels = [np.arange(start, start + x.type.count).reshape(x.type.sizes) for x, start in zip(op.operands, starts)]
    label = int(np.reshape(op.evaluate(*labels), -1)[position])
    return next((x, label - start) for x, start, end in zip(op.operands, starts, starts[1:]) if label < end)
