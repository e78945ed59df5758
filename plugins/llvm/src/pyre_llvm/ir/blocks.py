"""The lines of a function in LLVM IR: where each instruction goes, which earlier ones serve again, and control flow.

They are text, which is fifty times faster than building objects.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

from pyre.ir import Size, Type, i1, index
from pyre.ir.sizes import Symbolic, symbols
from pyre_codegen.schedule import Emitter, Register, Registers
from pyre_llvm.ir import syntax
from pyre_llvm.ir.sizes import compute_size


@dataclass
class _Binding:
    """The instructions right after a symbol is bound, for the sizes that had to wait for it."""

    order: int
    lines: list[str] = field(default_factory=list)
    known: dict[str, str] = field(default_factory=dict)
    sizes: dict[Size, Register] = field(default_factory=dict)


class Blocks(Emitter):
    def __init__(self, index_bits: int) -> None:
        self.spelled = syntax.spelling(index_bits)
        self._lines: list[str] = []
        self._label, self._ids = "entry", count()
        self._known: dict[str, str] = {}  # the instructions that dominate the place being written
        self._loaded: dict[str, str] = {}  # the loads of this block since its last store
        self._made_at: dict[str, int] = {}  # the line of each value that `beside` can follow
        self._derived: dict[Register, Register] = {}
        self._symbols: dict[str, Register] = {}
        self._bindings: dict[str, _Binding] = {}  # by the symbol's name
        self._marks: dict[str, _Binding] = {}  # by the line that their instructions take the place of

    def _take_lines(self) -> list[str]:
        """All of them. It frees what writing needed."""
        lines, marks = self._lines, self._marks
        if marks:
            lines = [each for line in lines for each in (marks[line].lines if line in marks else [line])]
        self._lines, self._known, self._made_at, self._derived, self._bindings, self._marks = [], {}, {}, {}, {}, {}
        return lines

    def typed(self, value: Register) -> str:
        return f"{self.spelled(value.type, value.lanes)} {value.name}"

    def define(self, text: str, type: Type, lanes: int = 0) -> Register:
        """The result of a pure instruction."""
        name = self._known.get(text)
        if name is None:
            name = self._known[text] = self._assign(text)
        return Register(name, type, lanes)

    def _assign(self, text: str) -> str:
        name = f"%v{next(self._ids)}"
        self._made_at[name] = len(self._lines)
        self._lines.append(f"{name} = {text}")
        return name

    def _effect(self, text: str) -> None:
        self._lines.append(text)
        self._loaded.clear()

    # Instructions that go before the place being written

    @contextmanager
    def _elsewhere(self, lines: list[str], known: dict[str, str]) -> Iterator[None]:
        around = self._lines, self._known, self._made_at
        self._lines, self._known, self._made_at = lines, known, {}
        yield
        self._lines, self._known, self._made_at = around

    def beside(self, value: Register, derive: Callable[[], Register]) -> Register:
        """What `derive` makes of `value` alone, computed right after it: LLVM leaves much in a loop that is short of
        registers. It is asked once for each value."""
        if value not in self._derived:
            if (at := self._made_at.get(value.name)) is None:
                return derive()
            with self._elsewhere(lines := [self._lines[at]], {}):
                self._derived[value] = derive()
            self._lines[at] = "\n  ".join(lines)
        return self._derived[value]

    def bind(self, symbol: str, value: Register) -> None:
        self._symbols[symbol] = value
        self._bindings[symbol] = binding = _Binding(next(self._ids))
        self._marks[mark := f"; {binding.order}"] = binding
        self._lines.append(mark)

    def index(self, value: Size) -> Register:
        if not isinstance(value, Symbolic):
            return self.constant(int(value), index)
        binding = max((self._bindings[symbol.name] for symbol in symbols(value)), key=lambda each: each.order)
        if value not in binding.sizes:
            with self._elsewhere(binding.lines, binding.known):
                binding.sizes[value] = compute_size(self, value, self._symbols)
        return binding.sizes[value]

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

    def _phi(self, like: Register, sources: str) -> Register:
        name = self._assign(f"phi {self.spelled(like.type, like.lanes)} {sources}")
        del self._made_at[name]  # nothing may stand between a block's phis
        return like._replace(name=name)

    def _head(self, label: str, inits: Registers) -> tuple[Registers, Callable[[Registers], None]]:
        """Enter a loop. Returns its variables, and what to call with their next values where it jumps back."""
        entered = self._label
        self._lines.append(f"br label %{label}")
        self._start(label)
        first = len(self._lines)
        phis = [self._phi(x, f"[{x.name}, %{entered}]") for x in inits]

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
        return [self._phi(a, f"[{a.name}, %{x}], [{b.name}, %{y}]") for (a, x), (b, y) in zip(*ends, strict=True)]

    def leave(self, condition: Register, last: Callable[[], object]) -> None:
        leave, stay = self._labels("leave", "stay")
        self._lines.append(f"br i1 {condition.name}, label %{leave}, label %{stay}")
        self._start(leave)
        with self._scope():
            last()
        self._lines.append("ret void")
        self._start(stay)
