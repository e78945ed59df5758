"""Values that outlive a call, such as TOSA's variables, for targets that keep nothing between calls.

A lowering makes them the last arguments and the last results of every public function, and lists their first
values in the module's attribute `pyre.state`. Callers see neither: each call gets what the one before it returned.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence

import numpy as np

from pyre.diagnostics import Source
from pyre.interpreter import Frame
from pyre.ir import Array, Constant, FunctionLike, FunctionType, ListOf, Module
from pyre.ir.kinds import ConstantAttr
from pyre.ir.types import leaves
from pyre.target import Artifact, KernelTime, Program, Runner
from pyre.text import AttributeParser, AttributePrinter

STATE = "pyre.state"
SHARED = "pyre.shares_state"  # marks one specialization of a program: others may change what it only reads
_VALUES = ListOf(ConstantAttr)


def first_values(module: Module) -> tuple[Constant, ...]:
    values = module.attrs.get(STATE, ())
    if not isinstance(values, tuple) or not all(isinstance(value, Constant) for value in values):
        raise module.error(f"needs '{STATE}' to be a list of constants")
    return values


def outer_signature(function: FunctionLike) -> FunctionType:
    """The type of a public function, as its callers see it."""
    declared, module = function.function_type, function.parent
    inner = FunctionType(leaves(declared.inputs), leaves(declared.results))
    types = tuple(value.type for value in first_values(module)) if isinstance(module, Module) else ()
    if not types:
        return inner
    if not inner.inputs[-len(types) :] == inner.results[-len(types) :] == types:
        raise function.error(f"@{function.sym_name} must take and return the types in '{STATE}' last")
    return FunctionType(inner.inputs[: -len(types)], inner.results[: -len(types)])


def first_call(frame: Frame, function: FunctionLike, inputs: Sequence[Array]) -> list[Array]:
    """Interpret a public function, as if nothing had been called before."""
    state = [value.array for value in first_values(module)] if isinstance(module := function.parent, Module) else []
    return frame.enter(function, [*inputs, *state])[: len(outer_signature(function).results)]


class State:
    """The values as the last call left them. All functions and specializations of one program share it."""

    def __init__(self) -> None:
        self.values: list[Array] = []
        self._locks: dict[int, threading.Lock] = {}

    @property
    def lock(self) -> threading.Lock:
        """One for each process: a thread that held it during a fork is not there to release it."""
        return self._locks.setdefault(os.getpid(), threading.Lock())


class Stateful(Program):
    """A program whose calls take turns, and hand the state on. A stored one starts afresh."""

    def __init__(self, inner: Program, first: tuple[Constant, ...], state: State | None = None) -> None:
        self._inner, self._first, self._state = inner, first, state or State()

    def runner(self, function: str, signature: FunctionType) -> Runner:
        types, count, state = tuple(value.type for value in self._first), len(signature.results), self._state
        inner = self._inner.runner(function, FunctionType(signature.inputs + types, signature.results + types))

        def run(inputs: Sequence[Array]) -> list[Array]:
            with state.lock:
                results = inner([*inputs, *(state.values or [np.array(v.array, order="C") for v in self._first])])
                state.values = results[count:]
            return results[:count]

        return run

    def profile(self, function: str) -> list[KernelTime]:
        return self._inner.profile(function)

    def store(self) -> Artifact:
        artifact, text = self._inner.store(), _VALUES.print(AttributePrinter(), self._first)
        return Artifact(artifact.metadata, {**artifact.sections, STATE: memoryview(text.encode())})

    @staticmethod
    def around(program: Program, artifact: Artifact) -> Program:
        """A loaded program, with the state that its artifact has."""
        if STATE not in artifact.sections:
            return program
        text = Source(str(artifact.sections[STATE], "utf-8", "replace"), "<stored state>")
        return Stateful(program, _VALUES.parse(AttributeParser(text)))
