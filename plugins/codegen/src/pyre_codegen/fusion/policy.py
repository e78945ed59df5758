"""Decides whether an op is computed where it is read, or once into memory."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable

from pyre.ir import ConstantLike, Op, Terminator, Value
from pyre.ir.sizes import typical
from pyre_codegen.builder import Point, Scope
from pyre_codegen.builder.domains import becomes_linear
from pyre_codegen.fusion.generics import axes
from pyre_codegen.kernel.indexing import compounds
from pyre_std.dialects import linalg

_LARGEST_KERNEL = 200  # ops; LLVM's time grows faster than a kernel does
_MOST_FUNCTIONS = 12  # such as sines, each of which is later expanded into a hundred ops or more
_REAL_FUNCTION = re.compile(r"arith\.remf|math\.(?:a?(?:sin|cos|tan)|exp|log|erf|f?pow|cbrt)")
_COMPLEX_FUNCTION = re.compile(r"complex\.(?:a?(?:sin|cos|tan)|exp|log|pow|r?sqrt)")
_LONGEST_EPILOGUE = 6  # ops
_MOST_DIVISIONS = 64  # in the indices of a read; each reshape that a transpose parts from the next can double them
_CHEAP = 2  # work that is better repeated than stored
_COSTS = {
    "linalg.index": 0,
    "size.value": 0,
    "builtin.unrealized_conversion_cast": 0,
    "arith.bitcast": 0,
    "complex.re": 0,
    "complex.im": 0,
    "complex.create": 0,
    "tensor.extract": 4,
}
_SLOW = ("math.", "complex.", "scf.", "arith.div", "arith.rem")


def should_inline(op: linalg.Generic, sites: Collection[tuple[Scope, Point]], pinned: Collection[int]) -> bool:
    """All sites read one step of the loops in `pinned`."""
    count = typical(op.results[0].type.count)
    wanted = count // max(math.prod(typical(op.extents[loop]) for loop in pinned), 1)
    if are_intricate(sites):
        return False
    if axes(op, "reduction"):
        if len(sites) != 1:
            return False
        ((scope, point),) = sites  # the reader becomes the reduction's epilogue
        free = scope is scope.draft.scope and not scope.draft.reduces
        return free and scope.points <= wanted and becomes_linear(point, scope.extents)
    work = sum(map(_cost, op.walk()[1:]))
    if not work:
        return True
    if any(scope.points > wanted or scope.draft.size > _LARGEST_KERNEL for scope, _ in sites):
        return False
    if (functions := _functions(op)) and any(
        functions + _functions(scope.draft.op) > _MOST_FUNCTIONS for scope, _ in sites
    ):
        return False
    if any(scope.draft.reduces for scope, _ in sites) and _narrows_a_reduction(op):
        return False  # the reduction has to be stored, which takes less memory after this op
    if len(sites) == 1:
        return True
    # Repeating it must not make its readers load more, nor push the problem up to its operand.
    large = {value for value in op.inputs if typical(value.type.count) == count and not _is_broadcast(value)}
    return work <= _CHEAP and len(large) <= 1 and all(_is_stored_anyway(value) for value in large)


def are_intricate(sites: Iterable[tuple[Scope, Point]]) -> bool:
    """Whether the indices of some read have grown too long to be passed on."""
    return any(sum(1 for index in point for _ in compounds(index)) > _MOST_DIVISIONS for _, point in sites)


def _narrows_a_reduction(op: linalg.Generic) -> bool:
    """Whether it ends a chain of ops that a reduction starts, with fewer bytes than it gets."""
    result, sources = op.results[0].type, list(op.inputs)
    for _ in range(_LONGEST_EPILOGUE):
        wide = [v for v in sources if v.type.count == result.count and v.type.bits > result.bits and len(v.uses) == 1]
        makers = [value.owner for value in wide if isinstance(value.owner, Op)]
        if any(isinstance(maker, linalg.Generic) and axes(maker, "reduction") for maker in makers):
            return True
        sources = [value for maker in makers for value in maker.operands]
    return False


def _cost(op: Op) -> int:
    if ConstantLike in op.traits or Terminator in op.traits:
        return 0
    return _COSTS.get(op.name, 10 if op.name.startswith(_SLOW) else 1)


def _functions(op: Op) -> int:
    """How many long expansions are in it. One on complex numbers takes about three real ones."""
    names = [inner.name for inner in op.walk()]
    return sum(1 if _REAL_FUNCTION.match(name) else 3 if _COMPLEX_FUNCTION.match(name) else 0 for name in names)


def _is_broadcast(value: Value) -> bool:
    if op := value.producer(linalg.Generic):
        return len(op.walk()) == 2 and all(
            typical(source.type.count) < typical(math.prod(op.extents)) for source in op.inputs
        )
    return value.producer(linalg.Fill) is not None


def _is_stored_anyway(value: Value) -> bool:
    return not isinstance(value.owner, Op) or len(value.uses) > 1
