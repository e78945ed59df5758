"""What the ops of several dialects are checked and refined with."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from pyre.ir import Constraint, Op, Size, Type, Value, compatible, i1, index
from pyre.ir.sizes import zero

IndexValue = Constraint("an index", lambda t: t is index)
BoolValue = Constraint("an i1", lambda t: t is i1)


# What an op's `flows()` returns: pairs of equally long sequences, of sources and of the targets that may hold them.
# The sources are operands of the op or of a terminator in it, and the targets are block arguments or its results.
Flows = list[tuple[Sequence[Value], Sequence[Value]]]


class Check(Op):
    """An op whose `execute` raises an error if its operands break a rule."""


def check_passed(op: Op, what: str, values: Sequence[Value], where: str, types: Sequence[Type]) -> None:
    """Check that `values` can stand for values of these types."""
    if len(values) != len(types) or not all(compatible(value.type, type) for value, type in zip(values, types)):
        given, wanted = ", ".join(str(value.type) for value in values), ", ".join(map(str, types))
        raise op.error(f"{what} ({given}), but {where} ({wanted})")


def broadcast_conditions(sizes: Sequence[Size]) -> list[Size]:
    """What sizes need in order to broadcast: of any two that differ, one is 1."""
    pairs = combinations(dict.fromkeys(sizes), 2)
    return [1 - (1 - zero(a - b)) * (1 - zero(a - 1)) * (1 - zero(b - 1)) for a, b in pairs]
