"""Deserializes a binary: its declarations here, and its functions in `function_reader`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import (
    Block,
    Builder,
    Constant,
    FloatType,
    FunctionType,
    IntegerType,
    Op,
    Region,
    Type,
    VectorType,
    bf16,
    i1,
    verify,
)
from pyre_spirv.binary.decorations import as_attributes
from pyre_spirv.binary.function_reader import FunctionReader
from pyre_spirv.binary.instructions import Words, signed, split
from pyre_spirv.binary.tables import Declared, Tables
from pyre_spirv.dialect.base import spirv
from pyre_spirv.dialect.constants import (
    LARGEST_CONSTANT,
    SPECIALIZABLE,
    Data,
    SpecComposite,
    SpecConstant,
    SpecExpression,
    composite_data,
    member_data,
    simple_data,
)
from pyre_spirv.dialect.structure import EntryPoint, GlobalVariable, Mode, ModeId, Requirements, ShaderModule
from pyre_spirv.dialect.types import (
    NO_GRAPHICS,
    ArrayType,
    CooperativeType,
    Decoration,
    MatrixType,
    Member,
    PointerType,
    Scalar,
    Simple,
    StructType,
    checked,
    constituent_count,
    inner_types,
    member_count,
    member_type,
)
from pyre_spirv.grammar import CAPABILITIES, DECORATIONS, GRAMMAR, OPCODES

_IGNORED = {
    *("Nop", "Source", "SourceContinued", "SourceExtension", "String", "Line", "NoLine", "ModuleProcessed"),
    *("MemberName", "DecorateString", "MemberDecorateString"),
}
_LONGEST_TYPE, _DEEPEST_TYPE = 1 << 14, 24  # in the text, a type spells out all those inside it


def deserialize(data: bytes, name: str = "the binary") -> ShaderModule:
    """The verified spirv.module that `data` holds."""
    try:
        module = _Reader(*split(data)).read()
        verify(module)
    except Error as error:
        raise Error(f"cannot read {name}: {error.message}") from None
    return module


@contextmanager
def _at(words: Words) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(f"Op{words.name} at word {words.place}: {error.message}") from None


class _Reader:
    def __init__(self, version: int, instructions: list[Words]) -> None:
        self._version, self._tables = version, Tables()
        self._instructions = [words for words in instructions if words.name not in _IGNORED]
        self._build = Builder(Block())
        self._capabilities: list[str] = []
        self._extensions: list[str] = []
        self._models: dict[str, str] = {}
        self._entries: list[tuple[str, int, list[int]]] = []
        self._modes: list[tuple[int, str, list[int]]] = []
        self._members: dict[tuple[int, int], dict[str, list[int]]] = defaultdict(dict)
        self._sizes: dict[Type, tuple[int, int, int]] = {}  # how many types each spells out, how deep, how many scalars
        self._structs: dict[str, Type] = {}
        self._workgroup_size: list[int] = []

    def read(self) -> ShaderModule:
        function: FunctionReader | None = None
        for words in self._instructions:
            with _at(words):
                if words.name == "Function" and not function:
                    function = FunctionReader(self._tables, words)
                elif words.name == "FunctionEnd" and function:
                    self._build.insert(function.finish())
                    function = None
                elif function:
                    function.read(words)
                else:
                    self._declaration(words)
                if words:
                    raise Error("has too many operands")
        if function or not self._models or not (self._entries or "Linkage" in self._capabilities):
            raise Error("it is cut short: it needs a memory model, an entry point and the end of each function")
        if missing := self._tables.undefined_symbols():
            raise Error(f"it is cut short or damaged: it ends without defining @{missing[0]}, which it refers to")
        self._finish_entries()
        requires = Requirements.checked(self._version, self._capabilities, self._extensions)
        return ShaderModule(attrs={**self._models, "vce_triple": requires}, regions=[Region(self._build.block)])

    def _finish_entries(self) -> None:
        symbol, declared = self._tables.symbol, self._tables.declared
        for model, function, interface in self._entries:
            self._build.op(EntryPoint, execution_model=model, fn=symbol(function), interface=map(symbol, interface))
        for function, mode, values in self._modes:
            if mode == "LocalSizeId" and all(declared(id).data is not None for id in values):
                mode, values = "LocalSize", [self._tables.integer(id) for id in values]
            values = self._workgroup_size if mode == "LocalSize" and self._workgroup_size else values
            by_id = "IdRef" in GRAMMAR["ExecutionMode"][mode].parameters
            given = [self._specialized(id) for id in values] if by_id else values
            self._build.op(ModeId if by_id else Mode, fn=symbol(function), execution_mode=mode, values=given)

    def _declaration(self, words: Words) -> None:
        tables = self._tables

        def enumerant(enumeration: str) -> str:
            return GRAMMAR[enumeration].text(words.take())

        match words.name:
            case "Capability":
                self._capabilities.append(CAPABILITIES.text(words.take()))
            case "Extension":
                self._extensions.append(words.string())
            case "ExtInstImport":
                tables.imports.update({tables.define(words.take()): words.string()})
            case "MemoryModel":
                self._models = {
                    "addressing_model": enumerant("AddressingModel"),
                    "memory_model": enumerant("MemoryModel"),
                }
            case "EntryPoint":
                model, id, name = enumerant("ExecutionModel"), words.take(), words.string()
                if tables.symbol(id, name) != name:
                    raise Error(f"the entry point '{name}' shares its name or its function with another")
                self._entries.append((model, id, words.rest()))
            case "ExecutionMode" | "ExecutionModeId":
                self._modes.append((words.take(), enumerant("ExecutionMode"), words.rest()))
            case "Name":
                id = words.take()
                tables.names[id] = words.string()
            case "Decorate":
                tables.decorations[words.take()].update({enumerant("Decoration"): words.rest()})
            case "MemberDecorate":
                self._members[words.take(), words.take()].update({enumerant("Decoration"): words.rest()})
            case "Variable":
                self._variable(words)
            case "ExtInst":
                tables.skip_nonsemantic(words)
            case name if name.startswith("Type"):
                id = tables.define(words.take())
                tables.types[id] = self._type(id, words)
            case name if name.startswith(("Constant", "SpecConstant", "Undef")):
                type, id = tables.type(words.take()), tables.define(words.take())
                tables.globals[id] = self._constant(id, type, words)
            case _:
                raise Error("Pyre cannot read it here")

    # Types

    def _type(self, id: int, words: Words) -> Type | None:
        tables, name = self._tables, words.name.removeprefix("Type")
        if name == "Void":
            return None
        if name == "Function":
            results = tables.results(words.take())
            return FunctionType(tuple(map(tables.type, words.rest())), results)
        type = checked(self._data_type(id, name, words))
        parts = [self._sizes[inner] for inner in ([type.to] if isinstance(type, PointerType) else inner_types(type))]
        length, depth = 1 + sum(part[0] for part in parts), 1 + max((part[1] for part in parts), default=0)
        if length > _LONGEST_TYPE or depth > _DEEPEST_TYPE:
            raise Error(f"is made of {length} types, {depth} deep, which is too large")
        repeats = 1 if isinstance(type, StructType) else member_count(type) or 1
        self._sizes[type] = length, depth, repeats * max(sum(part[2] for part in parts), 1)
        return type

    def _data_type(self, id: int, name: str, words: Words) -> Type:
        tables = self._tables
        stride = next(iter(tables.decorations[id].get("ArrayStride", ())), 0)
        match name:
            case "Bool":
                return i1
            case "Int" if (width := words.take()) > 1:
                return IntegerType(width, "s" if words.take() else "")
            case "Float":
                width, encoding = words.take(), words.rest()
                if not encoding or (width, *encoding) == (16, 0):
                    return bf16 if encoding else FloatType(f"f{width}")
            case "CooperativeMatrixKHR":
                of, (scope, rows, columns, use) = (
                    tables.type(words.take()),
                    [tables.integer(words.take()) for _ in range(4)],
                )
                return CooperativeType(
                    rows, columns, of, GRAMMAR["Scope"].text(scope), GRAMMAR["CooperativeMatrixUse"].text(use)
                )
            case "Image" | "Sampler" | "SampledImage":
                raise Error(NO_GRAPHICS)
            case "Vector" | "Matrix":
                of, length = tables.type(words.take()), words.take()
                return MatrixType(length, of) if isinstance(of, VectorType) else VectorType(length, of)
            case "Array":
                of, size = tables.type(words.take()), words.take()
                fixed = tables.declared(size).data is not None
                return ArrayType(tables.integer(size) if fixed else self._specialized(size), of, stride)
            case "RuntimeArray":
                return ArrayType(None, tables.type(words.take()), stride)
            case "Pointer":
                storage = GRAMMAR["StorageClass"].text(words.take())
                return PointerType(tables.type(words.take()), storage, stride)
            case "Struct":
                return self._struct(id, [tables.type(member) for member in words.rest()])
        raise Error("Pyre has no such type")

    def _struct(self, id: int, types: list[Type]) -> Type:
        members = []
        for i, type in enumerate(types):
            notes = dict(_plain(self._members[id, i]))
            members.append(Member(type, notes.pop("Offset", None), tuple(notes.items())))
        name = re.sub(r"^(?=\d)|\W", "_", self._tables.names.get(id, ""), flags=re.ASCII)
        struct = StructType(tuple(members), name, _plain(self._tables.decorations[id]))
        if name and self._structs.setdefault(name, struct) is not struct:  # in the text, a name has one body
            return StructType(struct.members, f"{name}.{id}", struct.decorations)
        return struct

    # Constants and variables

    def _constant(self, id: int, type: Type, words: Words) -> Declared:
        tables, name = self._tables, words.name
        if name == "Undef":
            return Declared(type)
        if name == "SpecConstantOp":
            operation = OPCODES.text(words.take())
            if operation not in SPECIALIZABLE.split():
                raise Error(f"a shader cannot specialize Op{operation}")
            operands = [words.take() for _ in spirv.ops[operation].schema.operands]
            depth = 1 + max(tables.declared(operand).depth for operand in operands)
            literals = list(map(signed, words.rest()))
            declared = tables.globals[id] = Declared(type, operation=(operation, operands, literals), depth=depth)
            if depth > _DEEPEST_TYPE:  # a name keeps a long chain from being followed at each use
                self._specialized(id)
            return declared
        if name.startswith("SpecConstantComposite"):
            names = tuple(map(self._specialized, _constituents(type, words)))
            return self._symbol(SpecComposite, id, type, constituents=names)
        data = self._data(type, words)
        if name.startswith("Spec"):
            return self._symbol(SpecConstant, id, type, default_value=data)
        if tables.decorations[id].pop("BuiltIn", None) and isinstance(data, Constant):  # it overrides LocalSize
            self._workgroup_size = [int(size) for size in data.array.reshape(-1) if data.type.is_integer]
        return Declared(type, data, null=name == "ConstantNull")

    def _data(self, type: Type, words: Words) -> Data:
        name = words.name.removeprefix("Spec").removeprefix("Constant")
        if self._sizes[type][2] > LARGEST_CONSTANT:
            raise Error(f"has more than {LARGEST_CONSTANT} elements")
        if name == "Null":
            return _zero(type)
        if name in ("True", "False") and type is i1:
            return Constant(name == "True", i1)
        if not name and Scalar.accepts(type) and type is not i1:
            return Constant(np.array(words.number(type.bits), f"u{type.bits // 8}").view(type.dtype), type)
        members = [self._tables.declared(id) for id in _constituents(type, words)]
        fits = constituent_count(type) == len(members) and all(
            m.type is member_type(type, i) for i, m in enumerate(members)
        )
        if not name.startswith("Composite") or not fits or any(member.symbol or member.operation for member in members):
            raise Error(f"cannot make a {type}")
        return composite_data([_zero(m.type) if m.data is None else m.data for m in members], type)

    def _symbol(self, kind: type[Op], id: int, type: Type, **fields: Any) -> Declared:
        name = self._tables.symbol(id)
        op = self._build.op(kind, sym_name=name, **fields)
        op.attrs |= as_attributes(kind, self._tables.decorations[id]) | ({} if kind is SpecConstant else {"type": type})
        return Declared(type, symbol=name, is_variable=kind is GlobalVariable)

    def _specialized(self, id: int) -> str:
        """A symbol for a constant of any kind. One that has no `spec_id` keeps its value."""
        declared = self._tables.declared(id)
        if not declared.symbol and declared.operation:
            operation, operands, literals = declared.operation
            names = tuple(map(self._specialized, operands))
            made = self._symbol(
                SpecExpression, id, declared.type, operation=operation, constituents=names, literals=literals
            )
            declared.symbol, declared.depth = made.symbol, 0
        elif not declared.symbol:
            return self._named(_zero(declared.type) if declared.data is None else declared.data, declared.type)
        return declared.symbol

    def _named(self, data: Data, type: Type) -> str:
        tables = self._tables
        if (data, type) not in tables.symbols:
            if (count := constituent_count(type)) is None:
                self._build.op(SpecConstant, sym_name=tables.symbol((data, type), "constant"), default_value=data)
            else:
                names = [self._named(member_data(data, i), member_type(type, i)) for i in range(count)]
                op = self._build.op(SpecComposite, sym_name=tables.symbol((data, type), "constant"), constituents=names)
                op.type = type
        return tables.symbols[data, type]

    def _variable(self, words: Words) -> None:
        tables = self._tables
        type, id, storage = tables.type(words.take()), tables.define(words.take()), words.take()
        if not isinstance(type, PointerType) or GRAMMAR["StorageClass"].text(storage) != type.storage:
            raise Error(f"has the type {type} and the storage class {storage}")
        start = words.take() if words else 0
        zeroed = bool(start) and tables.declared(start).null
        initializer = self._specialized(start) if start and not zeroed else None
        tables.globals[id] = self._symbol(GlobalVariable, id, type, zeroed=zeroed, initializer=initializer)


def _constituents(type: Type, words: Words) -> list[int]:
    if words.name.endswith("ReplicateEXT"):
        return [words.take()] * min(constituent_count(type) or 0, LARGEST_CONSTANT)
    return words.rest()


def _plain(decorations: dict[str, list[int]]) -> tuple[Decoration, ...]:
    for name, words in decorations.items():
        if len(words) != len(DECORATIONS[name].parameters) or len(words) > 1:
            raise Error(f"has the decoration {name} with the operands {words}")
    return tuple((name, words[0] if words else None) for name, words in decorations.items())


def _zero(type: Type) -> Data:
    if Simple.accepts(type):
        return simple_data(0, type)
    if (count := constituent_count(type)) is None or count > LARGEST_CONSTANT:
        raise Error(f"Pyre has no constants of type {type}")
    members = tuple(map(_zero, inner_types(type)))
    return members if isinstance(type, StructType) else members * count
