"""`assert-preconditions`: what the interpreter checks of an op's data becomes an assertion in front of the op."""

from __future__ import annotations

from pyre.ir import Builder, Module, Op
from pyre_std.dialects import scf, tensor
from pyre_std.dialects.mixed import Mixed, index_value, known
from pyre_std.scalar import Scalar
from pyre_std.structured import require


def assert_preconditions(module: Module) -> None:
    """The lowering of each op checks the operands that are constants."""
    for op in module.walk():
        if isinstance(op, scf.For):
            _check_step(op, op.lower, op.upper, op.step, "ult" if op.unsigned else "slt")
        elif isinstance(op, scf.Forall):
            for bounds in zip(*op.bounds):
                _check_step(op, *bounds)
        elif isinstance(op, tensor.Dim) and known(op.axis) is None and op.source.type.ranked:
            axis, rank = Scalar(Builder.before(op), op.axis), op.source.type.rank
            require(axis.compare("ult", rank), f"tensor.dim needs a dimension below {rank}")
        elif isinstance(op, tensor.Pad) and op.source.type.ranked and op.result.type.ranked:
            _check_edges(op)


def _check_edges(op: tensor.Pad) -> None:
    build = Builder.before(op)
    for axis, (low, high, padded) in enumerate(zip(op.low, op.high, op.result.type.shape)):
        if padded is not None and None in (known(low), known(high)):
            size = op.source.type.shape[axis]
            whole = build(tensor.Dim, op.source, index_value(build, axis)) if size is None else size
            found = Scalar(build, index_value(build, whole)) + low + high
            require(found == padded, f"tensor.pad needs edges that give {op.result.type}")


def _check_step(op: Op, lower: Mixed, upper: Mixed, step: Mixed, less: str = "slt") -> None:
    if known(step) is None:
        build = Builder.before(op)
        start, end, stride = (Scalar(build, index_value(build, item)) for item in (lower, upper, step))
        require(~start.compare(less, end) | stride.like(0).compare(less, stride), f"{op.name} needs a positive step")
