"""Symbolic sizes: what a caller knows of a function's, and the instructions that compute them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

from pyre.diagnostics import Source
from pyre.ir import FunctionType, Size, i1, index
from pyre.ir.sizes import Atom, Symbol, Symbolic, at_most, is_symbolic, largest
from pyre.text import AttributeParser
from pyre_codegen.schedule import Emitter, Register


class Condition(NamedTuple):
    test: Size
    message: str
    shown: list[Size]
    is_for_caller: bool


def read_size(text: str) -> Size:
    """Its symbols have no bounds, so it can be computed for any values that a caller gives."""
    return AttributeParser(Source(text, "<stored size>")).size()


class SizeFacts:
    """A `SizeTable`'s description, read back."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.type: FunctionType = AttributeParser(Source(description["type"], "<stored size>")).function_type()
        self.symbols: list[str] = description["symbols"]
        self.conditions = [
            Condition(read_size(test), message, [*map(read_size, shown)], bool(is_for_caller))
            for test, message, shown, is_for_caller in description["conditions"]
        ]


@dataclass
class Binding:
    """A symbol's value, and the instructions right after it for the sizes that had to wait for it."""

    value: Register
    order: int
    lines: list[str] = field(default_factory=list)
    known: dict[str, str] = field(default_factory=dict)
    sizes: dict[Size, Register] = field(default_factory=dict)


def compute_size(f: Emitter, size: Symbolic, bindings: Mapping[str, Binding]) -> Register:
    terms = []
    for monomial, factor in sorted(size.terms.items(), key=lambda term: (not term[0], [a.name for a in term[0]])):
        factors = [_atom(f, atom, bindings) for atom in monomial] + [f.index(factor)] * (factor != 1 or not monomial)
        terms.append(reduce(lambda a, b: f.compute("arith.muli", a, b), factors))
    return reduce(lambda a, b: f.compute("arith.addi", a, b), terms)


def _atom(f: Emitter, atom: Atom, bindings: Mapping[str, Binding]) -> Register:
    if isinstance(atom, Symbol):
        return bindings[atom.name].value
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
