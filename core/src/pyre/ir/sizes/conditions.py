"""What shape rules check with. A condition that only the run can decide passes, and `refine-shapes` collects it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pyre.ir.sizes.operations import as_atom, is_one_only_with, zero
from pyre.ir.sizes.polynomials import Function, Size, Symbolic, is_symbolic, natural, terms_of, text

_assumed: ContextVar[list[Size] | None] = ContextVar("assumed", default=None)


@contextmanager
def assumptions() -> Iterator[list[Size]]:
    token = _assumed.set(found := list[Size]())
    try:
        yield found
    finally:
        _assumed.reset(token)


def assume(condition: Size) -> bool:
    """Whether a condition, which is 1 or 0, may hold. The program then needs it to."""
    if isinstance(condition, Symbolic) and (found := _assumed.get()) is not None:
        found.append(condition)
    return bool(condition)


def agree(a: Size | None, b: Size | None) -> bool:
    """`assume` that two sizes are equal. None is a size of which nothing is known."""
    return a is None or b is None or a == b or (is_symbolic(a, b) and assume(zero(a - b)))


def stretches(size: Size | None, target: Size | None) -> bool:
    """`assume` that a size is 1, or else `target`."""
    if size is None or target is None or size in (1, target):
        return True
    if is_one_only_with(size, target):
        return agree(size, target)
    return assume(1 - (1 - zero(size - 1)) * (1 - zero(size - target)))


def fits(a: Size | None, b: Size | None) -> bool:
    """`assume` that `a <= b`."""
    return a is None or b is None or assume(natural(b - a))


def better_known(a: Size | None, b: Size | None) -> Size | None:
    """Of two sizes that agree, a number rather than a symbolic one, and either rather than None."""
    return b if a is None or (isinstance(a, Symbolic) and isinstance(b, int)) else a


def describe(condition: Size) -> str:
    """A condition in words, such as `n >= m + 1`."""
    cases = [atom.size for atom in condition.atoms] if isinstance(condition, Symbolic) else []
    if 1 < len(cases) < 4 and condition == 1 - math.prod(1 - case for case in cases):
        return " or ".join(sorted(map(describe, cases)))
    atom = as_atom(condition)
    if not isinstance(atom, Function) or not atom.is_test or not isinstance(gap := atom.operands[0], Symbolic):
        return f"{text(condition)} = 1"
    most = as_atom(gap) or as_atom(-gap)
    if atom.kind == "zero" and isinstance(most, Function) and most.kind == "max" and 0 in most.operands:
        return " and ".join(_compared(size, "<=") for size in most.operands if size != 0)
    return _compared(gap, "=" if atom.kind == "zero" else ">=")


def _compared(gap: Size, relation: str) -> str:
    """`gap` against 0, with its negative terms on the other side."""
    left = sum(math.prod((atom.size for atom in monomial), start=max(f, 0)) for monomial, f in terms_of(gap).items())
    return f"{text(left)} {relation} {text(left - gap)}"
