"""The decorations of a value are attributes of its op, in snake case: `NoContraction` is `{no_contraction}`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyre import Error
from pyre.ir import I32, UNIT, Attribute, Dictionary, Op, Record, String
from pyre_spirv.binary.instructions import Words, signed, string_words
from pyre_spirv.dialect.base import Enum, snake_case
from pyre_spirv.grammar import DECORATIONS, GRAMMAR, Entry

_BY_KEY = {snake_case(entry.name): entry for entry in DECORATIONS.by_number.values()}
_ENUMS = {"FPRoundingMode": Enum("FPRoundingMode"), "FPFastMathMode": Enum("FPFastMathMode", mnemonic="fastmath_mode")}
_ARGUMENT_KEY, _Decoration = "spirv.decoration", Enum("Decoration")
# An argument has room for one of these in the text, and keeps the first.
_OF_ARGUMENTS = ("Aliased", "Restrict", "AliasedPointer", "RestrictPointer", "RelaxedPrecision")


@dataclass(frozen=True)
class Linkage:
    """The name under which a function or a variable is imported or exported."""

    linkage_name: str
    linkage_type: str


_Linkage = Record("spirv.linkage_attributes", Linkage, linkage_name=String, linkage_type=Enum("LinkageType"))


def is_imported(op: Op) -> bool:
    return "linkage_attributes" in op.attrs and _Linkage.decode(op.attrs["linkage_attributes"]).linkage_type == "Import"


def of_argument(attrs: Dictionary) -> list[str]:
    if _ARGUMENT_KEY not in attrs:
        return []
    if (name := _Decoration.decode(attrs[_ARGUMENT_KEY])) not in _OF_ARGUMENTS:
        raise Error(f"an argument cannot have the decoration {name}, but only {', '.join(_OF_ARGUMENTS)}")
    return [name]


def as_argument_attributes(decorations: Mapping[str, Sequence[int]]) -> Dictionary:
    name = next((name for name in _OF_ARGUMENTS if name in decorations), None)
    return Dictionary({_ARGUMENT_KEY: _Decoration.encode(name)} if name else {})


def of_op(op: Op) -> Iterator[tuple[list[Entry], list[int]]]:
    """For each decoration, what it uses of the grammar and its words."""
    for key, value in op.attrs.items():
        entry, field = _BY_KEY.get(key), op.schema.attrs.get(key)
        if entry is None or (key == "alignment" and field):  # that one belongs to a memory access
            continue
        attribute = field.kind.encode(value) if field else value
        match entry.parameters:
            case ():
                yield [entry], [entry.number]
            case ("LiteralInteger",):
                yield [entry], [entry.number, I32.decode(attribute)]
            case ("LiteralString", "LinkageType"):
                link = _Linkage.decode(attribute)
                how = GRAMMAR["LinkageType"][link.linkage_type]
                yield [entry, how], [entry.number, *string_words(link.linkage_name), how.number]
            case (kind,) if kind in GRAMMAR:
                text = _ENUMS.get(kind, String).decode(attribute)
                yield [entry, *GRAMMAR[kind].entries(text)], [entry.number, GRAMMAR[kind].number(text)]
            case _:
                raise Error(f"has the decoration {entry.name}, which Pyre cannot write")


def as_attributes(kind: type[Op], decorations: Mapping[str, Sequence[int]]) -> dict[str, Any]:
    attrs: dict[str, Any] = {}
    for name, words in decorations.items():
        key, attribute = snake_case(name), _attribute(DECORATIONS[name], words)
        field = kind.schema.attrs.get(key)
        attrs[key] = field.kind.decode(attribute) if field else attribute
    return attrs


def _attribute(entry: Entry, words: Sequence[int]) -> Attribute:
    match entry.parameters, words:
        case (), []:
            return UNIT
        case ("LiteralInteger",), [number]:
            return I32.encode(signed(number))
        case ("LiteralString", "LinkageType"), [*name, how]:
            return _Linkage.encode(Linkage(Words(0, 0, name).string(), GRAMMAR["LinkageType"].text(how)))
        case (kind,), [number] if kind in GRAMMAR:
            return _ENUMS.get(kind, String).encode(GRAMMAR[kind].text(number))
    raise Error(f"has the decoration {entry.name} with the operands {list(words)}, which Pyre cannot read")
