"""Modules, functions, global variables and entry points."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pyre import Error
from pyre.diagnostics import plural
from pyre.ir import (
    I32,
    Attr,
    Attribute,
    Body,
    DialectAttr,
    DictionaryAttr,
    Flag,
    FunctionType,
    Instance,
    Isolated,
    Kind,
    ListOf,
    Module,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    Pure,
    Region,
    String,
    Symbol,
    Terminator,
    Type,
    TypeAttr,
)
from pyre.text import Draft, Parser, Printer
from pyre_spirv.dialect.base import Enum, Instruction, Name, family, has_foreign_attributes, spirv
from pyre_spirv.dialect.constants import Specialized
from pyre_spirv.dialect.types import AnySpirv, PointerType
from pyre_spirv.grammar import CAPABILITIES, GRAMMAR
from pyre_std.defining import check_annotations, parse_function, print_function

_Control, _Model, _Mode = (Enum(name, '"{}"') for name in ("FunctionControl", "ExecutionModel", "ExecutionMode"))
_Addressing, _Memory = Enum("AddressingModel"), Enum("MemoryModel")


class Requirements(NamedTuple):
    version: int = 0  # the x of 1.x
    capabilities: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()

    @classmethod
    def checked(cls, version: int, capabilities: Iterable[str], extensions: Sequence[str]) -> Requirements:
        """From the names in a text or a binary. What it accepts can be written as either."""
        for extension in extensions:
            if not re.fullmatch(r"[A-Za-z_]\w*", extension, re.ASCII):
                raise Error(f"'{extension}' is not the name of an extension")
        return cls(version, tuple(CAPABILITIES[name].name for name in capabilities), tuple(extensions))


class _Requirements(Kind[Requirements]):
    description = "#spirv.vce<v1.x, [capabilities], [extensions]>"

    def decode(self, attribute: Attribute) -> Requirements:
        parser = self.reader(attribute, "spv.vce" if getattr(attribute, "name", "") == "spv.vce" else "spirv.vce")
        version, lists = parser.word(), []
        if version not in [f"v1.{minor}" for minor in range(7)]:
            raise Error(f"the version is {version}, and not from v1.0 to v1.6")
        for _ in range(2):
            parser.expect(",")
            lists.append(parser.delimited("[", parser.word, "]"))
        return Requirements.checked(int(version[-1]), *lists)

    def encode(self, value: Requirements) -> Attribute:
        return DialectAttr("spirv.vce", f"v1.{value.version}, [{', '.join(value[1])}], [{', '.join(value[2])}]")


RequirementsAttr = _Requirements()


def _strings(attribute: Attribute) -> tuple[str, ...]:
    return ListOf(String).decode(attribute)


@spirv.op("module")
class ShaderModule(Module):
    """What one binary holds. Whatever its ops need beyond `requires` is added when it is serialized."""

    addressing_model = Attr(_Addressing)
    memory_model = Attr(_Memory)
    requires = OptionalAttr(RequirementsAttr, "vce_triple")

    def verify(self) -> None:
        super().verify()
        for op in self.body.block:
            if not isinstance(op, Func | GlobalVariable | EntryPoint | ModeSetting | Specialized):
                raise op.error("cannot stand directly in a spirv.module")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        if parser.at("@"):
            draft.fields["sym_name"] = parser.symbol()
        draft.fields |= {"addressing_model": _Addressing.parse(parser), "memory_model": _Memory.parse(parser)}
        if parser.accept("requires"):
            draft.attrs["vce_triple"] = parser.attribute()
        if parser.accept("attributes"):
            draft.attrs |= parser.dictionary()
        draft.regions.append(parser.region(()))
        if parser.accept("attributes"):  # where the requirements stood at first
            draft.attrs |= parser.dictionary()
            capabilities, extensions = (_strings(draft.attrs.pop(key, ())) for key in ("capabilities", "extensions"))
            draft.fields["requires"] = Requirements.checked(0, capabilities, extensions)

    def print(self, printer: Printer) -> str:
        name = f" {printer.symbol(self.sym_name)}" if self.sym_name is not None else ""
        requires = f" requires {RequirementsAttr.print(printer, self.requires)}" if self.requires else ""
        rest = printer.attr_dict(self, *self.schema.attrs, keyword=True)
        return f"{name} {self.addressing_model} {self.memory_model}{requires}{rest} {printer.region(self.body)}"


@spirv.op("func", Isolated)
class Func(Op):
    """A function with at most one result."""

    sym_name = Attr(String)
    function_type = Attr(Instance(FunctionType, "a function type"))
    function_control = Attr(_Control)
    arg_attrs = OptionalAttr(ListOf(DictionaryAttr))
    res_attrs = OptionalAttr(ListOf(DictionaryAttr))
    body = Body(optional=True)
    result_count = 0

    def verify(self) -> None:
        signature = self.function_type
        if len(signature.results) > 1 or not all(map(AnySpirv.accepts, (*signature.inputs, *signature.results))):
            raise self.error(f"needs SPIR-V's types and at most one result, but has {signature}")
        if self.body.blocks and tuple(value.type for value in self.body.arguments) != signature.inputs:
            raise self.error(f"has the type {signature}, but its body takes something else")
        check_annotations(self)

    @staticmethod
    def named(user: Op, name: str) -> Func:
        found = Module.lookup(user, name)
        if not isinstance(found, Func):
            raise user.error(f"refers to @{name}, which is not a spirv.func")
        return found

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        arguments = parse_function(parser, draft)
        draft.fields["function_control"] = _Control.parse(parser) if parser.at('"') else "None"
        if parser.accept("attributes"):
            draft.attrs |= parser.dictionary()
        draft.regions.append(parser.region(arguments) if parser.at("{") else Region())

    def print(self, printer: Printer) -> str:
        rest = printer.attr_dict(self, *self.schema.attrs, keyword=True)
        body = f" {printer.region(self.body, arguments=False)}" if self.body.blocks else ""
        return f'{print_function(printer, self)} "{self.function_control}"{rest}{body}'


@spirv.op("FunctionCall")
class Call(Op):
    """Run a function of this module."""

    callee = Attr(Symbol)
    arguments = Operands(AnySpirv)
    result_count = None
    syntax = "$callee($arguments) attr-dict : signature"

    def verify(self) -> None:
        mine = FunctionType(tuple(self.operand_types), tuple(self.result_types))
        if (declared := Func.named(self, self.callee).function_type) is not mine:
            raise self.error(f"has the type {mine}, but @{self.callee} has {declared}")


class Exit(Instruction):
    """Leave the function."""

    result_count = 0
    syntax = "attr-dict"

    def verify(self) -> None:
        function = self.parent
        while function and not isinstance(function, Func):
            function = function.parent
        if isinstance(function, Func) and list(results := function.function_type.results) != self.operand_types:
            raise self.error(f"returns {list(self.operand_types)} from a function that gives {list(results)}")


spirv.define("Return", Exit, Terminator)
spirv.define("ReturnValue", Exit, Terminator, value=Operand(AnySpirv), syntax="$value attr-dict : type($value)")
family("Unreachable Kill", "attr-dict", None, (Terminator,))


@spirv.op("GlobalVariable")
class GlobalVariable(Op):
    """Memory outside any function. `initializer` names a specialization constant or another variable."""

    sym_name = Attr(Name)
    type = Attr(TypeAttr)
    initializer = OptionalAttr(Symbol)
    zeroed = Attr(Flag, "zero_initialized", default=False)
    descriptor_set = OptionalAttr(I32)
    binding = OptionalAttr(I32)
    built_in = OptionalAttr(String)
    result_count = 0
    syntax = (
        "$sym_name {{ initializer($initializer) }} {{ bind($descriptor_set, $binding) }} {{ built_in($built_in) }}"
        " attr-dict : $type"
    )

    def verify(self) -> None:
        if not isinstance(self.type, PointerType) or self.type.storage in ("Function", "Generic"):
            raise self.error(f"needs a pointer to a storage class other than Function and Generic, not {self.type}")
        if (self.descriptor_set is None) != (self.binding is None):
            raise self.error("needs both a descriptor set and a binding, or neither")
        if self.built_in is not None:
            GRAMMAR["BuiltIn"][self.built_in]
        if self.initializer is not None:
            start = Module.lookup(self, self.initializer)
            if not isinstance(start, GlobalVariable | Specialized) or start.type is not self.type.to:
                raise self.error(f"needs @{self.initializer} to be a specialization constant of type {self.type.to}")

    @staticmethod
    def named(user: Op, name: str) -> GlobalVariable:
        found = Module.lookup(user, name)
        if not isinstance(found, GlobalVariable):
            raise user.error(f"refers to @{name}, which is not a spirv.GlobalVariable")
        return found


@spirv.op("mlir.addressof", Pure)
class AddressOf(Op):
    """The pointer to a global variable."""

    variable = Attr(Symbol)
    syntax = "$variable attr-dict : type($result)"

    def infer(self) -> Type:
        return GlobalVariable.named(self, self.variable).type


@spirv.op("EntryPoint")
class EntryPoint(Op):
    """Let a pipeline start at `fn`. Variables that `interface` lacks are added when it is serialized."""

    execution_model = Attr(_Model)
    fn = Attr(Symbol)
    interface = Attr(ListOf(Symbol))
    result_count = 0

    def verify(self) -> None:
        signature = Func.named(self, self.fn).function_type
        if self.execution_model != "Kernel" and signature is not FunctionType((), ()):
            raise self.error(f"needs @{self.fn} to take and give nothing, but it has {signature}")
        for name in self.interface:
            GlobalVariable.named(self, name)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        model, (function, *interface) = _Model.parse(parser), parser.separated(parser.symbol)
        draft.fields |= {"execution_model": model, "fn": function, "interface": interface}

    def print(self, printer: Printer) -> str | None:
        if has_foreign_attributes(self):
            return None
        return f' "{self.execution_model}" {", ".join(map(printer.symbol, (self.fn, *self.interface)))}'


class ModeSetting(Op):
    """Say how an entry point runs, with numbers or with the names of specialization constants."""

    fn = Attr(Symbol)
    execution_mode = Attr(_Mode)
    values: Attr[tuple[Any, ...]]
    result_count = 0

    def verify(self) -> None:
        Func.named(self, self.fn)
        parameters = _Mode.enumeration[self.execution_mode].parameters
        if len(parameters) != len(self.values):
            raise self.error(
                f"needs {plural(len(parameters), 'value')} for {self.execution_mode}, not {len(self.values)}"
            )
        for kind, value in zip(parameters, self.values):
            if kind.startswith("Id") != isinstance(value, str):
                raise self.error(f"cannot set {self.execution_mode}")
            if isinstance(value, str):
                Specialized.named(self, value)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.fields |= {"fn": parser.symbol(), "execution_mode": _Mode.parse(parser), "values": []}
        if parser.accept(",") or parser.at("@"):
            draft.fields["values"] = parser.separated(parser.integer if cls is Mode else parser.symbol)

    def print(self, printer: Printer) -> str | None:
        if has_foreign_attributes(self):
            return None
        values = "".join(f", {printer.symbol(v) if isinstance(v, str) else v}" for v in self.values)
        return f' {printer.symbol(self.fn)} "{self.execution_mode}"{values if type(self) is Mode else values[1:]}'


Mode = spirv.define("ExecutionMode", ModeSetting, values=Attr(ListOf(I32)))
ModeId = spirv.define("ExecutionModeId", ModeSetting, values=Attr(ListOf(Symbol)))
