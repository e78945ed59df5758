"""Lowers the dialects that no back end takes: affine, shape and cf's assertions."""

from __future__ import annotations

from pyre.ir import Builder, Module, Op, Patterns, Value
from pyre.passes import rewrite
from pyre_std.dialects import affine, arith, cf, shape
from pyre_std.dialects.scf.canonicalize import splice
from pyre_std.passes.refine import run_if_certain


def lower_affine(module: Module) -> None:
    rewrite(module, affine.to_arith)


def remove_assertions(module: Module) -> None:
    """Compiled code never traps, so an assertion that depends on data is not checked."""
    for op in module.walk():
        if isinstance(op, cf.Assert):
            run_if_certain(op)
            op.erase()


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
