"""Copies the body of a `linalg.generic` into a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyre.ir import Affine, Block, Builder, Op, Region, Value
from pyre.ir.sizes import agree
from pyre_codegen.builder import Point, Scope, identity, lower_extract
from pyre_codegen.kernel import COMBINERS, Reduce, Yield
from pyre_codegen.kernel.indexing import lies_within, substitute
from pyre_std.dialects import arith, linalg, tensor
from pyre_std.dialects.size import SizeValue

Reader = Callable[[Value, Scope, Point], Value]


def axes(op: linalg.Generic, kind: str) -> list[int]:
    return [axis for axis, iterator in enumerate(op.iterators) if iterator == kind]


def output_axes(op: linalg.Generic, result: Value) -> list[int | None]:
    """The loop that indexes each dimension of a result; None for a dimension of size 1."""
    indices, found = op.maps[len(op.inputs) + result.index].results, list[int | None]()
    extents = op.extents
    for index, size in zip(indices, result.type.sizes):
        if size != 1 and not (index.variable and agree(extents[index.variable.position], size)):
            raise op.error(f"cannot be compiled with the index {index} in an output")
        found.append(index.variable.position if index.variable and size != 1 else None)
    if sorted(a for a in found if a is not None) != [a for a in axes(op, "parallel") if extents[a] != 1]:
        raise op.error("can be compiled only if each output is indexed by just its parallel loops")
    return found


def loop_point(op: linalg.Generic, result: Value, indices: Point) -> Point:
    """Where the loops stand when they make this element. Reduction loops are at 0."""
    placed = dict(zip(output_axes(op, result), indices))
    return tuple(placed.get(axis, Affine()) for axis in range(len(op.iterators)))


def pinned_loops(op: linalg.Generic, points: Sequence[Point]) -> dict[int, Affine]:
    """The loops that stand at one step in all these points, as for the last token of a text; and that step."""
    pins = {}
    for loop in axes(op, "parallel") if points else ():
        step = points[0][loop]
        if not step.terms and all(point[loop] == step for point in points) and lies_within(step, (), op.extents[loop]):
            pins[loop] = step
    return pins


def inline_generic(op: linalg.Generic, scope: Scope, point: Point, read: Reader) -> Sequence[Value]:
    """One element of each result."""
    arguments = op.body.arguments
    reduced = axes(op, "reduction")

    def operands(where: Scope, at: Point, count: int) -> dict[Value, Value]:
        return {
            argument: read(operand, where, tuple(substitute(index, at, where.extents) for index in map.results))
            for argument, operand, map in zip(arguments[:count], op.operands, op.maps)
            if argument.uses
        }

    if not reduced:
        return _copy_body(op, scope, point, operands(scope, point, len(arguments)))
    extents = tuple(op.extents[axis] for axis in reduced)
    inits = [
        read(output, scope, tuple(substitute(index, point, scope.extents) for index in map.results))
        for output, map in zip(op.outputs, op.maps[len(op.inputs) :])
    ]
    if 0 in extents:
        return inits
    block = Block(value.type for value in inits)
    inner, steps = Scope(scope.draft, block, scope.extents + extents), identity(extents, len(scope.extents))
    point = tuple(steps[reduced.index(axis)] if axis in reduced else at for axis, at in enumerate(point))
    known = operands(inner, point, len(op.inputs)) | dict(zip(arguments[len(op.inputs) :], block.arguments))
    Builder(block, None, op.loc).op(Yield, _copy_body(op, inner, point, known))
    scope.draft.reduces, scope.draft.op.loc = True, op.loc
    return scope.front().op(Reduce, inits, extents=extents, body=Region(block), combiners=_combiners(op)).results


def local(build: Builder, scalar: Value) -> Value:
    """A value from outside. A constant is copied in, so that equal kernels look alike."""
    constant = scalar.producer(arith.Constant) or scalar.producer(SizeValue)
    return build.insert(constant.clone()).result if constant and scalar.type is scalar.type.element else scalar


def _copy_body(op: linalg.Generic, scope: Scope, point: Point, known: dict[Any, Any]) -> list[Value]:
    build = scope.front()
    known |= {value: local(build, value) for value in op.captures()}
    *body, terminator = op.body.block
    copies: list[Op] = [inner for original in body for inner in build.insert(original.clone(known)).walk()]
    holder = Yield([known[value] for value in terminator.operands])  # follows the replacements below
    for copy in copies:
        if isinstance(copy, linalg.Index):
            copy.replace([scope.index(Builder.before(copy), point[copy.dim])])
        elif isinstance(copy, tensor.Extract):
            lower_extract(copy, scope.extents)
    scope.draft.size += len(copies)
    yielded = list(holder.operands)
    holder.erase()
    return yielded


def _combiners(op: linalg.Generic) -> list[str] | None:
    """For each result, the op in `total = op(total, x)`, if every one has that form and may be reordered."""

    def bare(value: Value) -> Value:
        cast = value.made_by("builtin.unrealized_conversion_cast")
        return cast.operands[0] if cast and sum(value.uses.values()) == 1 else value

    found = []
    for total, yielded in zip(op.body.arguments[len(op.inputs) :], op.body.yielded):
        step = bare(yielded).made_by(*COMBINERS)
        if not step or total not in map(bare, step.operands) or (total.type.is_float and total.type.bits < 32):
            return None
        if sum(total.uses.values()) != 1 or sum(step.result.uses.values()) != 1:
            return None
        found.append(step.name)
    return found
