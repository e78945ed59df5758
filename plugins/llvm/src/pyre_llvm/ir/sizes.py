"""The instructions that compute symbolic sizes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce

from pyre.ir import Size, i1, index
from pyre.ir.sizes import Atom, Symbol, Symbolic, at_most, is_symbolic, largest
from pyre_codegen.schedule import Emitter, Register


def compute_size(f: Emitter, size: Symbolic, values: Mapping[str, Register]) -> Register:
    """`values` has those of its symbols."""
    terms = []
    for monomial, factor in sorted(size.terms.items(), key=lambda term: (not term[0], [a.name for a in term[0]])):
        factors = [_atom(f, atom, values) for atom in monomial] + [f.index(factor)] * (factor != 1 or not monomial)
        terms.append(reduce(lambda a, b: f.compute("arith.muli", a, b), factors))
    return reduce(lambda a, b: f.compute("arith.addi", a, b), terms)


def _atom(f: Emitter, atom: Atom, values: Mapping[str, Register]) -> Register:
    if isinstance(atom, Symbol):
        return values[atom.name]
    if atom.kind == "floor":
        return _floor(f, *atom.operands)
    first, *others = map(f.index, atom.operands)
    if atom.is_test:
        test = f.compute("arith.cmpi", first, f.index(0), type=i1, predicate="sge" if atom.kind == "natural" else "eq")
        return f.compute("arith.extui", test, type=index)
    for other in others:
        if atom.kind == "max":
            first = f.compute("arith.maxsi", first, other)
        else:
            first = f.compute(
                "arith.select", f.compute("arith.cmpi", first, f.index(1), type=i1, predicate="eq"), other, first
            )
    return first


def _floor(f: Emitter, size: Size, divisor: Size) -> Register:
    number, by = f.index(size), f.index(largest(divisor, 1) if is_symbolic(divisor) else divisor)
    if at_most(0, size):
        return f.compute("arith.divui", number, by)
    sign = f.compute("arith.shrsi", number, f.index(63))  # floor(x / c) is ~(~x / c) for x < 0
    return f.compute("arith.xori", f.compute("arith.divui", f.compute("arith.xori", number, sign), by), sign)
