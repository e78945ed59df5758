"""`convert-shape-to-std`: removes what refinement leaves of the shape dialect."""

from __future__ import annotations

from pyre.ir import Builder, Module, Op, Patterns, Value
from pyre.passes import rewrite
from pyre_std.dialects import arith, shape
from pyre_std.dialects.scf.canonicalize import splice

_shapes = Patterns()


@_shapes(shape.Assuming)
def _assume(op: shape.Assuming, build: Builder) -> list[Value]:
    return splice(build, op.body)


@_shapes(shape.ConstShape)
def _constant_shape(op: Op, build: Builder) -> Value:
    sizes = op.evaluate()
    return arith.constant(build, sizes, op.result.type.with_shape(sizes.shape))


def convert_shape_to_std(module: Module) -> None:
    """Follows `refine-shapes`, which folds every computation on shapes that are known."""
    rewrite(module, _shapes)
    for op in module.walk():
        if op.dialect is shape.shape:
            raise op.error("cannot be compiled: its shapes do not follow from those of the inputs")
