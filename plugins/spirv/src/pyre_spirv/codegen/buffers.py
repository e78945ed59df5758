"""Binds a kernel's memories to descriptors, and loads and stores their elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pyre import Error
from pyre.ir import IntegerType, Type, Value, VectorType, i1, i32, index
from pyre_spirv.codegen.scalars import held, wrapped, zero_extended
from pyre_spirv.codegen.shader import Shader, Values
from pyre_spirv.dialect.types import ArrayType, Member, StructType
from pyre_spirv.limits import Limits


class Extent(NamedTuple):
    """Bytes in a memory such as the arena, whose elements take `unit` each."""

    memory: str
    unit: int
    offset: int
    size: int
    written: bool = False


@dataclass(frozen=True)
class View:
    """How a shader reaches a memory: from the element `start` on, of one binding or of several in a row."""

    bindings: range
    lengths: tuple[int, ...]  # in elements, of all its bindings but the last
    start: int
    written: bool


def bind(extents: Sequence[Extent], limits: Limits) -> tuple[list[Extent], list[View]]:
    """The bindings, and a view for each extent. Each has its own if there are enough, so that kernels repeat."""
    windows, owners = list(extents), list(range(len(extents)))
    if sum(len(_cut(extent, limits)) for extent in extents) > limits.bindings:
        windows = []
        for i, extent in sorted(enumerate(extents), key=lambda pair: pair[1]):
            if windows and (joined := _joined(windows[-1], extent)) and len(_cut(joined, limits)) == 1:
                windows[-1] = joined
            else:
                windows.append(extent)
            owners[i] = len(windows) - 1
    bindings, wholes = list[Extent](), []
    for window in windows:
        pieces = _cut(window, limits)
        lengths = tuple(piece.size // piece.unit for piece in pieces[:-1])
        wholes.append(View(range(len(bindings), len(bindings) + len(pieces)), lengths, 0, window.written))
        bindings += pieces
    if len(bindings) > limits.bindings:
        most = limits.binding_bytes
        raise Error(f"needs {len(bindings)} bindings of up to {most:,} bytes, and the device has {limits.bindings}")
    return bindings, [
        replace(wholes[owner], start=(extent.offset - windows[owner].offset) // extent.unit)
        for extent, owner in zip(extents, owners)
    ]


def _joined(first: Extent, second: Extent) -> Extent | None:
    if (first.memory, first.unit) != (second.memory, second.unit):
        return None
    size = max(first.size, second.offset + second.size - first.offset)
    return first._replace(size=size, written=first.written or second.written)


def _cut(extent: Extent, limits: Limits) -> list[Extent]:
    """Pieces that each fit a binding, and lie within one of their memory's buffers."""
    pieces, at, end = [], extent.offset, extent.offset + extent.size
    while at < end:
        size = min(end - at, limits.binding_bytes, limits.buffer_bytes - at % limits.buffer_bytes)
        pieces.append(extent._replace(offset=at, size=size))
        at += size
    return pieces


class Buffer:
    """Elements are stored as numpy stores them, and bound as plain bits."""

    def __init__(self, shader: Shader, view: View, type: Type) -> None:
        self._shader, self._view, self.type = shader, view, type
        self._unit = unit = type.dtype.itemsize
        self._packed = unit < 4 and f"storage{8 * unit}" not in shader.limits.features  # several to a word
        self._stored = VectorType(unit // 4, i32) if unit > 4 else i32 if self._packed else IntegerType(8 * unit)

    def _at(self, offset: Value, access: Callable[[Value, Value], Values]) -> Values:
        """Call `access` with the address of an element, and with its first bit there."""
        s, view = self._shader, self._view
        block = StructType((Member(ArrayType(None, self._stored, 4 if self._packed else self._unit), 0),))

        def within(bindings: range, at: Value) -> Values:
            if len(bindings) > 1:
                length = view.lengths[bindings[0] - view.bindings[0]]
                rest = s.op("ISub", at, length)
                return s.branch(
                    s.op("ULessThan", at, length), lambda: within(bindings[:1], at), lambda: within(bindings[1:], rest)
                )
            flags = ["non_writable"] * (not view.written)
            buffer = s.variable(
                f"buffer{bindings[0]}", block, "StorageBuffer", descriptor_set=0, binding=bindings[0], flags=flags
            )
            if not self._packed:
                return access(s.address(buffer, 0, at), at)
            first_bit = s.op("BitwiseAnd", s.op("IMul", at, 8 * self._unit), 31)
            return access(s.address(buffer, 0, s.op("UDiv", at, 4 // self._unit)), first_bit)

        return within(view.bindings, s.op("IAdd", offset, view.start) if view.start else offset)

    def load(self, offset: Value) -> Value:
        s, type = self._shader, self.type

        def read(address: Value, first_bit: Value) -> Values:
            bits = s.load(address)
            if self._packed:
                return [s.op("BitFieldSExtract", bits, first_bit, 8 * self._unit)]
            return [s.cast("SConvert", bits, i32) if self._unit < 4 else bits]

        (bits,), kept = self._at(offset, read), held(s, type)
        if type is i1:
            return s.op("INotEqual", bits, 0)
        if type is index and kept is i32:
            return s.op("CompositeExtract", bits, indices=(0,))
        value = s.cast("Bitcast", bits, kept)
        return wrapped(s, value, type) if type.bits < 8 * self._unit else value

    def store(self, offset: Value, value: Value) -> None:
        s, type = self._shader, self.type
        if self._packed or (type.bits < 8 * self._unit and type.dtype.kind != "i"):
            value = zero_extended(s, value, 8 * self._unit if type.dtype.kind == "i" else type.bits)
        if type is index and value.type is i32:
            value = s.op("CompositeConstruct", value, s.op("ShiftRightArithmetic", value, 31), type=self._stored)

        def write(address: Value, first_bit: Value) -> Values:
            if self._packed:  # other invocations may be writing the rest of the word
                order: dict[str, Any] = {"memory_scope": "Device", "semantics": "None"}
                mask = s.op("ShiftLeftLogical", (1 << 8 * self._unit) - 1, first_bit)
                s.op("AtomicAnd", address, s.op("Not", mask), **order)
                s.op("AtomicOr", address, s.op("ShiftLeftLogical", value, first_bit), **order)
            else:
                s.store(s.cast("SConvert" if self._unit < 4 else "Bitcast", value, self._stored), address)
            return ()

        self._at(offset, write)
