"""Dynamic shapes, where they cannot be compiled once: a variant is compiled at the call, for that call's shapes."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial

from pyre.collector import collector_paused
from pyre.diagnostics import Error, blame
from pyre.driver.caching import cached_variant, key_for
from pyre.driver.stages import generate, prepare
from pyre.ir import Array, FunctionType, Module
from pyre.isolation import isolated
from pyre.passes import PassManager
from pyre.passes.shapes import Shapes, is_static, isolate, specialize
from pyre.runtime.compiled import Compiled
from pyre.runtime.interpreted import load_text, store_text
from pyre.runtime.loading import Loader, Wrapper
from pyre.runtime.stateful import State
from pyre.storage.headers import check_form, check_keys
from pyre.target import Artifact, KernelTime, Program, Refusal, Runner, Target
from pyre.target.convention import SHARED, outer_signature
from pyre.text.names import names_in

_KEPT = 16  # variants of each function, in memory


def compile_variant(
    module: Module, name: str, shapes: Shapes, target: Target, passes: PassManager | None = None
) -> Compiled:
    """One function, for arguments of these shapes. The module is used up."""
    declared, names = outer_signature(isolate(module, name)), names_in(module)
    if not is_static(declared):
        try:
            specialize(module, {name: shapes}, passes)
        except Error as error:
            if type(error) is not Error:
                raise
            dynamic = [i for i, type in enumerate(declared.inputs) if not type.static]
            raise Refusal(error.message, error.loc, error.notes, inputs=dynamic) from None
    (entry,) = module.entry_points
    if not is_static(signature := outer_signature(entry)) and not target.symbolic_sizes:
        raise entry.error(f"@{name} has the type {signature}: its inputs' shapes do not settle those of its results")
    prepare(module, target, passes)
    return Compiled(target, generate(module, target), {name: signature}, names)


class _Variants:
    """The code of a module so far, which the copies of a program share."""

    def __init__(self, module: Module, target: Target) -> None:
        self.module, self.target = module, target
        self.compiled = {f.sym_name: lru_cache(_KEPT)(partial(self._find, f.sym_name)) for f in module.entry_points}

    @cached_property
    def _key(self) -> str:
        return key_for(self.module, self.target)

    @isolated
    @collector_paused()
    def _find(self, function: str, *shapes: tuple[int, ...]) -> Compiled:
        def compile() -> Compiled:
            module = self.module.clone()
            module.attrs[SHARED] = True
            return compile_variant(module, function, shapes, self.target)

        with blame("the compiler"):
            return cached_variant(lambda: (self._key, function, shapes), self.target, compile)


class Specializing(Wrapper):
    kind = "variants"
    is_finished = False

    def __init__(self, variants: _Variants, state: State) -> None:
        self._variants, self._state = variants, state
        self._latest: Program | None = None

    @classmethod
    def of(cls, module: Module, target: Target) -> Specializing:
        return cls(_Variants(module, target), State(target.options.seed))

    def runner(self, function: str, signature: FunctionType) -> Runner:
        check_keys(self._variants.compiled, "functions", function)

        @lru_cache(_KEPT)
        def bound(*shapes: tuple[int, ...]) -> tuple[Program, Runner]:
            variant = self._variants.compiled[function](*shapes)
            program = variant.program.sharing(self._state)
            return program, program.runner(function, variant.functions[function])

        def run(inputs: Sequence[Array]) -> list[Array]:
            self._latest, runner = bound(*[array.shape for array in inputs])
            return runner(inputs)

        return run

    def sharing(self, state: State) -> Program:
        return Specializing(self._variants, state)

    def reset(self) -> None:
        self._state.reset()

    def copy(self) -> Program:
        return self.sharing(self._state.copy())

    def profile(self, function: str) -> list[KernelTime]:
        return self._latest.profile(function) if self._latest else []

    @property
    def instructions(self) -> int | None:
        return self._latest.instructions if self._latest else None

    @property
    def claims(self) -> Sequence[str]:
        return self._latest.claims if self._latest else ()

    def store(self) -> Artifact:
        options = {k: v for k, v in dataclasses.asdict(self._variants.target.options).items() if k != "seed"}
        return self.nest(Artifact({"options": options}, store_text(self._variants.module)), {})

    @classmethod
    def load(cls, own: Artifact, parts: Mapping[str, Artifact], loader: Loader) -> Specializing:
        check_form(own.metadata, {"options": dict}, "metadata")
        return cls.of(load_text(own), loader.open_target(own.metadata["options"]))
