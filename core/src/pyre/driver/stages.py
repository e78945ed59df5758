"""The stages of a compile, for a module whose shapes suit its target: the passes, and then a program or files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from pyre import progress
from pyre.diagnostics import Error, Undecided, blame
from pyre.ir import Constant, Module, compact, leaves
from pyre.ir.verifier import check_sizes
from pyre.passes import PassManager
from pyre.passes.shapes import bounds_in, name_sizes, take_own_shapes
from pyre.runtime.stateful import State, Stateful
from pyre.target import Program, Target
from pyre.target.convention import BOUNDS, DONATED, LABELS, OBJECT, Hidden, has_donations
from pyre.text.names import labels_in

if TYPE_CHECKING:
    from pyre.claims.splitter import Splitter


def prepare(module: Module, target: Target, passes: PassManager | None = None) -> None:
    """Run all passes that come before `generate`."""
    check_sizes(module)
    passes = passes or PassManager(target, verify_each=False)
    if target.sides:
        _splitter(target).prepare(module, passes, prepare)
        return
    target.before_passes()
    if target.accepts is not None:
        passes.lower(module, {"builtin", *target.accepts})
    passes.run(module, target.pipeline)
    target.after_passes(module)


def generate(module: Module, target: Target) -> Program:
    """The program for a prepared module."""
    hidden, donates = Hidden.of(module), has_donations(module)
    # The first values are read again at each reset, when the caller's arrays may have changed.
    hidden = replace(hidden, state=tuple(Constant(compact(value.array).copy(), value.type) for value in hidden.state))
    for name in hidden.attrs:  # to the target they are arguments and results like any other
        del module.attrs[name]
    with progress.step("generating code"), blame(f"the target {target.name}"):
        program = _splitter(target).compile(module, generate) if target.sides else target.compile(module)
    return Stateful(program, hidden, State(target.options.seed)) if hidden.attrs or donates else program


def emit(module: Module, target: Target, kind: str, name: str) -> Mapping[str, bytes]:
    """The target's own files, whose code leaves its arguments as they are."""
    take_own_shapes(module)
    is_dynamic = False
    for function in module.entry_points:
        function.attrs.pop(DONATED, None)
        for i, type in enumerate(leaves(function.function_type.inputs)):
            is_dynamic |= not type.static
            if not (type.static or (target.symbolic_sizes and type.ranked)):
                raise function.error(f"@{function.sym_name} takes {type}; give its shape with --shape {i}=SIZES")
    labels = labels_in(module)
    module.attrs.pop(OBJECT, None)
    module.attrs |= {OBJECT: name} if target.calls_c else {}
    try:
        if is_dynamic:
            module.attrs[BOUNDS] = bounds_in(module)
            name_sizes(module)
        prepare(module, target)
    except Undecided as error:
        raise Error(f"{error.message}; give the shapes with --shape", error.loc) from None
    module.attrs[LABELS] = labels
    with progress.step("generating code"), blame(f"the target {target.name}"):
        return _files(module, target, kind, name)


def _files(module: Module, target: Target, kind: str, name: str) -> Mapping[str, bytes]:
    return _splitter(target).emit(module, kind, name, _files) if target.sides else target.emit(module, kind, name)


def _splitter(target: Target) -> Splitter:
    from pyre.claims.splitter import Splitter  # few compiles need it

    return Splitter(target)
