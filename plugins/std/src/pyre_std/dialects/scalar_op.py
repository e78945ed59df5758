"""What the ops of arith, math and complex share. Each works on scalars, or on tensors element by element."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any, ClassVar

from pyre import Error
from pyre.diagnostics import suggest
from pyre.interpreter import Frame
from pyre.ir import (
    Array,
    Attr,
    Attribute,
    Builder,
    ComplexType,
    Constant,
    Constraint,
    Dialect,
    DialectAttr,
    Elementwise,
    IntegerType,
    Kind,
    Op,
    Operand,
    Pure,
    TensorType,
    Trait,
    Type,
    Value,
    compatible_shapes,
    index,
    refined,
)
from pyre.text import AttributeParser, AttributePrinter, Printer

CAST = "builtin.unrealized_conversion_cast"  # between an integer with a sign and a signless one
FIXED_WIDTH = Constraint("a signless integer", lambda t: isinstance(t.element, IntegerType) and not t.element.sign)
INTEGER = Constraint("a signless integer or an index", lambda t: t.element is index or FIXED_WIDTH.accepts(t))
FLOAT = Constraint("a float", lambda t: t.is_float)
COMPLEX = Constraint("a complex number", lambda t: isinstance(t.element, ComplexType) and t.element.part.is_float)


class Flags(Kind[tuple[str, ...]]):
    """Some of a few words: `<a, b>` in a syntax, and `#name<a, b>` in a dictionary."""

    def __init__(self, name: str, words: str) -> None:
        self.name, self.words, self.description = name, ["none", *words.split()], f"#{name}<...>"

    def decode(self, attribute: Attribute) -> tuple[str, ...]:
        parser = self.reader(attribute, self.name)
        words = parser.separated(parser.word)
        if not parser.at_end:
            raise self.mismatch()
        return self.coerce(words)

    def encode(self, value: tuple[str, ...]) -> Attribute:
        return DialectAttr(self.name, ", ".join(value))

    def coerce(self, value: Any) -> tuple[str, ...]:
        for word in value:
            if word not in self.words:
                raise Error(f"{self.description} has no flag '{word}'{suggest(word, self.words)}")
        return tuple(word for word in self.words[1:] if word in value)

    def parse(self, parser: AttributeParser) -> tuple[str, ...]:
        return self.coerce(parser.delimited("<", parser.word, ">"))

    def print(self, printer: AttributePrinter, value: tuple[str, ...]) -> str:
        return f"<{', '.join(value)}>"


class FastMath:
    """Flags that would allow inexact rewrites. Pyre keeps them, and computes as if they were absent."""

    fastmath = Attr(Flags("arith.fastmath", "reassoc nnan ninf nsz arcp contract afn fast"), default=())
    flag_syntax = "{{ fastmath$fastmath }}"


class ScalarOp(Op):
    """An op whose operands have one type. `function` is its numpy semantics."""

    traits = frozenset({Pure, Elementwise})
    function: ClassVar[Callable[..., Any]]

    def verify(self) -> None:
        first, *others = self.operands
        for value in others:
            if value.type.element is not first.type.element:
                raise self.error(f"needs operands of one type, but has {first.type} and {value.type}", value)

    if not TYPE_CHECKING:  # each definition names its own operands

        def infer(self, *operands: Type) -> Type:
            return self.shaped(*operands)

        def evaluate(self, *operands: Array) -> Array:
            return type(self).function(*operands)

    def execute(self, frame: Frame, *operands: Array) -> Any:
        if not all(value.type.static for value in self.operands):  # numpy would broadcast them
            pairs = zip(self.operand_types, operands)
            self.shaped(*(type.with_shape(x.shape) for type, x in pairs if isinstance(type, TensorType)))
        return self.evaluate(*operands)

    def shaped(self, first: Type, *others: Type) -> Type:
        """`first`, with all that the operands know of their one shape."""
        for other in others:
            if other is not first and not _same_shape(first, other):
                raise self.error(f"needs operands of one shape, but has {first} and {other}")
        return reduce(refined, (other for other in others if other.with_element(first.element) is not first), first)

    def print(self, printer: Printer) -> str | None:
        shapes = {value.type.with_element(index) for value in (*self.operands, *self.results)}
        return printer.formatted(self) if len(shapes) == 1 else None  # the custom forms name one shape


def _same_shape(a: Type, b: Type) -> bool:
    return isinstance(a, TensorType) == isinstance(b, TensorType) and compatible_shapes(a, b)


def define(
    dialect: Dialect,
    mnemonic: str,
    base: type[ScalarOp],
    operands: str,
    elements: Constraint,
    function: Callable[..., Any],
    *traits: Trait,
    **members: Any,
) -> None:
    """Define an op from a row of a table. `operands` names them; its syntax is `%a, %b flags : type`."""
    names = [f"${name}" for name in operands.split()]
    syntax = f"{', '.join(names)} {getattr(base, 'flag_syntax', '')} attr-dict : type({', '.join(names)})"
    fields = {name: Operand(elements) for name in operands.split()}
    dialect.define(mnemonic, base, *traits, **{"function": function, "syntax": syntax, **fields, **members})


def materialize(build: Builder, constant: Constant) -> Value:
    """A value that holds `constant`. arith.constant makes neither a complex scalar nor an integer with a sign."""
    type = constant.type
    if isinstance(type, ComplexType):
        parts = (Constant(constant.array.real, type.part), Constant(constant.array.imag, type.part))
        return build("complex.constant", value=parts, type=type)
    if isinstance(type, IntegerType) and type.sign:
        signless = IntegerType(type.width)
        bits = build("arith.constant", value=Constant(constant.array.astype(signless.dtype), signless))
        return build(CAST, bits, type=type)
    return build("arith.constant", value=constant)
