"""The values and the memory of a function in LLVM IR. A rule for a scalar op is written with these."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pyre import Error
from pyre.ir import IntegerType, Size, Type, i1, i32, i64, index
from pyre_codegen.machine import Machine
from pyre_codegen.schedule import POINTER, Mask, Register, Registers
from pyre_llvm.ir import syntax
from pyre_llvm.ir.blocks import Blocks

# Gets the function, the result's type, and operands that all have the same number of lanes.
Rule = Callable[..., Register]


class Function(Blocks):
    def __init__(self, machine: Machine, rules: Mapping[str, Rule], parameters: Registers) -> None:
        super().__init__(machine.index_bits)
        self.machine, self._rules, self._parameters = machine, rules, parameters
        self._entry: list[str] = []  # the lines that come before all others
        self._streams = False
        self._splats: dict[str, Register] = {}
        self._places: dict[str, str] = {}  # the instructions that give fixed offsets from parameters

    def bits(self, type: Type) -> int:
        return self.machine.index_bits if type is index else type.bits

    def number(self, value: Register) -> int | None:
        """The signed value of an integer that is the same constant in all lanes."""
        text = value.name.removesuffix(")").rpartition(" ")[2]
        return int(text) if text.lstrip("-").isdecimal() else None

    # Values

    def constant(self, value: ArrayLike, type: Type) -> Register:
        scalar = self.spelled(type)
        if isinstance(value, int) and type.is_integer:
            return Register(syntax.integer(value, scalar), type)
        array = np.asarray(value, type.dtype)
        if not array.ndim:
            return Register(syntax.literal(array, scalar), type)
        return Register(f"<{', '.join(f'{scalar} {syntax.literal(x, scalar)}' for x in array)}>", type, len(array))

    def compute(self, name: str, *operands: Register, type: Type | None = None, predicate: str = "") -> Register:
        lanes = max([operand.lanes for operand in operands])
        widened = [operand if operand.lanes == lanes else self.splat(operand, lanes) for operand in operands]
        if predicate:
            a, b = widened
            return self.define(f"{name[-1]}cmp {predicate} {self.typed(a)}, {b.name}", i1, lanes)
        if name not in self._rules:
            raise Error(f"{name} cannot be compiled for this target")
        return self._rules[name](self, type or operands[-1].type, *widened)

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
        rule = self._rules.get("kernel.lookup")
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
