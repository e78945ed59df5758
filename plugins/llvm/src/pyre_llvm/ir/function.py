"""Writes one function of LLVM IR as text, which is fifty times faster than building objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pyre.diagnostics import Error
from pyre.ir import IntegerType, Size, Type, i1, i8, i32, i64, index
from pyre.ir.sizes import Symbolic
from pyre_codegen.schedule import POINTER, Emitter, Register
from pyre_codegen.schedule.emitter import Mask, Registers
from pyre_llvm.ir import syntax
from pyre_llvm.ir.instructions import compare, dot, scalar_dot
from pyre_llvm.ir.sizes import Binding, compute_size

if TYPE_CHECKING:
    from pyre_llvm.ir.unit import Unit

_LINES_PER_BLOCK = 100
_SLOT = 16  # bytes for each argument of a kernel
_CYCLES_BETWEEN_POLLS = 1 << 16
_THREAD = Register("%thread", index)


def _in_blocks(lines: list[str]) -> Iterator[str]:
    """Straight code, cut into short blocks: LLVM's time for a block grows with the square of its calls."""
    for start in range(0, len(lines), _LINES_PER_BLOCK):
        yield from (f"br label %part{start}", f"part{start}:") if start else ()
        yield from lines[start : start + _LINES_PER_BLOCK]


class Function(Emitter):
    """`call` is the parameter that has the runtime's record of the call, if there is a runtime."""

    def __init__(self, unit: Unit, name: str, parameters: Registers, call: Register | None = None) -> None:
        self.name, self._unit, self.machine, self._call = name, unit, unit.machine, call
        self._is_kernel = self._streams = False
        self._parameters, self.spelled = parameters, unit.spelled
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._label, self._ids = "entry", count()
        self._known: dict[str, str] = {}  # the instructions that dominate the place being written
        self._loaded: dict[str, str] = {}  # the loads of this block since its last store
        self._splats: dict[str, Register] = {}
        self._derived: dict[Register, Register] = {}
        self._places: dict[str, str] = {}  # the instructions that give fixed offsets from parameters
        self._bindings: dict[str, Binding] = {}  # by the symbol's name
        self._marks: dict[str, Binding] = {}  # by the line that their instructions take the place of
        self._slots = 0
        self._budget: Register | None = None  # the cycles until the next poll
        self._result = ("void", "")  # its type and its name
        self._text = ""
        self.callees: set[str] = set()

    def text(self) -> str:
        """It ends the function, and frees what writing needed."""
        if not self._text:
            self._text = self._joined()
            for each in (self._lines, self._known, self._splats, self._derived, self._bindings, self._marks):
                each.clear()
        return self._text

    def _joined(self) -> str:
        align = min(_SLOT, self.machine.line_bytes)  # more than the stack's own would cost bytes that no frame counts
        slots = [f"%slots = alloca [{self._slots * _SLOT} x i8], align {align}"] * bool(self.callees)
        parameters = ", ".join(map(self.typed, self._parameters))
        # A list of launches has nothing to optimize, and LLVM is four times as quick when it does not try.
        quick = " noinline optnone" if self._call and not self._is_kernel and self._label == "entry" else ""
        # Else a spilled vector may straddle two pages, which makes a loop several times slower for a whole process.
        aligned = f" alignstack({size})" if (size := self.machine.vector_bytes) > _SLOT and self._is_kernel else ""
        lines = self._lines
        if self._marks:
            lines = [each for line in lines for each in (self._marks[line].lines if line in self._marks else [line])]
        lines = [*self._entry, *slots, *(_in_blocks(lines) if quick else lines)]
        body = "\n".join(line if line[-1] == ":" else f"  {line}" for line in lines)
        type, result = self._result
        head = f"define {self._unit.linkage} {type} @{self.name}({parameters}){quick}{aligned} #0"
        text = f"{head} {{\nentry:\n{body}\n  ret {type}{result and ' '}{result}\n}}\n"
        # On x86, the release by which a thread hands on its results would overtake streaming stores.
        return text.replace("\n  ret ", "\n  fence seq_cst\n  ret ") if self._streams else text

    # What instructions are written with

    def typed(self, value: Register) -> str:
        return f"{self.spelled(value.type, value.lanes)} {value.name}"

    def bits(self, type: Type) -> int:
        return self.machine.index_bits if type is index else type.bits

    def number(self, value: Register) -> int | None:
        """The signed value of an integer that is the same constant in all lanes."""
        text = value.name.removesuffix(")").rpartition(" ")[2]
        return int(text) if text.lstrip("-").isdecimal() else None

    def define(self, text: str, type: Type, lanes: int = 0) -> Register:
        """The result of a pure instruction."""
        name = self._known.get(text)
        if name is None:
            name = self._known[text] = self._assign(text)
        return Register(name, type, lanes)

    def _assign(self, text: str) -> str:
        name = f"%v{next(self._ids)}"
        self._lines.append(f"{name} = {text}")
        return name

    def _effect(self, text: str) -> None:
        self._lines.append(text)
        self._loaded.clear()

    # Values

    def constant(self, value: ArrayLike, type: Type) -> Register:
        scalar = self.spelled(type)
        if isinstance(value, int) and type.is_integer:
            return Register(syntax.integer(value, scalar), type)
        array = np.asarray(value, type.dtype)
        if not array.ndim:
            return Register(syntax.literal(array, scalar), type)
        return Register(f"<{', '.join(f'{scalar} {syntax.literal(x, scalar)}' for x in array)}>", type, len(array))

    def bind(self, symbol: str, value: Register) -> None:
        self._bindings[symbol] = binding = Binding(value, next(self._ids))
        self._marks[mark := f"; {binding.order}"] = binding
        self._lines.append(mark)

    def index(self, value: Size) -> Register:
        if not isinstance(value, Symbolic):
            return self.constant(int(value), index)
        binding = max((self._bindings[symbol.name] for symbol in value.symbols), key=lambda each: each.order)
        if value not in binding.sizes:
            around = self._lines, self._known
            self._lines, self._known = binding.lines, binding.known
            binding.sizes[value] = compute_size(self, value, self._bindings)
            self._lines, self._known = around
        return binding.sizes[value]

    def compute(self, name: str, *operands: Register, type: Type | None = None, predicate: str = "") -> Register:
        lanes = max([operand.lanes for operand in operands])
        widened = [operand if operand.lanes == lanes else self.splat(operand, lanes) for operand in operands]
        if predicate:
            return compare(self, name, predicate, *widened)
        if name not in self._unit.rules:
            raise Error(f"{name} cannot be compiled for this target")
        return self._unit.rules[name](self, type or operands[-1].type, *widened)

    def dot(self, factors: Sequence[Type], lhs: Register, rhs: Register, total: Register) -> Register:
        if row := self.machine.scalar_dot(*factors):
            return scalar_dot(self, row, lhs, rhs, total, widening=factors[0] is not row.lhs)
        if not (rows := self.machine.dots_of(*factors)):
            return super().dot(factors, lhs, rhs, total)
        lanes = max(lhs.lanes, rhs.lanes, total.lanes)
        if self.machine.lane_factors and factors[0] is factors[1] and not lhs.lanes:  # only the last can be a lane
            lhs, rhs = rhs, lhs
        return dot(self, rows, *(self.splat(operand, lanes) for operand in (lhs, rhs, total)))

    def dot_pairs(self, factors: Sequence[Type], lhs: Register, rhs: Register, total: Register) -> Register:
        if not (rows := [row for row in self.machine.dots_of(*factors) if row.pairs]):
            return super().dot_pairs(factors, lhs, rhs, total)
        lanes = max(lhs.lanes, rhs.lanes, total.lanes)
        return dot(self, rows, *(self.splat(operand, lanes) for operand in (lhs, rhs, total)), in_halves=True)

    def splat(self, value: Register, lanes: int) -> Register:
        if value.lanes or not lanes:
            return value
        if value.name[0] != "%":
            return Register(f"splat ({self.typed(value)})", value.type, lanes)
        vector = self.spelled(value.type, lanes)
        first = self.define(f"insertelement {vector} poison, {self.typed(value)}, i32 0", value.type, lanes)
        text = f"shufflevector {self.typed(first)}, {vector} poison, <{lanes} x i32> zeroinitializer"
        spread = self.define(text, value.type, lanes)
        self._splats[spread.name] = value
        return spread

    def shared(self, vector: Register) -> Register | None:
        """The scalar that all its lanes hold, if it was made from one at run time."""
        return self._splats.get(vector.name)

    def beside(self, value: Register, derive: Callable[[], Register]) -> Register:
        """What `derive` makes of `value` alone, computed right after it: LLVM leaves much in a loop that is short of
        registers. It is asked once for each value."""
        if value not in self._derived:
            start, lines, known = f"{value.name} = ", self._lines, self._known
            at = next((i for i in reversed(range(len(lines))) if lines[i].startswith(start)), None)
            if at is None or lines[at].startswith(f"{start}phi "):
                return derive()
            self._lines, self._known = [lines[at]], {}
            self._derived[value] = derive()
            lines[at], self._lines, self._known = "\n  ".join(self._lines), lines, known
        return self._derived[value]

    def shuffle(self, a: Register, b: Register, picks: Sequence[int] | int) -> Register:
        if isinstance(picks, int):
            return self.define(f"extractelement {self.typed(a)}, i32 {picks}", a.type)
        if list(picks) == list(range(a.lanes)):
            return a
        parts = {8: 4, 16: 2}.get(a.type.bits, 0) if a.type.is_integer else 0  # of a word
        if a.lanes == parts * len(picks) and list(picks) == list(range(picks[0] % parts, a.lanes, parts)):
            return self._part_of_words(a, len(picks), picks[0])
        mask = ", ".join(f"i32 {pick if pick >= 0 else 'poison'}" for pick in picks)
        return self.define(
            f"shufflevector {self.typed(a)}, {self.typed(b)}, <{len(picks)} x i32> <{mask}>", a.type, len(picks)
        )

    def _part_of_words(self, narrow: Register, lanes: int, part: int) -> Register:
        """As shifts, which LLVM folds into the widening that follows. It may do such a shuffle lane by lane."""
        words = self.define(f"bitcast {self.typed(narrow)} to {self.spelled(i32, lanes)}", i32, lanes)
        moved = self.compute("arith.shrui", words, self.constant(part * narrow.type.bits, i32))
        return self.compute("arith.trunci", moved, type=narrow.type)

    def lookup(self, table: Register, position: Register) -> Register:
        rule = self._unit.rules.get("kernel.lookup")
        return rule(self, table.type, table, position) if rule else super().lookup(table, position)

    def any(self, condition: Register) -> Register:
        return self.define(f"call i1 @llvm.vector.reduce.or({self.typed(condition)})", i1)

    # Memory

    def address(self, pointer: Register, type: Type, offset: Register | Size) -> Register:
        offset = offset if isinstance(offset, Register) else self.index(offset)
        if offset.name == "0":
            return pointer
        text = f"getelementptr {syntax.stored_type(type)}, {self.typed(pointer)}, {self.typed(offset)}"
        address = self.define(text, POINTER, offset.lanes or pointer.lanes)
        if offset.name[0] != "%" and pointer in self._parameters:
            self._places[address.name] = text
        return address

    def _stored(self, type: Type) -> Type:
        """The type whose registers are like the elements of `type` in memory."""
        same = type is POINTER or self.spelled(type) == syntax.stored_type(type)
        return type if same else IntegerType(8 * type.dtype.itemsize)

    def _masked_lanes(self, stored: Type, lanes: int, given: Mask | None) -> tuple[int, str]:
        """The lanes of the vector that a mask cuts down to `lanes`, and that mask; or 0, if none is used."""
        if given and lanes:
            return lanes, self.typed(given.lanes)
        if not lanes & lanes - 1 or not 0 < self.machine.masked_bits <= stored.bits <= 64:
            return 0, ""
        whole = 1 << lanes.bit_length()
        return whole, self.typed(self.constant(np.arange(whole) < lanes, i1))

    def load(self, address: Register, type: Type, lanes: int = 0, mask: Mask | None = None) -> Register:
        stored, align, lanes = self._stored(type), syntax.alignment(type), lanes or address.lanes
        whole, where = self._masked_lanes(stored, lanes, mask)
        if address.lanes:
            whole, pointers = 0, f"<{lanes} x ptr> align {align} {address.name}"
            vector = self.spelled(stored, lanes)
            where, others = (where, "zeroinitializer") if mask else (f"<{lanes} x i1> splat (i1 true)", "poison")
            text = f"call {vector} @llvm.masked.gather({pointers}, {where}, {vector} {others})"
        elif whole:
            vector = self.spelled(stored, whole)
            text = (
                f"call {vector} @llvm.masked.load(ptr align {align} {address.name}, {where}, {vector} zeroinitializer)"
            )
        else:
            text = f"load {self.spelled(stored, lanes)}, ptr {address.name}{f', align {align}' * (type is not POINTER)}"
        if text not in self._loaded:
            self._loaded[text] = self._assign(text)
        value = Register(self._loaded[text], stored, whole or lanes)
        value = self.shuffle(value, value, range(lanes)) if whole else value
        return value if stored is type else self.compute("arith.trunci", value, type=type)

    def store(self, address: Register, value: Register, mask: Mask | None = None, *, streaming: bool = False) -> None:
        type, stored, lanes = value.type, self._stored(value.type), value.lanes
        if stored is not type:
            value = self.compute("arith.extsi" if type.dtype.kind == "i" else "arith.extui", value, type=stored)
        align, (whole, where) = syntax.alignment(type), self._masked_lanes(stored, lanes, mask)
        if address.lanes:
            pointers = f"<{lanes} x ptr> align {align} {address.name}"
            where = where if mask else f"<{lanes} x i1> splat (i1 true)"
            self._effect(f"call void @llvm.masked.scatter({self.typed(value)}, {pointers}, {where})")
        elif whole:
            value = self.shuffle(value, value, [*range(lanes), *[-1] * (whole - lanes)])
            self._effect(
                f"call void @llvm.masked.store({self.typed(value)}, ptr align {align} {address.name}, {where})"
            )
        elif streaming and lanes:
            size, self._streams = lanes * type.dtype.itemsize, True
            self._effect(f"store {self.typed(value)}, ptr {address.name}, align {size}, !nontemporal !{{i32 1}}")
        else:
            self._effect(f"store {self.typed(value)}, ptr {address.name}{f', align {align}' * (type is not POINTER)}")

    def prefetch(self, address: Register, *, soon: bool = False) -> None:
        self._lines.append(f"call void @llvm.prefetch(ptr {address.name}, i32 0, i32 {3 if soon else 2}, i32 1)")

    def keep_order(self) -> None:
        self._lines.append('fence syncscope("singlethread") seq_cst')

    def clock(self) -> Register:
        return Register(self._assign("call i64 @llvm.readcyclecounter()"), i64)

    def stack(self, size: int) -> Register:
        name = f"%v{next(self._ids)}"
        self._entry.append(f"{name} = alloca [{size} x i8], align {self.machine.line_bytes}")
        return Register(name, POINTER)

    # Control flow

    def _labels(self, *names: str) -> list[str]:
        number = next(self._ids)
        return [f"{name}{number}" for name in names]

    def _start(self, label: str) -> None:
        self._label = label
        self._effect(f"{label}:")

    @contextmanager
    def _scope(self) -> Iterator[None]:
        count = len(self._known)
        yield
        while len(self._known) > count:
            self._known.popitem()

    def _head(self, label: str, inits: Registers) -> tuple[Registers, Callable[[Registers], None]]:
        """Enter a loop. Returns its variables, and what to call with their next values where it jumps back."""
        entered = self._label
        self._lines.append(f"br label %{label}")
        self._start(label)
        first = len(self._lines)
        phis = [
            x._replace(name=self._assign(f"phi {self.spelled(x.type, x.lanes)} [{x.name}, %{entered}]")) for x in inits
        ]

        def close(values: Registers) -> None:
            for i, value in enumerate(values):
                self._lines[first + i] += f", [{value.name}, %{self._label}]"

        return phis, close

    def loop(
        self, start: Register, stop: Register, inits: Registers, body: Callable[[Register, Registers], Registers]
    ) -> Registers:
        if (start.name, stop.name) == ("0", "1"):
            return body(start, inits)
        head, done = self._labels("loop", "done")
        (i, *carried), close = self._head(head, [start, *inits])
        with self._scope():
            results = body(i, carried)
            following = self.define(f"add nuw nsw {self.typed(i)}, 1", index)
            more = self.compute("arith.cmpi", following, stop, type=i1, predicate="ne")
        close([following, *results])
        self._lines.append(f"br i1 {more.name}, label %{head}, label %{done}")
        self._start(done)
        return results

    def repeat(
        self,
        inits: Registers,
        test: Callable[[Registers], tuple[Register, Registers]],
        step: Callable[[Registers], Registers],
    ) -> Registers:
        head, body, done = self._labels("while", "do", "done")
        variables, close = self._head(head, inits)
        with self._scope():
            condition, passed = test(variables)
            self._lines.append(f"br i1 {condition.name}, label %{body}, label %{done}")
            self._start(body)
            close(step(passed))
        self._lines.append(f"br label %{head}")
        self._start(done)
        return passed

    def branch(
        self,
        condition: Register,
        then: Callable[[], Registers],
        otherwise: Callable[[], Registers],
        *,
        rarely: bool = False,
    ) -> Registers:
        """With `rarely`, the code of `then` is put out of the way."""
        *sides, done = self._labels("then", "else", "done")
        weights = ', !prof !{!"branch_weights", i32 1, i32 1000}' * rarely
        self._lines.append(f"br i1 {condition.name}, label %{sides[0]}, label %{sides[1]}{weights}")
        ends = []
        for label, side in zip(sides, (then, otherwise)):
            self._start(label)
            with self._scope():
                ends.append([(value, self._label) for value in side()])
            self._lines.append(f"br label %{done}")
        self._start(done)
        return [
            a._replace(name=self._assign(f"phi {self.spelled(a.type, a.lanes)} [{a.name}, %{x}], [{b.name}, %{y}]"))
            for (a, x), (b, y) in zip(*ends, strict=True)
        ]

    def leave(self, condition: Register, last: Callable[[], object]) -> None:
        leave, stay = self._labels("leave", "stay")
        self._lines.append(f"br i1 {condition.name}, label %{leave}, label %{stay}")
        self._start(leave)
        with self._scope():
            last()
        self._lines.append("ret void")
        self._start(stay)

    def poll(self, cycles: int) -> None:
        if not self._call:
            return
        if not self._budget:
            self._budget = self.stack(8)
            self._entry.append(f"store i64 {_CYCLES_BETWEEN_POLLS}, ptr {self._budget.name}")
        left = self.compute("arith.subi", self.load(self._budget, i64), self.constant(cycles, i64))
        self.store(self._budget, left)
        spent = self.compute("arith.cmpi", left, self.constant(0, i64), type=i1, predicate="slt")
        ask, leave, resume = self._labels("poll", "leave", "resume")
        self._lines.append(f"br i1 {spent.name}, label %{ask}, label %{resume}")
        self._start(ask)
        with self._scope():
            self.store(self._budget, self.constant(_CYCLES_BETWEEN_POLLS, i64))
            function = self.load(self.address(self._call, POINTER, 1), POINTER)
        raised = self._assign(f"call i1 {function.name}(ptr {self._call.name})")
        self._lines += [f"br i1 {raised}, label %{leave}, label %{resume}", f"{leave}:", "ret void"]
        self._start(resume)

    # Routines

    def _record(self, types: Sequence[Type]) -> str:
        return self.spelled(types[0]) if len(types) == 1 else f"{{{', '.join(map(self.spelled, types))}}}"

    def call(self, name: str, arguments: Registers, types: Sequence[Type]) -> Registers:
        record, given = self._record(types), ", ".join(map(self.typed, arguments))
        results = self.define(f"tail call {record} @{name}({given}) memory(none) willreturn", types[0])
        if len(types) == 1:
            return [results]
        return [self.define(f"extractvalue {record} {results.name}, {i}", type) for i, type in enumerate(types)]

    def call_c(self, name: str, addresses: Registers) -> None:
        self._effect(f"call void @{name}({', '.join(map(self.typed, addresses))})")

    def invoke(self, function: Register, arguments: Registers) -> Register:
        self._loaded.clear()
        given = ", ".join(map(self.typed, arguments))
        return Register(self._assign(f"call {self.spelled(index)} {function.name}({given}) cold"), index)

    def finish(self, results: Registers) -> None:
        """Make it a routine that returns these."""
        record, name = self._record([result.type for result in results]), "poison"
        if len(results) == 1:
            self._result = record, results[0].name
            return
        for i, result in enumerate(results):
            name = self._assign(f"insertvalue {record} {name}, {self.typed(result)}, {i}")
        self._result = record, name

    # Kernels

    def outline(self, types: Sequence[Type], body: Callable[[Emitter, Register, Register, Registers], None]) -> str:
        given, first, stop = Register("%given", POINTER), Register("%first", index), Register("%stop", index)
        kernel = self._unit.function(
            None, [given, first, stop, *((self._call, _THREAD) if self._call else ())], self._call
        )
        kernel._is_kernel = True
        body(kernel, first, stop, [kernel.load(kernel.address(given, i8, i * _SLOT), t) for i, t in enumerate(types)])
        kernel.text()
        return kernel.name

    def thread(self) -> Register:
        return _THREAD if self._call else super().thread()

    def launch(self, name: str, arguments: Registers, tasks: Size) -> None:
        self.callees.add(name)
        self._slots = max(self._slots, len(arguments))
        for i, argument in enumerate(arguments):
            if argument.name in self._places:  # anew, since LLVM's time grows with the square of the live registers
                argument = argument._replace(name=self._assign(self._places[argument.name]))
            self.store(self.address(Register("%slots", POINTER), i8, i * _SLOT), argument)
        word, count = self.spelled(index), self.index(tasks).name
        if tasks != 1 and self._call:
            run = self.load(self._call, POINTER)
            self._effect(f"call void {run.name}(ptr {self._call.name}, ptr @{name}, ptr %slots, {word} {count})")
        else:
            call = f", ptr {self._call.name}, {word} 0" if self._call else ""
            self._effect(f"call void @{name}(ptr %slots, {word} 0, {word} {count}{call})")
