"""The C functions of an object, as LLVM IR. Each takes inputs, outputs, any shapes, seed and state, and an arena."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import accumulate

from pyre import Error
from pyre.ir import FunctionType, Module, Size, compact
from pyre.target import c_identifier
from pyre.target.convention import Hidden, bounds_of
from pyre_codegen.kernel import Group
from pyre_llvm.c.externals import declaration, externals_of
from pyre_llvm.c.reserved import meaning_in_c
from pyre_llvm.c.shapes import Shapes
from pyre_llvm.ir import syntax
from pyre_llvm.ir.subtarget import Subtarget
from pyre_llvm.ir.unit import Unit
from pyre_llvm.memory import rounded
from pyre_std.dialects.size import Bind

ALIGNMENT = 16  # of the arena and the state that a caller provides

# Copies a positive number of words, or with a `step` of 0 repeats one. LLVM's memcpy would need a C library.
_COPY = """define internal void @.copy(ptr %to, ptr %from, {word} %step, {word} %count) #0 {{
start:
  br label %loop
loop:
  %i = phi {word} [0, %start], [%next, %loop]
  %j = phi {word} [0, %start], [%following, %loop]
  %source = getelementptr i32, ptr %from, {word} %j
  %target = getelementptr i32, ptr %to, {word} %i
  %word = load i32, ptr %source
  store i32 %word, ptr %target
  %next = add {word} %i, 1
  %following = add {word} %j, %step
  %more = icmp ult {word} %next, %count
  br i1 %more, label %loop, label %end
end:
  ret void
}}"""


class Interface:
    """A call writes the next state to the start of its arena, and copies that to the caller's only if it succeeds."""

    export = ""  # marks each of its functions

    def __init__(self, module: Module, subtarget: Subtarget, prefix: str, hidden: Hidden, threads: int = 1) -> None:
        self.prefix, self.hidden, self.threads, self._float_mode = prefix, hidden, threads, subtarget.float_mode
        self.target_machine: Mapping[str, str] = subtarget.target_machine
        self._word = f"i{subtarget.machine.index_bits}"
        self._types = {function.sym_name: function.function_type for function in module.entry_points}
        sizes = (rounded(max(value.array.nbytes, 1), ALIGNMENT) for value in hidden.state)
        *self._state_places, self.state_bytes = accumulate(sizes, initial=0)
        self._check_names(module)
        self.externals = externals_of(module, self.symbols)
        if binds := [op for op in module.walk() if isinstance(op, Bind) and not isinstance(op.parent, Group)]:
            raise Error("this size comes from data, but an object's memory is fixed before it is called", binds[0].loc)
        self.unit = Unit(module, subtarget, threads=threads > 1, prefix=f"{prefix}.")
        self.failures = list(hidden.assertions)  # a message and a place for each status, from 1
        bounds = bounds_of(module)
        self.shapes = {
            name: Shapes(self.unit, name, hidden, self.arena_bytes(name), bounds.get(name, ()), self.failures)
            for name, entry in self.unit.entries.items()
            if entry.sizes
        }

    def own_names(self) -> dict[str, str]:
        """The functions that it adds to the program's, without the prefix, and what each does."""
        dynamic = [function for function in self._types if self.takes_shapes(function)]
        names = {f"{c_identifier(f)}_measure": f"tells the sizes that @{f} needs" for f in dynamic}
        return names | ({"reset": "gives the state its first values"} if self.state_bytes else {})

    def _check_names(self, module: Module) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", self.prefix, re.ASCII):
            raise Error(f"the name '{self.prefix}' is not a C identifier")
        if self.prefix == "llvm":
            raise Error("LLVM keeps the name 'llvm' for itself; choose another with --name")
        seen, own = dict[str, str](), self.own_names()
        own |= {name.removesuffix("measure") + "shapes": "is a type" for name in own if name.endswith("_measure")}
        for function in module.entry_points:
            name, written = function.sym_name, c_identifier(function.sym_name)
            if (first := seen.setdefault(written.upper(), name)) != name:
                raise function.error(f"@{name} and @{first} would have the same name in C")
            if meaning := meaning_in_c(self.symbol(name)):
                raise function.error(f"@{name} needs another name, or another --name: {self.symbol(name)} is {meaning}")
            if written in own:
                raise function.error(f"@{name} needs another name: in C, {self.symbol(name)} {own[written]}")

    def symbol(self, function: str) -> str:
        return f"{self.prefix}_{c_identifier(function)}"

    @property
    def symbols(self) -> list[str]:
        return [*map(self.symbol, [*self._types, *self.own_names()])]

    def declarations(self) -> list[list[str]]:
        """More paragraphs for its header."""
        return []

    def signature(self, function: str) -> FunctionType:
        return self.hidden.removed_from(self._types[function])

    def takes_shapes(self, function: str) -> bool:
        return not all(type.static for type in self.signature(function).inputs)

    def arena_bytes(self, function: str) -> Size:
        entry = self.unit.entries[function]
        return self.state_bytes + self._slack(function) + entry.arena_bytes + (self.threads - 1) * entry.scratch_bytes

    def _slack(self, function: str) -> int:
        """The bytes that it may skip to start the arena on a line, so that no vector lies across two."""
        is_empty = self.unit.entries[function].arena_bytes == 0
        return 0 if is_empty else max(self.unit.machine.line_bytes - ALIGNMENT, 0)

    def text(self) -> str:
        weights = bytearray(self.unit.weights.size)
        self.unit.weights.write(memoryview(weights))
        lines = [f"@.weights = private constant {syntax.byte_string(weights)}, align {self.unit.machine.line_bytes}"]
        lines += [_COPY.format(word=self._word), *self._reset()] if self.state_bytes else []
        for function in self._types:
            lines += self._function(function)
            if self.takes_shapes(function):
                lines += self.shapes[function].public(f"{self.export} i32 @{self.symbol(function)}_measure")
        return "\n".join([*lines, *map(declaration, self.externals.values()), *self.unit.modules()])

    def _offset(self, name: str, base: str, offset: int) -> str:
        return f"  {name} = getelementptr i8, ptr {base}, {self._word} {offset}"

    def _copy(self, to: str, source: str, size: int, step: int = 1) -> str:
        return f"  call void @.copy(ptr {to}, ptr {source}, {self._word} {step}, {self._word} {size // 4})"

    def _reset(self) -> list[str]:
        constants, body = [], []
        ends = [*self._state_places[1:], self.state_bytes]
        for i, (value, start, end) in enumerate(zip(self.hidden.state, self._state_places, ends)):
            zero = not any(compact(value.array).tobytes())  # as most state starts, which then takes no flash
            data = bytes(4) if zero else value.array.tobytes().ljust(end - start, b"\0")
            constants += [f"@.first{i} = private constant {syntax.byte_string(data)}, align 4"]
            body += [
                self._offset(f"%s{i}", "%state", start),
                self._copy(f"%s{i}", f"@.first{i}", end - start, 1 - zero),
            ]
        return [
            *constants,
            f"define {self.export} void @{self.prefix}_reset(ptr %state) #0 {{",
            *body,
            "  ret void",
            "}",
        ]

    def _in_default_float_mode(self, lines: list[str]) -> list[str]:
        """The caller may flush subnormals, or round another way."""
        if not self._float_mode:
            return lines
        name, type = self._float_mode[0], f"i{self._float_mode[1]}"
        before = [f"  %mode = call {type} @llvm.get.{name}.{type}()", f"  call void @llvm.reset.{name}()"]
        return [*before, *lines, f"  call void @llvm.set.{name}.{type}({type} %mode)"]

    def _call(self, entry: str, arguments: str) -> list[str]:
        return [f"  call void @{entry}({arguments}, ptr null)"]

    def _function(self, function: str) -> list[str]:
        hidden, signature, checks = self.hidden, self.signature(function), bool(self.hidden.assertions)
        shapes = self.shapes.get(function)
        inputs = [f"%in{i}" for i in range(len(signature.inputs))]
        outputs = [f"%out{i}" for i in range(len(signature.results))]
        before, after = ([f"%{name}{i}" for i in range(len(hidden.state))] for name in ("before", "after"))
        parameters = [f"ptr {name}" for name in (*inputs, *outputs)] + ["ptr %shapes"] * self.takes_shapes(function)
        parameters += ["i64 %seed"] * hidden.seeded + ["ptr %state"] * bool(hidden.state) + ["ptr %arena"]
        memories = [*inputs, *before, *["%key"] * hidden.seeded, *outputs, *after, *["%status"] * checks]
        memories += ["%table", "%work"] if shapes else []

        lines = [f"define {self.export} i32 @{self.symbol(function)}({', '.join(parameters)}) #0 {{"]
        lines += [f"  %memories = alloca [{len(memories)} x ptr]"]
        lines += ["  %status = alloca i32"] * checks
        lines += ["  %key = alloca i64", "  store i64 %seed, ptr %key"] * hidden.seeded
        if shapes:
            lines += shapes.checking("%shapes" if self.takes_shapes(function) else "null")
            lines += _return_unless_zero("%wrong")
        for old, new, place in zip(before, after, self._state_places):
            lines += [self._offset(old, "%state", place), self._offset(new, "%arena", place)]
        slack = self._slack(function)
        lines += [self._offset("%beyond" if slack else "%work", "%arena", self.state_bytes + slack)]
        if slack:
            lines += [f"  %work = call ptr @llvm.ptrmask(ptr %beyond, {self._word} {-self.unit.machine.line_bytes})"]
        for i, memory in enumerate(memories):
            lines += [f"  %at{i} = getelementptr ptr, ptr %memories, i32 {i}", f"  store ptr {memory}, ptr %at{i}"]
        call = self._call(self.unit.symbols[function], "ptr %memories, ptr @.weights, ptr %work")
        lines += self._in_default_float_mode(call)
        if shapes:
            lines += [*shapes.failure(), *_return_unless_zero("%unmet")]
        if checks:
            lines += ["  %number = load i32, ptr %status", *_return_unless_zero("%number")]
        if hidden.state:
            lines += [self._copy("%state", "%arena", self.state_bytes)]
        return [*lines, "  ret i32 0", "}"]


def _return_unless_zero(status: str) -> list[str]:
    test = [
        f"  {status}.fails = icmp ne i32 {status}, 0",
        f"  br i1 {status}.fails, label {status}.no, label {status}.yes",
    ]
    return [*test, f"{status[1:]}.no:", f"  ret i32 {status}", f"{status[1:]}.yes:"]
