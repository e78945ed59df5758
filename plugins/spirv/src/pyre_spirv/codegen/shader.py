"""Builds a spirv.module with one entry point."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from pyre.ir import UNIT, Block, Builder, FunctionType, Op, Pure, Region, Type, Value, VectorType, i32, i64
from pyre_spirv.dialect import spirv
from pyre_spirv.dialect.constants import constant
from pyre_spirv.dialect.control_flow import Branch, BranchConditional, Loop, Merge, Selection
from pyre_spirv.dialect.structure import AddressOf, EntryPoint, Func, GlobalVariable, Mode, Requirements, ShaderModule
from pyre_spirv.dialect.types import ArrayType, Member, PointerType, StructType, lanes, scalar_of
from pyre_spirv.limits import Limits

Values = Sequence[Value]
Item = Value | int | float
_ROUNDED = ("FAdd", "FSub", "FMul", "FDiv")  # a driver may fuse or reorder these unless it is told not to
_VECTOR_BUILT_INS = ("WorkgroupId", "NumWorkgroups")
_WORDS = VectorType(2, i32)


class Shader:
    """Asking twice for the same pure op costs nothing."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self.shared_bytes = limits, 0
        self._globals, self._front, self._build = Builder(Block()), Builder(Block()), Builder(Block())
        self._entry = self._build.block
        self._known = ChainMap[Hashable, Value]()  # what dominates the place being written
        self._everywhere = self._known.maps[0]
        self.halves: dict[Value, Value] = {}  # the f16 whose bits an i32 was made of
        self._float_widths: set[int] = set()

    def finish(self, invocations: int) -> ShaderModule:
        self._build.op("spirv.Return")
        start, build = self._entry.first, self._globals
        for op in self._front.block:
            self._entry.insert(op, start)
        signature = FunctionType((), ())
        build.op(Func, sym_name="main", function_type=signature, function_control="None", body=Region(self._entry))
        build.op(EntryPoint, execution_model="GLCompute", fn="main", interface=())
        build.op(Mode, fn="main", execution_mode="LocalSize", values=[invocations, 1, 1])
        for mode, width in self.limits.float_modes(self._float_widths):
            build.op(Mode, fn="main", execution_mode=mode, values=[width])
        attrs = {"addressing_model": "Logical", "memory_model": "GLSL450", "vce_triple": Requirements(3)}
        return ShaderModule(attrs=attrs, regions=[Region(build.block)])

    # Values

    def constant(self, number: Any, type: Type = i32) -> Value:
        """An integer wraps around to fit."""
        dtype = scalar_of(type).dtype
        wraps = isinstance(number, int) and dtype.kind == "i"
        array = np.array(number % (1 << 64), np.uint64).astype(dtype) if wraps else np.asarray(number, dtype)
        if (key := (type, array.tobytes())) not in self._everywhere:
            self._everywhere[key] = constant(self._front, array, type)
        return self._everywhere[key]

    def op(self, name: str, *items: Item, exact: bool = True, **fields: Any) -> Value:
        """The result of `spirv.<name>`. A number takes the type of the last value among the operands."""
        kind = spirv.ops[name]
        like = next((item.type for item in reversed(items) if isinstance(item, Value)), i32)
        operands = [item if isinstance(item, Value) else self.constant(item, like) for item in items]
        key = name, *operands, exact, *fields.items()
        if (found := self._known.get(key)) is None:
            fixed = len(kind.schema.operands) - kind.schema.variadic
            op = self._build.op(kind, *operands[:fixed], *[operands[fixed:]] * kind.schema.variadic, **fields)
            if exact and name in _ROUNDED:
                op.attrs["no_contraction"] = UNIT
            found = op.result
            self._float_widths.update(value.type.bits for value in (*operands, found) if value.type.is_float)
            if Pure in kind.traits:
                self._known[key] = found
        return found

    def select(self, condition: Value, a: Item, b: Item, type: Type = i32) -> Value:
        type = next((item.type for item in (a, b) if isinstance(item, Value)), type)
        a, b = (item if isinstance(item, Value) else self.constant(item, type) for item in (a, b))
        return self.op("Select", condition, a, b, type=type)

    def cast(self, name: str, value: Value, type: Type) -> Value:
        if name == "SConvert" and (value.type, type) == (i32, i64):  # Mesa 22 gets `(long)x < 0` wrong
            words = self.op("CompositeConstruct", value, self.op("ShiftRightArithmetic", value, 31), type=_WORDS)
            return self.op("Bitcast", words, type=i64)
        return value if value.type is type else self.op(name, value, type=type)

    # Memory

    def variable(self, name: str, type: Type, storage: str, **fields: Any) -> Value:
        """The address of a global variable, which is declared when it is first asked for."""
        if name not in self._everywhere:
            pointer, flags = PointerType(type, storage), fields.pop("flags", ())
            declared = self._globals.op(GlobalVariable, sym_name=name, **fields)
            declared.attrs |= {"type": pointer} | dict.fromkeys(flags, UNIT)
            self._everywhere[name] = self._front(AddressOf, variable=name, type=pointer)
        return self._everywhere[name]

    def built_in(self, name: str, axis: int = 0) -> Value:
        type = VectorType(3, i32) if name in _VECTOR_BUILT_INS else i32
        value = self.load(self.variable(name, type, "Input", built_in=name))
        return value if type is i32 else self.op("CompositeExtract", value, indices=(axis,))

    def push_constant(self) -> Value:
        return self.load(self.variable("pass", StructType((Member(i32, 0),)), "PushConstant"), 0)

    def unseen_zero(self) -> Value:
        """A zero that the driver's optimizer cannot know to be one."""
        return self.op("ShiftRightLogical", self.push_constant(), 31)

    def shared(self, name: str, length: int, type: Type) -> Value:
        self.shared_bytes += length * lanes(type) * max(scalar_of(type).bits // 8, 4)
        return self.variable(name, ArrayType(length, type), "Workgroup")

    def address(self, pointer: Value, *indices: Value | int) -> Value:
        known = [index if isinstance(index, Value) else self.constant(index) for index in indices]
        return self.op("AccessChain", pointer, *known) if indices else pointer

    def load(self, pointer: Value, *indices: Value | int) -> Value:
        return self.op("Load", self.address(pointer, *indices))

    def store(self, value: Value, pointer: Value, *indices: Value | int) -> None:
        self._build.op("spirv.Store", self.address(pointer, *indices), value)

    def barrier(self) -> None:
        semantics = "AcquireRelease|WorkgroupMemory"
        self._build.op(
            "spirv.ControlBarrier", execution_scope="Workgroup", memory_scope="Workgroup", memory_semantics=semantics
        )

    # Control flow

    @contextmanager
    def _inside(self, block: Block) -> Iterator[Builder]:
        outer = self._build, self._known
        self._build, self._known = Builder(block), self._known.new_child()
        yield self._build
        self._build, self._known = outer

    def _construct(self, kind: type[Op], *blocks: Block) -> Values:
        merge = blocks[-1]
        Builder(merge).op(Merge, merge.arguments)
        return self._build.op(
            kind, control="None", body=Region(*blocks), types=[a.type for a in merge.arguments]
        ).results

    def branch(self, condition: Value, then: Callable[[], Values], otherwise: Callable[[], Values] = tuple) -> Values:
        """The values that one of the two gives."""
        header, sides, merge = Block(), [Block(), Block()], Block()
        Builder(header).op(BranchConditional, condition, (), (), successors=sides)
        for block, side in zip(sides, (then, otherwise)):
            with self._inside(block) as build:
                passed = build.op(Branch, side(), successors=[merge]).operands
        for value in passed:
            merge.add_argument(value.type)
        return self._construct(Selection, header, *sides, merge)

    def repeat(
        self, inits: Values, test: Callable[[Values], tuple[Value, Values]], step: Callable[[Values], Values]
    ) -> Values:
        """A while loop. `test` gives a condition, and values for `step` if it holds or for the result if not."""
        entry, header, body = Block(), Block(value.type for value in inits), Block()
        again = Block(value.type for value in inits)
        Builder(entry).op(Branch, inits, successors=[header])
        with self._inside(header) as testing:
            condition, passed = test(header.arguments)
            merge = Block(value.type for value in passed)
            testing.op(BranchConditional, condition, (), passed, successors=[body, merge])
            with self._inside(body) as stepping:
                stepping.op(Branch, step(passed), successors=[again])
        Builder(again).op(Branch, again.arguments, successors=[header])
        return self._construct(Loop, entry, header, body, again, merge)

    def loop(
        self,
        start: Value | int,
        stop: Value | int,
        inits: Values,
        body: Callable[[Value, Values], Values],
        step: int = 1,
    ) -> Values:
        """Carry values through `body` for each index from `start` up to `stop`."""

        def advance(values: Values) -> Values:
            carried = body(values[0], values[1:])
            return [self.op("IAdd", values[0], step), *carried]

        first = start if isinstance(start, Value) else self.constant(start)
        return self.repeat([first, *inits], lambda values: (self.op("ULessThan", values[0], stop), values), advance)[1:]
