"""Finds where a program goes wrong: the step that changes a result, or the op that makes a NaN."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyre.diagnostics import Error, Location, blame
from pyre.driver.building import build_for_call
from pyre.interpreter import Frame
from pyre.ir import Array, CallLike, ConstantLike, Elementwise, FunctionLike, Module, Op
from pyre.ir.graph import NoSemantics
from pyre.ir.verifier import check_sizes
from pyre.passes.cse import structure
from pyre.passes.manager import PassManager, Step
from pyre.passes.shapes import isolate
from pyre.runtime.arrays import difference, random_inputs
from pyre.runtime.stateful import first_call
from pyre.target import Target
from pyre.target.convention import outer_signature

_log = logging.getLogger("pyre")
_TRACED_RUNS = 16  # of each op, since a loop may run it any number of times


class Miscompile(Error):
    """A pass or a target, the `culprit`, changed what a program computes."""

    def __init__(self, message: str, loc: Location | None = None, culprit: str = "") -> None:
        super().__init__(f"{culprit} {message}".lstrip(), loc)
        self.culprit = culprit


class Checker:
    """Observes a `PassManager`. It runs the functions that `inputs` names, or all public ones on random inputs."""

    def __init__(
        self,
        module: Module,
        rtol: float | None = None,
        atol: float | None = None,
        inputs: Mapping[str, Sequence[Array]] | None = None,
        seed: int = 0,
    ) -> None:
        check_sizes(module)
        self._tolerances, self._seed = (rtol, atol), seed
        self._before = module.clone()  # the last module that ran
        self._runs: dict[str, tuple[Sequence[Array], list[Array]]] = {}
        for name, function in _functions(module).items():
            if inputs is None or name in inputs:
                try:
                    arguments = inputs[name] if inputs else random_inputs(outer_signature(function).inputs)
                    with blame("the interpreter"):
                        self._runs[name] = arguments, first_call(Frame(), function, arguments, seed)
                except Error as error:
                    if type(error) not in (Error, NoSemantics):
                        raise
                    _log.warning("note: @%s is not checked, since it does not run: %s", name, error.message)

    def __call__(self, step: Step, module: Module, seconds: float) -> None:
        if structure(module, {}) == structure(self._before, {}):  # half of a target's passes change nothing
            return
        functions = _functions(module)
        for name, (inputs, _) in self._runs.items():
            if name not in functions:
                raise Miscompile(f"removed @{name}", None, str(step))
            try:
                with blame(f"the interpreter after {step}"):
                    results = first_call(Frame(), functions[name], inputs, self._seed)
            except NoSemantics as error:
                _log.warning("note: %s is not checked by itself, since %s", step, error.message)
                return
            except Error as error:
                if type(error) is not Error:
                    raise
                raise Miscompile(f"left @{name} unable to run: {error.message}", error.loc, str(step)) from error
            self.compare(str(step), name, results, functions[name])
        self._before = module.clone()

    def compare(self, culprit: str, name: str, results: list[Array], after: FunctionLike | None = None) -> None:
        """Check the results of a function against its last ones. `after` is what gave them, if it can be traced."""
        if name not in self._runs:
            return
        (inputs, expected), before = self._runs[name], _functions(self._before)[name]
        if len(results) != len(expected):
            raise Miscompile(f"changed the number of results of @{name}", before.loc, culprit)
        for i, (got, want) in enumerate(zip(results, expected)):
            if found := difference(got, want, *self._tolerances):
                returned = before.body.yielded[i : i + 1]
                loc, detail = (after and self._first_change(before, after, inputs)) or (None, "")
                loc = loc or (returned[0].loc if returned else before.loc)
                raise Miscompile(f"changed result {i} of @{name}: {found}{detail}", loc, culprit)
        self._runs[name] = inputs, results

    def _first_change(
        self, before: FunctionLike, after: FunctionLike, inputs: Sequence[Array]
    ) -> tuple[Location | None, str] | None:
        """The first op whose value none of its replacements has. A rewrite gives them the location of the op."""
        replacements: dict[Location | None, list[Array]] = {}
        for op, array in _trace(after, inputs):
            replacements.setdefault(op.loc, []).append(array)
        for op, want in _trace(before, inputs):
            alike = [got for got in replacements.get(op.loc, ()) if (got.shape, got.dtype) == (want.shape, want.dtype)]
            found = [difference(got, want, *self._tolerances) for got in alike]
            if found and all(found):
                return op.loc, f"\nthe first value to change is that of this {op.name}: {found[-1]}"
        return None


def _functions(module: Module) -> dict[str, FunctionLike]:
    return {function.sym_name: function for function in module.entry_points}


def _trace(function: FunctionLike, inputs: Sequence[Array]) -> list[tuple[Op, Array]]:
    """The results of the ops that stand directly in a function, in the order in which they run."""
    trace: list[tuple[Op, Array]] = []
    runs: Counter[Op] = Counter()

    def record(op: Op, frame: Frame) -> None:
        runs[op] += 1
        if isinstance(op.parent, FunctionLike) and runs[op] <= _TRACED_RUNS:
            trace.extend((op, array) for array in map(frame.values.get, op.results) if isinstance(array, np.ndarray))

    first_call(Frame(watch=record), function, inputs)
    return trace


def run_checked(
    module: Module,
    name: str,
    inputs: Sequence[Array],
    pipeline: str,
    target: Target,
    rtol: float | None = None,
    atol: float | None = None,
) -> list[Array]:
    """Run a function after each pass of `pipeline` and of the target, then on the target. The module is used up."""
    isolate(module, name)
    target.options = replace(target.options, seed=target.options.seed or 0)  # every run must draw the same numbers
    passes, checker = PassManager(target), Checker(module, rtol, atol, {name: inputs}, target.options.seed)
    passes.observers.append(checker)
    passes.run(module, pipeline)
    results = build_for_call(module, name, inputs, target, passes).run(name, inputs, written=True)
    checker.compare(f"the target {target.name}", name, results)
    return results


def check_finite(module: Module, name: str, inputs: Sequence[Array]) -> None:
    """Run a function in the interpreter, and raise at the first op that makes a NaN or an infinity of its own."""

    def inspect(op: Op, frame: Frame) -> None:
        if ConstantLike in op.traits or isinstance(op, CallLike):  # a mask's -inf is meant; a callee's ops are watched
            return
        for what, test, inherited in (("a NaN", np.isnan, np.isnan), ("an infinity", np.isinf, _not_finite)):
            if (at := _find(test, map(frame.values.get, op.results))) is not None:
                used = [value for inner in op.walk() for value in inner.operands]
                sources = [value for value in used if value.constant is not None or value in op.operands]
                if _find(inherited, map(frame.values.get, sources + op.captures())) is None:
                    raise op.error(f"made {what} at {at}{_operands_at(op, frame, at)}")

    check_sizes(module)
    with blame("the interpreter"):
        first_call(Frame(watch=inspect), _functions(module)[name], inputs)


def _not_finite(array: Array) -> Array:
    return ~np.isfinite(array)


def _find(test: Any, arrays: Iterable[Any]) -> list[int] | None:
    """The index of the first element of any of `arrays` that passes `test`."""
    for array in arrays:
        if isinstance(array, np.ndarray) and array.dtype.kind != "O" and (found := test(array)).any():
            return [int(i) for i in np.unravel_index(np.argmax(found), array.shape)]
    return None


def _operands_at(op: Op, frame: Frame, at: list[int]) -> str:
    if Elementwise not in op.traits or not op.operands:
        return ""
    arrays = np.broadcast_arrays(*(frame.values[value] for value in op.operands))
    return f", from {' and '.join(str(array[tuple(at)]) for array in arrays)}"
