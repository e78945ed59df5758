"""The last stages of a compile, for a module whose shapes suit its target."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pyre import progress
from pyre.diagnostics import Error, Undecided, blame
from pyre.ir import Constant, Module, compact
from pyre.ir.types import leaves
from pyre.passes.shapes import BOUNDS, bounds_in, name_sizes, take_own_shapes
from pyre.runtime.donation import DONATED, has_donations
from pyre.runtime.hidden import Hidden
from pyre.runtime.stateful import State, Stateful
from pyre.target import OBJECT, Program, Target
from pyre.text.names import LABELS, labels_in


def generate(module: Module, target: Target) -> Program:
    """The program for a prepared module."""
    hidden, donates = Hidden.of(module), has_donations(module)
    # The first values are read again at each reset, when the caller's arrays may have changed.
    hidden = replace(hidden, state=tuple(Constant(compact(value.array).copy(), value.type) for value in hidden.state))
    for name in hidden.attrs:  # to the target they are arguments and results like any other
        del module.attrs[name]
    with progress.step("generating code"), blame(f"the target {target.name}"):
        program = target.compile(module)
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
        target.prepare(module)
    except Undecided as error:
        raise Error(f"{error.message}; give the shapes with --shape", error.loc) from None
    module.attrs[LABELS] = labels
    with progress.step("generating code"), blame(f"the target {target.name}"):
        return target.emit(module, kind, name)
