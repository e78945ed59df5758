"""The builtin dialect, and the base classes through which the core knows functions and calls."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from pyre.ir.attributes import Array
from pyre.ir.dialect import Dialect
from pyre.ir.fields import Attr, Bodies, Body, Operands, OptionalAttr, Schema
from pyre.ir.graph import (
    Block,
    Draft,
    Elementwise,
    Frame,
    Isolated,
    NoTerminator,
    Op,
    Parser,
    Printer,
    Pure,
    Region,
    SymbolTable,
    Value,
)
from pyre.ir.kinds import Instance, String, Symbol
from pyre.ir.types import FunctionType, compatible, compatible_shapes

builtin = Dialect("builtin")


class FunctionLike(Op):
    """What can be called, and run as an entry point."""

    sym_name = Attr(String)
    function_type = Attr(Instance(FunctionType, "a function type"))
    visibility = Attr(String, "sym_visibility", default="public")
    body = Body(optional=True)
    result_count = 0
    traits = frozenset({Isolated})

    def retype(self) -> None:
        """Make the signature agree with the body's arguments and with what it returns."""
        exits = [block.terminator for block in self.body.blocks if not block.terminator.successors]
        results = tuple(exits[0].operand_types) if exits else self.function_type.results
        self.function_type = FunctionType(tuple(value.type for value in self.body.arguments), results)


class CallLike(Op):
    """Runs the function `callee` on its operands."""

    arguments = Operands()
    callee = Attr(Symbol)
    result_count = None

    @property
    def function(self) -> FunctionLike:
        found = Module.lookup(self, self.callee)
        if not isinstance(found, FunctionLike):
            raise self.error(f"calls @{self.callee}, which is not a function of this module")
        return found

    def verify(self) -> None:
        declared, mine = self.function.function_type, FunctionType(tuple(self.operand_types), tuple(self.result_types))
        pairs = [(declared.inputs, mine.inputs), (declared.results, mine.results)]
        if not all(len(a) == len(b) and all(map(compatible, a, b)) for a, b in pairs):
            raise self.error(f"has the type {mine}, but @{self.callee} has {declared}")

    def execute(self, frame: Frame, *arguments: Array) -> list[Array]:
        return frame.call(self.function, arguments)


@builtin.op("module", Isolated, SymbolTable, NoTerminator)
class Module(Op):
    """A program: a table of functions."""

    sym_name = OptionalAttr(String)
    body = Body()
    result_count = 0
    _symbols: dict[str, Op] | None = None

    @staticmethod
    def empty() -> Module:
        return Module(regions=[Region(Block())])

    @property
    def functions(self) -> list[FunctionLike]:
        return [op for op in self.body.block if isinstance(op, FunctionLike)]

    @property
    def entry_points(self) -> list[FunctionLike]:
        """The public functions that have a body."""
        return [f for f in self.functions if f.visibility == "public" and f.body.blocks]

    @staticmethod
    def lookup(user: Op, name: str) -> Op | None:
        """What `name` stands for in the nearest module around `user`."""
        scope = user.parent
        while scope and not isinstance(scope, Module):
            scope = scope.parent
        return scope.symbol(name) if isinstance(scope, Module) else None

    def symbol(self, name: str) -> Op | None:
        found = self._symbols and self._symbols.get(name)
        if not found or found.parent is not self or found.attrs.get("sym_name") != name:  # the table may be stale
            self._symbols = {op.attrs["sym_name"]: op for op in self.body.block if "sym_name" in op.attrs}
        return (self._symbols or {}).get(name)

    def verify(self) -> None:
        if len(self.body.blocks) != 1 or self.body.arguments:
            raise self.error("must hold one block without arguments")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        if parser.at("@"):
            draft.fields["sym_name"] = parser.symbol()
        if parser.accept("attributes"):
            draft.attrs |= parser.dictionary()
        draft.regions.append(parser.region(()))

    def print(self, printer: Printer) -> str:
        name = f" {printer.symbol(self.sym_name)}" if self.sym_name is not None else ""
        return f"{name}{printer.attr_dict(self, 'sym_name', keyword=True)} {printer.region(self.body)}"


@builtin.op("unrealized_conversion_cast", Pure, Elementwise)
class UnrealizedCast(Op):
    """The same bits as another type. Between `ui8` and `i8`, say, it lets signless ops work on unsigned data."""

    inputs = Operands()
    result_count = None
    syntax = "{{ $inputs : type($inputs) }} to type($results) attr-dict"

    def verify(self) -> None:
        if not self.results:
            raise self.error("needs at least one result")

    def evaluate(self, *inputs: Array) -> list[Array]:
        alike = len(inputs) == len(self.results) and all(map(compatible_shapes, self.operand_types, self.result_types))
        if not alike or [t.bits for t in self.operand_types] != [t.bits for t in self.result_types]:
            raise self.error("can be run only between types of one width and shape")
        return [np.asarray(array).view(type.dtype) for array, type in zip(inputs, self.result_types)]

    def fold(self, *inputs: Array | None) -> Value | None:
        if len(self.operands) != 1 or len(self.results) != 1:
            return None
        inner = self.operands[0].producer(UnrealizedCast)
        sources = [
            *self.operands,
            *(inner.operands if inner and len(inner.operands) == len(inner.results) == 1 else ()),
        ]
        return next((value for value in sources if value.type is self.result.type), None)


class Unregistered(Op):
    """An op of a dialect that is not installed. Nothing is assumed about it."""

    inputs = Operands()
    bodies = Bodies(optional=True)
    result_count = successor_count = None
    traits = frozenset({NoTerminator})
    registered = False


@cache
def unregistered(name: str) -> type[Op]:
    members: dict[str, Any] = {"name": name, "dialect": Dialect(name.partition(".")[0]), "schema": Schema(Unregistered)}
    return type("Unregistered", (Unregistered,), members)
