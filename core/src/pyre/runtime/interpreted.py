"""The target `interpreter`: the reference that every other target is compared with."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre.diagnostics import Source, blame
from pyre.interpreter import Frame
from pyre.ir import FunctionLike, FunctionType, Module, verify
from pyre.runtime.stateful import State
from pyre.storage.headers import check_keys, damaged
from pyre.target import Artifact, Program, Runner, Target, TargetOptions
from pyre.text import parse_module
from pyre.text.blobs import separated


@dataclass(frozen=True)
class InterpreterOptions(TargetOptions):
    cache: bool = False  # reading a cached program would cost as much as compiling it
    threads: int | None = None  # taken so that `host` has the same options everywhere; numpy decides


def store_text(module: Module) -> dict[str, memoryview]:
    """The sections of an artifact that holds a module as it is."""
    text, blobs = separated(module)
    return {"text": memoryview(text.encode(errors="surrogateescape"))} | {name: data.data for name, data in blobs}


def load_text(artifact: Artifact) -> Module:
    check_keys(artifact.sections, "sections", "text")
    source = Source(str(artifact.sections["text"], "utf-8", "surrogateescape"), "<stored program>")
    source.blobs = {name: np.asarray(data) for name, data in artifact.sections.items()}
    module = parse_module(source)
    verify(module)
    return module


class Interpreted(Program):
    def __init__(self, module: Module, state: State) -> None:
        self._module, self._state = module, state
        self._variables: dict[Any, Any] = {}

    def runner(self, function: str, signature: FunctionType) -> Runner:
        found = self._module.symbol(function)
        if not isinstance(found, FunctionLike):
            raise damaged(f"'{function}' is missing from its functions")
        has_variables = not all(isinstance(op, FunctionLike) for op in self._module.body.block)

        def run(inputs: Any) -> list[Any]:
            with blame("the interpreter"), self._state.lock if has_variables else nullcontext():
                frame = Frame(dict(self._variables))  # a call that fails changes no variable
                frame.seed = self._state.next_seed(function)
                results = frame.enter(found, inputs)
                self._variables = frame.state
                # A result may be a view of an input or of a constant.
                return [np.array(result, order="C") if isinstance(result, np.ndarray) else result for result in results]

        return run

    def reset(self) -> None:
        with self._state.lock:
            self._state.reset()
            self._variables = {}

    def copy(self) -> Program:
        with self._state.lock:
            other = Interpreted(self._module, self._state.copy())
            other._variables = self._variables  # a call replaces them, and changes none
        return other

    def store(self) -> Artifact:
        return Artifact(sections=store_text(self._module))


class Interpreter(Target):
    name = "interpreter"
    Options = InterpreterOptions
    dynamic_shapes = True

    def compile(self, module: Module) -> Program:
        return Interpreted(module, State(self.options.seed))

    def load(self, artifact: Artifact) -> Program:
        return Interpreted(load_text(artifact), State(self.options.seed))
