"""Calls a function with symbolic sizes: checks its arguments' shapes, and finds memory for what follows from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from pyre import Error
from pyre.ir import Array, sizes
from pyre.ir.symbolic import axis_name, symbol_places
from pyre.target import Refusal, Runner, check_form
from pyre_codegen.schedule import Condition, SizeFacts, read_size
from pyre_llvm import memory
from pyre_llvm.host.cells import Cells
from pyre_llvm.host.formulas import formulas
from pyre_std.dialects.size import fill_message

_NOTHING = np.empty(0, np.uint8)  # stands in for a result that the function leaves in a cell
_REMEMBERED = 256  # sets of shapes


class _Layout(NamedTuple):
    """What follows from one set of shapes."""

    table: Array
    arena_bytes: int
    total_bytes: int
    makers: list[Callable[[], Array]]


class _Arena:
    def __init__(self, cells: Cells | None) -> None:
        self._bytes, self._idle_calls, self.cells = np.empty(0, np.uint8), 0, cells

    def holding(self, size: int) -> Array:
        room = len(self._bytes)
        self._idle_calls = self._idle_calls + 1 if room > 2 * size + memory.SPARE_BYTES else 0
        if size > room or self._idle_calls > memory.PATIENCE:
            self._bytes = np.empty(0, np.uint8)  # the two need not fit side by side
            spare = min(size // 2, memory.SPARE_BYTES)  # a length that grows step by step seldom needs a new one
            self._bytes = np.frombuffer(memory.allocate(size + spare, "its intermediate values"), np.uint8)
        return self._bytes


class SizedFunction:
    """`description` is one for `SizeFacts`, with the bytes of the arena and of each further thread's scratch memory."""

    def __init__(self, name: str, description: dict[str, Any], threads: int) -> None:
        self._facts = facts = SizeFacts(name, description)
        check_form(description, {"arena": (str, str)}, "metadata.sized")
        self._name, self._symbols, self.type, self._conditions = name, facts.symbols, facts.type, facts.conditions
        self._places, self._in_cells = symbol_places(self.type.inputs), facts.in_cells
        arena, scratch = map(read_size, description["arena"])
        self._threads, self._arena_bytes = threads, arena + (threads - 1) * scratch
        self._layout_for = lru_cache(_REMEMBERED)(self._layout)

    def check(self, arguments: Sequence[Array]) -> None:
        """Raise the error that would refuse a call before any code runs."""
        self._layout_for(*[array.shape for array in arguments])

    def runner(self, native: Runner, grow: int) -> Runner:
        """`native` takes the arguments, the results, the table and the arena. Arguments in front are passed on.

        `grow` is the address of the runtime's function that grows a cell.
        """
        count, layout_for, idle = len(self.type.inputs), self._layout_for, list[_Arena]()

        def run(arguments: Sequence[Array]) -> list[Array]:
            shapes = [array.shape for array in arguments[len(arguments) - count :]]
            table, arena_bytes, total_bytes, makers = layout_for(*shapes)
            try:
                arena = idle.pop()
            except IndexError:
                arena = _Arena(Cells(self._facts, grow, self._threads) if self._facts.cells else None)
            results, table = [make() for make in makers], table.copy()
            if cells := arena.cells:
                cells.leave_aside(total_bytes)
                table[-1] = cells.address
            native([*arguments, *results, table, arena.holding(arena_bytes)])
            try:
                if cells or table[0]:
                    self._finish(shapes, table.tolist(), cells, results)
            finally:
                idle.append(arena)
            return results

        return run

    def _finish(
        self, shapes: Sequence[tuple[int, ...]], table: list[int], cells: Cells | None, results: list[Array]
    ) -> None:
        """Raise the error that the function has noted, or fetch the results that it has left in cells."""
        values = dict(zip(self._symbols, table[1:]))
        if cells and table[0] < 0:
            raise cells.shortage(self._name)
        if cells:
            for position, cell in self._in_cells.items() if not table[0] else ():
                type = self.type.results[position]
                results[position] = cells.result(cell, [sizes.evaluate(n, values) for n in type.sizes], type.dtype)
            cells.finish_call()
        if table[0]:
            raise self._failure(self._conditions[table[0] - 1], shapes, self._values(shapes) | values)

    def _values(self, shapes: Sequence[tuple[int, ...]]) -> dict[str, int]:
        return {name: shapes[i][axis] for name, (i, axis) in self._places.items()}

    @cached_property
    def _evaluate(self) -> Callable[[Sequence[tuple[int, ...]]], tuple[Any, ...]]:
        """From the arguments' shapes: the tests, the shapes that they must have, the results' and the other numbers."""
        tests = tuple(condition.test for condition in self._conditions if condition.is_for_caller)
        inputs = tuple(
            tuple(sizes.Symbol(axis_name(i, axis)).size if n is None else n for axis, n in enumerate(type.shape))
            for i, type in enumerate(self.type.inputs)
        )
        results = tuple(() if i in self._in_cells else type.sizes for i, type in enumerate(self.type.results))
        table = 0, *(sizes.Symbol(name).size if name in self._places else 0 for name in self._symbols), 0
        return formulas((tests, inputs, results, table, self._arena_bytes), self._places)

    def _layout(self, *shapes: tuple[int, ...]) -> _Layout:
        tests, inputs, results, table, arena_bytes = self._evaluate(shapes)
        if not all(tests) or inputs != shapes:
            self._refuse(shapes)
        types = {
            i: type if type.static else type.with_shape(shape)
            for i, (type, shape) in enumerate(zip(self.type.results, results))
            if i not in self._in_cells
        }
        total = arena_bytes + sum(type.count * type.dtype.itemsize for type in types.values())
        memory.check_room(total, f"the results and the intermediate values of @{self._name} at these shapes")
        makers = [memory.result_maker(types[i]) if i in types else _NOTHING.view for i in range(len(results))]
        return _Layout(np.array(table, np.int64), arena_bytes, total, makers)

    def _refuse(self, shapes: Sequence[tuple[int, ...]]) -> None:
        """Raise the error for the first condition that these shapes fail."""
        values = self._values(shapes)
        for condition in self._conditions:
            if condition.is_for_caller and not sizes.evaluate(condition.test, values):
                raise self._failure(condition, shapes, values)
        for i, (type, shape) in enumerate(zip(self.type.inputs, shapes)):
            for axis, (size, given) in enumerate(zip(type.shape, shape)):
                if size is not None and sizes.evaluate(size, values) != given:
                    own = sizes.Symbol(axis_name(i, axis)).size
                    message = f"its type needs {sizes.text(own)} = {sizes.text(size)}"
                    raise self._failure(Condition(own - size, message, [], True), shapes, values)

    def _failure(self, condition: Condition, shapes: Sequence[tuple[int, ...]], values: dict[str, int]) -> Error:
        notes = []
        for name in sorted({symbol.name for symbol in sizes.symbols(condition.test)}):
            i, axis = self._places.get(name, (None, 0))
            origin = "comes from data" if i is None else f"is dimension {axis} of input {i}, of shape {list(shapes[i])}"
            notes.append(f"{name} = {values[name]} {origin}")
        message = fill_message(condition.message, condition.shown, values).rstrip(".")
        inputs = [self._places[s.name][0] for s in sizes.symbols(condition.test) if s.name in self._places]
        return Refusal(f"@{self._name} cannot take these sizes: {message}, where {' and '.join(notes)}", inputs=inputs)
