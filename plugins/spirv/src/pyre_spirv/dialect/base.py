"""What the dialect's ops are defined with."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar

from pyre.ir import (
    Attribute,
    Constraint,
    Dialect,
    DialectAttr,
    FunctionType,
    Instance,
    Kind,
    ListOf,
    Op,
    Operand,
    Pure,
    Symbol,
    Trait,
    Type,
    Value,
)
from pyre.text import AttributeParser, AttributePrinter, Printer
from pyre_spirv.dialect.type_syntax import PARSERS
from pyre_spirv.dialect.types import AnySpirv, signless
from pyre_spirv.grammar import EXTENDED, GRAMMAR, OPCODES, Entry

spirv = Dialect("spirv")
spirv.types.update(PARSERS)

Compute = Callable[..., Any]


@cache
def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def has_foreign_attributes(op: Op) -> bool:
    """Whether it has attributes besides its own. Where MLIR's custom form has no dictionary, it would lose them."""
    return any(key not in op.schema.attrs and key != "operandSegmentSizes" for key in op.attrs)


class Enum(Kind[str]):
    """An enumerant by its name, or several joined by `|`. Both `<Name>` and `"Name"` are read, whatever `form` is.

    With `by_id`, a binary has it as the id of a constant.
    """

    def __init__(self, name: str, form: str = "<{}>", *, by_id: bool = False, mnemonic: str = "") -> None:
        self.enumeration, self.form, self.by_id = GRAMMAR[name], form, by_id
        self.name = f"spirv.{mnemonic or snake_case(name)}"
        self.description = f"#{self.name}<...>"

    def decode(self, attribute: Attribute) -> str:
        if isinstance(attribute, DialectAttr) and attribute.name == self.name:
            attribute = attribute.body
        if not isinstance(attribute, str):
            raise self.mismatch()
        return self.coerce(attribute)

    def encode(self, value: str) -> Attribute:
        return DialectAttr(self.name, value)

    def coerce(self, value: str) -> str:
        return self.enumeration.text(self.enumeration.number(value))

    def parse(self, parser: AttributeParser) -> str:
        if parser.at('"') or parser.at("#"):
            return self.decode(parser.attribute())
        return self.coerce(parser.balanced() if parser.at("<") else "|".join(_words(parser)))

    def print(self, printer: AttributePrinter, value: str) -> str:
        return self.form.format(value)


def _words(parser: AttributeParser) -> list[str]:
    words = [parser.word()]
    while parser.accept("|"):
        words.append(parser.word())
    return words


class _Name(Instance[str]):
    """The name that an op defines: a string in a dictionary, and `@name` in a syntax."""

    def parse(self, parser: AttributeParser) -> str:
        return parser.symbol()

    def print(self, printer: AttributePrinter, value: str) -> str:
        return printer.symbol(value)


class _Names(ListOf[str]):
    """`(@a, @b)`"""

    def parse(self, parser: AttributeParser) -> tuple[str, ...]:
        return tuple(parser.delimited("(", parser.symbol, ")"))

    def print(self, printer: AttributePrinter, value: tuple[str, ...]) -> str:
        return f"({', '.join(map(printer.symbol, value))})"


Name, Names = _Name(str, "a string"), _Names(Symbol)
Scope = Enum("Scope", by_id=True)
Semantics = Enum("MemorySemantics", by_id=True)
StorageClass = Enum("StorageClass", '"{}"')


class Like(Operand):
    """An operand or a result whose type follows from that of the op's first operand."""

    def __init__(self, derive: Callable[[Any], Type] = lambda type: type) -> None:
        super().__init__(AnySpirv)
        self.derive = derive


class Instruction(Op):
    """An op that is one instruction, whose operands are its fields in the order of their declaration."""

    gives: ClassVar[Constraint] = AnySpirv
    derive: ClassVar[Any] = None  # the result's type, from the first operand's
    any_sign: ClassVar[bool] = False  # whether its integers may differ in sign, which MLIR's syntax cannot say
    # The result for constant operands, or None if it is undefined. Integers are unsigned unless the op says signed.
    compute: ClassVar[Compute | None] = None

    @classmethod
    def opcode(cls) -> Entry:
        """Its entry in the grammar: in that of its set, for a `GL` or a `CL` op."""
        vendor, _, name = cls.name.removeprefix("spirv.").rpartition(".")
        return GRAMMAR[vendor][name] if vendor in EXTENDED else OPCODES[name + vendor]

    def infer(self, *operands: Type) -> Type | None:
        """Only for a result that is not declared, since a declared one may differ in sign."""
        derive = type(self).derive
        return derive(operands[0]) if derive and not self.results else None

    def mismatches(self) -> list[tuple[str, Value, Type]]:
        """The operands and results that lack the type that follows for them, with that type."""
        pairs = [(f"'{f.name}'", f.values(self)[0], f.derive) for f in self.schema.operands if isinstance(f, Like)]
        pairs += [("its result", self.result, derive)] if (derive := type(self).derive) else []
        wanted = [(what, value, derive(self.operands[0].type)) for what, value, derive in pairs]
        return [mismatch for mismatch in wanted if mismatch[1].type is not mismatch[2]]

    def verify(self) -> None:
        for what, value, type in self.mismatches():
            if not (self.any_sign and signless(type) is signless(value.type)):
                raise self.error(f"needs {what} to be {type}, not {value.type}", value)
        if self.results and not self.gives.accepts(self.result.type):
            raise self.error(f"needs its result to be {self.gives.description}, not {self.result.type}")
        if problem := self.problem(*self.operand_types, *self.result_types):
            raise self.error(f"{problem}, but has {FunctionType(tuple(self.operand_types), tuple(self.result_types))}")

    @staticmethod
    def problem(*types: Any) -> str | None:
        """What else it needs of the types of its operands and its result, if they fall short."""
        return None

    def print(self, printer: Printer) -> str | None:
        return None if self.any_sign and self.mismatches() else super().print(printer)


def family(
    names: str | Mapping[str, Compute | None],
    syntax: str,
    result: Like | Constraint | None,
    traits: tuple[Trait, ...] = (Pure,),
    *,
    needs: tuple[str, Callable[..., object]] | None = None,
    **members: Any,
) -> None:
    """Define ops that differ only in what they compute. `needs` is one more rule, in words and as a test of types."""
    members |= {"syntax": syntax, "result_count": int(result is not None)}
    members |= {"derive": staticmethod(result.derive)} if isinstance(result, Like) else {"gives": result or AnySpirv}
    if needs:
        members["problem"] = staticmethod(lambda *types: None if needs[1](*types) else f"needs {needs[0]}")
    for name, compute in (dict.fromkeys(names.split()) if isinstance(names, str) else names).items():
        spirv.define(name, Instruction, *traits, compute=compute and staticmethod(compute), **members)
