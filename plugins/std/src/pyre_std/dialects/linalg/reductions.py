"""Recognises the bodies whose reductions may be reordered, for the interpreter and for the core form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyre.ir import AffineMap, Op, Region, Value
from pyre_std.dialects.linalg.bounds import dims_of

_SUMS = {"arith.addf": "arith.mulf", "arith.addi": "arith.muli", "complex.add": "complex.mul"}
_ASSOCIATIVE = {
    *_SUMS,
    *_SUMS.values(),
    *(f"arith.{name}" for name in ("andi", "ori", "xori")),
    *(f"arith.{end}{kind}" for end in ("min", "max") for kind in ("si", "ui", "imumf", "numf")),
}


class Reduction(NamedTuple):
    """A body's `combiner(accumulator, term)`. In a sum of products, `product` makes the term and nothing else."""

    combiner: Op
    term: Value
    product: Op | None

    @property
    def widens(self) -> bool:
        """Sums and products of narrow floats accumulate in f32, and round once."""
        return self.combiner.name in ("arith.addf", "arith.mulf") and self.term.type.bits < 32


def ordered_loops(stores: Sequence[AffineMap], extents: Sequence[int]) -> list[int]:
    """The loops along which two steps may reach the same element of some output."""
    return [
        dim
        for dim, extent in enumerate(extents)
        if extent not in (0, 1) and not all(any(r.variable == ("d", dim) for r in map.results) for map in stores)
    ]


def reductions(body: Region, stores: Sequence[AffineMap], extents: Sequence[int]) -> list[Reduction]:
    """One for each output if all of them are such reductions over the same loops, and otherwise none."""
    reduced = ordered_loops(stores, extents)
    if not reduced or any(dims_of(map.results).intersection(reduced) for map in stores):
        return []
    found = []
    for accumulator, value in zip(body.arguments[-len(stores) :], body.yielded):
        op = value.made_by(*_ASSOCIATIVE)
        if op is None or accumulator.uses != {op: 1} or sum(value.uses.values()) != 1:
            return []
        term = op.operands[op.operands[0] is accumulator]
        product = term.made_by(_SUMS.get(op.name, ""))
        fused = product and product.block is body.block and term.uses == {op: 1} and not term.type.is_bool
        found.append(Reduction(op, term, product if fused else None))
    return found
