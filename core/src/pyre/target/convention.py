"""What the core, the lowerings and a target tell each other in attributes.

Lowerings add hidden arguments and results to every public function, and say so in the module:

    (arguments..., state..., seed) -> (results..., state..., status)

`pyre.state` lists the first values of what outlives a call, such as TOSA's variables.
`pyre.seeded` says that there is a seed: an i64 from which all random numbers of one call follow.
`pyre.assertions` lists a message and a place for each assertion. The status is an i32: 0, or the number of the one that
failed, counted from 1. The other results then mean nothing.

With `pyre.donated`, a public function offers arguments whose memory it may overwrite and give back as results. It lists
the positions that the user named, and says by being there that the state is on offer too. A target takes as many as it
likes, and tells in `Program.in_place`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyre.diagnostics import Error
from pyre.ir import Array, Constant, FunctionLike, FunctionType, I64Array, Module, i32, i64, leaves

__all__ = ["Hidden", "bounds_of", "donated_state", "donations", "has_scratch", "is_object", "is_variant", "labels_of"]

STATE, SEEDED, ASSERTIONS = "pyre.state", "pyre.seeded", "pyre.assertions"
SHARED = "pyre.shares_state"  # marks one variant of a program: others may change what it only reads
DONATED = "pyre.donated"
OBJECT = "pyre.object"  # of a module that becomes an object, and so may call C: the prefix of its symbols
SCRATCH = "pyre.scratch"  # of a function without a body: its last result is only memory for it to work in
BOUNDS, LABELS = "pyre.bounds", "pyre.labels"  # of a module that is emitted: what its signatures said before the passes
_SMALL_STATE = 64 << 10  # bytes that cost little to copy, which lets the old values outlast any failure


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


def has_donations(module: Module) -> bool:
    """Whether any function is offered an argument of its caller's."""
    return any(I64Array.decode(f.attrs[DONATED]) for f in module.entry_points if DONATED in f.attrs)


def donated_state(function: FunctionLike) -> range:
    """The positions of its arguments that are state, if it may overwrite them."""
    state = Hidden.around(function).state if DONATED in function.attrs else ()
    if sum(value.array.nbytes for value in state) <= _SMALL_STATE:
        return range(0)
    first = len(outer_signature(function).inputs)
    return range(first, first + len(state))


def donations(function: FunctionLike) -> dict[int, range]:
    """For each argument on offer, the results that may take its memory. State never turns into what a caller sees."""
    if DONATED not in function.attrs:
        return {}
    try:
        named = I64Array.decode(function.attrs[DONATED])
    except Error:
        raise function.error(f"needs '{DONATED}' to be an array of i64") from None
    outer, state = outer_signature(function), donated_state(function)
    seen = len(outer.results)
    given = {i: range(seen) for i in range(len(outer.inputs)) if i in named}
    return given | dict.fromkeys(state, range(seen, seen + len(state)))


def is_object(module: Module) -> bool:
    """Whether it becomes an object, and so may call C."""
    return OBJECT in module.attrs


def is_variant(module: Module) -> bool:
    """Whether it is the code for one set of shapes, which shares its weights and its state with others."""
    return SHARED in module.attrs


def has_scratch(function: FunctionLike) -> bool:
    """Whether the last result of this function without a body is only memory for it to work in."""
    return SCRATCH in function.attrs


def bounds_of(module: Module) -> Mapping[str, Any]:
    """In `Target.emit`: for each public function, the input, the axis and the most of each bounded dimension."""
    return module.attrs.get(BOUNDS, {})


def labels_of(module: Module) -> Mapping[str, Any]:
    """In `Target.emit`: for each public function, a dict for each of its first inputs, and of its first results."""
    return module.attrs.get(LABELS, {})
