"""The custom form that nearly all TOSA ops share: operands, attributes, signature.

MLIR 22 writes the attributes as a dictionary with bare enums, `{axis = 2 : i32, nan_mode = IGNORE}`.
LLVM 24 writes them as keywords, `axis(2) nan_mode<IGNORE>`. Both are read, and the first is printed.
"""

from __future__ import annotations

from pyre.diagnostics import suggest
from pyre.ir import UNIT, Attribute, Choice, Op, OpaqueAttr
from pyre.text import Draft, Parser, Printer


def parse_op(parser: Parser, draft: Draft) -> None:
    draft.operands = parser.operands()
    while not parser.accept(":"):
        if parser.at("{"):
            parser.delimited("{", lambda: _parse_entry(parser, draft), "}")
        else:
            _parse_keyword(parser, draft)
    parser.signature(draft)


def _parse_entry(parser: Parser, draft: Draft) -> None:
    start = parser.position
    key = parser.string() if parser.at('"') else parser.word()
    field = draft.kind.schema.attrs.get(key)
    value: Attribute = UNIT
    if parser.accept("="):
        word = parser.optional_word() if field and isinstance(field.kind, Choice) else None
        value = word or parser.attribute()
    _set(parser, draft, key, value, start)


def _parse_keyword(parser: Parser, draft: Draft) -> None:
    start, key, fields = parser.position, parser.optional_word(), draft.kind.schema.attrs
    if key is None:
        raise parser.expected("':'")
    if key not in fields:
        raise parser.error(f"{draft.kind.name} has no attribute '{key}'{suggest(key, fields)}", start)
    kind = fields[key].kind
    opening, closing = "<>" if parser.at("<") else "()"
    parser.expect(opening)
    value = parser.placed(parser.position, lambda: kind.parse(parser))
    parser.expect(closing)
    _set(parser, draft, key, kind.encode(value), start)


def _set(parser: Parser, draft: Draft, key: str, value: Attribute, position: int) -> None:
    if key in draft.attrs:
        raise parser.error(f"the attribute '{key}' is given twice", position)
    draft.attrs[key] = value


def print_op(printer: Printer, op: Op) -> str:
    entries = dict(op.attrs)
    for key, field in op.schema.attrs.items():
        if key in entries:
            is_enum = isinstance(field.kind, Choice)
            entries[key] = OpaqueAttr(entries[key]) if is_enum else field.kind.encode(entries[key])
    attributes = f" {printer.dictionary(entries)}" if entries else ""
    return f" {printer.values(op.operands)}{attributes} : {printer.signature(op)}"
