"""The decorations of a value are attributes of its op, in snake case: `NoContraction` is `{no_contraction}`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pyre.diagnostics import Error
from pyre.ir import I32, UNIT, Attribute, Op, String
from pyre_spirv.binary.words import signed
from pyre_spirv.dialect.base import Enum, snake_case
from pyre_spirv.grammar import DECORATIONS, GRAMMAR, Entry

_BY_KEY = {snake_case(entry.name): entry for entry in DECORATIONS.by_number.values()}
_ENUMS = {"FPRoundingMode": Enum("FPRoundingMode"), "FPFastMathMode": Enum("FPFastMathMode", mnemonic="fastmath_mode")}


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
        case (kind,), [number] if kind in GRAMMAR:
            return _ENUMS.get(kind, String).encode(GRAMMAR[kind].text(number))
    raise Error(f"has the decoration {entry.name} with the operands {list(words)}, which Pyre cannot read")
