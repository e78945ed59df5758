"""The symbolic sizes inside types, attributes and ops: finding them, changing them and giving them values."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from pyre.ir.affine import Affine, AffineMap, Compound
from pyre.ir.graph import Op, OpT, Value
from pyre.ir.sizes import Size, Symbol, Symbolic, as_atom, assumptions, evaluate, substitute, symbols
from pyre.ir.types import Type
from pyre.ir.verifier import check_rules

__all__ = ["axis_name", "renamed", "resize", "resized", "symbol_places", "symbols_in"]

T = TypeVar("T")
Change = Callable[[Size], Size]


def resized(thing: T, change: Change) -> T:
    """A type or an attribute, with each of its symbolic sizes changed."""
    made: Any = thing
    match thing:
        case Symbolic():
            made = change(thing)
        case int() | str() | None:
            pass
        case Type():
            made = _resized_type(thing, tuple(map(change, _sizes_in(thing)))) if thing.symbolic else thing
        case Affine() if thing.symbolic:
            made = Affine(resized(thing.constant, change))
            for atom, factor in thing.terms.items():
                made += _resized_atom(atom, change) * resized(factor, change)
        case AffineMap() if any(result.symbolic for result in thing.results):
            made = AffineMap(thing.dims, resized(thing.results, change), thing.symbols)
        case _ if type(thing) in (tuple, frozenset):
            made = type(made)([resized(item, change) for item in made])
    return made


@lru_cache(1 << 12)
def _sizes_in(type: Type) -> tuple[Size, ...]:
    found = list[Size]()
    resized(type.__reduce__()[1], lambda size: found.append(size) or size)  # type: ignore[func-returns-value]
    return tuple(found)


@lru_cache(1 << 12)
def _resized_type(type: Type, sizes: tuple[Size, ...]) -> Type:
    kind, fields = type.__reduce__()
    return kind(*resized(fields, dict(zip(_sizes_in(type), sizes)).__getitem__))


def _resized_atom(atom: Any, change: Change) -> Affine:
    if not isinstance(atom, Compound):
        return Affine(0, {atom: 1})
    lhs, rhs = resized(atom.lhs, change), resized(atom.rhs, change)
    return lhs * rhs if atom.kind == "*" else lhs.divide(atom.kind, rhs if rhs.terms or rhs.constant else 1)


def renamed(thing: T, names: Mapping[str, str]) -> T:
    """With other names for some symbols. The new names must not be in use."""
    pairs = tuple(names.items())
    return resized(thing, lambda size: _renamed_size(size, pairs))


@lru_cache(1 << 14)
def _renamed_size(size: Size, pairs: tuple[tuple[str, str], ...]) -> Size:
    changes = ((symbol, new) for symbol in symbols(size) for old, new in pairs if symbol.name == old)
    return substitute(size, {symbol: dataclasses.replace(symbol, name=new).size for symbol, new in changes})


def _defined(op: Op) -> list[Value]:
    return [*op.results, *(value for region in op.regions for block in region.blocks for value in block.arguments)]


def resize(op: Op, change: Change) -> None:
    """Change the sizes in its attributes, and in the types of the values that it defines."""
    if op.attrs:
        op.attrs = {key: resized(value, change) for key, value in op.attrs.items()}
    for value in _defined(op) if op.regions else op.results:
        if value.type.symbolic:
            value.type = resized(value.type, change)


def symbols_in(ops: Iterable[Op]) -> frozenset[Symbol]:
    """Those in their attributes, and in the types of what they use and define."""
    found = set[Symbol]()

    def note(size: Any) -> Size:
        found.update(size.symbols)
        return size

    for op in ops:
        for attribute in op.attrs.values():
            resized(attribute, note)
        for value in (*op.operands, *(_defined(op) if op.regions else op.results)):
            if value.type.symbolic:
                found.update(symbols(*_sizes_in(value.type)))
    return frozenset(found)


def conditions_of(op: Op) -> list[Size]:
    """What the op's own rules need of its symbolic sizes."""
    with assumptions() as conditions:
        if symbols_in([op]):
            check_rules(op)
    return conditions


def instance(op: OpT, values: Mapping[str, int]) -> OpT:
    """A stand-in for the op, with numbers for the symbols in `values`. It shares the op's regions."""

    def change(size: Any) -> Size:
        return evaluate(size, values) if all(symbol.name in values for symbol in size.symbols) else size

    def settled(value: Value) -> Value:
        return Value(resized(value.type, change), value.owner, value.index) if value.type.symbolic else value

    other = copy.copy(op)
    other.attrs = {key: resized(value, change) for key, value in op.attrs.items()}
    other.operands, other.results = tuple(map(settled, op.operands)), tuple(map(settled, op.results))
    return other


def axis_name(argument: int, axis: int) -> str:
    """The symbol that any dimension of an argument has, whatever else its type calls it."""
    return f"arg{argument}_{axis}"


def symbol_places(types: Sequence[Type]) -> dict[str, tuple[int, int]]:
    """For each symbol that a function's arguments give a value, the argument and the axis that do."""
    axes = [(i, axis, size) for i, type in enumerate(types) if type.ranked for axis, size in enumerate(type.shape)]
    named = {atom.name: (i, axis) for i, axis, size in reversed(axes) if isinstance(atom := as_atom(size), Symbol)}
    return named | {axis_name(i, axis): (i, axis) for i, axis, _ in axes}
