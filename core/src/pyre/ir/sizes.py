"""Sizes that are known only at run time: polynomials in named symbols, which mix freely with Python's integers.

`==` compares how two sizes are written. An ordering gives an answer that holds for all values of the symbols, or
raises `Undecided`, and so does anything that needs a plain number. Cost models ask for the `typical` value instead.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn

from pyre.diagnostics import Undecided

__all__ = [
    "Atom",
    "Function",
    "Size",
    "Symbol",
    "Symbolic",
    "Undecided",
    "agree",
    "as_atom",
    "assume",
    "assumptions",
    "at_most",
    "better_known",
    "broadcast",
    "ceiling",
    "common_factor",
    "content",
    "describe",
    "evaluate",
    "fits",
    "floor",
    "is_symbolic",
    "largest",
    "limits",
    "linear_in",
    "long_division",
    "natural",
    "quotient",
    "smallest",
    "stretches",
    "substitute",
    "symbols",
    "text",
    "typical",
    "zero",
]

# To a type checker a symbolic size is an int, so that code which works on either needs one annotation.
if TYPE_CHECKING:
    _Number = int
else:
    _Number = object
Size = int

_MOST_CASES = 6  # functions in a polynomial, each of which doubles the work of a proof
_cached = lru_cache(1 << 14)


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
    """What a polynomial cannot express: one of `FUNCTIONS`, of these operands."""

    kind: str
    operands: tuple[Size, ...]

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
        return FUNCTIONS[self.kind](*map(typical, self.operands))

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


def _terms(size: Size) -> Mapping[Monomial, int]:
    return size.terms if isinstance(size, Symbolic) else {(): int(size)}


def _made(terms: Iterable[tuple[Monomial, int]]) -> Size:
    totals: dict[Monomial, int] = {}
    for monomial, factor in terms:
        totals[monomial] = totals.get(monomial, 0) + factor
    totals = {monomial: factor for monomial, factor in totals.items() if factor}
    return Symbolic(totals) if any(totals) else totals.get((), 0)


def _order(monomial: Monomial) -> tuple[int, list[str]]:
    return -len(monomial), [atom.name for atom in monomial]


def _leading(size: Size) -> tuple[Monomial, int]:
    return min(_terms(size).items(), key=lambda term: _order(term[0]))


@_cached
def _sum(a: Size, b: Size) -> Size:
    return _made([*_terms(a).items(), *_terms(b).items()])


@_cached
def _product(a: Size, b: Size) -> Size:
    def joined(m: Monomial, n: Monomial) -> Monomial:
        fresh = [atom for atom in n if not (isinstance(atom, Function) and atom.is_test and atom in m)]
        return tuple(sorted((*m, *fresh), key=lambda atom: atom.name))

    return _made((joined(m, n), f * g) for m, f in _terms(a).items() for n, g in _terms(b).items())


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
        return FUNCTIONS[atom.kind](*[evaluate(operand, values) for operand in atom.operands])

    return size.fold(of) if isinstance(size, Symbolic) else size


def substitute(size: Size, new: Mapping[Atom, Size]) -> Size:
    def of(atom: Atom) -> Size:
        if atom in new or isinstance(atom, Symbol):
            return new.get(atom, atom.size)
        rebuilt = FUNCTIONS[atom.kind](*[substitute(operand, new) for operand in atom.operands])
        return rebuilt if rebuilt == atom.size or new.keys().isdisjoint(_atoms(rebuilt)) else substitute(rebuilt, new)

    return size.fold(of) if isinstance(size, Symbolic) else size


def _atoms(size: Size) -> frozenset[Atom]:
    return size.atoms if isinstance(size, Symbolic) else frozenset()


def linear_in(size: Size, atom: Atom) -> tuple[Size, Size] | None:
    """`factor` and `rest` such that it is `factor * atom + rest`, unless it has a power of the atom."""
    if any(monomial.count(atom) > 1 for monomial in _terms(size)):
        return None
    factor = _made((tuple(a for a in m if a != atom), f) for m, f in _terms(size).items() if atom in m)
    return factor, size - factor * atom.size


def term_count(*factors: Size) -> int:
    """The most terms that their product may have."""
    return math.prod(len(_terms(factor)) for factor in factors)


def content(size: Size) -> int:
    """The greatest number that is sure to divide it."""
    return math.gcd(*_terms(size).values())


@_cached
def long_division(size: Size, divisor: Size) -> tuple[Size, Size]:
    """A quotient and a rest. The rest is 0 if the divisor is a factor of the polynomial, and otherwise any size."""
    (head, scale), whole, rest = _leading(divisor), 0, 0
    while size:
        monomial, factor = _leading(size)
        left = list(monomial)
        if factor % scale == 0 and all(atom in left and not left.remove(atom) for atom in head):  # type: ignore[func-returns-value]
            step = _made([(tuple(left), factor // scale)])
            whole, size = whole + step, size - step * divisor
        else:
            step = _made([(monomial, factor)])
            rest, size = rest + step, size - step
    return whole, rest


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
    shared = min((m for size in sizes if size for m in _terms(size)), key=len)
    for monomial in (m for size in sizes if size for m in _terms(size)):
        shared = tuple(atom for i, atom in enumerate(shared) if shared[: i + 1].count(atom) <= monomial.count(atom))
    found = _made([(shared, math.gcd(*map(content, sizes)))])
    rests = [size // found for size in sizes if size]
    sums = [rest // content(rest) for rest in rests if len(_terms(rest)) > 1]
    return found * next((each for each in sums if all(quotient(rest, each) is not None for rest in rests)), 1)


# Proofs


@_cached
def limits(size: Size) -> tuple[float, float]:
    """Bounds on it, which may be infinite. Counting each atom from its least value lets products cancel."""
    if not isinstance(size, Symbolic):
        return size, size
    if any(atom.least == -math.inf for atom in size.atoms):
        return -math.inf, math.inf
    excess = {atom: Symbol(str(i), 0, atom.most - atom.least) for i, atom in enumerate(size.atoms)}
    terms = _terms(size.fold(lambda atom: excess[atom].size + int(atom.least)))
    reaches = [factor * math.prod(atom.most for atom in monomial) for monomial, factor in terms.items() if monomial]
    start = terms.get((), 0)
    return start + sum(min(reach, 0) for reach in reaches), start + sum(max(reach, 0) for reach in reaches)


def at_most(a: Size, b: Size) -> bool:
    """Whether `a <= b` can be proved."""
    return _is_natural(b - a) if isinstance(a, Symbolic) or isinstance(b, Symbolic) else a <= b


@_cached
def _is_natural(size: Size) -> bool:
    if limits(size)[0] >= 0:
        return True
    functions = [atom for atom in _atoms(size) if isinstance(atom, Function)]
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


@_cached
def floor(size: Size, divisor: Size) -> Size:
    """The quotient, rounded down. A divisor that turns out to be 0 counts as 1."""
    if isinstance(divisor, Symbolic):
        whole, rest = long_division(size, divisor)
        if not rest or (at_most(0, rest) and at_most(rest + 1, divisor)):
            return whole
        if not at_most(0, divisor):
            raise Undecided(f"needs to know while compiling that {divisor} is not negative")
        return Function("floor", (size, divisor)).size
    if divisor < 0:
        return floor(-size, -divisor)
    if not isinstance(size, Symbolic) or divisor <= 1:
        return size if divisor <= 1 else size // divisor
    whole = _made((monomial, factor // divisor) for monomial, factor in size.terms.items())
    rest = size - whole * divisor
    low, high = (_divided(bound, divisor) for bound in limits(rest))
    if low == high:
        return whole + int(low)
    if (common := math.gcd(divisor, *(factor for monomial, factor in _terms(rest).items() if monomial))) > 1:
        return whole + floor(floor(rest, common), divisor // common)
    for atom in _atoms(rest):
        nested = isinstance(atom, Function) and atom.kind == "floor" and not is_symbolic(atom.operands[1])
        if isinstance(atom, Function) and nested and linear_in(rest, atom) == (1, others := rest - atom.size):
            return whole + floor(atom.operands[0] + others * atom.operands[1], divisor * atom.operands[1])
    return whole + Function("floor", (rest, divisor)).size


def ceiling(size: Size, divisor: Size) -> Size:
    """The quotient, rounded up."""
    return (size + divisor - 1) // divisor


def largest(*sizes: Size) -> Size:
    return _largest(frozenset(sizes)) if is_symbolic(*sizes) else max(sizes)


def smallest(*sizes: Size) -> Size:
    return -largest(*(-size for size in sizes))


@_cached
def _largest(sizes: frozenset[Size]) -> Size:
    options: list[Size] = []
    for size in sorted((each for given in sizes for each in _options(given)), key=text):
        if not any(at_most(size, other) for other in options):
            options = [other for other in options if not at_most(other, size)] + [size]
    base = options[0]
    for option in options[1:]:
        base = option if _leading(option - base)[1] < 0 else base
    excess = sorted((option - base for option in options), key=text)
    if len(excess) == 1:
        return base
    scale = math.gcd(*map(content, excess))
    return base + scale * Function("max", tuple(each // scale for each in excess)).size


def _options(size: Size) -> list[Size]:
    """The sizes that it is the largest of."""
    for atom in _atoms(size):
        parts = linear_in(size, atom) if isinstance(atom, Function) and atom.kind == "max" else None
        if isinstance(atom, Function) and parts and not is_symbolic(parts[0]) and parts[0] > 0:
            return [parts[0] * operand + parts[1] for operand in atom.operands]
    return [size]


def broadcast(*sizes: Size) -> Size:
    """The one that is not 1, of sizes that are 1 or equal."""
    atoms = [as_atom(size) for size in sizes]
    groups = [a.operands if isinstance(a, Function) and a.kind == "broadcast" else [s] for a, s in zip(atoms, sizes)]
    options = sorted({size for group in groups for size in group} - {1}, key=text)
    sure = [size for size in options if not zero(size - 1)]
    if sure or len(options) < 2:
        return min(sure or options or [1], key=is_symbolic)
    for size in sorted(options, key=lambda size: len(text(size))):
        if all(_is_one_only_with(size, other) for other in options):
            return size
    return Function("broadcast", tuple(options)).size


@_cached
def _is_one_only_with(size: Size, other: Size) -> bool:
    """Whether `other` is sure to be 1 wherever `size` is, as `n` is with the length `min(n, 512)` of a slice."""

    def holds(case: Mapping[Atom, Size]) -> bool:
        return not zero(substitute(size, case) - 1) or substitute(other, case) == 1

    return size == other or any(
        all(holds({symbol: value}) for value in (0, 1, symbol.within(2).size))
        for symbol in symbols(size) & symbols(other)
        if symbol.least < 2 < symbol.most
    )


def natural(size: Size) -> Size:
    """1 if it is not negative, and otherwise 0."""
    if at_most(0, size) or at_most(size, -1):
        return int(at_most(0, size))
    scale = math.gcd(*(factor for monomial, factor in _terms(size).items() if monomial))
    return Function("natural", (size // scale,)).size


def zero(size: Size) -> Size:
    """1 if it is 0, and otherwise 0."""
    if not size or at_most(1, size) or at_most(size, -1):
        return int(not size)
    return Function("zero", (size // (content(size) * (1 if _leading(size)[1] > 0 else -1)),)).size


FUNCTIONS: dict[str, Callable[..., Size]] = {
    "floor": floor,
    "max": largest,
    "broadcast": broadcast,
    "natural": natural,
    "zero": zero,
}


# What shape rules check with. A condition that only the run can decide passes, and `refine-shapes` collects it.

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
    if _is_one_only_with(size, target):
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
    left = sum(math.prod((atom.size for atom in monomial), start=max(f, 0)) for monomial, f in gap.terms.items())
    return f"{text(left)} {'=' if atom.kind == 'zero' else '>='} {text(left - gap)}"
