"""`convert-shape-to-std`: removes what refinement leaves of the shape dialect. Constraints become assertions."""

from __future__ import annotations

from itertools import combinations

from pyre.ir import Builder, Module, Op, Patterns, Value, i1
from pyre.passes import fold, rewrite
from pyre_std import structured
from pyre_std.dialects import arith, shape
from pyre_std.dialects.scf.canonicalize import splice
from pyre_std.scalar import Scalar

_shapes = Patterns()


def _asserted(build: Builder, condition: Scalar, message: str) -> Value:
    """A constraint fails where it stands, so its witness always holds."""
    structured.require(condition, message)
    return build(shape.ConstWitness, passing=True)


@_shapes(shape.Require)
def _require(op: shape.Require, build: Builder) -> Value:
    return _asserted(build, Scalar(build, op.condition), op.message)


@_shapes(shape.Constraining)
def _constrain(op: shape.Constraining, build: Builder) -> Value | None:
    """Sizes that are data are compared from the last axis on."""
    if not all(type.static for type in op.operand_types):
        return None
    stretches = op.name == "shape.cstr_broadcastable"
    shapes = [[structured.extract(build, x, [i]) for i in reversed(range(x.type.count))] for x in op.shapes]
    fits = Scalar.constant(build, stretches or len(set(map(len, shapes))) == 1, i1)
    for first, second in combinations(shapes, 2):
        for m, n in zip(first, second):
            fits &= (m == n) | (m == 1) | (n == 1) if stretches else m == n
    return _asserted(build, fits, f"the shapes {op.complaint}")


@_shapes(shape.AssumingAll)
def _all(op: shape.AssumingAll, build: Builder) -> list[Value] | None:
    return fold(op, build)


@_shapes(shape.Assuming)
def _assume(op: shape.Assuming, build: Builder) -> list[Value] | None:
    if (passing := op.proof.constant) is None:
        return None
    if not passing:
        _asserted(build, Scalar.constant(build, False, i1), "a region relies on a constraint that does not hold")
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
