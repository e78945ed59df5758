"""Dynamic shapes, for targets that need static ones: compile at the call, for that call's shapes."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import lru_cache

from pyre.diagnostics import Error, Source, blame
from pyre.ir import FunctionLike, FunctionType, Module, TensorType, compatible, tensor, verify
from pyre.passes import PassManager
from pyre.target import Artifact, Program, Runner, Target, create_target
from pyre.text import parse_module

_KEPT = 16  # specializations of each function


def specialize(module: Module, name: str, shapes: Sequence[Sequence[int] | None]) -> None:
    """Give function `name` these argument shapes, and let plugins carry them through the module."""
    function = module.symbol(name)
    assert isinstance(function, FunctionLike)
    for argument, shape in zip(function.body.arguments, shapes, strict=True):
        if shape is not None and isinstance(argument.type, TensorType):
            static = tensor(shape, argument.type.element)
            if not compatible(static, argument.type):
                raise function.error(
                    f"@{name} cannot take {static} as argument {argument.index}, which is {argument.type}"
                )
            argument.type = static
    function.retype()
    PassManager(verify_each=False).run(module, "@specialize")
    verify(module)  # shapes that do not fit each other show only now


def compile_static(module: Module, target: Target) -> Program:
    target.prepare(module)
    with blame(f"the target {target.name}"):
        return target.compile(module)


class Specializing(Program):
    def __init__(self, module: Module, target: Target) -> None:
        self._module, self._target = module, target

    def runner(self, function: str, signature: FunctionType) -> Runner:
        @lru_cache(_KEPT)
        def compiled(*shapes: tuple[int, ...]) -> Runner:
            module = self._module.clone()
            for other in module.entry_points:
                other.visibility = "public" if other.sym_name == function else "private"
            specialize(module, function, shapes)
            (entry,) = module.entry_points
            if dynamic := next((type for type in entry.function_type.results if not type.static), None):
                raise Error(
                    f"@{function} returns {dynamic}, whose shape does not follow from its inputs' shapes", entry.loc
                )
            static = entry.function_type
            return compile_static(module, self._target).runner(function, static)

        return lambda inputs: compiled(*[array.shape for array in inputs])(inputs)

    def store(self) -> Artifact:
        text = memoryview(str(self._module).encode())
        return Artifact({"options": dataclasses.asdict(self._target.options)}, {"text": text})

    @staticmethod
    def load(name: str, artifact: Artifact, options: dict[str, object]) -> Specializing:
        module = parse_module(Source(str(artifact.sections["text"], "utf-8"), "<stored program>"))
        verify(module)
        return Specializing(module, create_target(name, **artifact.metadata["options"] | options))
