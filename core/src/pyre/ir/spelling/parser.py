"""Reads types and attributes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar

from pyre.diagnostics import Error, Source
from pyre.ir import sizes, types
from pyre.ir.affine import Affine, AffineMap, Compound
from pyre.ir.attributes import UNIT, Attribute, Constant, DenseArray, DialectAttr, Dictionary, OpaqueAttr, SymbolRef
from pyre.ir.spelling import elements
from pyre.ir.spelling.printer import AttributePrinter
from pyre.ir.spelling.scanner import Scanner, token
from pyre.ir.types import (
    MAX_RANK,
    TOO_MANY_ELEMENTS,
    ComplexType,
    FloatType,
    FunctionType,
    IntegerType,
    OpaqueType,
    Shape,
    TensorType,
    TupleType,
    Type,
)
from pyre.registry import registry

T = TypeVar("T")

_LONGEST_EXPANSION = 1 << 24  # characters of other aliases in one alias: each level of them can double it
_PLAIN_TYPE = token(r"tensor<[\w?*]{1,200}>|\w{1,16}+(?!\s*<)")
_INTEGER_TYPE = re.compile(r"([su]?)i([1-9]\d{0,4})")
_DIMENSION = token(r"(?:\d{1,19}|\?)\s*x")
_TIMES = token("x")
_MOST_TERMS = 1024  # of a product in a symbolic size
_VECTOR_LENGTH = token(r"<\s*\d{1,9}\s*x(?=\s*[A-Za-z])")
_UNRANKED = token(r"\*\s*x")
_NUMBER = token(elements.NUMBER)
_DIALECT_NAME = token(r"[#!][\w$.-]++")
_ALIAS_USE = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|[#!][\w$-]++(?![.<])')
_RESOURCE = re.compile(r'("[^"\n]*"|[\w$.-]+)\s*:\s*"0x')
_NAMED_TYPES: dict[str, Type] = {
    "index": types.index,
    "none": OpaqueType("none"),
    **{name: FloatType(name) for name in (*types.FLOAT_DTYPES, "tf32", "f80", "f128")},
}
_CARRIED = ("affine_set", "strided", "loc", "distinct")


class _Alias(NamedTuple):
    value: Attribute
    depth: int
    length: int


class AttributeParser(Scanner):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._aliases: dict[str, _Alias] = {}
        self._expanded = 0
        self._types: dict[str, Type] = {}

    def placed(self, start: int, read: Callable[[], T]) -> T:
        """Call `read`, and place any error of its that has no place in this text at `start`."""
        try:
            return read()
        except Error as error:
            if type(error) is Error and not (error.loc and error.loc.source is self.source):
                raise self.error(error.message, start) from None
            raise

    def type(self) -> Type:
        plain = _PLAIN_TYPE.match(self.text, self.position)
        if plain and (known := self._types.get(plain.group(1))):
            self.position = plain.end()
            return known
        found = self.nested(self._type)
        if plain:
            self._types[plain.group(1)] = found
        return found

    def types(self) -> list[Type]:
        """One or more types, with commas between."""
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        """What follows `->`: one type, or any number in parentheses."""
        return self.delimited("(", self.type, ")") if self.at("(") else [self.type()]

    def function_type(self) -> FunctionType:
        inputs = self.delimited("(", self.type, ")")
        self.expect("->")
        return FunctionType(tuple(inputs), tuple(self.result_types()))

    def _type(self) -> Type:
        start = self.position
        if self.at("("):
            return self.function_type()
        if self.at("!"):
            return self._dialect_type()
        word = self.optional_word() or ""
        if word in _NAMED_TYPES:
            return _NAMED_TYPES[word]
        if integer := _INTEGER_TYPE.fullmatch(word):
            return IntegerType(int(integer.group(2)), integer.group(1))
        if word == "tensor":
            return self._tensor()
        if word == "tuple":
            return TupleType(tuple(self.delimited("<", self.type, ">")))
        if word == "complex":
            self.expect("<")
            part = self.type()
            self.expect(">")
            if not isinstance(part, FloatType | IntegerType):
                raise self.error(f"a complex number cannot have parts of type {part}", start)
            return ComplexType(part)
        if word == "vector" and (length := self.match(_VECTOR_LENGTH)):
            vector = types.VectorType(int(length[1:-1]), self.type())
            self.expect(">")
            return vector
        if word in ("memref", "vector"):
            return OpaqueType(f"{word}<{self._body()}>")
        self.position = start
        raise self.expected("a type")

    def _tensor(self) -> TensorType:
        self.expect("<")
        start, shape = self.position, []
        while (size := self.match(_DIMENSION)) or self.at("{"):
            shape.append(self._symbolic_dimension() if not size else None if size[0] == "?" else int(size[:-1]))
            if len(shape) > MAX_RANK:
                raise self.error(f"a tensor may have at most {MAX_RANK} dimensions", start)
        if math.prod(n for n in shape if n and not sizes.is_symbolic(n)) >= TOO_MANY_ELEMENTS:
            raise self.error("a tensor must have fewer than 2^56 elements", start)
        unranked = not shape and self.match(_UNRANKED)
        start, element = self.position, self.type()
        if isinstance(element, TensorType | FunctionType | TupleType):
            raise self.error(f"a tensor cannot have elements of type {element}", start)
        encoding = self.attribute() if self.accept(",") else None
        self.expect(">")
        text = None if encoding is None else AttributePrinter().attribute(encoding)
        type = TensorType(None if unranked else tuple(shape), element, text)
        self.placed(start, lambda: element.check(type))
        if check := checker(encoding, "encodings"):
            self.placed(start, lambda: check(type))
        return type

    def _symbolic_dimension(self) -> sizes.Size:
        start, size = self.position, self.size()
        if sizes.at_most(size, -1):
            raise self.error(f"a dimension cannot have the size {size}", start)
        self.require(_TIMES, "'x'")
        return size

    def size(self) -> sizes.Size:
        """An integer, or a symbolic size in braces."""
        if not self.accept("{"):
            return self.integer()
        size = self._polynomial()
        self.expect("}")
        return size

    def _polynomial(self) -> sizes.Size:
        """It has no parentheses, so a short text cannot stand for a long sum."""
        total, sign = 0, -1 if self.accept("-") else 1
        while sign:
            start, factors = self.position, [self._size_factor()]
            while self.accept("*"):
                factors.append(self._size_factor())
                if len(factors) > 2 * MAX_RANK or sizes.term_count(*factors) > _MOST_TERMS:
                    raise self.error("this product is too long", start)
            total, sign = total + math.prod(factors, start=sign), self.accept("+") or -self.accept("-")
        return total

    def _size_factor(self) -> sizes.Size:
        start, name = self.position, self.optional_word()
        if name is None:
            return self.integer()
        if not self.at("("):
            return sizes.Symbol(name).size
        operands = self.delimited("(", self._polynomial, ")")
        count = {"floor": 2, "natural": 1, "zero": 1}.get(name, len(operands) or 1)
        if name not in sizes.FUNCTIONS or len(operands) != count:
            raise self.error(f"there is no function {name} of {len(operands)} sizes", start)
        if name == "floor" and sizes.is_symbolic(operands[1]):  # the text lacks the ranges that told its sign
            operands[1] = sizes.largest(operands[1], 0)
        return self.placed(start, lambda: sizes.FUNCTIONS[name](*operands))

    def _dialect_type(self) -> Type:
        start, name = self.position, self.require(_DIALECT_NAME, "a type")
        dialect, dot, mnemonic = name[1:].partition(".")
        if not dot and not self.at("<"):
            alias: Type = self._alias(name, start)
            return alias
        if dialect in registry().names("dialects") and (known := registry().load("dialects", dialect).whole().types):
            if mnemonic not in known:
                raise self.error(f"unknown type '{name}'", start)
            return self.placed(start, lambda: known[mnemonic](self))
        return OpaqueType(f"{name}<{self._body()}>" if self.at("<") else name)

    def define_alias(self, name: str) -> Attribute:
        """Read what the alias `#name` or `!name` stands for."""
        start, self._deepest, self._expanded = self.position, 0, 0
        value = self.attribute() if name[0] == "#" else self.type()
        if self._expanded > _LONGEST_EXPANSION:
            raise self.error(f"the aliases in {name} stand for more than {_LONGEST_EXPANSION:,} characters", start)
        self._aliases[name] = _Alias(value, self._deepest, self._expanded + self.position - start)
        return value

    def _alias(self, name: str, start: int) -> Attribute:
        if name not in self._aliases:
            raise self.error(f"the alias {name} is not defined", start)
        alias = self._aliases[name]
        self._reach(self._depth + alias.depth, start)
        self._expanded += alias.length
        return alias.value

    def _body(self) -> str:
        """The text in brackets, with its aliases written out so that it can be printed without them."""

        def write_out(use: re.Match[str]) -> str:
            return AttributePrinter().attribute(self._alias(use[0], start)) if use[0] in self._aliases else use[0]

        start, text = self.position, self.balanced()
        return _ALIAS_USE.sub(write_out, text) if self._aliases else text

    def attribute(self) -> Attribute:
        start, first = self.position, self.text[self.position : self.position + 1]
        if first == '"':
            return self.string()
        if first == "[":
            return tuple(self.delimited("[", self.attribute, "]"))
        if first == "{":
            return self.dictionary()
        if first == "@":
            name, nested = self.symbol(), []
            while self.accept("::"):
                nested.append(self.symbol())
            return SymbolRef(name, tuple(nested))
        if first == "#":
            name = self.require(_DIALECT_NAME, "an attribute")
            if self.at("<"):
                return DialectAttr(name[1:], self._body().strip())
            return DialectAttr(name[1:]) if "." in name else self._alias(name, start)
        if first.isdigit() or first in ("-", "+"):
            return self._number()
        return self._keyword_attribute()

    def _keyword_attribute(self) -> Attribute:
        start, word = self.position, self.optional_word()
        if word in ("true", "false"):
            return word == "true"
        if word == "unit":
            return UNIT
        if word in ("dense", "dense_resource"):
            return self.placed(start, self._dense if word == "dense" else self._resource)
        if word == "sparse":
            return self.placed(start, self._sparse)
        if word == "array":
            return self.placed(start, self._array)
        if word == "size" and self.accept("<"):
            size = self._polynomial()
            self.expect(">")
            return size if sizes.is_symbolic(size) else self.placed(start, lambda: _i64(size))
        if word == "affine_map":
            return self.placed(start, self._affine_map)
        if word in _CARRIED:
            while self.at("<") or self.at("(") or self.at("["):
                self.balanced()
            return OpaqueAttr(self.text[start : self.position].strip())
        self.position = start
        try:
            return self.type()
        except Error:
            if self.position != start:
                raise
            raise self.expected("an attribute") from None

    def dictionary(self) -> Dictionary:
        entries = Dictionary()

        def entry() -> None:
            start = self.position
            key = self.string() if self.at('"') else self.word()
            if key in entries:
                raise self.error(f"the attribute '{key}' is given twice", start)
            entries[key] = self.attribute() if self.accept("=") else UNIT

        self.delimited("{", entry, "}")
        return entries

    def number(self, type: Type) -> Constant:
        """A number without a type of its own, as a `type`."""
        start, text = self.position, self.require(_NUMBER, "a number")
        return self.placed(start, lambda: elements.read_list(text, type))

    def _number(self) -> Constant:
        start, text = self.position, self.require(_NUMBER, "a number")
        if self.accept(":"):
            type = self.type()
        else:
            type = types.f64 if "x" not in text and not text.lstrip("+-").isdigit() else types.i64
        if not isinstance(type, IntegerType | FloatType | types.IndexType):
            raise self.error(f"a number cannot have the type {type}", start)
        return self.placed(start, lambda: Constant(elements.read_numbers([text], type).reshape(()), type))

    def _array(self) -> DenseArray:
        self.expect("<")
        element = self.type()
        if not isinstance(element, IntegerType | FloatType):
            raise Error(f"an array cannot have elements of type {element}")
        texts = self.separated(lambda: self.require(_NUMBER, "a number")) if self.accept(":") else []
        self.expect(">")
        return DenseArray(element, tuple(elements.read_numbers(texts, element).tolist()))

    def _constant_type(self) -> Type:
        self.expect(">", ":")
        type = self._tensor() if self.accept("vector") else self.type()  # attributes such as strides use either
        if not isinstance(type, TensorType) or not type.static:
            raise Error(f"a dense constant needs a tensor type of static shape, not {type}")
        return type

    def _dense(self) -> Constant:
        self.expect("<")
        start, hexadecimal = self.position, self.text.startswith('"0x', self.position)
        end = self.text.find('"', start + 3) if hexadecimal else self.text.find(">", start)
        if end < 0:
            raise Error("this constant is never closed")
        self.seek(end + hexadecimal)
        type = self._constant_type()
        if hexadecimal:
            return elements.from_bytes(elements.read_hex(self.text, start + 3, end), type)
        return elements.read_list(re.sub(r"//.*", "", self.text[start:end]), type)

    def _sparse(self) -> Constant:
        self.expect("<")
        parts = (
            []
            if self.at(">")
            else self.separated(lambda: self.balanced() if self.at("[") else self.require(_NUMBER, "a number"))
        )
        return elements.read_sparse(parts, self._constant_type())

    def _resource(self) -> Constant:
        self.expect("<")
        name = self.string() if self.at('"') else self.word()
        type = self._constant_type()
        if name in self.source.blobs:
            return elements.from_bytes(self.source.blobs[name], type)
        if name not in self._resources:
            raise Error(f"the data of dense_resource<{name}> is not in this file; export it with its weights")
        start, end = self._resources[name]
        return elements.from_bytes(elements.read_hex(self.text, min(start + 8, end), end), type)  # past its alignment

    @cached_property
    def _resources(self) -> dict[str, tuple[int, int]]:
        """Where each blob's digits are. They stand at the end of the file, after their uses."""
        found, at = {}, self.text.rfind("{-#")
        while at >= 0 and (blob := _RESOURCE.search(self.text, at)) and (at := self.text.find('"', blob.end()) + 1):
            found[blob.group(1).strip('"')] = blob.end(), at - 1
        return found

    def _affine_map(self) -> AffineMap:
        self.expect("<")
        dims = self.delimited("(", self.word, ")")
        symbols = self.delimited("[", self.word, "]") if self.at("[") else []
        names = {name: Affine.dim(i) for i, name in enumerate(dims)} | {
            n: Affine.symbol(i) for i, n in enumerate(symbols)
        }
        self.expect("->")
        results = self.delimited("(", lambda: self.affine(names), ")")
        self.expect(">")
        return AffineMap(len(dims), tuple(results), len(symbols))

    def affine(self, names: dict[str, Affine]) -> Affine:
        """An affine expression over these variables."""
        total = self._affine_product(names)
        while sign := self.accept("+") or -(not self.at("->") and self.accept("-")):
            total += self._affine_product(names) * sign
        return self._bounded(total)

    def _affine_product(self, names: dict[str, Affine]) -> Affine:
        value = self._affine_factor(names)
        while kind := next((k for k in ("*", "floordiv", "ceildiv", "mod") if self.accept(k)), None):
            other = self.nested(lambda: self._affine_factor(names))
            value = self._bounded(value * other if kind == "*" else value.divide(kind, other))
        return value

    def _bounded(self, expression: Affine) -> Affine:
        self._reach(_depth(expression), self.position)
        if any(abs(sizes.typical(number)) >= 1 << 63 for number in (expression.constant, *expression.terms.values())):
            raise self.error("a number of this affine expression does not fit in 64 bits")
        return expression

    def _affine_factor(self, names: dict[str, Affine]) -> Affine:
        start = self.position
        if self.accept("-"):
            return -self.nested(lambda: self._affine_factor(names))
        if self.accept("("):
            value = self.nested(lambda: self.affine(names))
            self.expect(")")
            return value
        name = self.optional_word()
        if name is None:
            return Affine(self.size())
        if name not in names:
            raise self.error(f"'{name}' is not a dimension or a symbol here", start)
        return names[name]


@cache
def upper_bounds(type: Type) -> Shape:
    """What a tensor's encoding allows each dimension at most. Where it tells no bound, this is empty or has None."""
    text = type.encoding if isinstance(type, TensorType) and type.ranked else None
    read = text and checker(AttributeParser(Source(text, "<encoding>")).attribute(), "encodings")
    return read(type) if read else ()


def is_within_bounds(shape: Sequence[int], type: Type) -> bool:
    return not any(most is not None and sizes.at_most(most + 1, n) for n, most in zip(shape, upper_bounds(type)))


def checker(attribute: Attribute, table: str) -> Callable[[Any], Any] | None:
    """The entry for a dialect's attribute in that dialect's `attributes` or `encodings`, if there is one."""
    if not isinstance(attribute, DialectAttr):
        return None
    dialect, _, mnemonic = attribute.name.partition(".")
    installed = dialect in registry().names("dialects")
    return getattr(registry().load("dialects", dialect).whole(), table).get(mnemonic) if installed else None


def _i64(number: int) -> Constant:
    if not -(1 << 63) <= number < 1 << 63:
        raise Error(f"{number} does not fit in i64")
    return Constant(number, types.i64)


def _depth(expression: Affine) -> int:
    compounds = [atom for atom in expression.terms if isinstance(atom, Compound)]
    return max((1 + _depth(side) for atom in compounds for side in (atom.lhs, atom.rhs)), default=0)
