"""Polynomials in symbols, what can be proved of them, and the three functions that their operators need."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn

from pyre.diagnostics import Undecided

# To a type checker a symbolic size is an int, so that code which works on either needs one annotation.
if TYPE_CHECKING:
    _Number = int
else:
    _Number = object
Size = int

_MOST_CASES = 6  # functions in a polynomial, each of which doubles the work of a proof
cached = lru_cache(1 << 14)


@dataclass(frozen=True)
class Symbol:
    """A number from `least` to `most`, which is never negative."""

    name: str
    least: int = 0
    most: float = math.inf
    typical: int = 128

    def __str__(self) -> str:
        return self.name

    @property
    def size(self) -> Size:
        return self.least if self.least == self.most else Symbolic({(self,): 1})

    def within(self, least: int, most: float = math.inf) -> Symbol:
        least, most = max(least, self.least), min(most, self.most)
        return Symbol(self.name, least, most, int(min(max(self.typical, least), most)))


@dataclass(frozen=True)
class Function:
    """What a polynomial cannot express: `apply(*operands)`, where that gives nothing simpler."""

    kind: str
    operands: tuple[Size, ...]
    apply: Callable[..., Size] = field(compare=False, repr=False)

    def __str__(self) -> str:
        return self.name

    @cached_property
    def name(self) -> str:
        return f"{self.kind}({', '.join(map(text, self.operands))})"

    @property
    def size(self) -> Size:
        return Symbolic({(self,): 1})

    @property
    def is_test(self) -> bool:
        return self.kind in ("natural", "zero")

    @cached_property
    def typical(self) -> int:
        return self.apply(*map(typical, self.operands))

    @cached_property
    def least(self) -> float:
        lows = [limits(operand)[0] for operand in self.operands]
        if self.kind == "floor" and lows[0] >= 0:
            return lows[0] // min(max(limits(self.operands[1])[1], 1), 1 << 63)
        if self.kind == "floor":
            return _divided(lows[0], max(lows[1], 1))
        return 0 if self.is_test else max(lows) if self.kind == "max" else max(min(lows), 0)

    @cached_property
    def most(self) -> float:
        highs = [limits(operand)[1] for operand in self.operands]
        if self.kind == "floor":
            return _divided(highs[0], max(limits(self.operands[1])[0], 1)) if highs[0] >= 0 else -1
        return 1 if self.is_test else max(highs)


def _divided(bound: float, divisor: float) -> float:
    return bound if math.isinf(bound) else bound // divisor


Atom = Symbol | Function
Monomial = tuple[Atom, ...]  # a product, in the order of the names


class Symbolic(_Number):
    """A sum of monomials with their factors. The result of arithmetic is an int wherever no symbol is left."""

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms, self._hash = terms, hash(frozenset(terms.items()))

    if TYPE_CHECKING:

        def __new__(cls, terms: Mapping[Monomial, int]) -> Symbolic: ...

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Symbolic) and self.terms == other.terms)

    def __reduce__(self) -> tuple[Any, ...]:
        return Symbolic, (self.terms,)

    def __repr__(self) -> str:
        return f"{{{self.text}}}"

    def __format__(self, specification: str) -> str:
        return repr(self)

    @cached_property
    def text(self) -> str:
        parts = []
        for monomial in sorted(self.terms, key=_order):
            factor = self.terms[monomial]
            names = [str(abs(factor))] * (abs(factor) != 1 or not monomial) + [atom.name for atom in monomial]
            parts += ["+" if factor > 0 else "-", " * ".join(names)]
        return parts[0].strip("+") + " ".join(parts[1:])

    @cached_property
    def atoms(self) -> frozenset[Atom]:
        return frozenset(atom for monomial in self.terms for atom in monomial)

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        inner = (symbols(*atom.operands) if isinstance(atom, Function) else [atom] for atom in self.atoms)
        return frozenset[Symbol]().union(*inner)

    @cached_property
    def typical(self) -> int:
        return self.fold(lambda atom: atom.typical)

    def fold(self, value: Callable[[Atom], Any]) -> Any:
        """The polynomial of these values for its atoms."""
        return sum(math.prod(map(value, monomial), start=factor) for monomial, factor in self.terms.items())

    def __add__(self, other: Size) -> Size:
        return _sum(self, other) if isinstance(other, Symbolic | int | Integral) else NotImplemented

    def __mul__(self, other: Size) -> Size:
        return _product(self, other) if isinstance(other, Symbolic | int | Integral) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __abs__(self) -> Size:
        return largest(self, -self)

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floor(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return floor(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - floor(self, other) * other

    def __rmod__(self, other: Size) -> Size:
        return other - floor(other, self) * self

    def __divmod__(self, other: Size) -> tuple[Size, Size]:
        return self // other, self % other

    def __ge__(self, other: Size) -> bool:
        if isinstance(answer := natural(self - other), Symbolic):
            raise Undecided(f"needs to know while compiling whether {self} >= {other}")
        return bool(answer)

    def __lt__(self, other: Size) -> bool:
        return not self >= other

    def __gt__(self, other: Size) -> bool:
        return self >= other + 1

    def __le__(self, other: Size) -> bool:
        return not self > other

    def _refuse(self, *others: object) -> NoReturn:
        raise Undecided(f"needs a size that is known while compiling, not {self}")

    if not TYPE_CHECKING:
        __index__ = __float__ = __truediv__ = __rtruediv__ = __rshift__ = __lshift__ = bit_length = _refuse


def terms_of(size: Size) -> Mapping[Monomial, int]:
    return size.terms if isinstance(size, Symbolic) else {(): int(size)}


def from_terms(terms: Iterable[tuple[Monomial, int]]) -> Size:
    totals: dict[Monomial, int] = {}
    for monomial, factor in terms:
        totals[monomial] = totals.get(monomial, 0) + factor
    totals = {monomial: factor for monomial, factor in totals.items() if factor}
    return Symbolic(totals) if any(totals) else totals.get((), 0)


def _order(monomial: Monomial) -> tuple[int, list[str]]:
    return -len(monomial), [atom.name for atom in monomial]


def leading_term(size: Size) -> tuple[Monomial, int]:
    return min(terms_of(size).items(), key=lambda term: _order(term[0]))


@cached
def _sum(a: Size, b: Size) -> Size:
    return from_terms([*terms_of(a).items(), *terms_of(b).items()])


@cached
def _product(a: Size, b: Size) -> Size:
    def joined(m: Monomial, n: Monomial) -> Monomial:
        fresh = [atom for atom in n if not (isinstance(atom, Function) and atom.is_test and atom in m)]
        return tuple(sorted((*m, *fresh), key=lambda atom: atom.name))

    return from_terms((joined(m, n), f * g) for m, f in terms_of(a).items() for n, g in terms_of(b).items())


# Asking about a size


def text(size: Size) -> str:
    return size.text if isinstance(size, Symbolic) else str(size)


def typical(size: Size) -> int:
    """A value for cost models."""
    return size.typical if isinstance(size, Symbolic) else size


def is_symbolic(*sizes: object) -> bool:
    return any(isinstance(size, Symbolic) for size in sizes)


def symbols(*sizes: object) -> frozenset[Symbol]:
    return frozenset[Symbol]().union(*(size.symbols for size in sizes if isinstance(size, Symbolic)))


def atoms_of(size: Size) -> frozenset[Atom]:
    return size.atoms if isinstance(size, Symbolic) else frozenset()


def linear_in(size: Size, atom: Atom) -> tuple[Size, Size] | None:
    """`factor` and `rest` such that it is `factor * atom + rest`, unless it has a power of the atom."""
    if any(monomial.count(atom) > 1 for monomial in terms_of(size)):
        return None
    factor = from_terms((tuple(a for a in m if a != atom), f) for m, f in terms_of(size).items() if atom in m)
    return factor, size - factor * atom.size


def content(size: Size) -> int:
    """The greatest number that is sure to divide it."""
    return math.gcd(*terms_of(size).values())


@cached
def long_division(size: Size, divisor: Size) -> tuple[Size, Size]:
    """A quotient and a rest. The rest is 0 if the divisor is a factor of the polynomial, and otherwise any size."""
    (head, scale), whole, rest = leading_term(divisor), 0, 0
    while size:
        monomial, factor = leading_term(size)
        left = list(monomial)
        if factor % scale == 0 and all(atom in left and not left.remove(atom) for atom in head):  # type: ignore[func-returns-value]
            step = from_terms([(tuple(left), factor // scale)])
            whole, size = whole + step, size - step * divisor
        else:
            step = from_terms([(monomial, factor)])
            rest, size = rest + step, size - step
    return whole, rest


# Proofs


@cached
def limits(size: Size) -> tuple[float, float]:
    """Bounds on it, which may be infinite. Counting each atom from its least value lets products cancel."""
    if not isinstance(size, Symbolic):
        return size, size
    if any(atom.least == -math.inf for atom in size.atoms):
        return -math.inf, math.inf
    excess = {atom: Symbol(str(i), 0, atom.most - atom.least) for i, atom in enumerate(size.atoms)}
    terms = terms_of(size.fold(lambda atom: excess[atom].size + int(atom.least)))
    reaches = [factor * math.prod(atom.most for atom in monomial) for monomial, factor in terms.items() if monomial]
    start = terms.get((), 0)
    return start + sum(min(reach, 0) for reach in reaches), start + sum(max(reach, 0) for reach in reaches)


def at_most(a: Size, b: Size) -> bool:
    """Whether `a <= b` can be proved."""
    return _is_natural(b - a) if isinstance(a, Symbolic) or isinstance(b, Symbolic) else a <= b


@cached
def _is_natural(size: Size) -> bool:
    if limits(size)[0] >= 0:
        return True
    functions = [atom for atom in atoms_of(size) if isinstance(atom, Function)]
    if typical(size) < 0 or not 0 < len(functions) <= _MOST_CASES:
        return False
    atom = max(functions, key=lambda atom: (len(atom.name), atom.name))
    if not (parts := linear_in(size, atom)):
        return False
    factor, rest = parts
    if atom.kind == "floor":
        number, divisor = atom.operands
        nearest = number - divisor + 1 if at_most(0, factor) else number if at_most(factor, 0) else None
        return nearest is not None and at_most(1, divisor) and _is_natural(factor * nearest + divisor * (rest + 1) - 1)
    cases = (_is_natural(factor * case + rest) for case in ((0, 1) if atom.is_test else atom.operands))
    return any(cases) if atom.kind == "max" and at_most(0, factor) else all(cases)


# The functions. Each simplifies as far as it can, so that equal sizes tend to be written alike.


@cached
def floor(size: Size, divisor: Size) -> Size:
    """The quotient, rounded down. A divisor that turns out to be 0 counts as 1."""
    if isinstance(divisor, Symbolic):
        whole, rest = long_division(size, divisor)
        if not rest or (at_most(0, rest) and at_most(rest + 1, divisor)):
            return whole
        if not at_most(0, divisor):
            raise Undecided(f"needs to know while compiling that {divisor} is not negative")
        return Function("floor", (size, divisor), floor).size
    if divisor < 0:
        return floor(-size, -divisor)
    if not isinstance(size, Symbolic) or divisor <= 1:
        return size if divisor <= 1 else size // divisor
    whole = from_terms((monomial, factor // divisor) for monomial, factor in size.terms.items())
    rest = size - whole * divisor
    low, high = (_divided(bound, divisor) for bound in limits(rest))
    if low == high:
        return whole + int(low)
    if (common := math.gcd(divisor, *(factor for monomial, factor in terms_of(rest).items() if monomial))) > 1:
        return whole + floor(floor(rest, common), divisor // common)
    for atom in atoms_of(rest):
        nested = isinstance(atom, Function) and atom.kind == "floor" and not is_symbolic(atom.operands[1])
        if isinstance(atom, Function) and nested and linear_in(rest, atom) == (1, others := rest - atom.size):
            return whole + floor(atom.operands[0] + others * atom.operands[1], divisor * atom.operands[1])
    return whole + Function("floor", (rest, divisor), floor).size


def largest(*sizes: Size) -> Size:
    return _largest(frozenset(sizes)) if is_symbolic(*sizes) else max(sizes)


@cached
def _largest(sizes: frozenset[Size]) -> Size:
    options: list[Size] = []
    for size in sorted((each for given in sizes for each in _options(given)), key=text):
        if not any(at_most(size, other) for other in options):
            options = [other for other in options if not at_most(other, size)] + [size]
    base = options[0]
    for option in options[1:]:
        base = option if leading_term(option - base)[1] < 0 else base
    excess = sorted((option - base for option in options), key=text)
    if len(excess) == 1:
        return base
    scale = math.gcd(*map(content, excess))
    return base + scale * Function("max", tuple(each // scale for each in excess), largest).size


def _options(size: Size) -> list[Size]:
    """The sizes that it is the largest of."""
    for atom in atoms_of(size):
        parts = linear_in(size, atom) if isinstance(atom, Function) and atom.kind == "max" else None
        if isinstance(atom, Function) and parts and not is_symbolic(parts[0]) and parts[0] > 0:
            return [parts[0] * operand + parts[1] for operand in atom.operands]
    return [size]


def natural(size: Size) -> Size:
    """1 if it is not negative, and otherwise 0."""
    if at_most(0, size) or at_most(size, -1):
        return int(at_most(0, size))
    scale = math.gcd(*(factor for monomial, factor in terms_of(size).items() if monomial))
    return Function("natural", (size // scale,), natural).size
