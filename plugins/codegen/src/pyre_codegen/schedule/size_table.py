"""How a function with symbolic sizes and its caller tell each other of them: through a table of 64-bit words.

The first word is 0, or the number of the condition that failed, or -1 if a cell could not grow. The next have the
symbols' values. The caller fills in those that its arguments give, and checks the conditions that need no more.

The last word has the address of the record of the function's cells. That begins with a function
`grow(record, cell, bytes)`, which gives 0 if it succeeds, and the number of threads. After eight words, each cell has
three: its address, its bytes, and the most bytes that were asked of it.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pyre.diagnostics import Source
from pyre.ir import (
    TOO_MANY_ELEMENTS,
    Array,
    FunctionLike,
    FunctionType,
    NamedLocation,
    Op,
    Size,
    TensorType,
    f64,
    i1,
    i64,
    index,
    sizes,
)
from pyre.ir.sizes import Atom, Function, Symbol, Symbolic
from pyre.ir.symbolic import resized, symbol_places, symbols_in
from pyre.target import check_form, damaged
from pyre.text import AttributeParser
from pyre_codegen.buffers.arena import cell_count, cell_of
from pyre_codegen.kernel import Group, Output
from pyre_codegen.schedule.emitter import POINTER, Emitter, Register, Registers
from pyre_std.dialects.size import Bind, Require, SizeValue

_CELLS_START, _CELL_WORDS = 8, 3
_FORM = {"type": str, "symbols": [str], "conditions": [(str, str, [str], int)], "cells": int, "results": [(int, int)]}
_MOST_SCRATCH = 1 << 48  # bytes that no machine has, and that can be multiplied by the threads


class SizeTable:
    def __init__(self, function: FunctionLike, emitter: Emitter, address: Register) -> None:
        self._function, self._emitter, self._address = function, emitter, address
        ops, places = function.walk(), symbol_places(function.function_type.inputs)
        used = {symbol.name for symbol in symbols_in(ops)}
        self._given = {name: places[name] for name in sorted(used & places.keys())}
        binds = [op for op in ops if isinstance(op, Bind) and not isinstance(op.parent, Group)]
        self._names = [*self._given, *(op.symbol for op in binds)]
        self._conditions: list[Bind | Require] = [*binds, *(op for op in ops if isinstance(op, Require))]
        self._products = _products(ops) if binds else {}
        for name in self._given:
            emitter.bind(name, emitter.load(self._place(name), index))
        if cell_count(function):
            self._record = emitter.load(emitter.address(address, index, 1 + len(self._names)), POINTER)

    @staticmethod
    def is_needed(function: FunctionLike) -> bool:
        ops = function.walk()
        return bool(symbols_in(ops)) or any(isinstance(op, Bind | Require) or cell_of(op) is not None for op in ops)

    def _place(self, name: str) -> Register:
        return self._emitter.address(self._address, index, 1 + self._names.index(name))

    def _is_for_caller(self, op: Require) -> bool:
        return op.parent is self._function and all(
            s.name in self._given for s in sizes.symbols(op.condition, *op.shown)
        )

    def emit(self, op: Bind | Require, operands: Registers) -> None:
        emitter = self._emitter
        if isinstance(op, Bind):
            emitter.store(self._place(op.symbol), operands[0])
            emitter.bind(op.symbol, operands[0])
            self._fail_if(self._is_absurd(op.symbol, operands[0]), 1 + self._conditions.index(op))
        elif not self._is_for_caller(op):
            self._fail_if(self._test("eq", emitter.index(op.condition), 0), 1 + self._conditions.index(op))

    def _test(self, predicate: str, value: Register, size: Size) -> Register:
        return self._emitter.compute("arith.cmpi", value, self._emitter.index(size), type=i1, predicate=predicate)

    def _fail_if(self, condition: Register, number: int) -> None:
        self._emitter.leave(condition, lambda: self._emitter.store(self._address, self._emitter.index(number)))

    def _is_absurd(self, name: str, value: Register) -> Register:
        """Whether it is negative, or a product that it completes might overflow. Floats tell that, and cannot wrap."""
        emitter, found = self._emitter, self._test("uge", value, TOO_MANY_ELEMENTS)

        def real(size: Size) -> Register:
            return emitter.compute(
                "arith.sitofp", emitter.compute("arith.index_cast", emitter.index(size), type=i64), type=f64
            )

        for monomial, factor in self._products.items():
            names = {symbol.name for atom in monomial for symbol in sizes.symbols(atom.size)}
            if name in names and names <= set(self._names[: self._names.index(name) + 1]):
                product = reduce(lambda a, b: emitter.compute("arith.mulf", a, b), (real(a.size) for a in monomial))
                limit = emitter.constant(TOO_MANY_ELEMENTS / factor, f64)
                large = emitter.compute(
                    "arith.cmpf", emitter.compute("math.absf", product), limit, type=i1, predicate="oge"
                )
                found = emitter.compute("arith.ori", found, large)
        return found

    # Cells

    def _word(self, cell: int, word: int = 0) -> Register:
        return self._emitter.address(self._record, index, _CELLS_START + cell * _CELL_WORDS + word)

    def reserve(self, cell: int, size: Size, *, for_each_thread: bool = False) -> Register:
        """The address of a cell, once it has so many bytes. What it held may be lost."""
        emitter, wanted = self._emitter, self._emitter.index(size)
        if for_each_thread:
            threads = emitter.load(emitter.address(self._record, index, 1), index)
            wanted = emitter.compute("arith.minui", wanted, emitter.index(_MOST_SCRATCH))
            wanted = emitter.compute("arith.muli", wanted, threads)
        self._note(cell, wanted)

        def grow() -> Registers:
            status = emitter.invoke(emitter.load(self._record, POINTER), [self._record, self._word(cell), wanted])
            self._fail_if(self._test("ne", status, 0), -1)
            return ()

        room = emitter.load(self._word(cell, 1), index)
        emitter.branch(emitter.compute("arith.cmpi", wanted, room, type=i1, predicate="uge"), grow, tuple)
        return emitter.load(self._word(cell), POINTER)

    def _note(self, cell: int, wanted: Register) -> None:
        most = self._word(cell, 2)
        self._emitter.store(most, self._emitter.compute("arith.maxui", self._emitter.load(most, index), wanted))

    def exchange(self, first: int, second: int) -> Register:
        """Swap the memory of two cells. Returns the new address of the first."""
        places = [self._word(cell, word) for cell in (first, second) for word in (0, 1)]
        words = [self._emitter.load(place, type) for place, type in zip(places, (POINTER, index) * 2)]
        for place, word in zip(places, words[2:] + words[:2]):
            self._emitter.store(place, word)
        return words[2]

    def description(self) -> dict[str, Any]:
        """What `SizeFacts` reads. `results` pairs each that stays in a cell with that."""
        outputs = [value.producer(Output) for value in self._function.body.yielded]
        cells = [cell_of(output.buffer.owner) if output else None for output in outputs]
        return {
            "type": str(self._function.function_type),
            "symbols": self._names,
            "conditions": [*map(self._described, self._conditions)],
            "cells": cell_count(self._function),
            "results": [[position, cell] for position, cell in enumerate(cells) if cell is not None],
        }

    def _described(self, op: Bind | Require) -> list[Any]:
        node = f" at {op.loc.label} ({op.loc.kind})" if isinstance(op.loc, NamedLocation) and op.loc.kind else ""
        if isinstance(op, Require):
            message = op.message.rstrip(".") + node.replace("{", "(").replace("}", ")")
            return [str(op.condition), message, [*map(str, op.shown)], int(self._is_for_caller(op))]
        place = node or (f" in line {op.loc.line}" if op.loc else "")
        return [str(Symbol(op.symbol).size), f"a size{place} is negative or too large", [], 0]


class Condition(NamedTuple):
    test: Size
    message: str
    shown: list[Size]
    is_for_caller: bool


class SizeFacts:
    """What the caller of the function `name` must know: a `SizeTable`'s description, read back."""

    def __init__(self, name: str, description: Any) -> None:
        check_form(description, _FORM, "metadata.sized")
        self.type: FunctionType = AttributeParser(Source(description["type"], "<stored size>")).function_type()
        self.symbols: list[str] = description["symbols"]
        self.conditions = [
            Condition(read_size(test), message, [*map(read_size, shown)], bool(is_for_caller))
            for test, message, shown, is_for_caller in description["conditions"]
        ]
        self.cells: int = description["cells"]
        self.in_cells: dict[int, int] = dict(description["results"])
        if any(i >= len(self.type.results) or cell >= self.cells for i, cell in self.in_cells.items()):
            raise damaged(f"@{name} leaves a result in a cell, and lacks one of the two")

    def new_record(self) -> tuple[Array, Array]:
        """The words of a record of cells, and a view of them with a row for each cell."""
        record = np.zeros(_CELLS_START + self.cells * _CELL_WORDS, np.int64)
        return record, record[_CELLS_START:].reshape(self.cells, _CELL_WORDS)


def read_size(text: str) -> Size:
    """Its symbols have no bounds, so it can be computed for any values that a caller gives."""
    return AttributeParser(Source(text, "<stored size>")).size()


def _products(ops: Iterable[Op]) -> dict[tuple[Atom, ...], int]:
    """The products in their sizes, each with the most that it is multiplied by."""
    found: dict[tuple[Atom, ...], int] = {}
    seen: set[Size] = set()

    def note(size: Size) -> Size:
        if isinstance(size, Symbolic) and size not in seen:
            seen.add(size)
            for monomial, factor in size.terms.items():
                atoms = tuple(atom for atom in monomial if not (isinstance(atom, Function) and atom.is_test))
                if atoms and len(atoms) * abs(factor) > 1:
                    found[atoms] = max(found.get(atoms, 0), abs(factor) * len(size.terms))
            for atom in sorted(size.atoms, key=str):
                resized(atom.operands if isinstance(atom, Function) else (), note)
        return size

    for op in ops:
        if not isinstance(op, SizeValue):  # the program's own arithmetic may wrap around
            counts = [type.count for type in op.result_types if isinstance(type, TensorType) and type.sized]
            resized((*op.attrs.values(), *op.result_types, *counts), note)
    return found
