"""Rewrites named linalg ops, and scalar ops that work on whole tensors, as `linalg.generic`."""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import AffineMap, Builder, Elementwise, Module, Op, Patterns, TensorType, Value, compatible
from pyre.passes import rewrite
from pyre_std.dialects import linalg, tensor
from pyre_std.dialects.arith import Select, arith
from pyre_std.dialects.complex import complex
from pyre_std.dialects.math import math
from pyre_std.dialects.mixed import index_value
from pyre_std.dialects.scalar_op import CAST

named_ops, elementwise_ops = Patterns(), Patterns()


def generalize_named_ops(module: Module) -> None:
    rewrite(module, named_ops)


def convert_elementwise_to_linalg(module: Module) -> None:
    rewrite(module, elementwise_ops)


@named_ops(linalg.LoopNest)
def _generalize(op: linalg.LoopNest, build: Builder) -> Op | None:
    if isinstance(op, linalg.Generic | linalg.Fill):
        return None
    fields = {"maps": op.maps, "iterators": op.iterators, "body": op.payload().take(), "types": op.result_types}
    return build.op(linalg.Generic, op.inputs, op.outputs, **fields)


@elementwise_ops(
    CAST,
    *(kind for dialect in (arith, math, complex) for kind in dialect.ops.values() if Elementwise in kind.traits),
)
def _map_over_elements(op: Op, build: Builder) -> Sequence[Value] | None:
    tensors = [value for value in op.operands if isinstance(value.type, TensorType)]
    if not tensors or not all(type.ranked for type in (*op.operand_types, *op.result_types)):
        return None
    if op.name == CAST:
        return _cast_tensor(op, build)
    if isinstance(op, Select) and op.result.type.dtype.kind == "O":
        return None

    def body(inner: Builder, *elements: Value) -> Sequence[Value]:
        given = iter(elements)
        operands = [next(given) if isinstance(value.type, TensorType) else value for value in op.operands]
        return inner.insert(
            type(op)(operands, [t.element for t in op.result_types], dict(op.attrs), loc=op.loc)
        ).results

    shape = op.results[0].type.shape
    sizes = [build(tensor.Dim, tensors[0], index_value(build, axis)) for axis, n in enumerate(shape) if n is None]
    outputs = [build(tensor.Empty, sizes, type=type) for type in op.result_types]
    region = build.region([value.type.element for value in (*tensors, *outputs)], body, linalg.Yield)
    maps = [AffineMap.identity(len(shape))] * len(region.arguments)
    return build.op(
        linalg.Generic, tensors, outputs, maps=maps, iterators=["parallel"] * len(shape), body=region
    ).results


def _cast_tensor(op: Op, build: Builder) -> list[Value] | None:
    if len(op.operands) != 1 or len(op.results) != 1:
        return None
    source, type = op.operands[0].type, op.result.type
    if not compatible(source.with_element(type.element), type) or source.bits != type.bits:
        raise op.error(f"cannot be compiled: it turns {source} into {type}")
    return [build(tensor.Bitcast, op.operands[0], type=type)]
