"""How a function with symbolic sizes and its caller tell each other of them: through a table of 64-bit words.

The first word is 0, or the number of the condition that failed. The others have the symbols' values, in the order of
their names. The caller fills in those that its arguments give, and checks the conditions that need no more.
"""

from __future__ import annotations

from typing import Any

from pyre.ir import FunctionLike, i1, index, sizes
from pyre.ir.symbolic import symbol_places, symbols_in
from pyre_codegen.kernel import Group
from pyre_codegen.schedule.emitter import Emitter, Register, Registers
from pyre_std.dialects.size import Bind, Require


class SizeTable:
    def __init__(self, function: FunctionLike, emitter: Emitter, address: Register) -> None:
        self._function, self._emitter, self._address = function, emitter, address
        ops, places = function.walk(), symbol_places(function.function_type.inputs)
        used = {symbol.name for symbol in symbols_in(ops)}
        self._given = {name: places[name] for name in sorted(used & places.keys())}
        bound = {op.symbol for op in ops if isinstance(op, Bind) and not isinstance(op.parent, Group)}
        self._names = [*self._given, *sorted(bound)]
        self._conditions = [op for op in ops if isinstance(op, Require)]
        for name in self._given:
            emitter.bind(name, emitter.load(self._place(name), index))

    @staticmethod
    def is_needed(function: FunctionLike) -> bool:
        return bool(symbols_in(function.walk()))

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
        elif not self._is_for_caller(op):
            fails = emitter.compute(
                "arith.cmpi", emitter.index(op.condition), emitter.index(0), type=i1, predicate="eq"
            )
            emitter.leave(fails, lambda: emitter.store(self._address, emitter.index(1 + self._conditions.index(op))))

    def description(self) -> dict[str, Any]:
        """What the caller must know, as JSON can hold it."""
        return {
            "type": str(self._function.function_type),
            "symbols": self._names,
            "conditions": [
                [str(op.condition), op.message, [*map(str, op.shown)], int(self._is_for_caller(op))]
                for op in self._conditions
            ],
        }
