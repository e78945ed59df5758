"""What a function takes and returns that its callers do not see, for targets that only compute results from arguments.

Lowerings add these to every public function, and say so in attributes of the module:

    (arguments..., state..., seed) -> (results..., state..., status)

`pyre.state` lists the first values of what outlives a call, such as TOSA's variables.
`pyre.seeded` says that there is a seed: an i64 from which all random numbers of one call follow.
`pyre.assertions` lists a message and a place for each assertion. The status is an i32: 0, or the number of the one that
failed, counted from 1. The other results then mean nothing.
"""

from __future__ import annotations

import hashlib
import itertools
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre.diagnostics import Error, Source
from pyre.interpreter import Frame
from pyre.ir import Array, Constant, FunctionLike, FunctionType, Module, i32, i64
from pyre.ir.types import leaves
from pyre.runtime.forms import damaged
from pyre.target import Artifact, KernelTime, Program, Runner
from pyre.text import AttributeParser, AttributePrinter

STATE, SEEDED, ASSERTIONS = "pyre.state", "pyre.seeded", "pyre.assertions"
SHARED = "pyre.shares_state"  # marks one specialization of a program: others may change what it only reads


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

    def call(self, run: Runner, inputs: Sequence[Array], state: State, function: str) -> list[Array]:
        """The results that a caller sees. A call that fails leaves the state as it was."""
        before = state.values or [np.array(value.array, order="C") for value in self.state]
        results = run([*inputs, *before, *([state.next_seed(function)] if self.seeded else ())])
        if self.assertions and (status := int(results.pop())):
            message, place = self.assertions[status - 1]
            raise Error(f"cf.assert fails: {message}", notes=[(f"the assertion is at {place}", None)] if place else ())
        if self.state:
            results, state.values = results[: -len(self.state)], results[-len(self.state) :]
        return results


def _is_pair_of_strings(entry: object) -> bool:
    return isinstance(entry, tuple) and [type(text) for text in entry] == [str, str]


def first_values(module: Module) -> tuple[Constant, ...]:
    return Hidden.of(module).state


def _hidden_in(function: FunctionLike) -> Hidden:
    return Hidden.of(module) if isinstance(module := function.parent, Module) else Hidden()


def outer_signature(function: FunctionLike) -> FunctionType:
    """The type of a public function, as its callers see it."""
    declared, hidden = function.function_type, _hidden_in(function)
    try:
        return hidden.removed_from(FunctionType(leaves(declared.inputs), leaves(declared.results)))
    except Error as error:
        raise function.error(f"@{function.sym_name} {error.message}") from None


def first_call(frame: Frame, function: FunctionLike, inputs: Sequence[Array], seed: int = 0) -> list[Array]:
    """Interpret a public function, as if nothing had been called before."""
    frame.run_state[SEEDED] = State(seed).next_seed(function.sym_name)
    return _hidden_in(function).call(lambda all: frame.enter(function, all), inputs, State(seed), function.sym_name)


class State:
    """What the calls so far have left. All functions and specializations of one program share it."""

    def __init__(self, seed: int | None) -> None:
        self.values: list[Array] = []
        self._seed = seed
        self._calls: dict[str, Iterator[int]] = {}
        self._locks: dict[int, threading.Lock] = {}

    @property
    def lock(self) -> threading.Lock:
        """One for each process: a thread that held it during a fork is not there to release it."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def next_seed(self, function: str) -> Array:
        """The seed of a call. Without the option `seed` nothing is kept, so no fork or copy can repeat one."""
        if self._seed is None:
            bits = os.urandom(8)
        else:
            call = next(self._calls.setdefault(function, itertools.count()))
            bits = hashlib.blake2b(ascii((self._seed, function, call)).encode(), digest_size=8).digest()
        return np.array(int.from_bytes(bits, "little", signed=True), np.int64)


class Stateful(Program):
    """A program with hidden arguments or results. If it has state its calls take turns. A stored one starts afresh."""

    def __init__(self, inner: Program, hidden: Hidden, state: State) -> None:
        self._inner, self._hidden, self._state = inner, hidden, state

    def __getattr__(self, name: str) -> Any:
        """What a target's own program offers, such as an emulator's count of instructions."""
        return getattr(super().__getattribute__("_inner"), name)

    def runner(self, function: str, signature: FunctionType) -> Runner:
        hidden, state, more = self._hidden, self._state, self._hidden.types
        whole = FunctionType(signature.inputs + more.inputs, signature.results + more.results)
        inner = self._inner.runner(function, whole)

        def run(inputs: Sequence[Array]) -> list[Array]:
            return hidden.call(inner, inputs, state, function)

        def take_turn(inputs: Sequence[Array]) -> list[Array]:
            with state.lock:
                return run(inputs)

        return take_turn if hidden.state else run

    def profile(self, function: str) -> list[KernelTime]:
        return self._inner.profile(function)

    def store(self) -> Artifact:
        artifact = self._inner.store()
        texts = {name: AttributePrinter().attribute(value) for name, value in self._hidden.attrs.items()}
        return Artifact(artifact.metadata, artifact.sections | {n: memoryview(t.encode()) for n, t in texts.items()})

    @staticmethod
    def around(program: Program, artifact: Artifact, seed: int | None) -> Program:
        """A loaded program, with what its artifact says is hidden."""
        attrs = {
            name: AttributeParser(Source(str(section, "utf-8", "replace"), f"<stored {name}>")).attribute()
            for name, section in artifact.sections.items()
            if name in (STATE, SEEDED, ASSERTIONS)
        }
        try:
            return Stateful(program, Hidden.read(attrs), State(seed)) if attrs else program
        except Error as error:
            raise damaged(f"it {error.message}") from None
