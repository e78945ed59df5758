"""`tosa-make-broadcastable`: gives the operands of elementwise ops one rank, as TOSA 1.0 demands."""

from __future__ import annotations

from pyre.ir import Builder, Module, TensorType, Value
from pyre.passes import repairs
from pyre_tosa.ops.base import is_dynamic
from pyre_tosa.ops.data import const_shape
from pyre_tosa.ops.elementwise import Pointwise
from pyre_tosa.ops.layout import Reshape
from pyre_tosa.ops.shape import ConcatShape, Dim


@repairs
def make_broadcastable(module: Module) -> None:
    """Older programs broadcast as numpy does. They do not verify, so this pass relies on nothing."""
    for op in module.walk():
        if isinstance(op, Pointwise) and all(isinstance(x.type, TensorType) and x.type.ranked for x in op.inputs):
            rank, build = max((x.type.rank for x in op.inputs), default=0), Builder.before(op)
            op.set_operands([*(_with_rank(build, x, rank) for x in op.inputs), *op.operands[op.arity :]])


def _with_rank(build: Builder, value: Value, rank: int) -> Value:
    shape = value.type.shape
    if len(shape) == rank:
        return value
    ones = (1,) * (rank - len(shape))
    if sum(map(is_dynamic, shape)) < 2:
        sizes = const_shape(build, ones + shape)
    else:  # a reshape can work out only one size for itself
        dims = [build(Dim, value, axis=axis) for axis in range(len(shape))]
        sizes = build(ConcatShape, [const_shape(build, ones), *dims])
    return build(Reshape, value, sizes, type=value.type.with_shape(ones + shape))
