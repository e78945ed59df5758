"""Running a region of scalar ops at many points at once.

Each scalar then holds an array with one element, or lane, for each point. Captured tensors stay as they are.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import Array, ConstantLike, Elementwise, Op, Region, TensorType, Terminator


class Lanewise(Op):
    """An op that is not elementwise, yet takes arrays for its scalar operands."""


def runs_in_lanes(region: Region) -> bool:
    """Whether all its ops take arrays for their scalars."""
    return all(_takes_lanes(op) for block in region.blocks for outer in block for op in outer.walk())


def _takes_lanes(op: Op) -> bool:
    if ConstantLike in op.traits or Terminator in op.traits:
        return not op.successors
    if any(isinstance(type, TensorType) for type in op.result_types):
        return False
    return Elementwise in op.traits or isinstance(op, Lanewise)


def active(frame: Frame) -> Any:
    """Which lanes have really reached the op being run. The others compute values that are thrown away."""
    return frame.context.get(active, np.True_)


@contextmanager
def only_where(frame: Frame, condition: Array) -> Iterator[None]:
    outer = active(frame)
    frame.context[active] = outer & condition
    try:
        yield
    finally:
        frame.context[active] = outer


def select(condition: Array, chosen: Sequence[Array], others: Sequence[Array]) -> list[Array]:
    return [np.where(condition, a, b) for a, b in zip(chosen, others)]


def generate(frame: Frame, body: Region, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """The array whose element at each position is what `body` yields for it."""
    if 0 not in shape and runs_in_lanes(body):
        return np.broadcast_to(frame.run(body, np.indices(shape, np.int64, sparse=True))[0], shape)
    result = np.empty(shape, dtype)
    for position in np.ndindex(*shape):
        result[position] = frame.run(body, [np.array(i, np.int64) for i in position])[0]
    return result
