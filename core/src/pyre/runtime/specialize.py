"""Dynamic shapes, for targets that need static ones: compile at the call, for that call's shapes."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from functools import lru_cache

from pyre import progress
from pyre.diagnostics import Source, blame
from pyre.ir import (
    FunctionLike,
    FunctionType,
    Module,
    Size,
    TensorType,
    TupleType,
    Type,
    compatible,
    sizes,
    tensor,
    verify,
)
from pyre.ir.symbolic import axis_name, resize, symbol_places
from pyre.ir.types import leaves
from pyre.isolation import isolated
from pyre.passes import PassManager
from pyre.passes.dce import remove_unused_functions
from pyre.runtime.forms import check_form, check_keys
from pyre.runtime.state import SHARED, Hidden, State, Stateful, outer_signature
from pyre.target import Artifact, Program, Runner, Target, create_target
from pyre.text import parse_module

Shapes = Sequence[Sequence[int] | None]
_LARGE_SAMPLE = 1 << 13  # elements, of which a leading dimension typically has few
_KEPT = 16  # specializations of each function


def is_static(signature: FunctionType) -> bool:
    return all(type.static for type in (*signature.inputs, *signature.results))


def isolate(module: Module, name: str) -> FunctionLike:
    """Leave `name` as the only public function."""
    for function in module.entry_points:
        if function.sym_name != name:
            function.visibility = "private"
    remove_unused_functions(module)
    (entry,) = module.entry_points
    return entry


def specialize(module: Module, name: str, shapes: Shapes, passes: PassManager | None = None) -> None:
    """Give function `name` these argument shapes, and let plugins carry them through the module."""
    function = module.symbol(name)
    assert isinstance(function, FunctionLike)
    places = symbol_places(leaves(function.function_type.inputs)).items()
    values = {
        name: shape[axis]
        for name, (i, axis) in places
        if i < len(shapes) and (shape := shapes[i]) and axis < len(shape)
    }
    for op in function.walk() if function.function_type.symbolic else ():
        resize(op, lambda size: sizes.substitute(size, {s: values.get(s.name, s.size) for s in sizes.symbols(size)}))
    _reshape_arguments(function, shapes)
    _carry_shapes(module, passes)


def name_sizes(module: Module, passes: PassManager | None = None) -> None:
    """Give each dynamic dimension of each argument a symbol, and let plugins carry those through the module."""
    for function in module.entry_points:
        types = leaves(function.function_type.inputs)
        _reshape_arguments(function, [_named_shape(i, type) for i, type in enumerate(types)])
    _carry_shapes(module, passes)


def _named_shape(position: int, type: Type) -> Sequence[Size] | None:
    if not isinstance(type, TensorType) or not type.ranked:
        return None
    shape = [sizes.Symbol(axis_name(position, axis)).size if n is None else n for axis, n in enumerate(type.shape)]
    is_batched = sizes.typical(math.prod(shape[1:])) >= _LARGE_SAMPLE or (
        type.is_integer and sizes.is_symbolic(*shape[1:])
    )
    if is_batched and type.shape[0] is None:
        shape[0] = sizes.Symbol(axis_name(position, 0), typical=2).size
    return shape


def _reshape_arguments(function: FunctionLike, shapes: Shapes) -> None:
    given = enumerate(shapes)

    def settled(type: Type) -> Type:
        if isinstance(type, TupleType):
            return TupleType(tuple(map(settled, type.members)))
        position, shape = next(given, (0, None))
        static = tensor(shape, type.element) if shape is not None and isinstance(type, TensorType) else type
        if not compatible(static, type):
            raise function.error(f"@{function.sym_name} cannot take {static} as argument {position}, which is {type}")
        return static

    for argument in function.body.arguments:
        argument.type = settled(argument.type)
    function.retype()


def _carry_shapes(module: Module, passes: PassManager | None) -> None:
    unverified = PassManager(passes.target if passes else None, verify_each=False)
    unverified.observers = passes.observers if passes else []
    unverified.run(module, "@specialize")
    verify(module)  # shapes that do not fit each other show only now, and are no pass's fault


def compile_static(
    module: Module, target: Target, passes: PassManager | None = None, state: State | None = None
) -> Program:
    target.prepare(module, passes)
    return compile_prepared(module, target, state)


def compile_prepared(module: Module, target: Target, state: State | None = None) -> Program:
    hidden = Hidden.of(module)
    for name in hidden.attrs:  # to the target they are arguments and results like any other
        del module.attrs[name]
    with progress.step("generating code"), blame(f"the target {target.name}"):
        program = target.compile(module)
    return Stateful(program, hidden, state or State(target.options.seed)) if hidden.attrs else program


@isolated
def compile_call(
    module: Module,
    name: str,
    shapes: Shapes,
    target: Target,
    passes: PassManager | None = None,
    state: State | None = None,
) -> Runner:
    """What runs one function on arguments of these shapes. The module is used up."""
    if state:
        module.attrs[SHARED] = True
    if not is_static(outer_signature(isolate(module, name))) and not target.dynamic_shapes:
        specialize(module, name, shapes, passes)
    (entry,) = module.entry_points
    signature = outer_signature(entry)
    if not is_static(signature) and not target.dynamic_shapes:
        raise entry.error(f"@{name} has the type {signature}: its inputs' shapes do not settle those of its results")
    program = compile_static(module, target, passes, state)
    with blame(f"the target {target.name}"):
        return program.runner(name, signature)


def store_text(module: Module) -> dict[str, memoryview]:
    """The sections of an artifact that holds a module as it is."""
    return {"text": memoryview(str(module).encode(errors="surrogateescape"))}


def load_text(artifact: Artifact) -> Module:
    check_keys(artifact.sections, "sections", "text")
    module = parse_module(Source(str(artifact.sections["text"], "utf-8", "surrogateescape"), "<stored program>"))
    verify(module)
    return module


class Specializing(Program):
    def __init__(self, module: Module, target: Target) -> None:
        self._module, self.target, self._state = module, target, State(target.options.seed)

    def runner(self, function: str, signature: FunctionType) -> Runner:
        check_keys([entry.sym_name for entry in self._module.entry_points], "functions", function)

        @lru_cache(_KEPT)
        def compiled(*shapes: tuple[int, ...]) -> Runner:
            return compile_call(self._module.clone(), function, shapes, self.target, state=self._state)

        return lambda inputs: compiled(*[array.shape for array in inputs])(inputs)

    def store(self) -> Artifact:
        options = {name: value for name, value in dataclasses.asdict(self.target.options).items() if name != "seed"}
        return Artifact({"options": options}, store_text(self._module))

    @staticmethod
    def load(name: str, artifact: Artifact, options: dict[str, object]) -> Specializing:
        check_form(artifact.metadata, {"options": dict}, "metadata")
        return Specializing(load_text(artifact), create_target(name, **artifact.metadata["options"] | options))
