"""Shrinks a function while it still fails. It knows no dialect: a removed op's results become arguments."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pyre.diagnostics import Error, blame
from pyre.interpreter import Frame, unpacked
from pyre.ir import Array, FunctionLike, Module, Op, Terminator, Type, Value, compatible_shapes, leaves, tensor, verify
from pyre.ir.verifier import check_sizes
from pyre.passes.dce import remove_unused_functions
from pyre.passes.inline import inline

Inputs = list[Array | None]


@dataclass
class Case:
    """A module with one public function, and that function's inputs. None stands for a seeded random one.

    As for any caller, each member of a tuple is an input of its own.
    """

    module: Module
    inputs: Inputs

    @property
    def function(self) -> FunctionLike:
        (function,) = self.module.entry_points
        return function

    @property
    def arguments(self) -> dict[Value, Inputs]:
        """The inputs that belong to each argument."""
        given = iter(self.inputs)
        return {value: [next(given) for _ in leaves([value.type])] for value in self.function.body.arguments}


def shrink(case: Case, fails: Callable[[Case], bool]) -> Case:
    """A smaller case that still `fails`, from which no single op can be removed."""
    with suppress(Error):
        flat = Case(case.module.clone(), case.inputs)
        inline(flat.module)
        case = flat if fails(flat) else case
    values, best = _values(case), case
    kept = [op for op in case.function.walk()[1:] if Terminator not in op.traits]
    removed: set[Op] = set()
    size = max(len(kept) // 2, 1)
    while kept and size:
        count = len(kept)
        for start in reversed(range(0, count, size)):
            chunk = kept[start : start + size]
            candidate = _without(case, removed.union(chunk), values)
            if candidate and fails(candidate):
                best, removed = candidate, removed.union(*(op.walk() for op in chunk))
                del kept[start : start + size]
        kept = [op for op in kept if op not in removed]
        if size > 1 or len(kept) == count:  # single ops are tried until none can go
            size //= 2
    return best


def _values(case: Case) -> dict[Value, Inputs]:
    """What each value is when it is first made, as far as the program runs. Most faults need particular values."""
    values = case.arguments

    def record(op: Op, frame: Frame) -> None:
        for result in op.results:
            arrays = unpacked([frame.values[result]])
            if all(map(_fits, arrays, leaves([result.type]))):
                values.setdefault(result, [*arrays])

    known = [array for array in case.inputs if array is not None]
    with suppress(Error), blame("the interpreter"):
        check_sizes(case.module)
        if len(known) == len(case.inputs):
            Frame(watch=record).enter(case.function, known)
    return values


def _fits(array: object, type: Type) -> bool:
    """In a region that works on all elements at once, a scalar has a whole array."""
    return isinstance(array, np.ndarray) and compatible_shapes(type, tensor(array.shape, type.element))


def _without(case: Case, removed: Collection[Op], values: dict[Value, Inputs]) -> Case | None:
    """A copy without these ops, if that is valid. It returns whatever the remaining ops make and do not use."""
    copy = Case(case.module.clone(), [])
    function, entry = copy.function, copy.function.body.block
    inputs = dict(zip(entry.arguments, case.arguments.values()))
    returned = set(entry.terminator.operands)
    if straight := not entry.terminator.successors:
        entry.terminator.set_operands(())
    for original, op in reversed(list(zip(case.function.walk(), function.walk()))):
        if original in removed:
            for old, result in zip(original.results, op.results):
                result.replace_uses(argument := entry.add_argument(result.type))
                inputs[argument] = values.get(old) or [None] * len(leaves([old.type]))
            op.erase()
    if straight:
        entry.terminator.set_operands(r for op in entry for r in op.results if r in returned or not r.uses)
    entry.set_arguments(argument for argument in entry.arguments if argument.uses)
    copy.inputs = [array for argument in entry.arguments for array in inputs[argument]]
    function.attrs = {key: value for key, value in function.attrs.items() if key not in ("arg_attrs", "res_attrs")}
    function.retype()
    remove_unused_functions(copy.module)
    try:
        with blame("the verifier"):
            verify(copy.module)
    except Error:
        return None
    return copy
