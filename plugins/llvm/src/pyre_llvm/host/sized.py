"""Calls a function with symbolic sizes: checks its arguments' shapes, and finds memory for what follows from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pyre.diagnostics import Error, Source
from pyre.ir import Array, FunctionType, Size, sizes
from pyre.ir.symbolic import axis_name, resized, symbol_places
from pyre.runtime.arrays import Refusal
from pyre.runtime.forms import check_form
from pyre.target import Runner
from pyre.text import AttributeParser
from pyre_llvm import memory
from pyre_std.dialects.size import filled

_FORM = {"type": str, "symbols": [str], "conditions": [(str, str, [str], int)], "arena": (str, str)}
_REMEMBERED = 256  # sets of shapes
_SPARE_BYTES, _PATIENCE = 32 << 20, 8  # an arena that has had far too much room for so many calls is given back


class _Condition(NamedTuple):
    test: Size
    message: str
    shown: list[Size]
    is_for_caller: bool


class _Layout(NamedTuple):
    """What follows from one set of shapes."""

    table: Array
    arena_bytes: int
    makers: list[Callable[[], Array]]


class _Arena:
    def __init__(self) -> None:
        self._bytes, self._idle_calls = np.empty(0, np.uint8), 0

    def holding(self, size: int) -> Array:
        room = len(self._bytes)
        self._idle_calls = self._idle_calls + 1 if room > 2 * size + _SPARE_BYTES else 0
        if size > room or self._idle_calls > _PATIENCE:
            self._bytes = np.empty(0, np.uint8)  # the two need not fit side by side
            spare = min(size // 2, _SPARE_BYTES)  # a length that grows step by step seldom needs a new one
            self._bytes = np.frombuffer(memory.allocate(size + spare, "its intermediate values"), np.uint8)
        return self._bytes


def _read(text: str) -> AttributeParser:
    return AttributeParser(Source(text, "<stored size>"))


class SizedFunction:
    """`description` is a `SizeTable`'s, with the bytes of the arena and of each further thread's scratch memory."""

    def __init__(self, name: str, description: dict[str, Any], threads: int) -> None:
        check_form(description, _FORM, "metadata.sized")
        self._name, self._symbols = name, description["symbols"]
        self.type: FunctionType = _read(description["type"]).function_type()
        self._places = symbol_places(self.type.inputs)
        self._conditions = [
            _Condition(_read(test).size(), message, [_read(size).size() for size in shown], bool(is_for_caller))
            for test, message, shown, is_for_caller in description["conditions"]
        ]
        arena, scratch = (_read(size).size() for size in description["arena"])
        self._arena_bytes = arena + (threads - 1) * scratch
        self._layout_for = lru_cache(_REMEMBERED)(self._layout)

    def check(self, arguments: Sequence[Array]) -> None:
        """Raise the error that would refuse a call before any code runs."""
        self._layout_for(*[array.shape for array in arguments])

    def runner(self, native: Runner) -> Runner:
        """`native` takes the arguments, the results, the table and the arena. Arguments in front are passed on."""
        count, layout_for, idle = len(self.type.inputs), self._layout_for, list[_Arena]()

        def run(arguments: Sequence[Array]) -> list[Array]:
            shapes = [array.shape for array in arguments[len(arguments) - count :]]
            table, arena_bytes, makers = layout_for(*shapes)
            try:
                arena = idle.pop()
            except IndexError:
                arena = _Arena()
            results, table = [make() for make in makers], table.copy()
            native([*arguments, *results, table, arena.holding(arena_bytes)])
            idle.append(arena)
            if table[0]:
                values = self._values(shapes) | dict(zip(self._symbols, table[1:].tolist()))
                raise self._failure(self._conditions[table[0] - 1], shapes, values)
            return results

        return run

    def _values(self, shapes: Sequence[tuple[int, ...]]) -> dict[str, int]:
        return {name: shapes[i][axis] for name, (i, axis) in self._places.items()}

    def _layout(self, *shapes: tuple[int, ...]) -> _Layout:
        values = self._values(shapes)
        for condition in self._conditions:
            if condition.is_for_caller and not sizes.evaluate(condition.test, values):
                raise self._failure(condition, shapes, values)
        for i, (type, shape) in enumerate(zip(self.type.inputs, shapes)):
            for axis, (size, given) in enumerate(zip(type.shape, shape)):
                if size is not None and sizes.evaluate(size, values) != given:
                    own = sizes.Symbol(axis_name(i, axis)).size
                    raise self._failure(
                        _Condition(own - size, f"its type needs {sizes.text(own)} = {sizes.text(size)}", [], True),
                        shapes,
                        values,
                    )
        results = resized(self.type.results, lambda size: sizes.evaluate(size, values))
        arena_bytes = sizes.evaluate(self._arena_bytes, values)
        total = arena_bytes + sum(type.count * type.dtype.itemsize for type in results)
        memory.check_room(total, f"the results and the intermediate values of @{self._name} at these shapes")
        table = np.array([0, *(values.get(name, 0) for name in self._symbols)], np.int64)
        return _Layout(table, arena_bytes, [memory.result_maker(type) for type in results])

    def _failure(self, condition: _Condition, shapes: Sequence[tuple[int, ...]], values: dict[str, int]) -> Error:
        notes = []
        for name in sorted({symbol.name for symbol in sizes.symbols(condition.test)}):
            i, axis = self._places.get(name, (None, 0))
            origin = "comes from data" if i is None else f"is dimension {axis} of input {i}, of shape {list(shapes[i])}"
            notes.append(f"{name} = {values[name]} {origin}")
        message = filled(condition.message, condition.shown, values).rstrip(".")
        inputs = [self._places[s.name][0] for s in sizes.symbols(condition.test) if s.name in self._places]
        return Refusal(f"@{self._name} cannot take these sizes: {message}, where {' and '.join(notes)}", inputs=inputs)
