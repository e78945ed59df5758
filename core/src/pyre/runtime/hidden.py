"""What a function takes and returns that its callers do not see, for targets that only compute results from arguments.

Lowerings add these to every public function, and say so in attributes of the module:

    (arguments..., state..., seed) -> (results..., state..., status)

`pyre.state` lists the first values of what outlives a call, such as TOSA's variables.
`pyre.seeded` says that there is a seed: an i64 from which all random numbers of one call follow.
`pyre.assertions` lists a message and a place for each assertion. The status is an i32: 0, or the number of the one that
failed, counted from 1. The other results then mean nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyre.diagnostics import Error
from pyre.ir import Array, Constant, FunctionLike, FunctionType, Module, i32, i64
from pyre.ir.types import leaves

STATE, SEEDED, ASSERTIONS = "pyre.state", "pyre.seeded", "pyre.assertions"
SHARED = "pyre.shares_state"  # marks one variant of a program: others may change what it only reads


@dataclass(frozen=True)
class Hidden:
    """The hidden arguments and results of a module's public functions."""

    state: tuple[Constant, ...] = ()
    seeded: bool = False
    assertions: tuple[tuple[str, str], ...] = ()

    @staticmethod
    def of(module: Module) -> Hidden:
        try:
            return Hidden.read(module.attrs)
        except Error as error:
            raise module.error(error.message) from None

    @staticmethod
    def around(function: FunctionLike) -> Hidden:
        return Hidden.of(module) if isinstance(module := function.parent, Module) else Hidden()

    @staticmethod
    def read(attrs: Mapping[str, Any]) -> Hidden:
        state, assertions = attrs.get(STATE, ()), attrs.get(ASSERTIONS, ())
        if not isinstance(state, tuple) or not all(isinstance(value, Constant) for value in state):
            raise Error(f"needs '{STATE}' to be a list of constants")
        if not isinstance(assertions, tuple) or not all(map(_is_pair_of_strings, assertions)):
            raise Error(f"needs '{ASSERTIONS}' to be a list of pairs of strings")
        return Hidden(state, SEEDED in attrs, assertions)

    @property
    def attrs(self) -> dict[str, Any]:
        named = {STATE: self.state, SEEDED: self.seeded, ASSERTIONS: self.assertions}
        return {name: value for name, value in named.items() if value}

    @property
    def types(self) -> FunctionType:
        state = tuple(value.type for value in self.state)
        return FunctionType(state + (i64,) * self.seeded, state + (i32,) * bool(self.assertions))

    def removed_from(self, whole: FunctionType) -> FunctionType:
        taken, given = len(whole.inputs) - len(self.types.inputs), len(whole.results) - len(self.types.results)
        if FunctionType(whole.inputs[taken:], whole.results[given:]) != self.types:
            raise Error(f"must take and return the types in {' and '.join(map(repr, self.attrs))} last")
        return FunctionType(whole.inputs[:taken], whole.results[:given])

    def split(self, results: list[Array]) -> tuple[list[Array], list[Array]]:
        """The results that a caller sees, and the next state. It raises if the status says so."""
        if self.assertions and (status := int(results.pop())):
            message, place = self.assertions[status - 1]
            raise Error(f"cf.assert fails: {message}", notes=[(f"the assertion is at {place}", None)] if place else ())
        seen = len(results) - len(self.state)
        return results[:seen], results[seen:]


def _is_pair_of_strings(entry: object) -> bool:
    return isinstance(entry, tuple) and [type(text) for text in entry] == [str, str]


def outer_signature(function: FunctionLike) -> FunctionType:
    """The type of a public function, as its callers see it."""
    declared, hidden = function.function_type, Hidden.around(function)
    try:
        return hidden.removed_from(FunctionType(leaves(declared.inputs), leaves(declared.results)))
    except Error as error:
        raise function.error(f"@{function.sym_name} {error.message}") from None
