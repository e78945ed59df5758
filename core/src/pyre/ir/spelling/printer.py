"""Prints attributes."""

from __future__ import annotations

import re
from collections.abc import Mapping

from pyre.ir.affine import AffineMap
from pyre.ir.attributes import UNIT, Attribute, Constant, DenseArray, DialectAttr, OpaqueAttr, SymbolRef
from pyre.ir.sizes import Symbolic
from pyre.ir.spelling.elements import constant_text, number_text
from pyre.ir.types import Type, i1

_BARE = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII).fullmatch


class AttributePrinter:
    """A constant of more than `elide_above` elements is printed without its data."""

    def __init__(self, elide_above: int | None = None) -> None:
        self.elide_above = elide_above

    def string(self, text: str) -> str:
        data = text.encode(errors="surrogateescape")
        return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data) + '"'

    def symbol(self, name: str) -> str:
        return f"@{self._name(name)}"

    def _name(self, name: str) -> str:
        return name if _BARE(name) else self.string(name)

    def dictionary(self, entries: Mapping[str, Attribute]) -> str:
        items = (self._name(k) + ("" if v == UNIT else f" = {self.attribute(v)}") for k, v in sorted(entries.items()))
        return f"{{{', '.join(items)}}}"

    def attribute(self, attribute: Attribute) -> str:
        match attribute:
            case Constant(type=type):
                if (
                    self.elide_above is not None
                    and type.rank
                    and type.count > self.elide_above
                    and attribute.splat is None
                ):
                    return f"dense_resource<__elided__> : {type}"
                return constant_text(attribute) if type is i1 else f"{constant_text(attribute)} : {type}"
            case bool():
                return "true" if attribute else "false"
            case str():
                return self.string(attribute)
            case tuple():
                return f"[{', '.join(self.attribute(item).removesuffix(' : i64') for item in attribute)}]"
            case dict():
                return self.dictionary(attribute)
            case SymbolRef(name, nested):
                return "::".join(map(self.symbol, (name, *nested)))
            case DenseArray(element, values):
                numbers = ", ".join(number_text(element.dtype.type(value), element) for value in values)
                return f"array<{element}: {numbers}>" if values else f"array<{element}>"
            case DialectAttr(name, body):
                return f"#{name}" if body is None else f"#{name}<{body}>"
            case OpaqueAttr(text):
                return text
            case Symbolic():
                return f"size<{attribute.text}>"
            case Type() | AffineMap():
                return str(attribute)
        if attribute == UNIT:
            return "unit"
        raise TypeError(f"{attribute!r} is not an attribute")
