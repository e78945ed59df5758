"""Variables, pointers, loads and stores."""

from __future__ import annotations

from typing import Any

from pyre.ir import I32, Attr, Operand, Operands, OptionalAttr, OptionalOperand, Pure, Type, Value, i32
from pyre.text import Draft, Parser, Printer
from pyre_spirv.dialect.base import Enum, Instruction, Like, Scope, StorageClass, family, spirv
from pyre_spirv.dialect.types import (
    AnySpirv,
    ArrayType,
    Integer,
    Pointer,
    PointerType,
    StructType,
    exactly,
    member_type,
    pointee,
)

MemoryAccess = Enum("MemoryAccess", '"{}"')


def storage_of(pointer: Value) -> str:
    assert isinstance(pointer.type, PointerType)
    return pointer.type.storage


@spirv.op("Variable")
class Variable(Instruction):
    """Memory that is private to one call of a function."""

    storage_class = Attr(StorageClass)
    initializer = OptionalOperand(AnySpirv)
    gives = Pointer

    def verify(self) -> None:
        super().verify()
        if {self.storage_class, storage_of(self.result)} != {"Function"}:
            raise self.error("can only have the storage class Function; spirv.GlobalVariable has the others")
        if self.initializer and self.initializer.type is not pointee(self.result.type):
            raise self.error(f"cannot start {self.result.type} with {self.initializer.type}", self.initializer)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        if parser.accept("init"):
            draft.operands = parser.delimited("(", parser.operand, ")")
        parser.attr_dict(draft)
        parser.expect(":")
        draft.types, draft.fields["storage_class"] = [parser.type()], "Function"

    def print(self, printer: Printer) -> str:
        start = f" init({printer.value(self.initializer)})" if self.initializer else ""
        return f"{start}{printer.attr_dict(self, 'storage_class')} : {self.result.type}"


class Chain(Instruction):
    """A pointer to a part of what `base` points to."""

    base = Operand(Pointer)
    indices = Operands(Integer)
    syntax = "$base[$indices] attr-dict : type($base), type($indices) -> type($result)"
    skipped = 0  # indices that step along an array that `base` points into

    def infer(self, *operands: Type) -> Type:
        if not self.indices:
            raise self.error("needs at least one index")
        part = pointee(self.base.type)
        for index in self.indices[self.skipped :]:
            known = index.constant if isinstance(part, StructType) else None
            part = member_type(part, None if known is None else int(known))
        declared = self.results[0].type if self.results else None
        return PointerType(part, storage_of(self.base), declared.stride if isinstance(declared, PointerType) else 0)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        """The types of the indices, and later that of the result, were added over the years."""
        draft.operands = [parser.operand(), *parser.delimited("[", parser.operand, "]")]
        parser.attr_dict(draft)
        parser.expect(":")
        types = parser.types()
        parser.check_types(draft.operands if len(types) > 1 else draft.operands[:1], types)
        if parser.accept("->"):
            draft.types = [parser.type()]


AccessChain = spirv.define("AccessChain", Chain, Pure)
spirv.define("InBoundsAccessChain", Chain, Pure)
spirv.define("PtrAccessChain", Chain, Pure, skipped=1)
spirv.define("InBoundsPtrAccessChain", Chain, Pure, skipped=1)


def _ends_in_runtime_array(pointer: Type, _: Type) -> bool:
    block = pointee(pointer)
    last = block.members[-1].type if isinstance(block, StructType) and block.members else None
    return isinstance(last, ArrayType) and last.length is None


family(
    "ArrayLength",
    "$buffer[$member] attr-dict : type($buffer) -> type($result)",
    exactly(i32),
    needs=("a struct that ends in a runtime array", _ends_in_runtime_array),
    buffer=Operand(Pointer),
    member=Attr(I32),
)


def _access_fields() -> tuple[Any, Any, Any]:
    return OptionalAttr(MemoryAccess), OptionalAttr(I32), OptionalAttr(Scope)


class Access(Instruction):
    """An op whose last fields are `memory_access`, and the `alignment` and `memory_scope` that some accesses take."""

    memory_access: Any
    alignment: Any
    memory_scope: Any

    def verify(self) -> None:
        super().verify()
        for key in self.schema.attrs:
            if key.endswith(("alignment", "memory_scope")) and self.takes(self.attrs, key) != (key in self.attrs):
                raise self.error(f"{'cannot have' if key in self.attrs else 'needs'} '{key}' with this memory access")

    @staticmethod
    def takes(attrs: dict[str, Any], key: str) -> bool:
        """Whether the memory access in `attrs` is followed by the field `key`."""
        name = key.removeprefix("source_")
        access = attrs.get(key.removesuffix(name) + "memory_access") or attrs.get("memory_operand", "")
        return {"alignment": "Aligned", "memory_scope": "MakePointer"}.get(name, "") in access

    @classmethod
    def parse_tail(cls, parser: Parser, draft: Draft, *pointers: tuple[str, Value]) -> Type:
        """`["Aligned", 4] : f32`"""
        for prefix in ("", "source_")[: len(pointers)]:
            if (not prefix or parser.accept(",")) and parser.accept("["):
                draft.fields[f"{prefix}memory_access"] = MemoryAccess.parse(parser)
                if parser.accept(","):
                    draft.fields[f"{prefix}alignment"] = parser.integer()
                parser.expect("]")
        parser.attr_dict(draft)
        parser.expect(":")
        type = parser.type()
        for storage, value in pointers:
            stride = value.type.stride if isinstance(value.type, PointerType) else 0
            parser.check_types([value], [PointerType(type, storage, stride)])
            draft.operands.append(value)
        parser.attr_dict(draft)
        return type

    def print_tail(self, printer: Printer) -> str:
        accesses, shown = [], list[str]()
        for prefix in ("", "source_"):
            shown += (keys := [f"{prefix}memory_access", f"{prefix}alignment"])
            if keys[0] in self.schema.attrs and keys[0] in self.attrs:
                alignment = f", {self.attrs[keys[1]]}" if keys[1] in self.attrs else ""
                accesses.append(f' ["{self.attrs[keys[0]]}"{alignment}]')
        rest = printer.attr_dict(self, *(key for key in shown if key in self.schema.attrs))
        return f"{','.join(accesses)}{rest} : {pointee(self.operands[0].type)}"


def _parse_pointer(parser: Parser) -> tuple[str, Value]:
    return StorageClass.parse(parser), parser.operand()


def _print_pointer(printer: Printer, pointer: Value) -> str:
    return f' "{storage_of(pointer)}" {printer.value(pointer)}'


@spirv.op("Load")
class Load(Access):
    """What a pointer points to."""

    pointer = Operand(Pointer)
    memory_access, alignment, memory_scope = _access_fields()
    derive = staticmethod(pointee)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.types = [cls.parse_tail(parser, draft, _parse_pointer(parser))]

    def print(self, printer: Printer) -> str:
        return _print_pointer(printer, self.pointer) + self.print_tail(printer)


@spirv.op("Store")
class Store(Access):
    """Change what a pointer points to."""

    pointer = Operand(Pointer)
    value = Like(pointee)
    memory_access, alignment, memory_scope = _access_fields()
    result_count = 0

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        pointer = _parse_pointer(parser)
        parser.expect(",")
        value = parser.operand()
        cls.parse_tail(parser, draft, pointer)
        draft.operands.append(value)

    def print(self, printer: Printer) -> str:
        return f"{_print_pointer(printer, self.pointer)}, {printer.value(self.value)}{self.print_tail(printer)}"


@spirv.op("CopyMemory")
class CopyMemory(Access):
    """Store to `target` what `source` points to."""

    target = Operand(Pointer)
    source = Operand(Pointer)
    memory_access, alignment, memory_scope = _access_fields()
    source_memory_access, source_alignment, source_memory_scope = _access_fields()
    result_count = 0

    def verify(self) -> None:
        super().verify()
        if self.source_memory_access and not self.memory_access:
            raise self.error("needs a memory access for its target before that for its source")
        if pointee(self.source.type) is not pointee(self.target.type):
            raise self.error(f"copies from {self.source.type} to {self.target.type}")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        target = _parse_pointer(parser)
        parser.expect(",")
        cls.parse_tail(parser, draft, target, _parse_pointer(parser))

    def print(self, printer: Printer) -> str:
        return ",".join(_print_pointer(printer, pointer) for pointer in self.operands) + self.print_tail(printer)
