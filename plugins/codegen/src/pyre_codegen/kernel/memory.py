"""The dialect, and the types of what its kernels load from and store to."""

from __future__ import annotations

from pyre.ir import (
    AnyTensor,
    Constraint,
    Dialect,
    Size,
    Type,
    Value,
)
from pyre.ir.sizes import at_most
from pyre.text import AttributeParser

kernel = Dialect("kernel")


class BufferType(Type):
    """Memory for `length` elements, which stores change."""

    length: Size
    of: Type

    def __str__(self) -> str:
        return f"!kernel.buffer<{self.length} x {self.of}>"

    @staticmethod
    def holding(type: Type) -> BufferType:
        return BufferType(type.count, type.element)

    @staticmethod
    def parse(parser: AttributeParser) -> BufferType:
        parser.expect("<")
        length = parser.size()
        parser.expect("x")
        element = parser.type()
        parser.expect(">")
        if at_most(length, -1) or not is_element(element):
            raise parser.error(f"a buffer cannot hold {length} elements of type {element}")
        return BufferType(length, element)


def is_element(type: Type) -> bool:
    return type.element is type and (type.is_integer or type.is_float or type.is_complex)


kernel.types["buffer"] = BufferType.parse
Buffer = Constraint("a buffer", lambda type: isinstance(type, BufferType))
Element = Constraint("a number", is_element)
Sized = Constraint("a tensor of known sizes", lambda t: AnyTensor.accepts(t) and t.sized and is_element(t.element))


def contents(memory: Value) -> BufferType:
    """The length and the element type of a tensor or a buffer."""
    return memory.type if isinstance(memory.type, BufferType) else BufferType.holding(memory.type)


def size_in_bytes(memory: Value) -> Size:
    held = contents(memory)
    return held.length * held.of.dtype.itemsize
