"""What schedules write their code with. A back end, such as LLVM's, implements it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from pyre import Error
from pyre.ir import OpaqueType, Size, Type, i1, i32
from pyre.ir.sizes import natural

K = TypeVar("K")
POINTER = OpaqueType("pointer")


class Register(NamedTuple):
    """A value in the generated code: a vector of `lanes` elements, or a scalar if that is 0."""

    name: str
    type: Type
    lanes: int = 0


Registers = Sequence[Register]


class Mask(NamedTuple):
    """The first `active` lanes of a vector, at least one: those that are true in `lanes`."""

    active: Register
    lanes: Register


class Emitter(ABC):
    """Writes one function. Asking twice for the same pure instruction or load costs nothing."""

    @abstractmethod
    def constant(self, value: ArrayLike, type: Type) -> Register:
        """A scalar, or a vector if `value` has a dimension."""

    @abstractmethod
    def compute(self, name: str, *operands: Register, type: Type | None = None, predicate: str = "") -> Register:
        """The scalar op `name` in each lane. Its result has the last operand's type, unless `type` says."""

    @abstractmethod
    def splat(self, value: Register, lanes: int) -> Register:
        """`value` with this many lanes, if it is a scalar."""

    @abstractmethod
    def shuffle(self, a: Register, b: Register, picks: Sequence[int] | int) -> Register:
        """The lanes at `picks`, counting those of `a` and then of `b`. One pick alone gives a scalar."""

    @abstractmethod
    def any(self, condition: Register) -> Register:
        """Whether some lane is true."""

    @abstractmethod
    def address(self, pointer: Register, type: Type, offset: Register | Size) -> Register:
        """`offset` elements after `pointer`. A vector of offsets gives a vector of addresses."""

    @abstractmethod
    def load(self, address: Register, type: Type, lanes: int = 0, mask: Mask | None = None) -> Register:
        """Consecutive elements, or one from each lane of `address`. Lanes outside `mask` are zero, and not read."""

    @abstractmethod
    def store(self, address: Register, value: Register, mask: Mask | None = None, *, streaming: bool = False) -> None:
        """The reverse of `load`. A streaming store fills aligned lines that will not be read soon."""

    @abstractmethod
    def prefetch(self, address: Register, *, soon: bool = False) -> None:
        """Ask for a line in the second-level cache, or the first if it is needed `soon`. Any address will do."""

    @abstractmethod
    def stack(self, size: int) -> Register:
        """Bytes that last until the function returns, aligned to a line. Few, since a stack may be small."""

    @abstractmethod
    def repeat(
        self,
        inits: Registers,
        test: Callable[[Registers], tuple[Register, Registers]],
        step: Callable[[Registers], Registers],
    ) -> Registers:
        """A while loop. `test` gives a condition, and values for `step` if it holds or for the result if not."""

    @abstractmethod
    def loop(
        self, start: Register, stop: Register, inits: Registers, body: Callable[[Register, Registers], Registers]
    ) -> Registers:
        """Carry values through `body` for each index from `start` up to `stop`, which is greater."""

    @abstractmethod
    def branch(
        self, condition: Register, then: Callable[[], Registers], otherwise: Callable[[], Registers]
    ) -> Registers:
        """The values that one of the two gives."""

    @abstractmethod
    def poll(self, cycles: int) -> None:
        """Note that about so many cycles have passed, and now and then let the caller end the function."""

    @abstractmethod
    def outline(self, types: Sequence[Type], body: Callable[[Emitter, Register, Register, Registers], None]) -> str:
        """Define a function that does the tasks in a range, given parameters of these types. Returns its name."""

    @abstractmethod
    def launch(self, name: str, arguments: Registers, tasks: Size) -> None:
        """Have an outlined function do all its tasks, on several threads if there are several tasks."""

    @abstractmethod
    def bind(self, symbol: str, value: Register) -> None:
        """From here on, a symbol of symbolic sizes has this value."""

    @abstractmethod
    def index(self, value: Size) -> Register:
        """A symbolic size is computed once, where the last of its symbols is bound."""

    @abstractmethod
    def leave(self, condition: Register, last: Callable[[], object]) -> None:
        """If the condition holds, which is rare, do `last` and return."""

    def call(self, name: str, arguments: Registers, types: Sequence[Type]) -> Registers:
        """The results of a routine: a private function of the module, on scalars and without effects."""
        raise Error(f"this target cannot call @{name}")

    def call_c(self, name: str, addresses: Registers) -> None:
        """Run a function that a linker supplies. It may change memory."""
        raise Error(f"this target cannot call @{name}")

    def invoke(self, function: Register, arguments: Registers) -> Register:
        """The index that the function at this address returns. It may change memory."""
        raise Error("this target has no runtime to call")

    def lookup(self, table: Register, position: Register) -> Register:
        """The lanes of `table` that the low bits of `position` choose."""
        raise Error("kernel.lookup cannot be compiled for this target")

    def dot(self, factors: Sequence[Type], lhs: Register, rhs: Register, total: Register) -> Register:
        """`kernel.dot` in each lane."""
        raise Error("kernel.dot cannot be compiled for this target")

    def keep_order(self) -> None:
        """No load or store moves across this place. It takes no instruction."""
        return

    def dot_pairs(self, factors: Sequence[Type], lhs: Register, rhs: Register, total: Register) -> Register:
        """`kernel.dot_pairs` in each lane."""
        raise Error("kernel.dot_pairs cannot be compiled for this target")

    def thread(self) -> Register:
        """In an outlined function, the index of its thread among those that share the launch."""
        return self.index(0)

    def clock(self) -> Register:
        """An i64 that grows at a steady rate."""
        raise Error("this target has no clock")

    def carry(
        self,
        count: Size,
        totals: dict[K, Registers],
        step: Callable[[Register, dict[K, Registers]], dict[K, Registers]],
    ) -> dict[K, Registers]:
        """A loop of `count` turns that carries equally many values under each key."""
        group, flat = self.grouping(totals)

        def loop() -> Registers:
            return self.loop(self.index(0), self.index(count), flat(totals), lambda i, now: flat(step(i, group(now))))

        return group(self.when(natural(count - 1), loop, lambda: flat(totals)))

    def when(self, test: Size, then: Callable[[], Registers], otherwise: Callable[[], Registers] = tuple) -> Registers:
        """`branch`, on a size that is 1 or 0. If it is a number, only one side is written."""
        if test in (0, 1):
            return then() if test else otherwise()
        holds = self.compute("arith.cmpi", self.index(test), self.index(0), type=i1, predicate="ne")
        return self.branch(holds, then, otherwise)

    def mask(self, count: Register, lanes: int) -> Mask:
        """`count` may be more than `lanes`."""
        positions, narrow = self.constant(np.arange(lanes), i32), self.compute("arith.index_cast", count, type=i32)
        return Mask(count, self.compute("arith.cmpi", positions, narrow, type=i1, predicate="slt"))

    @staticmethod
    def grouping(
        totals: dict[K, Registers],
    ) -> tuple[Callable[[Registers], dict[K, Registers]], Callable[[dict[K, Registers]], Registers]]:
        """The functions from a list of registers to a table like `totals`, and back."""

        def group(registers: Registers) -> dict[K, Registers]:
            size = len(registers) // len(totals)
            return {key: registers[i * size : (i + 1) * size] for i, key in enumerate(totals)}

        return group, lambda grouped: [register for key in totals for register in grouped[key]]
