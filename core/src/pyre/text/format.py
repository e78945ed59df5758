"""An op's `syntax`: one string from which its custom form is both read and printed.

`$name`             an operand, a list of operands, an attribute or a region
`type($a, $b)`      the one type that `a` and `b` share, or one for each value of a variadic field.
                    `$result` and `$results` are the op's results; if they are never named, `infer` gives them
`signature`         `(operand types) -> result types`
`short-signature`   the same, or a single type if all operands and results have it
`attr-dict`         the attributes that stand nowhere else
`{{ ... }}`         an optional part, present if its first field is. It starts with a word, a sign or an operand
anything else       itself, with the spaces as written

An op whose types cannot be said in this way is printed in the generic form.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pyre.ir.fields import Attr, Body, Operand, OperandField, Operands
from pyre.ir.graph import Op, Value
from pyre.ir.kinds import Flag
from pyre.ir.verifier import inferred_types

if TYPE_CHECKING:
    from pyre.text.parser import Draft, Parser
    from pyre.text.printer import Printer

_PIECE = re.compile(r"(\s*)(type\([^)]*\)|\$\w+|attr-dict|short-signature|\{\{|\}\}|->|\w+|\S)")
_FORMATS: dict[type[Op], Format] = {}
Groups = dict[str, list[Value]]


@dataclass(frozen=True, slots=True)
class _Step:
    kind: str  # "literal", "operand", "attr", "region", "type", "optional", or a directive's own name
    space: str
    detail: Any = None


class Format:
    def __init__(self, definition: type[Op]) -> None:
        self._schema = definition.schema
        self._single_result = definition.result_count == 1
        self._shown: list[str] = []
        self._shared: list[list[str]] = []  # the fields for which one type stands
        self._infers = True
        self._steps = self._compile(
            _PIECE.finditer(" " * (not (definition.syntax or "").startswith("(")) + (definition.syntax or ""))
        )

    @staticmethod
    def of(definition: type[Op]) -> Format:
        return _FORMATS.get(definition) or _FORMATS.setdefault(definition, Format(definition))

    def _compile(self, pieces: Iterator[re.Match[str]]) -> list[_Step]:
        steps = []
        for piece in pieces:
            space, text = piece.groups()
            if text == "}}":
                break
            if text == "{{":
                inner = self._compile(pieces)
                joins = inner[0].kind == "literal" and inner[0].detail == ","
                inner[0] = _Step(inner[0].kind, "" if joins else space, inner[0].detail)
                steps.append(_Step("optional", "", inner))
            elif text in ("attr-dict", "signature", "short-signature"):
                steps.append(_Step(text, space))
                self._infers &= text == "attr-dict"
            elif text.startswith("type("):
                names = re.findall(r"\$(\w+)", text)
                steps.append(_Step("type", space, names))
                self._shared += [names] if len(names) > 1 else []
                self._infers &= {"result", "results"}.isdisjoint(names)
            elif text.startswith("$"):
                field = self._schema.fields[text[1:]]
                steps.append(
                    _Step(
                        "attr" if isinstance(field, Attr) else "region" if isinstance(field, Body) else "operand",
                        space,
                        field,
                    )
                )
                self._shown += [field.key] if isinstance(field, Attr) else []
            else:
                steps.append(_Step("literal", space, text))
        return steps

    def parse(self, parser: Parser, draft: Draft) -> None:
        groups: Groups = {field.name: [] for field in self._schema.operands}
        self._parse(self._steps, parser, draft, groups)
        draft.set_operands(*groups.values())

    def _parse(self, steps: list[_Step], parser: Parser, draft: Draft, groups: Groups) -> None:
        for step in steps:
            kind, detail = step.kind, step.detail
            if kind == "literal":
                parser.expect(detail)
            elif kind == "operand":
                if isinstance(detail, Operands):
                    groups[detail.name] = parser.operands()
                elif isinstance(detail, Operand) or parser.at("%"):
                    groups[detail.name] = [parser.operand()]
            elif kind == "type":
                self._parse_type(detail, parser, draft, groups)
            elif kind == "attr-dict":
                parser.attr_dict(draft)
            elif kind == "attr":
                read = detail.kind is Flag or parser.placed(parser.position, lambda k=detail.kind: k.parse(parser))  # type: ignore[misc]
                draft.fields[detail.name] = read
            elif kind == "optional":
                if self._comes_next(detail, parser):
                    self._parse(detail, parser, draft, groups)
            elif kind == "region":
                draft.regions.append(parser.region())
            else:
                draft.set_operands(*groups.values())
                if kind == "signature" or parser.at("("):
                    parser.signature(draft)
                else:
                    draft.types = [parser.type()]
                    parser.check_types(draft.operands, draft.types * len(draft.operands))

    def _comes_next(self, steps: list[_Step], parser: Parser) -> bool:
        """Looks past a leading comma, which several optional parts may share."""
        start, first = parser.position, steps[0]
        if first.kind != "literal":
            return parser.at("%")
        found = parser.accept(first.detail)
        if found and first.detail == "," and steps[1].kind in ("literal", "operand"):
            found = self._comes_next(steps[1:], parser)
        parser.position = start
        return found

    def _parse_type(self, names: list[str], parser: Parser, draft: Draft, groups: Groups) -> None:
        if names == ["results"]:
            draft.types = parser.types()
        elif len(names) == 1 and isinstance(self._schema.fields.get(names[0]), Operands):
            parser.check_types(groups[names[0]], parser.types() if groups[names[0]] else [])
        else:
            type = parser.type()
            values = [value for name in names if name != "result" for value in groups[name]]
            parser.check_types(values, [type] * len(values))
            if "result" in names:
                draft.types = [type]

    def print(self, printer: Printer, op: Op) -> str | None:
        return self._print(self._steps, printer, op) if self._keeps_types(op) else None

    def _keeps_types(self, op: Op) -> bool:
        """A valid op may declare a type that knows more or less than the one which its custom form implies."""
        if any(len({value.type for name in names for value in self._values(op, name)}) > 1 for names in self._shared):
            return False
        if not (self._infers and op.results):
            return True
        try:
            return inferred_types(op, op.operand_types) == op.result_types
        except Exception:  # an op that a pass has broken is printed too
            return False

    def _print(self, steps: list[_Step], printer: Printer, op: Op) -> str:
        text = ""
        for step in steps:
            kind, detail = step.kind, step.detail
            if kind == "literal":
                piece = detail
            elif kind == "operand":
                single = isinstance(detail, Operand)
                piece = printer.value(detail.__get__(op)) if single else printer.values(detail.values(op))
            elif kind == "type":
                values = self._values(op, detail[0])
                piece = printer.types(values if len(detail) == 1 else values[:1])
            elif kind == "attr-dict":
                piece = printer.attr_dict(op, *self._shown).lstrip() if op.attrs else ""
            elif kind == "attr":
                piece = "" if detail.kind is Flag else detail.kind.print(printer, getattr(op, detail.name))
            elif kind == "optional":
                piece = self._print(detail, printer, op) if self._present(detail, op) else ""
            elif kind == "region":
                piece = printer.region(getattr(op, detail.name))
            else:
                short = kind == "short-signature" and self._single_result and set(op.operand_types) <= {op.result.type}
                piece = str(op.result.type) if short else printer.signature(op)
            if piece:
                text += step.space + piece
        return text

    def _values(self, op: Op, name: str) -> tuple[Value, ...]:
        field = self._schema.fields.get(name)
        if isinstance(field, Operand):
            return (field.__get__(op),)
        return field.values(op) if isinstance(field, OperandField) else op.results

    def _present(self, steps: list[_Step], op: Op) -> bool:
        for step in steps:
            if step.kind != "literal":
                break
        if step.kind == "attr":
            return step.detail.key in op.attrs
        if step.kind == "region":
            return bool(getattr(op, step.detail.name).blocks)
        return bool(self._values(op, step.detail[0] if step.kind == "type" else step.detail.name))
