"""Kinds of attribute: how a declared attribute maps between its text and a plain Python value."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from pyre.diagnostics import Error, Source, suggest
from pyre.ir.affine import AffineMap
from pyre.ir.attributes import UNIT, Attribute, Constant, DenseArray, DialectAttr, Dictionary, SymbolRef
from pyre.ir.sizes import Size, Symbolic
from pyre.ir.spelling.parser import AttributeParser
from pyre.ir.spelling.printer import AttributePrinter
from pyre.ir.types import Type, f32, f64, i1, i32, i64

T = TypeVar("T")


class Kind(Generic[T]):
    """`decode` and `encode` are for attribute dictionaries; `parse` and `print` for `$name` in a syntax."""

    description = "an attribute"

    def decode(self, attribute: Attribute) -> T:
        """The Python value of `attribute`, or `raise self.mismatch()`."""
        value: T = attribute
        return value

    def encode(self, value: T) -> Attribute:
        return value

    def coerce(self, value: Any) -> T:
        """The hashable, canonical form of what a builder was given."""
        canonical: T = value
        return canonical

    def parse(self, parser: AttributeParser) -> T:
        return self.decode(parser.attribute())

    def print(self, printer: AttributePrinter, value: T) -> str:
        return printer.attribute(self.encode(value))

    def mismatch(self) -> Error:
        return Error(f"expected {self.description}")

    def reader(self, attribute: Attribute, name: str) -> AttributeParser:
        """A parser over the body of the dialect attribute `#name<...>`."""
        if not isinstance(attribute, DialectAttr) or attribute.name != name or attribute.body is None:
            raise self.mismatch()
        return AttributeParser(Source(attribute.body))


class Instance(Kind[T]):
    """An attribute that is already the Python value."""

    def __init__(self, of: type[T], description: str) -> None:
        self.of, self.description = of, description

    def decode(self, attribute: Attribute) -> T:
        if not isinstance(attribute, self.of):
            raise self.mismatch()
        return attribute


class Integer(Kind[int]):
    description = "an integer"

    def __init__(self, type: Type) -> None:
        self.type = type

    def decode(self, attribute: Attribute) -> int:
        if (
            not isinstance(attribute, Constant)
            or not attribute.type.is_integer
            or attribute.type.element is not attribute.type
        ):
            raise self.mismatch()
        return self._checked(int(attribute.item()))

    def _checked(self, value: int) -> int:
        lowest = 0 if self.type.is_unsigned else -(1 << self.type.bits - 1)
        if not lowest <= value < lowest + (1 << self.type.bits):
            raise Error(f"{value} does not fit in {self.type}")
        return value

    def encode(self, value: int) -> Attribute:
        return Constant(value, self.type)

    def coerce(self, value: Any) -> int:
        return self._checked(int(value))

    def parse(self, parser: AttributeParser) -> int:
        return self._checked(parser.integer())

    def print(self, printer: AttributePrinter, value: int) -> str:
        return str(value)


class _Size(Integer):
    """An i64, or a symbolic size."""

    def decode(self, attribute: Attribute) -> Size:
        return attribute if isinstance(attribute, Symbolic) else super().decode(attribute)

    def encode(self, value: Size) -> Attribute:
        return value if isinstance(value, Symbolic) else super().encode(value)

    def coerce(self, value: Any) -> Size:
        return value if isinstance(value, Symbolic) else super().coerce(value)

    def parse(self, parser: AttributeParser) -> Size:
        return self.coerce(parser.size())


class Float(Kind[float]):
    description = "a float"

    def __init__(self, type: Type) -> None:
        self.type = type

    def decode(self, attribute: Attribute) -> float:
        if not isinstance(attribute, Constant) or not attribute.type.is_float or attribute.type.rank:
            raise self.mismatch()
        return float(attribute.item())

    def encode(self, value: float) -> Attribute:
        return Constant(value, self.type)

    def coerce(self, value: Any) -> float:
        return float(value)

    def parse(self, parser: AttributeParser) -> float:
        return self.decode(parser.number(self.type))

    def print(self, printer: AttributePrinter, value: float) -> str:
        return printer.attribute(self.encode(value)).removesuffix(f" : {self.type}")


class ListOf(Kind[tuple[T, ...]]):
    """`[a, b]`"""

    def __init__(self, item: Kind[T]) -> None:
        self.item, self.description = item, f"a list, each item {item.description}"

    def decode(self, attribute: Attribute) -> tuple[T, ...]:
        if not isinstance(attribute, tuple):
            raise self.mismatch()
        return tuple(map(self.item.decode, attribute))

    def encode(self, value: tuple[T, ...]) -> Attribute:
        return tuple(map(self.item.encode, value))

    def coerce(self, value: Iterable[Any]) -> tuple[T, ...]:
        return tuple(map(self.item.coerce, value))

    def parse(self, parser: AttributeParser) -> tuple[T, ...]:
        return tuple(parser.delimited("[", lambda: self.item.parse(parser), "]"))

    def print(self, printer: AttributePrinter, value: tuple[T, ...]) -> str:
        return f"[{', '.join(self.item.print(printer, item) for item in value)}]"


class ArrayOf(ListOf[T]):
    """`array<i64: 1, 2>`, or `[1, 2]` in a syntax. Lists and `dense<...>`, its older spellings, are read too."""

    def __init__(self, item: Kind[T], element: Type) -> None:
        super().__init__(item)
        self.element, self.description = element, f"an array of {element}"

    def decode(self, attribute: Attribute) -> tuple[T, ...]:
        if isinstance(attribute, DenseArray) and attribute.element.is_float == self.element.is_float:
            return self.coerce(attribute.values)
        dense = isinstance(attribute, Constant) and attribute.type.element is self.element and attribute.type.rank == 1
        if dense and attribute.type.count < 1 << 16:  # a splat may claim any size
            return self.coerce(attribute.array.tolist())
        return super().decode(attribute)

    def encode(self, value: tuple[T, ...]) -> Attribute:
        symbolic = any(isinstance(item, Symbolic) for item in value)
        return super().encode(value) if symbolic else DenseArray(self.element, value)

    def parse(self, parser: AttributeParser) -> tuple[T, ...]:
        return super().parse(parser) if parser.at("[") else self.decode(parser.attribute())


class _Bool(Instance[bool]):
    def decode(self, attribute: Attribute) -> bool:
        if isinstance(attribute, Constant) and attribute.type is i1:
            return bool(attribute.item())
        return super().decode(attribute)

    def coerce(self, value: Any) -> bool:
        return bool(value)


class _Flag(Kind[bool]):
    """A unit attribute. Declare it with `default=False`."""

    def decode(self, attribute: Attribute) -> bool:
        return attribute is not False

    def encode(self, value: bool) -> Attribute:
        return UNIT


class _Symbol(Kind[str]):
    description = "a symbol, such as @name"

    def decode(self, attribute: Attribute) -> str:
        if not isinstance(attribute, SymbolRef) or attribute.nested:
            raise self.mismatch()
        return attribute.name

    def encode(self, value: str) -> Attribute:
        return SymbolRef(value)


class Choice(Kind[str]):
    """One of some words: bare in a syntax, and `#name<word>` or `#dialect<mnemonic word>` in a dictionary.

    `spelling` is "arith.rounding" for the first, "stablehlo precision" for the second, and None for the
    word's position as an i64. A string that holds the word is read too.
    """

    def __init__(self, spelling: str | None, words: str) -> None:
        self.words, self.description = words.split(), f"one of {', '.join(words.split())}"
        self.name, _, self.mnemonic = (spelling or "").partition(" ")

    def decode(self, attribute: Attribute) -> str:
        if isinstance(attribute, DialectAttr) and attribute.body:
            *mnemonic, word = attribute.body.split() or [""]
            if attribute.name == self.name and mnemonic == self.mnemonic.split():
                return self.coerce(word)
        elif not self.name and isinstance(attribute, Constant) and 0 <= I64.decode(attribute) < len(self.words):
            return self.words[I64.decode(attribute)]
        return self.coerce(attribute)

    def encode(self, value: str) -> Attribute:
        if not self.name:
            return Constant(self.words.index(value), i64)
        return DialectAttr(self.name, f"{self.mnemonic} {value}".strip())

    def coerce(self, value: Any) -> str:
        if not isinstance(value, str) or value not in self.words:
            raise self.mismatch()
        return value

    def parse(self, parser: AttributeParser) -> str:
        return self.decode(parser.attribute()) if parser.at("#") or parser.at('"') else self.coerce(parser.word())

    def print(self, printer: AttributePrinter, value: str) -> str:
        return value


class Record(Kind[T]):
    """`#name<key = value, ...>` as a frozen dataclass. A field with its default value is left out of the text."""

    def __init__(self, name: str, of: type[T], **kinds: Kind[Any]) -> None:
        self.name, self.of, self.kinds, self.description = name, of, kinds, f"#{name}<...>"
        self.defaults = {field.name: field.default for field in dataclasses.fields(of)}  # type: ignore[arg-type]

    def decode(self, attribute: Attribute) -> T:
        parser, values = self.reader(attribute, self.name), {}
        while not parser.at_end:
            key = parser.word()
            if key not in self.kinds or key in values:
                raise Error(f"{self.description} has an unknown or repeated field '{key}'{suggest(key, self.kinds)}")
            parser.expect("=")
            values[key] = self.kinds[key].parse(parser)
            if not parser.at_end:
                parser.expect(",")
        for key, default in self.defaults.items():
            if default is dataclasses.MISSING and key not in values:
                raise Error(f"{self.description} lacks the field '{key}'")
        return self.of(**values)

    def encode(self, value: T) -> Attribute:
        printer = AttributePrinter()
        shown = [key for key in self.kinds if getattr(value, key) != self.defaults[key]]
        return DialectAttr(
            self.name, ", ".join(f"{k} = {self.kinds[k].print(printer, getattr(value, k))}" for k in shown)
        )


AnyAttr: Kind[Attribute] = Kind()
Bool = _Bool(bool, "true or false")
Flag = _Flag()
String = Instance(str, "a string")
Symbol = _Symbol()
TypeAttr = Instance(Type, "a type")
MapAttr = Instance(AffineMap, "an affine map")
DictionaryAttr = Instance(Dictionary, "a dictionary")
ConstantAttr = Instance(Constant, "a number or a dense tensor")
I32, I64 = Integer(i32), Integer(i64)
F32, F64 = Float(f32), Float(f64)
I32Array, I64Array, BoolArray = ArrayOf(I32, i32), ArrayOf(I64, i64), ArrayOf(Bool, i1)
SizeAttr = _Size(i64)
SizeArray = ArrayOf(SizeAttr, i64)
