"""Parses the dialect's types, in today's spelling and in older ones."""

from __future__ import annotations

from pyre import Error
from pyre.ir import Type, VectorType
from pyre.text import AttributeParser, token
from pyre_spirv.dialect.types import (
    NO_GRAPHICS,
    ArrayType,
    CooperativeType,
    Decoration,
    MatrixType,
    Member,
    PointerType,
    StructType,
    checked,
)
from pyre_spirv.grammar import DECORATIONS, GRAMMAR

_DIMENSION = token(r"\d{1,9} *x")


def _word(parser: AttributeParser) -> int:
    if not 0 <= (number := parser.integer()) < 1 << 32:
        raise Error(f"{number} does not fit in an unsigned word")
    return number


def _parse_stride(parser: AttributeParser) -> int:
    """`, stride=4>`, or `[4]>` as it once was."""
    stride = 0
    if parser.accept(","):
        parser.expect("stride", "=")
        stride = _word(parser)
    elif parser.accept("["):
        stride = _word(parser)
        parser.expect("]")
    parser.expect(">")
    return stride


def _parse_pointer(parser: AttributeParser) -> Type:
    parser.expect("<")
    to = parser.type()
    parser.expect(",")
    return checked(PointerType(to, GRAMMAR["StorageClass"][parser.word()].name, _parse_stride(parser)))


def _parse_length(parser: AttributeParser) -> int | str:
    parser.expect("<")
    length = parser.symbol() if parser.at("@") else _word(parser)
    if not parser.text.startswith("x", parser.position):
        raise parser.expected("'x'")
    parser.seek(parser.position + 1)
    return length


def _parse_array(parser: AttributeParser) -> Type:
    return checked(ArrayType(_parse_length(parser), parser.type(), _parse_stride(parser)))


def _parse_runtime_array(parser: AttributeParser) -> Type:
    parser.expect("<")
    return checked(ArrayType(None, parser.type(), _parse_stride(parser)))


def _parse_matrix(parser: AttributeParser) -> Type:
    length, column = _parse_length(parser), parser.type()
    parser.expect(">")
    if isinstance(length, str) or not isinstance(column, VectorType):
        raise Error(f"a matrix needs a number of vectors, not {length} x {column}")
    return checked(MatrixType(length, column))


def _parse_cooperative(parser: AttributeParser) -> Type:
    parser.expect("<")
    rows, columns = (int(parser.require(_DIMENSION, "a size and 'x'").rstrip("x ")) for _ in range(2))
    of, names = parser.type(), []
    for enumeration in ("Scope", "CooperativeMatrixUse"):
        parser.expect(",")
        names.append(GRAMMAR[enumeration][parser.word()].name)
    parser.expect(">")
    return checked(CooperativeType(rows, columns, of, *names))


def _refuse_graphics(parser: AttributeParser) -> Type:
    raise Error(NO_GRAPHICS)


def _parse_decoration(parser: AttributeParser) -> Decoration:
    entry = DECORATIONS[parser.word()]
    if not entry.parameters:
        return entry.name, None
    parser.expect("=")
    return entry.name, _word(parser)


def _parse_member(parser: AttributeParser) -> Member:
    def note() -> int | Decoration:
        return (
            _word(parser) if parser.text[parser.position : parser.position + 1].isdigit() else _parse_decoration(parser)
        )

    type, notes = parser.type(), parser.delimited("[", note, "]") if parser.at("[") else []
    offset = next((note for note in notes if isinstance(note, int)), None)
    return Member(type, offset, tuple(note for note in notes if not isinstance(note, int)))


def _parse_struct(parser: AttributeParser) -> Type:
    start = parser.position
    parser.expect("<")
    name = parser.optional_word()
    if not ((name is None or parser.accept(",")) and parser.at("(")):  # there were no parentheses at first
        parser.position = start
        return checked(StructType(tuple(parser.delimited("<", lambda: _parse_member(parser), ">"))))
    struct = StructType(tuple(parser.delimited("(", lambda: _parse_member(parser), ")")), name or "")
    if parser.accept(","):
        struct = StructType(struct.members, struct.name, tuple(parser.separated(lambda: _parse_decoration(parser))))
    parser.expect(">")
    return checked(struct)


PARSERS = {
    "ptr": _parse_pointer,
    "array": _parse_array,
    "rtarray": _parse_runtime_array,
    "matrix": _parse_matrix,
    "struct": _parse_struct,
    "coopmatrix": _parse_cooperative,
    **dict.fromkeys(("image", "sampled_image", "sampler"), _refuse_graphics),
}
