"""Finds the float sums of a reduction, which drift unless their terms are added in blocks."""

from __future__ import annotations

from pyre.ir import Op, Value, f32
from pyre_codegen.kernel import Reduce

# Terms that one f32 may add up. Equal ones are the worst case, and are then off by at most 8.5e-6.
BLOCK = 384
# The operands that may hold the total.
_ADDENDS = {"arith.addf": (0, 1), "arith.subf": (0,), "math.fma": (2,), "kernel.dot": (2,)}


def float_sums(reduction: Reduce) -> list[int]:
    """The positions of the f32 totals that its body only adds to."""
    found = []
    for total, yielded in zip(reduction.body.arguments, reduction.body.yielded):
        chain = _chain(yielded, total) if total.type is f32 and yielded is not total else None
        if chain is not None and reduction.body.yielded.count(yielded) == 1:
            links = [total, *(op.result for op in chain if op.result is not yielded)]
            uses = sum(count for link in links for count in link.uses.values())
            expected = sum(1 + (op.name == "arith.select") for op in chain)
            if uses == expected and len(yielded.uses) == 1:
                found.append(total.index)
    return found


def _chain(value: Value, total: Value, depth: int = 4) -> set[Op] | None:
    """The ops that make `value` by adding to `total`, or by choosing between such sums."""
    if value is total:
        return set()
    op = value.made_by("arith.select", *_ADDENDS)
    if op is None or not depth:
        return None
    chains = [_chain(op.operands[i], total, depth - 1) for i in _ADDENDS.get(op.name, (1, 2))]
    found = [chain for chain in chains if chain is not None]
    return {op}.union(*found) if len(found) == 1 + (op.name == "arith.select") else None
