"""Sizes made of others, their factors, and their values."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from pyre.ir.sizes.polynomials import (
    Atom,
    Function,
    Size,
    Symbol,
    Symbolic,
    at_most,
    atoms_of,
    cached,
    content,
    floor,
    from_terms,
    is_symbolic,
    largest,
    leading_term,
    long_division,
    natural,
    symbols,
    terms_of,
    text,
)


def as_atom(size: Size | None) -> Atom | None:
    """The symbol or the function that it is, if it is nothing more."""
    match list(size.terms.items()) if isinstance(size, Symbolic) else None:
        case [((atom,), 1)]:
            return atom
    return None


def evaluate(size: Size, values: Mapping[str, int]) -> int:
    """Its value, given those of its symbols by name."""

    def of(atom: Atom) -> int:
        if isinstance(atom, Symbol):
            return values[atom.name]
        return atom.apply(*[evaluate(operand, values) for operand in atom.operands])

    return size.fold(of) if isinstance(size, Symbolic) else size


def substitute(size: Size, new: Mapping[Atom, Size]) -> Size:
    def of(atom: Atom) -> Size:
        if atom in new or isinstance(atom, Symbol):
            return new.get(atom, atom.size)
        rebuilt = atom.apply(*[substitute(operand, new) for operand in atom.operands])
        return rebuilt if rebuilt == atom.size or new.keys().isdisjoint(atoms_of(rebuilt)) else substitute(rebuilt, new)

    return size.fold(of) if isinstance(size, Symbolic) else size


def term_count(*factors: Size) -> int:
    """The most terms that their product may have."""
    return math.prod(len(terms_of(factor)) for factor in factors)


def quotient(size: Size, divisor: Size) -> Size | None:
    """`size / divisor`, if that is sure to leave nothing over."""
    if not divisor:
        return None
    whole, rest = long_division(size, divisor) if is_symbolic(size, divisor) else divmod(size, divisor)
    return None if rest else whole


def common_factor(*sizes: Size) -> Size:
    """A factor of all, as large as can be found."""
    if not is_symbolic(*sizes):
        return math.gcd(*sizes)
    shared = min((m for size in sizes if size for m in terms_of(size)), key=len)
    for monomial in (m for size in sizes if size for m in terms_of(size)):
        shared = tuple(atom for i, atom in enumerate(shared) if shared[: i + 1].count(atom) <= monomial.count(atom))
    found = from_terms([(shared, math.gcd(*map(content, sizes)))])
    rests = [size // found for size in sizes if size]
    sums = [rest // content(rest) for rest in rests if len(terms_of(rest)) > 1]
    return found * next((each for each in sums if all(quotient(rest, each) is not None for rest in rests)), 1)


def ceiling(size: Size, divisor: Size) -> Size:
    """The quotient, rounded up."""
    return (size + divisor - 1) // divisor


def smallest(*sizes: Size) -> Size:
    return -largest(*(-size for size in sizes))


def broadcast(*sizes: Size) -> Size:
    """The one that is not 1, of sizes that are 1 or equal."""
    atoms = [as_atom(size) for size in sizes]
    groups = [a.operands if isinstance(a, Function) and a.kind == "broadcast" else [s] for a, s in zip(atoms, sizes)]
    options = sorted({size for group in groups for size in group} - {1}, key=text)
    sure = [size for size in options if not zero(size - 1)]
    if sure or len(options) < 2:
        return min(sure or options or [1], key=is_symbolic)
    for size in sorted(options, key=lambda size: len(text(size))):
        if all(is_one_only_with(size, other) for other in options):
            return size
    return Function("broadcast", tuple(options), broadcast).size


@cached
def is_one_only_with(size: Size, other: Size) -> bool:
    """Whether `other` is sure to be 1 wherever `size` is, as `n` is with the length `min(n, 512)` of a slice."""

    def holds(case: Mapping[Atom, Size]) -> bool:
        return not zero(substitute(size, case) - 1) or substitute(other, case) == 1

    return size == other or any(
        all(holds({symbol: value}) for value in (0, 1, symbol.within(2).size))
        for symbol in symbols(size) & symbols(other)
        if symbol.least < 2 < symbol.most
    )


def zero(size: Size) -> Size:
    """1 if it is 0, and otherwise 0."""
    if not size or at_most(1, size) or at_most(size, -1):
        return int(not size)
    return Function("zero", (size // (content(size) * (1 if leading_term(size)[1] > 0 else -1)),), zero).size


FUNCTIONS: dict[str, Callable[..., Size]] = {
    "floor": floor,
    "max": largest,
    "broadcast": broadcast,
    "natural": natural,
    "zero": zero,
}
