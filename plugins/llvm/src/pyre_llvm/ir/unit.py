"""A planned module as functions of LLVM IR.

Each public function becomes `void entry(void **memories, void *weights, void *arena, void *call)`, where
`memories` has the address of each argument and then of each result. If it counts, the counters come first.
With symbolic sizes, the table of their values and an arena that suits them come last.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from pyre.ir import FunctionLike, Module, Size
from pyre.ir.sizes import ceiling
from pyre_codegen.buffers.arena import scratch_of
from pyre_codegen.schedule import POINTER, Plan, Register
from pyre_codegen.schedule.body import Body, Place, Vector
from pyre_codegen.schedule.counters import Counters
from pyre_codegen.schedule.symbols import SizeTable
from pyre_codegen.schedule.weights import is_variant
from pyre_llvm.ir import syntax
from pyre_llvm.ir.function import Function

if TYPE_CHECKING:
    from pyre_llvm.target import LLVMTarget

_LINES_PER_JOB = 1500  # fewer are not worth another process
_LONGEST_JOB = 20_000  # lines; LLVM's memory grows with a module


@dataclass(frozen=True)
class EntryPoint:
    """It needs `arena_bytes` on one thread, and `scratch_bytes` after those for each further one."""

    symbol: str
    arena_bytes: Size
    scratch_bytes: Size
    sizes: dict[str, Any] | None  # see `SizeTable.description`


class Unit:
    """All symbols of kernels begin with `prefix`.

    With a prefix the unit is one module, which exports nothing, and the module may have routines. Those named like
    `__mulsi3` are for LLVM to call.
    """

    def __init__(
        self,
        module: Module,
        target: LLVMTarget,
        *,
        threads: bool,
        attributes: str = "",
        prefix: str = "",
        counters: Counters | None = None,
    ) -> None:
        self.machine, self.rules, self._prefix = target.machine, target.rules, prefix
        self._attributes = f"{target.attributes} {attributes}"
        self.linkage = "internal" if prefix else "hidden"
        self.spelled: Callable[..., str] = cache(partial(syntax.spelled, index_bits=self.machine.index_bits))
        self._functions: list[Function] = []
        self._plan = Plan(
            self.machine, threads=threads, aligned=not prefix, counters=counters, apart=is_variant(module)
        )
        self._counters = counters
        self.weights = self._plan.weights
        self.entries = {f.sym_name: self._entry(i, f) for i, f in enumerate(module.entry_points)}
        for function in module.functions:
            if function.visibility == "private" and function.body.blocks:
                self._routine(function)

    def function(self, name: str | None, parameters: Sequence[Register], call: Register | None = None) -> Function:
        symbol = f"{self._prefix}{name or f'kernel{len(self._functions)}'}"
        self._functions.append(Function(self, symbol, parameters, call))
        return self._functions[-1]

    def _entry(self, number: int, source: FunctionLike) -> EntryPoint:
        memories, weights, arena, call = (Register(f"%{n}", POINTER) for n in ("memories", "weights", "arena", "call"))
        f = self.function(f"entry{number}", [memories, weights, arena, call], call if self._plan.threads else None)
        count = len(source.function_type.inputs) + len(source.function_type.results)
        count += bool(self._counters) + 2 * (is_sized := SizeTable.is_needed(source))
        addresses, table = [f.load(f.address(memories, POINTER, i), POINTER) for i in range(count)], None
        if is_sized:
            arena, table = addresses.pop(), SizeTable(source, f, addresses.pop())
        with self._counters.function(f, addresses.pop(0)) if self._counters else nullcontext():
            self._plan.emit(f, source, addresses, weights, arena, table)
        start, scratch = scratch_of(source)
        return EntryPoint(f.name, start + scratch, scratch, table.description() if table else None)

    def _routine(self, source: FunctionLike) -> None:
        parameters = [Register(f"%p{i}", type) for i, type in enumerate(source.function_type.inputs)]
        self._functions.append(f := Function(self, source.sym_name, parameters))
        f.finish(Body(f, Place()).block(source.body.block, parameters, Vector()))

    def modules(self, workers: int = 0) -> list[str]:
        """Its text in one part, or in parts of about equal size that so many `workers` can compile apart."""
        texts = sorted(((f, f.text()) for f in self._functions), key=lambda pair: -len(pair[1]))
        lines = sum(text.count("\n") for _, text in texts)
        count = max(1, min(workers, lines // _LINES_PER_JOB))
        if workers and lines:
            count *= ceiling(lines, count * _LONGEST_JOB)
        parts: list[dict[Function, str]] = [{} for _ in range(count)]
        lengths = [0] * count
        for function, text in texts:
            shortest = lengths.index(min(lengths))
            parts[shortest][function] = text
            lengths[shortest] += len(text)
        return [self._module(part) for part in parts if part or count == 1]

    def _module(self, part: dict[Function, str]) -> str:
        foreign = {name for function in part for name in function.callees} - {function.name for function in part}
        word = f"i{self.machine.index_bits}"
        declarations = [f"declare hidden void @{name}(ptr, {word}, {word}, ptr, {word})\n" for name in sorted(foreign)]
        if kept := [f"ptr @{function.name}" for function in part if function.name.startswith("__")]:
            used = f"[{len(kept)} x ptr] [{', '.join(kept)}]"
            declarations.append(f'@llvm.compiler.used = appending global {used}, section "llvm.metadata"\n')
        ordered = [part[function] for function in self._functions if function in part]
        return "\n".join([*declarations, *ordered, f"attributes #0 = {{ nounwind {self._attributes} }}\n"])
