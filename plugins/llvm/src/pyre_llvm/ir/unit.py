"""A planned module as functions of LLVM IR.

Each public function becomes `void entry(void **memories, void *weights, void *arena, void *call)`.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Module
from pyre.ir.sizes import ceiling
from pyre.target.convention import is_variant
from pyre_codegen.buffers import WeightStore
from pyre_codegen.schedule import POINTER, Needs, Register, Scheduler
from pyre_llvm.ir.definition import Definition
from pyre_llvm.ir.subtarget import Subtarget

_LINES_PER_JOB = 1500  # fewer are not worth another process
_LONGEST_JOB = 20_000  # lines; LLVM's memory grows with a module


class Unit:
    """All symbols of kernels begin with `prefix`.

    With a prefix the unit is one module, which exports nothing, and the module may have routines. Those named like
    `__mulsi3` are for LLVM to call.
    """

    def __init__(
        self, module: Module, subtarget: Subtarget, *, threads: bool, prefix: str = "", timed: bool = False
    ) -> None:
        self._subtarget, self.machine, self._prefix = subtarget, subtarget.machine, prefix
        self._functions: list[Definition] = []
        self.weights = WeightStore(self.machine.line_bytes, apart=is_variant(module))
        self.scheduler = Scheduler(self.machine, self.weights, threads=threads, aligned=not prefix, timed=timed)
        self.entries: dict[str, Needs] = {}  # by the name of each public function
        self.symbols: dict[str, str] = {}
        memories, weights, arena, call = (Register(f"%{n}", POINTER) for n in ("memories", "weights", "arena", "call"))
        for number, source in enumerate(module.entry_points):
            f = self.function(f"entry{number}", [memories, weights, arena, call], call if threads else None)
            self.symbols[source.sym_name] = f.name
            self.entries[source.sym_name] = self.scheduler.entry(f, source, memories, weights, arena)
        for source in module.functions:
            if source.visibility == "private" and source.body.blocks:
                parameters = [Register(f"%p{i}", type) for i, type in enumerate(source.function_type.inputs)]
                f = self._add(source.sym_name, parameters)
                f.finish(self.scheduler.routine(f, source, parameters))

    def function(self, name: str | None, parameters: Sequence[Register], call: Register | None = None) -> Definition:
        """Without a name, it is a kernel."""
        return self._add(f"{self._prefix}{name or f'kernel{len(self._functions)}'}", parameters, call)

    def _add(self, symbol: str, parameters: Sequence[Register], call: Register | None = None) -> Definition:
        linkage = "internal" if self._prefix else "hidden"
        self._functions.append(Definition(self._subtarget, linkage, symbol, parameters, call, self.function))
        return self._functions[-1]

    def modules(self, workers: int = 0) -> list[str]:
        """Its text in one part, or in parts of about equal size that so many `workers` can compile apart."""
        texts = sorted(((f, f.text()) for f in self._functions), key=lambda pair: -len(pair[1]))
        lines = sum(text.count("\n") for _, text in texts)
        count = max(1, min(workers, lines // _LINES_PER_JOB))
        if workers and lines:
            count *= ceiling(lines, count * _LONGEST_JOB)
        parts: list[dict[Definition, str]] = [{} for _ in range(count)]
        lengths = [0] * count
        for function, text in texts:
            shortest = lengths.index(min(lengths))
            parts[shortest][function] = text
            lengths[shortest] += len(text)
        return [self._module(part) for part in parts if part or count == 1]

    def _module(self, part: dict[Definition, str]) -> str:
        foreign = {name for function in part for name in function.callees} - {function.name for function in part}
        word = f"i{self.machine.index_bits}"
        declarations = [f"declare hidden void @{name}(ptr, {word}, {word}, ptr, {word})\n" for name in sorted(foreign)]
        if kept := [f"ptr @{function.name}" for function in part if function.name.startswith("__")]:
            used = f"[{len(kept)} x ptr] [{', '.join(kept)}]"
            declarations.append(f'@llvm.compiler.used = appending global {used}, section "llvm.metadata"\n')
        ordered = [part[function] for function in self._functions if function in part]
        return "\n".join([*declarations, *ordered, f"attributes #0 = {{ nounwind {self._subtarget.attributes} }}\n"])
