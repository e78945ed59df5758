"""Passes a program its hidden arguments, and keeps its state from one call to the next."""

from __future__ import annotations

import hashlib
import os
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from pyre.diagnostics import Error, InternalError, Source
from pyre.interpreter import Frame
from pyre.ir import Array, Constant, FunctionLike, FunctionType
from pyre.runtime.loading import Loader, Wrapper
from pyre.storage.headers import check_keys, damaged
from pyre.target import Artifact, DeviceState, KernelTime, Program, Runner
from pyre.target.convention import Hidden
from pyre.text import AttributeParser, AttributePrinter

_LINE = 64  # bytes


class State:
    """What the calls so far have left. All functions and variants of one program share it.

    `values` is empty until a call needs the first ones. `unfinished` names the function that is overwriting them, or
    that was when it failed. A target may keep them in `device` instead. All three belong to whoever holds `lock`.
    """

    def __init__(self, seed: int | None) -> None:
        self.values: list[Array] = []
        self.unfinished: str | None = None
        self.device: DeviceState | None = None
        self._seed, self._calls = seed, Counter[str]()
        self._locks: dict[int, threading.RLock] = {}

    @property
    def lock(self) -> threading.RLock:
        """One for each process: a thread that held it during a fork is not there to release it."""
        return self._locks.get(process := os.getpid()) or self._locks.setdefault(process, threading.RLock())

    def next_seed(self, function: str) -> Array:
        """The seed of a call. Without the option `seed` nothing is kept, so no fork or copy can repeat one."""
        if self._seed is None:
            bits = os.urandom(8)
        else:
            with self.lock:
                call = self._calls[function]
                self._calls[function] += 1
            bits = hashlib.blake2b(ascii((self._seed, function, call)).encode(), digest_size=8).digest()
        return np.array(int.from_bytes(bits, "little", signed=True), np.int64)

    def check(self) -> None:
        if self.unfinished:
            raise Error(f"a call of @{self.unfinished} stopped while it was updating the state; call reset() to go on")

    def reset(self) -> None:
        with self.lock:
            self.values, self._calls = [], Counter()
            self.unfinished = None
            if self.device:
                self.device.reset()

    def copy(self) -> State:
        other = State(self._seed)
        with self.lock:
            self.check()
            other.values, other._calls = _private_copies(self.values), self._calls.copy()
            other.device = self.device and self.device.copy()
        return other


def _zeros(likes: Sequence[Array]) -> list[Array]:
    """Each starts on a cache line, in one block: that gets huge pages, and the system backs only those in use."""
    starts = list(accumulate((like.nbytes + -like.nbytes % _LINE for like in likes), initial=0))
    memory = np.zeros(starts[-1] + _LINE, np.uint8)
    first = -memory.ctypes.data % _LINE
    return [np.ndarray(like.shape, like.dtype, memory, first + start) for like, start in zip(likes, starts)]


def _private_copies(arrays: Sequence[Array]) -> list[Array]:
    copies = _zeros(arrays)
    for copy, array in zip(copies, arrays):
        copy[...] = array
    return copies


def _first_values(values: Sequence[Constant]) -> list[Array]:
    arrays = _zeros([value.array for value in values])
    for array, value in zip(arrays, values):
        if (splat := value.splat) is None or any(splat.tobytes()):
            array[...] = value.array
    return arrays


def first_call(frame: Frame, function: FunctionLike, inputs: Sequence[Array], seed: int = 0) -> list[Array]:
    """Interpret a public function, as if nothing had been called before."""
    hidden, key = Hidden.around(function), State(seed).next_seed(function.sym_name)
    frame.seed = key
    results = frame.enter(function, [*inputs, *_first_values(hidden.state), *[key] * hidden.seeded])
    return hidden.split(results)[0]


class Stateful(Wrapper):
    """A program with hidden or donated arguments. If it has state its calls take turns. A stored one starts afresh."""

    kind = "stateful"

    def __init__(self, inner: Program, hidden: Hidden, state: State) -> None:
        self._inner, self._hidden, self._state = inner, hidden, state

    def runner(self, function: str, signature: FunctionType) -> Runner:
        hidden, state, more = self._hidden, self._state, self._hidden.types
        if hidden.state:
            with state.lock:
                state.device = state.device or self._inner.device_state(hidden.state)
            if state.device:
                return self._on_device(function, self._inner.device_runner(function, signature, state.device))
        whole = FunctionType(signature.inputs + more.inputs, signature.results + more.results)
        inner, in_place = self._inner.runner(function, whole), self._inner.in_place(function)
        donated = sorted(i for i in in_place.taken if i < len(signature.inputs))
        overwrites_state = any(i >= len(signature.inputs) for i in in_place.overwritten)

        def arguments_for(inputs: Sequence[Array]) -> list[Array]:
            seed = [state.next_seed(function)] if hidden.seeded else []
            return [*(_exclusive(inputs, donated) if donated else inputs), *state.values, *seed]

        def take_turn(inputs: Sequence[Array]) -> list[Array]:
            with state.lock:
                state.check()
                state.values = state.values or _first_values(hidden.state)
                arguments = arguments_for(inputs)
                if overwrites_state:
                    if in_place.check:
                        in_place.check(arguments)
                    state.unfinished = function
                try:
                    results, state.values = hidden.split(inner(arguments))
                except Error as error:
                    if not (in_place.fails_late or isinstance(error, InternalError)):
                        state.unfinished = None
                    raise
                state.unfinished = None
                return results

        if not hidden.attrs:
            return (lambda inputs: inner(_exclusive(inputs, donated))) if donated else inner
        return take_turn if hidden.state else lambda inputs: hidden.split(inner(arguments_for(inputs)))[0]

    def _on_device(self, function: str, inner: Runner) -> Runner:
        rest, state = replace(self._hidden, state=()), self._state

        def take_turn(inputs: Sequence[Array]) -> list[Array]:
            with state.lock:
                return rest.split(inner([*inputs, state.next_seed(function)] if rest.seeded else inputs))[0]

        return take_turn

    def sharing(self, state: State) -> Program:
        return Stateful(self._inner, self._hidden, state)

    def reset(self) -> None:
        self._state.reset()
        self._inner.reset()

    def copy(self) -> Program:
        return Stateful(self._inner.copy(), self._hidden, self._state.copy())

    def profile(self, function: str) -> list[KernelTime]:
        return self._inner.profile(function)

    @property
    def instructions(self) -> int | None:
        return self._inner.instructions

    @property
    def claims(self) -> Sequence[str]:
        return self._inner.claims

    def store(self) -> Artifact:
        texts = {name: AttributePrinter().attribute(value) for name, value in self._hidden.attrs.items()}
        own = Artifact(sections={name: memoryview(text.encode()) for name, text in texts.items()})
        return self.nest(own, {"inner": self._inner.store()})

    @classmethod
    def load(cls, own: Artifact, parts: Mapping[str, Artifact], loader: Loader) -> Stateful:
        check_keys(parts, "parts", "inner")
        inner = loader.program(parts["inner"])
        attrs = {
            name: AttributeParser(Source(str(section, "utf-8", "replace"), f"<stored {name}>")).attribute()
            for name, section in own.sections.items()
        }
        try:
            return cls(inner, Hidden.read(attrs), State(loader.target.options.seed))
        except Error as error:
            raise damaged(f"it {error.message}") from None


def _exclusive(inputs: Sequence[Array], donated: Sequence[int]) -> list[Array]:
    """`inputs`, with a copy of each donated one that is read-only or shares memory with another."""
    arrays, shared = list(inputs), set[int]()
    if len({id(array) for array in arrays if array.flags.owndata}) < len(arrays):
        reach, farthest = 0, 0
        for start, i in sorted((array.ctypes.data, i) for i, array in enumerate(arrays) if array.size):
            if start < reach:
                shared |= {i, farthest}
            reach, farthest = max((reach, farthest), (start + arrays[i].nbytes, i))
    for i in donated:
        if i in shared or not arrays[i].flags.writeable:
            arrays[i] = arrays[i].copy()
    return arrays
