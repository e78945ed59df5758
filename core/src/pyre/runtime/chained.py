"""Runs a split program in this process: the functions of its two sides, one after another."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyre.diagnostics import blame
from pyre.ir import Array, FunctionType
from pyre.runtime.loading import Loader, Wrapper, stored_signature
from pyre.storage.headers import check_form, check_keys, damaged
from pyre.target import Artifact, KernelTime, Program, Runner, Target

# A function's values are numbered: its arguments, and then the results of each step in turn.
_STEP = {"side": str, "function": str, "type": str, "place": str, "inputs": [int]}
_FORM = {"report": [str], "functions": {str: {"steps": [_STEP], "results": [int]}}}


class Chained(Wrapper):
    """`plan` has the form `_FORM`, and `programs` the program of each side that has any work."""

    kind = "split"

    def __init__(self, target: Target, plan: dict[str, Any], programs: Mapping[str, Program]) -> None:
        self._target, self._plan, self._programs = target, plan, dict(programs)
        self._times: dict[str, KernelTime] = {}  # of each step, for a target that does not time its own kernels
        self._instructions: int | None = None

    def runner(self, function: str, signature: FunctionType) -> Runner:
        check_keys(self._plan["functions"], "functions", function)
        plan, count = self._plan["functions"][function], len(signature.inputs)
        results, types, steps = plan["results"], list(signature.inputs), []
        last_uses = {number: i for i, step in enumerate(plan["steps"]) for number in step["inputs"]}

        def check(numbers: Sequence[int], wanted: Sequence[Any]) -> None:
            given = [types[number] for number in numbers if number < len(types)]
            if len(numbers) != len(wanted) or [(t.dtype, t.count) for t in given] != [
                (t.dtype, t.count) for t in wanted
            ]:
                raise damaged(f"the steps of @{function} do not fit each other")

        for i, step in enumerate(plan["steps"]):
            type = stored_signature(step["function"], step["type"])
            check(step["inputs"], type.inputs)
            types += type.results
            done = {number for number in step["inputs"] if last_uses[number] == i and number not in results}
            steps.append((self._step(step, type), step["inputs"], done))
        check(results, signature.results)
        is_new = [number >= count and number not in results[:i] for i, number in enumerate(results)]

        def run(inputs: Sequence[Array]) -> list[Array]:
            values: list[Any] = list(inputs)
            self._instructions = None
            for runner, numbers, done in steps:
                values += runner([values[number] for number in numbers])
                for number in done:
                    values[number] = None
            return [values[number] if new else values[number].copy() for number, new in zip(results, is_new)]

        return run

    def _step(self, step: Mapping[str, Any], type: FunctionType) -> Runner:
        check_keys(self._programs, "parts", step["side"])
        name, program = step["function"], self._programs[step["side"]]
        culprit = f"the target {self._target.sides[step['side']].name}"
        runner, size = (
            program.runner(name, type),
            sum(t.count * t.dtype.itemsize for t in (*type.inputs, *type.results)),
        )
        never = KernelTime(name, step["place"], 0, 0.0, 0, 0, 0)
        is_timed = getattr(self._target.options, "profile", False)

        def run(inputs: Sequence[Array]) -> list[Array]:
            start = time.perf_counter()
            with blame(culprit):
                results = runner(inputs)
            if is_timed:
                so_far, seconds = self._times.get(name, never), time.perf_counter() - start
                self._times[name] = replace(
                    so_far, launches=so_far.launches + 1, seconds=so_far.seconds + seconds, bytes=so_far.bytes + size
                )
            if program.instructions is not None:
                self._instructions = (self._instructions or 0) + program.instructions
            return results

        return run

    def profile(self, function: str) -> list[KernelTime]:
        kernels = []
        for step in self._plan["functions"][function]["steps"]:
            whole = self._times.pop(step["function"], None)
            kernels += self._programs[step["side"]].profile(step["function"]) or ([whole] if whole else [])
        return kernels

    @property
    def instructions(self) -> int | None:
        return self._instructions

    @property
    def claims(self) -> Sequence[str]:
        return list(self._plan["report"])

    def reset(self) -> None:
        for program in self._programs.values():
            program.reset()

    def copy(self) -> Program:
        return Chained(self._target, self._plan, {side: program.copy() for side, program in self._programs.items()})

    def store(self) -> Artifact:
        return self.nest(Artifact(self._plan), {side: program.store() for side, program in self._programs.items()})

    @classmethod
    def load(cls, own: Artifact, parts: Mapping[str, Artifact], loader: Loader) -> Chained:
        check_form(own.metadata, _FORM, "metadata")
        if not (target := loader.target).sides:
            raise damaged(f"it is split between two targets, but {target.name} takes whole programs")
        programs = {side: loader.on(each).program(parts[side]) for side, each in target.sides.items() if side in parts}
        return cls(target, own.metadata, programs)
