"""A whole function of LLVM IR: its head, and its calls of routines, of kernels and of the runtime."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from pyre.ir import Size, Type, i1, i8, i64, index
from pyre_codegen.schedule import POINTER, Emitter, Register, Registers
from pyre_llvm.ir.dots import dot
from pyre_llvm.ir.function import Function
from pyre_llvm.ir.subtarget import Subtarget

_LINES_PER_BLOCK = 100
_SLOT = 16  # bytes for each argument of a kernel
_CYCLES_BETWEEN_POLLS = 1 << 16
_THREAD = Register("%thread", index)


def _in_blocks(lines: list[str]) -> Iterator[str]:
    """Straight code, cut into short blocks: LLVM's time for a block grows with the square of its calls."""
    for start in range(0, len(lines), _LINES_PER_BLOCK):
        yield from (f"br label %part{start}", f"part{start}:") if start else ()
        yield from lines[start : start + _LINES_PER_BLOCK]


class Definition(Function):
    """`call` is the parameter that has the runtime's record of the call, if there is a runtime.

    `another` adds a function to its module, as `Unit.function` does.
    """

    def __init__(
        self,
        subtarget: Subtarget,
        linkage: str,
        name: str,
        parameters: Registers,
        call: Register | None,
        another: Callable[[None, Registers, Register | None], Definition],
    ) -> None:
        super().__init__(subtarget.machine, subtarget.rules, parameters)
        self.name, self._linkage, self._call, self._another = name, linkage, call, another
        self._is_kernel, self._slots = False, 0
        self._budget: Register | None = None  # the cycles until the next poll
        self._result = ("void", "")  # its type and its name
        self._text = ""
        self.callees: set[str] = set()

    def text(self) -> str:
        """It ends the function."""
        if not self._text:
            self._text = self._joined()
            self._splats.clear()
        return self._text

    def _joined(self) -> str:
        align = min(_SLOT, self.machine.line_bytes)  # more than the stack's own would cost bytes that no frame counts
        slots = [f"%slots = alloca [{self._slots * _SLOT} x i8], align {align}"] * bool(self.callees)
        parameters = ", ".join(map(self.typed, self._parameters))
        # A list of launches has nothing to optimize, and LLVM is four times as quick when it does not try.
        quick = " noinline optnone" if self._call and not self._is_kernel and self._label == "entry" else ""
        # Else a spilled vector may straddle two pages, which makes a loop several times slower for a whole process.
        aligned = f" alignstack({size})" if (size := self.machine.vector_bytes) > _SLOT and self._is_kernel else ""
        lines = self._take_lines()
        lines = [*self._entry, *slots, *(_in_blocks(lines) if quick else lines)]
        body = "\n".join(line if line[-1] == ":" else f"  {line}" for line in lines)
        type, result = self._result
        head = f"define {self._linkage} {type} @{self.name}({parameters}){quick}{aligned} #0"
        text = f"{head} {{\nentry:\n{body}\n  ret {type}{result and ' '}{result}\n}}\n"
        # On x86, the release by which a thread hands on its results would overtake streaming stores.
        return text.replace("\n  ret ", "\n  fence seq_cst\n  ret ") if self._streams else text

    def dot(self, factors: Sequence[Type], lhs: Register, rhs: Register, total: Register) -> Register:
        return dot(self, factors, lhs, rhs, total, in_halves=False)

    def dot_pairs(self, factors: Sequence[Type], lhs: Register, rhs: Register, total: Register) -> Register:
        return dot(self, factors, lhs, rhs, total, in_halves=True)

    # The runtime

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
        kernel = self._another(None, [given, first, stop, *((self._call, _THREAD) if self._call else ())], self._call)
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
