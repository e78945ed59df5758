"""Compiles a module for a target: once for all shapes if it can, and otherwise at each call."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import cache

from pyre.diagnostics import Error, Undecided
from pyre.driver.donation import donate
from pyre.driver.executable import Executable
from pyre.driver.stages import generate, prepare
from pyre.ir import Array, Constant, FunctionType, Module, Type, compact, leaves
from pyre.passes import PassManager
from pyre.passes.shapes import is_static, isolate, name_sizes, specialize
from pyre.registry import registry
from pyre.runtime.compiled import Compiled
from pyre.target import Target
from pyre.target.convention import OBJECT, outer_signature
from pyre.text.names import names_in

_log = logging.getLogger("pyre")
_TRIAL_SIZES = 1, 2, 60


def build(
    module: Module, target: Target, donated: Sequence[str] = (), again: Callable[[], Module] | None = None
) -> Compiled:
    """`donated` has positions and names of arguments. The module is used up.

    `again` makes an imported module anew, so that no spare copy keeps its weights alive beside the compiled ones.
    Those weights are the importer's arrays, which may change later.
    """

    def donating(module: Module) -> Module:
        donate(module, donated, target)
        return module

    def at_the_call(whole: Module) -> Compiled:
        from pyre.driver.variants import Specializing  # few compiles need it

        if again and target.copies_weights:
            _copy_weights(whole)
        return Compiled(target, Specializing.of(whole, target), _signatures(whole), names_in(whole))

    if again and not target.copies_weights:
        _copy_weights(module)
    return _build(donating(module), target, None, at_the_call, (lambda: donating(again())) if again else None)


def build_for_call(
    module: Module, name: str, inputs: Sequence[Array], target: Target, passes: PassManager | None = None
) -> Executable:
    """One function, with the code that `build` would run on these inputs. `passes` runs all that leads to it."""
    from pyre.driver.variants import compile_variant

    isolate(module, name)
    donate(module, (), target)
    shapes = [array.shape for array in inputs]
    return Executable(
        _build(module, target, passes, lambda whole: compile_variant(whole, name, shapes, target, passes))
    )


def _build(
    module: Module,
    target: Target,
    passes: PassManager | None,
    at_the_call: Callable[[Module], Compiled],
    again: Callable[[], Module] | None = None,
) -> Compiled:
    module.attrs.pop(OBJECT, None)
    functions, names = _signatures(module), names_in(module)
    if target.dynamic_shapes or all(map(is_static, functions.values())):
        prepare(module, target, passes)
        return Compiled(target, generate(module, target), functions, names)
    # An observer of the passes follows the values of the module that it was shown, so that is the one to compile.
    named = module if target.symbolic_sizes else module.clone()
    whole: Callable[[], Module] = cache(again or module.clone().clone) if target.symbolic_sizes else lambda: module
    is_named = False
    try:
        name_sizes(named, passes if target.symbolic_sizes else None)
        is_named = True
        if target.symbolic_sizes:
            prepare(named, target, passes)
            static = {name: signature for name, signature in _signatures(named).items() if is_static(signature)}
            return Compiled(target, generate(named, target), functions | static, names)
    except Error as error:
        if type(error) not in (Error, Undecided) or _holds_for_all_shapes(error, whole(), target, is_named):
            raise
        if target.symbolic_sizes:
            place = f"{error.loc}: " if error.loc else ""
            _log.warning("%s%s; so the program is compiled at the call, for each shape", place, error.message)
    return at_the_call(whole())


def _signatures(module: Module) -> dict[str, FunctionType]:
    return {function.sym_name: outer_signature(function) for function in module.entry_points}


def _holds_for_all_shapes(error: Error, module: Module, target: Target, is_named: bool) -> bool:
    """Whether the fault is the program's, and not that of code which cannot do with symbolic sizes.

    It must show for static shapes too. Shape rules tell of the sizes, so before `is_named` its words may differ.
    An op of another plugin may want a size that no trial has, and take a symbolic one for a wrong one.
    """
    inputs = {function.sym_name: leaves(function.function_type.inputs) for function in module.entry_points}
    is_ranked = all(type.ranked for types in inputs.values() for type in types)
    if (
        isinstance(error, Undecided)
        or not is_ranked
        or not all(registry().is_own(op.dialect.name) for op in module.walk())
    ):
        return False
    for size in _TRIAL_SIZES:
        trial = module.clone()
        try:
            specialize(trial, {name: [_filled(type, size) for type in types] for name, types in inputs.items()})
            if is_named:
                prepare(trial, target)
            return False
        except Error as again:
            is_same_op = error.loc is not None and str(again.loc) == str(error.loc)
            if again.message != error.message and (is_named or not is_same_op):
                return False
    return True


def _filled(type: Type, size: int) -> list[int]:
    return [n if isinstance(n, int) else size for n in type.shape]


def _copy_weights(module: Module) -> None:
    """Or the program would go on reading its caller's arrays. Constants that share their elements still do."""
    copies: dict[object, tuple[Array, Array]] = {}  # each with its original, whose address must not be used again
    for op in module.walk():
        for name, value in op.attrs.items():
            if isinstance(value, Constant):
                array = compact(value.array)
                if (key := (array.ctypes.data, array.dtype, array.shape, array.strides)) not in copies:
                    copies[key] = array, array.copy("K")
                op.attrs[name] = Constant(copies[key][1], value.type)
