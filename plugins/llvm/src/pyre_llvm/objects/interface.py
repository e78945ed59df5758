"""The C functions of an object, as LLVM IR. Each takes its inputs, its outputs, any seed, any state, and an arena."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate

from pyre.diagnostics import Error
from pyre.ir import FunctionLike, FunctionType, compact
from pyre.runtime.hidden import Hidden
from pyre_llvm.ir import syntax
from pyre_llvm.ir.unit import Unit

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


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def check_names(prefix: str, functions: Sequence[FunctionLike], hidden: Hidden) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", prefix, re.ASCII):
        raise Error(f"the name '{prefix}' is not a C identifier")
    seen: dict[str, str] = {}
    for function in functions:
        first = seen.setdefault(_identifier(function.sym_name).upper(), function.sym_name)
        if first != function.sym_name:
            raise function.error(f"@{function.sym_name} and @{first} would have the same name in C")
        if hidden.state and function.sym_name == "reset":
            raise function.error(f"@reset needs another name: in C, {prefix}_reset gives the state its first values")


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Interface:
    """A call writes the next state to the end of its arena, and copies that to the caller's only if it succeeds."""

    def __init__(
        self, unit: Unit, prefix: str, functions: Sequence[FunctionLike], hidden: Hidden, float_bits: int
    ) -> None:
        self._float_bits = float_bits
        self.unit, self.prefix, self.hidden = unit, prefix, hidden
        self._word = f"i{unit.machine.index_bits}"
        self._types = {function.sym_name: function.function_type for function in functions}
        sizes = (_aligned(max(value.array.nbytes, 1)) for value in hidden.state)
        *self._state_places, self.state_bytes = accumulate(sizes, initial=0)

    def symbol(self, function: str) -> str:
        return f"{self.prefix}_{_identifier(function)}"

    def signature(self, function: str) -> FunctionType:
        return self.hidden.removed_from(self._types[function])

    def arena_bytes(self, function: str) -> int:
        size = self.unit.entries[function].arena_bytes + self._slack(function)
        return _aligned(size) + self.state_bytes if self.state_bytes else size

    def _slack(self, function: str) -> int:
        """The bytes that it may skip to start the arena on a line, so that no vector lies across two."""
        return max(self.unit.machine.line_bytes - ALIGNMENT, 0) if self.unit.entries[function].arena_bytes else 0

    def text(self) -> str:
        weights = bytearray(self.unit.weights.size)
        self.unit.weights.write(memoryview(weights))
        lines = [f"@.weights = private constant {syntax.byte_string(weights)}, align {self.unit.machine.line_bytes}"]
        lines += [_COPY.format(word=self._word), *self._reset()] if self.state_bytes else []
        return "\n".join([*lines, *(line for function in self._types for line in self._function(function)), ""])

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
        return [*constants, f"define void @{self.prefix}_reset(ptr %state) #0 {{", *body, "  ret void", "}"]

    def _in_default_float_mode(self, call: str) -> list[str]:
        """The caller may flush subnormals, or round another way."""
        if not self._float_bits:
            return [call]
        type = f"i{self._float_bits}"
        before = [f"  %mode = call {type} @llvm.get.fpenv.{type}()", "  call void @llvm.reset.fpenv()"]
        return [*before, call, f"  call void @llvm.set.fpenv.{type}({type} %mode)"]

    def _function(self, function: str) -> list[str]:
        hidden, signature, checks = self.hidden, self.signature(function), bool(self.hidden.assertions)
        inputs = [f"%in{i}" for i in range(len(signature.inputs))]
        outputs = [f"%out{i}" for i in range(len(signature.results))]
        before, after = ([f"%{name}{i}" for i in range(len(hidden.state))] for name in ("before", "after"))
        parameters = [f"ptr {name}" for name in (*inputs, *outputs)]
        parameters += ["i64 %seed"] * hidden.seeded + ["ptr %state"] * bool(hidden.state) + ["ptr %arena"]
        memories = [*inputs, *before, *["%key"] * hidden.seeded, *outputs, *after, *["%status"] * checks]

        lines = [f"define i32 @{self.symbol(function)}({', '.join(parameters)}) #0 {{"]
        lines += [f"  %memories = alloca [{len(memories)} x ptr]"]
        lines += ["  %status = alloca i32"] * checks
        lines += [
            "  %key = alloca i64",
            "  store i64 %seed, ptr %key",
        ] * hidden.seeded
        if hidden.state:
            lines += [self._offset("%next", "%arena", self.arena_bytes(function) - self.state_bytes)]
        for old, new, place in zip(before, after, self._state_places):
            lines += [self._offset(old, "%state", place), self._offset(new, "%next", place)]
        for i, memory in enumerate(memories):
            lines += [f"  %at{i} = getelementptr ptr, ptr %memories, i32 {i}", f"  store ptr {memory}, ptr %at{i}"]
        entry, arena = self.unit.entries[function].symbol, "%arena"
        if slack := self._slack(function):
            arena, mask = "%aligned", f"{self._word} {-self.unit.machine.line_bytes}"
            lines += [
                self._offset("%beyond", "%arena", slack),
                f"  {arena} = call ptr @llvm.ptrmask(ptr %beyond, {mask})",
            ]
        lines += self._in_default_float_mode(
            f"  call void @{entry}(ptr %memories, ptr @.weights, ptr {arena}, ptr null)"
        )
        if checks:
            lines += ["  %number = load i32, ptr %status", "  %failed = icmp ne i32 %number, 0"]
            lines += ["  br i1 %failed, label %failure, label %success", "failure:", "  ret i32 %number", "success:"]
        if hidden.state:
            lines += [self._copy("%state", "%next", self.state_bytes)]
        return [*lines, "  ret i32 0", "}"]
