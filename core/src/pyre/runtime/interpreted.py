"""The target `interpreter`: the reference that every other target is compared with."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre.diagnostics import blame
from pyre.interpreter import Frame
from pyre.ir import FunctionLike, FunctionType, Module
from pyre.runtime.forms import damaged
from pyre.runtime.specialize import load_text, store_text
from pyre.runtime.state import SEEDED, State
from pyre.target import Artifact, Program, Runner, Target, TargetOptions


@dataclass(frozen=True)
class InterpreterOptions(TargetOptions):
    cache: bool = False  # reading a cached program would cost as much as compiling it
    threads: int | None = None  # taken so that `host` has the same options everywhere; numpy decides


class Interpreted(Program):
    def __init__(self, module: Module, seed: int | None) -> None:
        self._module, self._state = module, State(seed)
        self._variables: dict[Any, Any] = {}

    def runner(self, function: str, signature: FunctionType) -> Runner:
        found = self._module.symbol(function)
        if not isinstance(found, FunctionLike):
            raise damaged(f"'{function}' is missing from its functions")
        has_variables = not all(isinstance(op, FunctionLike) for op in self._module.body.block)

        def run(inputs: Any) -> list[Any]:
            with blame("the interpreter"), self._state.lock if has_variables else nullcontext():
                frame = Frame(dict(self._variables))  # a call that fails changes no variable
                frame.run_state[SEEDED] = self._state.next_seed(function)
                results = frame.enter(found, inputs)
                self._variables = frame.state
                # A result may be a view of an input or of a constant.
                return [np.array(result, order="C") if isinstance(result, np.ndarray) else result for result in results]

        return run

    def store(self) -> Artifact:
        return Artifact(sections=store_text(self._module))


class Interpreter(Target):
    name = "interpreter"
    Options = InterpreterOptions
    dynamic_shapes = True

    def compile(self, module: Module) -> Program:
        return Interpreted(module, self.options.seed)

    def load(self, artifact: Artifact) -> Program:
        return Interpreted(load_text(artifact), self.options.seed)
