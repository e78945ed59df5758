"""Ops that make buffers, and pass them into, through and out of a function."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyre.ir import (
    I64,
    Array,
    Attr,
    Constraint,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    SizeAttr,
    Symbol,
    Type,
    i32,
)
from pyre.ir.sizes import agree
from pyre_codegen.kernel.memory import Buffer, BufferType, Sized, contents, kernel


@kernel.op("alloc")
class Alloc(Op):
    """A new buffer with any contents. `place` is its offset in the arena, in bytes; or it has a `cell`."""

    place = OptionalAttr(SizeAttr)
    cell = OptionalAttr(I64)
    syntax = "attr-dict : type($result)"

    def verify(self) -> None:
        if not isinstance(self.result.type, BufferType):
            raise self.error(f"makes a buffer, not {self.result.type}")

    def evaluate(self) -> Array:
        held = contents(self.result)
        return np.zeros(held.length, held.of.dtype)


class CellType(Type):
    def __str__(self) -> str:
        return "!kernel.cell"


kernel.types["cell"] = lambda parser: CellType()
IsCell = Constraint("a cell", lambda type: type is CellType())


@kernel.op("cell")
class Cell(Op):
    """A place for a tensor or a buffer of any size. Ops with one number as their `cell` take turns in its memory."""

    cell = OptionalAttr(I64)
    syntax = "attr-dict"

    def infer(self) -> Type:
        return CellType()

    def evaluate(self) -> list[Array]:
        return []


@kernel.op("put")
class Put(Op):
    """Move a tensor or a buffer into a cell. Nothing uses that buffer afterwards."""

    memory = Operand(Sized | Buffer)
    dest = Operand(IsCell)
    result_count = 0
    syntax = "$memory, $dest attr-dict : type($memory)"

    def evaluate(self, memory: Array, dest: Any) -> None:
        dest[:] = [memory.flatten()]


@kernel.op("take")
class Take(Op):
    """Move what was last put into a cell out of it."""

    source = Operand(IsCell)
    cell = OptionalAttr(I64)
    syntax = "$source attr-dict : type($result)"

    def verify(self) -> None:
        if not (Sized | Buffer).accepts(self.result.type):
            raise self.error(f"gives a buffer or a tensor of known sizes, not {self.result.type}")

    def evaluate(self, source: Any) -> Array:
        type, length = self.result.type, contents(self.result).length
        if not source or source[0].size != length:
            raise self.error(f"needs a cell that holds {length} elements")
        held: Array = source.pop()
        return held if isinstance(type, BufferType) else held.reshape(type.sizes)


@kernel.op("reuse")
class Reuse(Op):
    """The memory of an argument that the caller has given up, as a buffer. Nothing else uses that argument."""

    source = Operand(Sized)
    syntax = "$source attr-dict : signature"

    def infer(self, source: Type) -> Type:
        return BufferType.holding(source)

    def evaluate(self, source: Array) -> Array:
        return source.flatten()


@kernel.op("call")
class Call(Op):
    """Run a function without a body on its inputs' memories, and then a buffer for each of its results."""

    memories = Operands(Sized | Buffer)
    callee = Attr(Symbol)
    result_count = 0
    syntax = "$callee($memories) attr-dict : signature"


@kernel.op("leave")
class Leave(Op):
    """Unless `status` is 0, the function may return it at once as its last result. The others then mean nothing."""

    status = Operand(Constraint("i32", lambda type: type is i32))
    result_count = 0
    syntax = "$status attr-dict : type($status)"

    def evaluate(self, status: Array) -> None:
        pass


@kernel.op("output")
class Output(Op):
    """A buffer that nothing changes any more, as a tensor for a function to return."""

    buffer = Operand(Buffer)
    syntax = "$buffer attr-dict : signature"

    def verify(self) -> None:
        held, type = contents(self.buffer), self.result.type
        if not Sized.accepts(type) or held.of is not type.element or not agree(held.length, type.count):
            raise self.error(f"cannot give {self.buffer.type} as {self.result.type}")

    def evaluate(self, buffer: Array) -> Array:
        return buffer.reshape(self.result.type.sizes)
