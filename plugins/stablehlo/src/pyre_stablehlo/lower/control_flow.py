"""Lowers map, and loops and branches to scf. Their regions move over whole, and the ops in them are lowered in turn."""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Builder, Op, Region, Value
from pyre_stablehlo.lower.loop_nests import nest
from pyre_stablehlo.lower.scalars import call, element
from pyre_stablehlo.ops.control_flow import Case, Composite, If, Map, OptimizationBarrier, While
from pyre_std import structured
from pyre_std.dialects import scf
from pyre_std.scalar import Scalar


def _yielding(region: Region) -> Region:
    """The region's block in a new region, where it ends in `scf.yield`."""
    terminator = region.block.terminator
    Builder.before(terminator).op(scf.Yield, terminator.operands)
    terminator.erase()
    return region.take()


def lower_while(op: While, build: Builder) -> Op:
    terminator = op.cond.block.terminator
    inner = Builder.before(terminator)
    inner.op(scf.Condition, element(inner, terminator.operands[0]).value, op.cond.arguments)
    terminator.erase()
    return build.op(scf.While, op.inits, before=op.cond.take(), after=_yielding(op.body), types=op.result_types)


def lower_if(op: If, build: Builder) -> Op:
    then, otherwise = map(_yielding, op.regions)
    return build.op(scf.If, element(build, op.pred).value, then=then, otherwise=otherwise, types=op.result_types)


def lower_case(op: Case, build: Builder) -> Sequence[Value]:
    """A binary search, so that many branches do not nest deeply. As unsigned, a negative index is past them all."""
    index = element(build, op.index)

    def among(build: Builder, first: int, end: int) -> Sequence[Value]:
        if end - first == 1:
            return build.inline(op.branches[first], [])
        middle = (first + end) // 2
        then = build.region((), lambda inner: among(inner, first, middle), scf.Yield)
        otherwise = build.region((), lambda inner: among(inner, middle, end), scf.Yield)
        is_before = Scalar(build, index.value).compare("ult", middle)
        return build.op(scf.If, is_before.value, then=then, otherwise=otherwise, types=op.result_types).results

    return among(build, 0, len(op.branches))


def lower_composite(op: Composite, build: Builder) -> Op:
    return build.op("func.call", op.arguments, callee=op.callee, types=op.result_types)


def lower_optimization_barrier(op: OptimizationBarrier, build: Builder) -> Sequence[Value]:
    return op.values


def lower_map(op: Map, build: Builder) -> list[Value]:
    type, dims = op.result.type, structured.loops(op.result.type.rank)
    inputs, outputs = [(input, dims) for input in op.inputs], [(structured.empty(build, type), dims)]
    return nest(build, type.sizes, inputs, outputs, lambda *elements: call(op.body, elements[:-1]), op.body)
