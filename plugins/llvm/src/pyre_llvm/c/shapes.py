"""How a C function learns its run-time sizes: from a struct of shapes, whose other fields tell what those need."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from pyre.ir import Size, i1, index, sizes
from pyre.ir.sizes import Atom, Symbol, Symbolic
from pyre.ir.symbolic import axis_name, symbol_places
from pyre.target.convention import Hidden
from pyre_codegen.schedule import POINTER, Condition, Register, SizeFacts, read_size
from pyre_llvm.ir.function import Function
from pyre_llvm.ir.unit import Unit

_TOO_LARGE = 1 << 62
Bounds = Sequence[tuple[int, int, int]]  # an input, an axis, and the most that the code is compiled for


class Answer(NamedTuple):
    """A field that measuring fills in: a shape, or a number of bytes."""

    name: str
    sizes: Sequence[Size]
    is_shape: bool


def _message(condition: Condition) -> str:
    """With the formulas of the sizes whose numbers Python would show."""
    shown = {f"{{{i}}}": sizes.text(size) for i, size in enumerate(condition.shown)}
    return re.sub(r"\{\d+\}", lambda place: shown.get(place[0], place[0]), condition.message)


class Shapes:
    """The struct has the shape of each dynamic input, and then the `answers`. All its numbers have 64 bits.

    It adds a function to the unit that checks the shapes and fills in the entry's table, and appends to `failures`.
    """

    def __init__(
        self, unit: Unit, name: str, hidden: Hidden, arena: Size, bounds: Bounds, failures: list[tuple[str, str]]
    ) -> None:
        self._facts = facts = SizeFacts(name, unit.entries[name].sizes)
        self._failures, self._before = failures, len(failures)
        signature = hidden.removed_from(facts.type)
        self.inputs = {i: type.shape for i, type in enumerate(signature.inputs) if not type.static}
        results = list(enumerate(signature.results))
        self.answers = [Answer(f"out{i}", type.sizes, True) for i, type in results if not type.static]
        self.answers += [Answer(f"out{i}_bytes", [type.count * type.dtype.itemsize], False) for i, type in results]
        self.answers += [Answer("arena_bytes", [read_size(str(arena))], False)]
        failures += [(_message(condition), "") for condition in facts.conditions]
        parameters = [Register(f"%{each}", POINTER) for each in ("shapes", "table", "answers")]
        self._f = unit.function(f"measure{list(unit.entries).index(name)}", parameters)
        self._measure(bounds, *parameters)

    def _measure(self, bounds: Bounds, shapes: Register, table: Register, answers: Register) -> None:
        f, facts = self._f, self._facts

        def refuse(condition: Register, message: str = "", status: int = 0) -> None:
            self._failures += [(message, "")] if message else []
            f.leave(condition, lambda: f.store(table, f.index(status or len(self._failures))))

        def compare(predicate: str, value: Register, size: Size) -> Register:
            return f.compute("arith.cmpi", value, f.index(size), type=i1, predicate=predicate)

        declared = {(i, axis): size for i, shape in self.inputs.items() for axis, size in enumerate(shape)}
        given = {place: f.load(f.address(shapes, index, word), index) for word, place in enumerate(declared)}
        places = symbol_places(facts.type.inputs)
        values = {
            name: given.get((i, axis)) or f.index(facts.type.inputs[i].sizes[axis])
            for name, (i, axis) in places.items()
        }
        told = [size for answer in self.answers for size in answer.sizes]
        tests = [condition.test for condition in facts.conditions if condition.is_for_caller]
        counts = [type.count for type in facts.type.inputs if type.sized]
        ceilings = _Ceilings(f, values)
        for size in (*told, *tests, *counts):
            ceilings.of(size)
        largest = reduce(lambda a, b: f.compute("arith.ori", a, b), [*given.values(), *ceilings.found.values()])
        refuse(compare("uge", largest, _TOO_LARGE), "a size is negative or too large")
        for i, axis, most in bounds:
            if (i, axis) in given:
                refuse(compare("ugt", given[i, axis], most), f"its type needs {axis_name(i, axis)} <= {most}")

        for name, value in values.items():
            f.bind(name, value)
        for number, condition in enumerate(facts.conditions, self._before + 1):
            if condition.is_for_caller:
                refuse(compare("eq", f.index(condition.test), 0), status=number)
        for (i, axis), own in declared.items():
            if own is not None and places.get(sizes.text(own)) != (i, axis):
                refuse(compare("ne", given[i, axis], own), f"its type needs {axis_name(i, axis)} = {sizes.text(own)}")
        for word, value in enumerate([f.index(0), *(values[name] for name in facts.symbols)]):
            f.store(f.address(table, index, word), value)
        for word, size in enumerate(told):
            f.store(f.address(answers, index, word), f.index(size))

    def checking(self, shapes: str, answers: str = "") -> list[str]:
        """Instructions that fill in `%table`, and give `%wrong` a status."""
        count = sum(len(answer.sizes) for answer in self.answers)
        return [
            f"  %table = alloca [{len(self._facts.symbols) + 2} x i64]",
            f"  %answers = {answers or f'alloca [{count} x i64]'}",
            f"  call void @{self._f.name}(ptr {shapes}, ptr %table, ptr %answers)",
            "  %wrong.word = load i64, ptr %table",
            "  %wrong = trunc i64 %wrong.word to i32",
        ]

    def failure(self) -> list[str]:
        """Instructions that give `%unmet` the status for a condition that the entry has checked itself."""
        return [
            "  %unmet.word = load i64, ptr %table",
            "  %unmet.own = trunc i64 %unmet.word to i32",
            f"  %unmet.status = add i32 %unmet.own, {self._before}",
            "  %unmet.none = icmp eq i32 %unmet.own, 0",
            "  %unmet = select i1 %unmet.none, i32 0, i32 %unmet.status",
        ]

    def public(self, head: str) -> list[str]:
        answers = f"getelementptr i64, ptr %shapes, i64 {sum(map(len, self.inputs.values()))}"
        return [f"define {head}(ptr %shapes) #0 {{", *self.checking("%shapes", answers), "  ret i32 %wrong", "}"]


class _Ceilings:
    """For sizes and all their parts, numbers that they do not exceed. These saturate where a size would wrap around."""

    def __init__(self, f: Function, values: Mapping[str, Register]) -> None:
        self._f, self._values, self.found = f, values, dict[Size, Register]()

    def of(self, size: Size) -> Register:
        if not isinstance(size, Symbolic):
            return self.found.setdefault(size, self._f.index(abs(size)))
        if size not in self.found:
            products = (reduce(self._times, map(self._atom, atoms), self.of(n)) for atoms, n in size.terms.items())
            self.found[size] = reduce(self._plus, products)
        return self.found[size]

    def _atom(self, atom: Atom) -> Register:
        if isinstance(atom, Symbol):
            return self._values[atom.name]
        first, *others = operands = [self.of(operand) for operand in atom.operands]
        if atom.is_test:
            return self._f.index(1)
        if atom.kind == "floor" and isinstance(atom.operands[1], int):
            return self._plus(self._f.compute("arith.divui", first, *others), self._f.index(1))
        return reduce(lambda a, b: self._f.compute("arith.maxui", a, b), operands)

    def _plus(self, a: Register, b: Register) -> Register:
        return self._f.define(f"call i64 @llvm.uadd.sat.i64(i64 {a.name}, i64 {b.name})", index)

    def _times(self, a: Register, b: Register) -> Register:
        return self._f.define(f"call i64 @llvm.umul.fix.sat.i64(i64 {a.name}, i64 {b.name}, i32 0)", index)
