"""Affine expressions and maps, kept as sums of terms so that equal ones compare equal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyre.diagnostics import Error
from pyre.ir.sizes import Size, Symbolic, is_symbolic

_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "*": lambda a, b: a * b,
    "floordiv": lambda a, b: a // b,
    "ceildiv": lambda a, b: -(-a // b),
    "mod": lambda a, b: a % b,
}


class Variable(NamedTuple):
    """A dimension (`kind` is "d") or a symbol ("s")."""

    kind: str
    position: int

    def __str__(self) -> str:
        return f"{self.kind}{self.position}"


class Compound(NamedTuple):
    """What a sum cannot express: `kind` is "floordiv", "ceildiv", "mod" or "*"."""

    kind: str
    lhs: Affine
    rhs: Affine

    def __str__(self) -> str:
        lhs, rhs = (str(e) if e.variable or not e.terms else f"({e})" for e in (self.lhs, self.rhs))
        return f"{lhs} {self.kind} {rhs}"


Atom = Variable | Compound


class Affine:
    """`constant` plus each atom of `terms` times its factor. Python's arithmetic operators work on it.

    The constant and the factors may be symbolic sizes.
    """

    __slots__ = ("_hash", "constant", "terms")

    def __init__(self, constant: Size = 0, terms: Mapping[Atom, Size] | None = None) -> None:
        self.constant = constant if type(constant) is Symbolic else int(constant)
        self.terms: Mapping[Atom, Size] = terms or {}
        self._hash: int | None = None

    @staticmethod
    def dim(position: int) -> Affine:
        return Affine(0, {Variable("d", position): 1})

    @staticmethod
    def symbol(position: int) -> Affine:
        return Affine(0, {Variable("s", position): 1})

    @staticmethod
    def of(value: Affine | int) -> Affine:
        return value if isinstance(value, Affine) else Affine(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Affine) and self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.constant, frozenset(self.terms.items())))
        return self._hash

    def __add__(self, other: Affine | int) -> Affine:
        if not isinstance(other, Affine):
            return Affine(self.constant + other, self.terms)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            if total := terms.get(atom, 0) + factor:
                terms[atom] = total
            else:
                del terms[atom]
        return Affine(self.constant + other.constant, terms)

    def __mul__(self, other: Affine | int) -> Affine:
        if isinstance(other, Affine):
            if other.terms:
                return Affine(0, {Compound("*", self, other): 1}) if self.terms else other * self.constant
            other = other.constant
        scale = other if type(other) is Symbolic else int(other)
        return Affine(self.constant * scale, {atom: f * scale for atom, f in self.terms.items()} if scale else None)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        return self + -other

    def __rsub__(self, other: int) -> Affine:
        return -self + other

    def __floordiv__(self, other: Affine | int) -> Affine:
        return self.divide("floordiv", other)

    def __mod__(self, other: Affine | int) -> Affine:
        return self.divide("mod", other)

    def divide(self, kind: str, other: Affine | int) -> Affine:
        divisor = Affine.of(other)
        if not divisor.terms:
            if not is_symbolic(divisor.constant) and divisor.constant <= 0:
                raise Error(f"an affine {kind} needs a positive divisor, not {divisor}")
            if not self.terms:
                return Affine(_OPERATIONS[kind](self.constant, divisor.constant))
            if divisor.constant == 1:
                return Affine() if kind == "mod" else self
        return Affine(0, {Compound(kind, self, divisor): 1})

    @property
    def variable(self) -> Variable | None:
        """The variable that this is, if it is nothing more."""
        if self.constant or len(self.terms) != 1:
            return None
        ((atom, factor),) = self.terms.items()
        return atom if factor == 1 and isinstance(atom, Variable) else None

    @property
    def linear(self) -> bool:
        return all(isinstance(atom, Variable) for atom in self.terms)

    @property
    def symbolic(self) -> bool:
        sides = (side for atom in self.terms if isinstance(atom, Compound) for side in (atom.lhs, atom.rhs))
        return is_symbolic(self.constant, *self.terms.values()) or any(side.symbolic for side in sides)

    def variables(self) -> Iterator[Variable]:
        for atom in self.terms:
            if isinstance(atom, Variable):
                yield atom
            else:
                yield from atom.lhs.variables()
                yield from atom.rhs.variables()

    def factor(self, position: int) -> int:
        """The factor of a dimension, outside any compound."""
        return self.terms.get(Variable("d", position), 0)

    def __call__(self, dims: Any, symbols: Any = ()) -> Any:
        """The value at `dims` and `symbols`, which may hold integers, arrays or other expressions."""
        total: Any = self.constant
        for atom, factor in self.terms.items():
            if isinstance(atom, Variable):
                value = (dims if atom.kind == "d" else symbols)[atom.position]
            else:
                lhs, rhs = atom.lhs(dims, symbols), atom.rhs(dims, symbols)
                value = _OPERATIONS[atom.kind](Affine.of(lhs) if isinstance(rhs, Affine) else lhs, rhs)
            total = total + (value if factor == 1 else value * factor)
        return total

    def __str__(self) -> str:
        terms = [(min(Affine(0, {atom: 1}).variables()), str(atom), atom, f) for atom, f in self.terms.items()]
        text = ""
        for _, name, atom, factor in sorted(terms, key=lambda term: term[:2]):
            sign, size = _signed(factor) if text else ("", factor)
            part = name if size == 1 else f"{name if isinstance(atom, Variable) else f'({name})'} * {size}"
            text += f" {sign} {part}" if text else part
        if text and self.constant:
            text += " {} {}".format(*_signed(self.constant))
        return text or str(self.constant)

    __repr__ = __str__


def _signed(number: Size) -> tuple[str, Size]:
    return ("+", number) if is_symbolic(number) or number > 0 else ("-", -number)


@dataclass(frozen=True, slots=True)
class AffineMap:
    dims: int
    results: tuple[Affine, ...]
    symbols: int = 0

    @staticmethod
    def select(dims: int, positions: Iterable[int]) -> AffineMap:
        """The map whose results are the dimensions at `positions`."""
        return AffineMap(dims, tuple(map(Affine.dim, positions)))

    @staticmethod
    def identity(dims: int) -> AffineMap:
        return AffineMap.select(dims, range(dims))

    @staticmethod
    def of(dims: int, results: Iterable[Affine | int]) -> AffineMap:
        return AffineMap(dims, tuple(map(Affine.of, results)))

    def __call__(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> tuple[Any, ...]:
        return tuple(result(dims, symbols) for result in self.results)

    def __str__(self) -> str:
        dims = ", ".join(f"d{i}" for i in range(self.dims))
        symbols = f"[{', '.join(f's{i}' for i in range(self.symbols))}]" if self.symbols else ""
        return f"affine_map<({dims}){symbols} -> ({', '.join(map(str, self.results))})>"
