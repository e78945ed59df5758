"""Runs IR through each op's numpy semantics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre.diagnostics import Error
from pyre.ir import (
    Array,
    Block,
    FunctionLike,
    Op,
    Region,
    TensorType,
    Terminator,
    TupleType,
    Type,
    Value,
    compatible_shapes,
    sizes,
    tensor,
)
from pyre.ir.symbolic import conditions_of, instance, resized, symbol_places
from pyre.isolation import isolated

__all__ = ["Frame", "Jump", "run_op"]

PART = "pyre.part"  # of a function whose body has been split off for another target: what runs that
_DEEPEST_CALL = 100
Watcher = Callable[[Op, "Frame"], None]


@dataclass
class Jump:
    """What a branch's `evaluate` returns."""

    block: Block
    arguments: Sequence[Array]


class Frame:
    """The values of one call.

    In `context` an op leaves word for the ops in its regions. `state` outlives the call, for dialects with variables.
    `run_state` is shared with the calls that this one makes, and ends with the outermost.
    `sizes` has the values of the symbols in symbolic sizes.
    `watch` is called after each op, with the frame that holds its operands and results.
    """

    def __init__(self, state: dict[Any, Any] | None = None, depth: int = 0, watch: Watcher | None = None) -> None:
        self.values: dict[Value, Any] = {}
        self.context: dict[Any, Any] = {}
        self.run_state: dict[Any, Any] = {}
        self.sizes: dict[str, int] = {}
        self.state = {} if state is None else state
        self._depth, self._watch = depth, watch

    @property
    def seed(self) -> Array:
        """The i64 from which the next random numbers of this run follow. An op that draws some sets another."""
        return self.run_state.get("seed", np.array(0, np.int64))

    @seed.setter
    def seed(self, value: Array) -> None:
        self.run_state["seed"] = value

    def enter(self, function: FunctionLike, inputs: Sequence[Array]) -> list[Array]:
        """`call`, for a caller outside the program. It passes and gets the members of a tuple one by one."""
        given = iter(inputs)

        def packed(type: Type) -> Any:
            return tuple(map(packed, type.members)) if isinstance(type, TupleType) else next(given)

        return unpacked(self.call(function, [packed(type) for type in function.function_type.inputs]))

    @isolated
    def call(self, function: FunctionLike, arguments: Sequence[Array]) -> list[Array]:
        if not function.body.blocks:
            if callable(part := function.attrs.get(PART)):
                return list(part(function.sym_name, arguments))
            raise function.error(f"@{function.sym_name} has no body to run")
        if self._depth > _DEEPEST_CALL:
            raise function.error(f"@{function.sym_name} is called more than {_DEEPEST_CALL} calls deep")
        callee = Frame(self.state, self._depth + 1, self._watch)
        callee.run_state = self.run_state
        if function.function_type.symbolic:
            places = symbol_places(function.function_type.inputs).items()
            callee.sizes = {name: np.shape(arguments[i])[axis] for name, (i, axis) in places}
            _check_arguments(function, arguments, callee.sizes)
        try:
            with np.errstate(all="ignore"):
                return callee.run(function.body, arguments)
        except RecursionError:
            if not self._depth:
                raise
            raise function.error(f"@{function.sym_name} is called too deep in other calls and regions") from None

    def run(self, region: Region, arguments: Sequence[Array] = ()) -> list[Array]:
        """Run a region, and return what it yields.

        A region of elementwise ops on scalars may be given whole arrays, and then works on all elements at once.
        """
        values, block = self.values, region.block
        while True:
            values.update(zip(block.arguments, arguments, strict=True))
            op = block.first
            while op and Terminator not in op.traits:
                values.update(zip(op.results, run_op(op, self, [values[value] for value in op.operands])))
                if self._watch:
                    self._watch(op, self)
                op = op.next
            operands = [values[value] for value in op.operands] if op else []
            if not op or not op.successors:
                return operands
            jump: Jump = op.evaluate(*operands)
            block, arguments = jump.block, jump.arguments


def unpacked(values: Sequence[Any]) -> list[Array]:
    """`values`, with the members of each tuple in its place."""
    return [leaf for value in values for leaf in (unpacked(value) if isinstance(value, tuple) else [value])]


def run_op(op: Op, frame: Frame, operands: Sequence[Any]) -> list[Any]:
    """The op's results, each with its declared element type."""
    try:
        if frame.sizes:
            _check_conditions(op, frame)
            op = instance(op, frame.sizes)
        results = op.execute(frame, *operands)
        results = [results] if op.result_count == 1 else () if results is None else results
        results = [_cast(result, value.type) for result, value in zip(results, op.results, strict=True)]
        if not all(value.type.static for value in op.operands):
            _check_shapes(op, results)
        return results
    except Error as error:
        raise op.locate(error) from None
    except (ValueError, IndexError) as error:
        if all(value.type.static for value in (*op.operands, *op.results)):
            raise
        shapes = ", ".join(str(list(getattr(operand, "shape", ()))) for operand in operands)
        raise op.error(f"cannot run on operands with the shapes {shapes}") from error


def _check_arguments(function: FunctionLike, arguments: Sequence[Array], values: dict[str, int]) -> None:
    for i, (type, argument) in enumerate(zip(function.function_type.inputs, arguments)):
        if isinstance(type, TensorType) and type.symbolic:
            wanted = resized(type, lambda size: sizes.evaluate(size, values))
            if not compatible_shapes(wanted, given := tensor(np.shape(argument), type.element)):
                raise function.error(f"@{function.sym_name} needs input {i}, a {type}, to be {wanted}, not {given}")


def _check_conditions(op: Op, frame: Frame) -> None:
    """What its rules could only assume of symbolic sizes."""
    known = frame.run_state.setdefault(conditions_of, {})
    if op not in known:
        known[op] = conditions_of(op)
    for condition in known[op]:
        names = sorted(symbol.name for symbol in sizes.symbols(condition))
        if all(name in frame.sizes for name in names) and not sizes.evaluate(condition, frame.sizes):
            values = " and ".join(f"{name} = {frame.sizes[name]}" for name in names)
            raise op.error(f"needs {sizes.describe(condition)}, where {values}")


def _check_shapes(op: Op, results: Sequence[Any]) -> None:
    """An op on dynamic shapes may declare sizes that only running it can confirm."""
    for result, type in zip(results, op.result_types):
        shaped = isinstance(type, TensorType) and type.dims and isinstance(result, np.ndarray)
        if shaped and not compatible_shapes(type, tensor(result.shape, type.element)):
            raise op.error(f"gives a result of the shape {list(result.shape)}, but declares {type}")


def _cast(result: Any, type: Type) -> Any:
    dtype = type.dtype
    if dtype.kind == "O":
        return result
    array = np.asarray(result)
    return array if array.dtype == dtype else array.astype(dtype)
