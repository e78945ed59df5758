"""`--check-each`: runs a program before and after each pass, and names the pass that changes a result."""

from __future__ import annotations

import logging

from pyre.diagnostics import Error
from pyre.interpreter import Frame
from pyre.ir import Array, Module
from pyre.passes.manager import Step
from pyre.runtime.arrays import difference, random_inputs

_log = logging.getLogger("pyre")


class Checker:
    """An observer for a `PassManager`. Each public function gets seeded random inputs."""

    def __init__(self, module: Module, rtol: float | None = None, atol: float | None = None) -> None:
        self._tolerances = rtol, atol
        self._runs: dict[str, tuple[list[Array], list[Array]]] = {}
        for function in module.entry_points:
            try:
                inputs = random_inputs(function.function_type.inputs)
                self._runs[function.sym_name] = inputs, Frame().call(function, inputs)
            except Error as error:
                _log.warning("note: @%s is not checked, since it does not run: %s", function.sym_name, error.message)

    def __call__(self, step: Step, module: Module, seconds: float) -> None:
        functions = {function.sym_name: function for function in module.entry_points}
        for name, (inputs, before) in self._runs.items():
            who = f"the pass {step.name} of {step.plugin}"
            if name not in functions:
                raise Error(f"{who} removed @{name}")
            try:
                after = Frame().call(functions[name], inputs)
            except Error as error:
                raise Error(f"@{name} does not run after {who}: {error.message}", error.loc) from error
            if len(after) != len(before):
                raise Error(f"{who} changed the number of results of @{name}", functions[name].loc)
            for i, (got, want) in enumerate(zip(after, before)):
                if found := difference(got, want, *self._tolerances):
                    raise Error(f"{who} changed result {i} of @{name}: {found}", functions[name].loc)
            self._runs[name] = inputs, after
