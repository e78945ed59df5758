"""Reads ops, blocks and regions."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from pyre.diagnostics import Error, Location, Source, plural, suggest
from pyre.ir.attributes import Attribute, OpaqueAttr
from pyre.ir.builder import Builder
from pyre.ir.builtin import FunctionLike, Module, Unregistered, unregistered
from pyre.ir.dialect import op_class
from pyre.ir.fields import SEGMENTS, Attr
from pyre.ir.graph import Block, Isolated, Op, Region, Value
from pyre.ir.kinds import I32Array
from pyre.ir.spelling.parser import AttributeParser, checker
from pyre.ir.spelling.scanner import token
from pyre.ir.types import OpaqueType, Type
from pyre.ir.verifier import check_inputs, inferred_types
from pyre.registry import registry
from pyre.text.format import Format
from pyre.text.names import FunctionLocation
from pyre.text.repeats import LONGEST_LINE, MOST_LINES, split_at_values, stands_for

_NAME = token(r"%[\w$.-]++")
# One result or none, the rest of the line, and the start of the next, at which an op's form may have looked.
_LINE = re.compile(
    rf"(?:(%[\w$.-]++) = )?(\w++\.[^\n]{{1,{LONGEST_LINE}}}+)\n\s*+(?=([\w.]{{1,40}}|[%}}^\"]))", re.ASCII
)
_USE = token(r"%[\w$.-]++(?:#\d{1,9})?")
_LABEL = token(r"\^[\w$.-]++")
_ALIAS = token(r"[#!][\w$.-]++")
_DUMP_HEADER = token(r"\*\*\* IR Dump [^\n\r]*+")  # older versions of MLIR do not make it a comment
# What word processors and web pages put in the place of spaces, quotes and minus signs.
_LOOKALIKE = re.compile("[\xa0\xad\u2000-\u201f\u202f\u2060\u2212\u3000\ufeff]")
_NEAR = 200  # characters
_UNKNOWN = OpaqueType("an undefined value")  # the type of a value that is used ahead of its definition


@dataclass(slots=True)
class Draft:
    """The parts of an op, as they are read.

    `attrs` holds attributes as written, by their names in the text; `fields` holds Python values, by the
    names of the op's fields. While `types` is None, the op's shape rule gives the result types.
    """

    kind: type[Op]
    operands: list[Value] = field(default_factory=list)
    types: list[Type] | None = None
    attrs: dict[str, Attribute] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)

    def set_operands(self, *groups: Sequence[Value]) -> None:
        """Give the operands field by field."""
        self.operands = [value for group in groups for value in group]
        if self.kind.schema.segmented:
            self.fields[SEGMENTS] = tuple(map(len, groups))


@dataclass(frozen=True, slots=True)
class Argument:
    """The name and type of a block's argument, read ahead of its region."""

    name: str
    type: Type
    position: int
    debug: str | None = None  # its `loc(...)`


def parse_module(source: Source, allow_unregistered: bool = False) -> Module:
    """The program in `source`, not yet verified."""
    try:
        return Parser(source, allow_unregistered).module()
    except Error as error:
        if error.loc and error.loc.source is source:
            text, at = source.text, error.loc.offset
            start = max(text.rfind("\n", 0, at) + 1, at - _NEAR)
            if found := _LOOKALIKE.search(text[start:at] + text[at : at + _NEAR].partition("\n")[0]):
                what = f"U+{ord(found[0]):04X}, {unicodedata.name(found[0]).lower()}"
                error.notes.append(
                    (f"this is {what}; MLIR is written in ASCII", Location(source, start + found.start()))
                )
        raise


class Parser(AttributeParser):
    """What an op's `parse` method reads its custom form with."""

    def __init__(self, source: Source, allow_unregistered: bool = False) -> None:
        super().__init__(source)
        self._allow_unregistered = allow_unregistered
        self._values: dict[str, Value] = {}
        self._scope: list[str] = []
        self._ahead: dict[str, tuple[Value, int]] = {}
        self._labels: dict[str, tuple[Block, int]] = {}
        self._kinds: dict[str, type[Op]] = {}
        self._open: list[tuple[type[Op], int]] = []  # the ops being read, outermost first
        self._parameters: dict[int, Sequence[Argument]] = {}  # of the functions among those, by their places
        self._lines: dict[tuple[object, ...], Op] = {}  # what each line gives, less its operands

    def module(self) -> Module:
        module = Module.empty()
        module.loc = Location(self.source, self.position)
        while not self.at_end:
            if self.at("{-#"):
                if (end := self.text.find("#-}", self.position)) < 0:
                    raise self.error("this '{-#' is never closed")
                self.seek(end + 3)
            elif name := self.match(_ALIAS):
                self.expect("=")
                value = self.define_alias(name)
                self._lines.clear()
                if isinstance(value, OpaqueAttr) and value.text.startswith("loc"):
                    self.source.location_aliases[name] = value.text
            elif not self.match(_DUMP_HEADER):
                self._operation(module.body.block)
        self._check_defined()
        only = module.body.block.first
        return only.detach() if isinstance(only, Module) and not only.next else module

    def operand(self) -> Value:
        use = _USE.match(self.text, self.position)
        if use is None:
            raise self.expected("a value, such as %x")
        name, (start, self.position) = use[1], use.span()
        value = self._values.get(name) or self._values.get(name := name.removesuffix("#0"))
        return value or self._ahead.setdefault(name, (Value(_UNKNOWN), start))[0]

    def operands(self) -> list[Value]:
        """Any number of values with commas between. A comma that no value follows is left."""
        values = []
        while self.at("%"):
            values.append(self.operand())
            comma = self.position
            if not self.accept(",") or not self.at("%"):
                self.position = comma
                break
        return values

    def typed_operands(self) -> list[Value]:
        """`%a, %b : f32, i32`, or nothing."""
        values = self.operands()
        if values:
            self.expect(":")
            self.check_types(values, self.types())
        return values

    def check_types(self, values: Sequence[Value], types: Sequence[Type]) -> None:
        """Check the types that the text gives for these operands."""
        kind, start = self._open[-1]
        if len(values) != len(types):
            raise self.error(
                f"{kind.name} has {plural(len(values), 'operand')} but {plural(len(types), 'type')} for them", start
            )
        for value, type in zip(values, types):
            if value.type is _UNKNOWN:
                value.type = type
            elif value.type is not type:
                name = next((name for name, known in self._values.items() if known is value), "the value")
                notes = [(f"{name} is defined here, as {value.type}", value.loc)] if value.loc else []
                raise Error(
                    f"{kind.name} uses {name} as {type}, but it is {value.type}", Location(self.source, start), notes
                )

    def signature(self, draft: Draft) -> None:
        """`(operand types) -> result types`, for the operands in `draft`."""
        signature = self.function_type()
        self.check_types(draft.operands, signature.inputs)
        draft.types = list(signature.results)

    def attr_dict(self, draft: Draft) -> None:
        """An attribute dictionary, if one comes next."""
        if self.text.startswith("{", self.position):
            draft.attrs |= self.dictionary()

    def formatted(self, kind: type[Op], draft: Draft) -> None:
        if kind.syntax is None:
            raise self.error(f'{kind.name} has only the generic form: "{kind.name}"(...) : ...', self._open[-1][1])
        Format.of(kind).parse(self, draft)

    def argument(self, type: Type | None = None) -> Argument:
        """`%name: type`, or only `%name` if `type` is given. `dataclasses.replace` can set the type later."""
        start, name = self.position, self.require(_NAME, "a name, such as %x")
        if type is None:
            self.expect(":")
            type = self.type()
        return Argument(name, type, start, self.location())

    def location(self) -> str | None:
        """`loc(...)`, if it comes next."""
        return f"loc({self.balanced()})" if self.accept("loc") else None

    def successor(self) -> Block:
        start, name = self.position, self.require(_LABEL, "a block, such as ^bb1")
        return self._labels.setdefault(name, (Block(), start))[0]

    def edge(self, draft: Draft) -> list[Value]:
        """`^bb1(%x : i32)`. The block becomes a successor of the draft, and the values are returned."""
        draft.successors.append(self.successor())
        if not self.accept("("):
            return []
        values = self.typed_operands()
        self.expect(")")
        return values

    def region(self, arguments: Sequence[Argument] | None = None) -> Region:
        """A region in braces. With `arguments`, it has an entry block that takes them, even if it is empty."""
        outer = self._values, self._scope, self._ahead, self._labels
        isolated = Isolated in self._open[-1][0].traits
        self._scope, self._labels = [], {}
        if isolated:
            self._values, self._ahead = {}, {}
        region = self.nested(lambda: self._blocks(arguments))
        for name, (block, start) in self._labels.items():
            if block.region is None:
                raise self.error(f"the block {name} is not defined", start)
        if isolated:
            self._check_defined()
        for name in self._scope:
            del self._values[name]
        self._values, self._scope, self._ahead, self._labels = outer
        return region

    def _blocks(self, arguments: Sequence[Argument] | None) -> Region:
        region = Region()
        self.expect("{")
        if arguments or (not self.at("^") and (arguments is not None or not self.at("}"))):
            self._fill(region.append(Block()), arguments or ())
        while self.at("^"):
            start, block = self.position, self.successor()
            if block.region:
                raise self.error("this block is defined twice", start)
            declared = self.delimited("(", self.argument, ")") if self.at("(") else []
            self.expect(":")
            self._fill(region.append(block), declared)
        self.expect("}")
        return region

    def _fill(self, block: Block, arguments: Sequence[Argument]) -> None:
        kind, start = self._open[-1]
        if issubclass(kind, FunctionLike):
            self._parameters.setdefault(start, arguments)
        for argument in arguments:
            self._define(argument.name, block.add_argument(argument.type), argument.position)
        while self.text[self.position : self.position + 1] not in ("}", "^", ""):
            self._operation(block)

    def _define(self, name: str, value: Value, position: int) -> None:
        if (first := self._values.setdefault(name, value)) is not value:
            raise Error(f"{name} is defined twice", Location(self.source, position), [("the first is here", first.loc)])
        self._scope.append(name)
        if self._ahead and name in self._ahead:
            early, start = self._ahead.pop(name)
            if early.type not in (value.type, _UNKNOWN):
                raise self.error(f"{name} is used as {early.type}, but it is {value.type}", start)
            early.replace_uses(value)

    def _check_defined(self) -> None:
        for name, (_, start) in self._ahead.items():
            raise self.error(f"{name} is not defined", start)

    def _result_names(self) -> list[tuple[str, int]]:
        """`%a, %b:2 =`, as each name and the number of results that it stands for."""
        if not self.text.startswith("%", self.position):
            return []
        names = self.separated(self._result_name)
        self.expect("=")
        return names

    def _result_name(self) -> tuple[str, int]:
        start, name = self.position, self.require(_NAME, "a name, such as %x")
        count = self.integer() if self.accept(":") else 1
        if count < 1:
            raise self.error(f"{name} must stand for at least 1 result, not {count}", start)
        return name, count

    def _define_results(self, op: Op, names: list[tuple[str, int]], position: int) -> None:
        if (named := sum(count for _, count in names)) != len(op.results):
            raise self.error(f"{op.name} has {plural(len(op.results), 'result')}, but the text names {named}", position)
        results = iter(op.results)
        for name, count in names:
            for i in range(count):
                self._define(f"{name}#{i}" if i else name, next(results), position)

    def _operation(self, block: Block) -> None:
        line = _LINE.match(self.text, self.position)
        pieces = split_at_values(line[2]) if line else []
        operands = [self._values.get(name) for name in pieces[1::2]]
        if not line or None in operands:
            self._read_operation(block)
            return
        result, values = line[1], cast("list[Value]", operands)
        key = (result is None, line[3], *pieces[::2], *[value.type for value in values])
        if like := self._lines.get(key):
            loc = Location(self.source, line.start(2), like.loc.debug if like.loc else None)
            op = block.insert(type(like)(values, like.result_types, like.attrs.copy(), (), loc))
            if result:
                self._define(result, op.results[0], self.position)
            self.position = line.end()
            return
        previous, op = block.last, self._read_operation(block)
        alone = op.previous is previous and not op.regions and not op.successors and self.position == line.end()
        as_written = not values or op.upgrade.__func__ is Op.upgrade.__func__  # type: ignore[attr-defined]
        if alone and as_written and stands_for(values, op.operands) and len(self._lines) < MOST_LINES:
            self._lines[key] = type(op)((), op.result_types, op.attrs.copy(), (), op.loc)

    def _read_operation(self, block: Block) -> Op:
        first, names = self.position, self._result_names()
        start, generic = self.position, self.text.startswith('"', self.position)
        name = self.string() if generic else self.optional_word()
        if name is None:
            raise self.expected("an op")
        kind = self._kinds.get(name) or self._kind(name, generic, start)
        draft, loc = Draft(kind), Location(self.source, start)
        self._open.append((kind, start))
        try:
            self._generic(draft) if generic else kind.parse(self, draft)
            if self.text.startswith("loc", self.position):
                loc.debug = self.location()
            if start in self._parameters:
                loc = FunctionLocation(loc, [(a.name, a.debug) for a in self._parameters.pop(start)])
            kind.upgrade(draft, Builder(block, None, loc))
            op = block.insert(self._finish(draft, loc))
        except Error as error:
            if type(error) is Error and not (error.loc and error.loc.source is self.source):
                raise self.error(f"{kind.name}: {error.message}", start) from None
            raise
        self._open.pop()
        if names:
            self._define_results(op, names, first)
        return op

    def _kind(self, name: str, generic: bool, start: int) -> type[Op]:
        if "." not in name and not generic:  # `return` in a func.func is func.return
            dialects = [kind.dialect for kind, _ in reversed(self._open)] + [Module.dialect]
            if found := next(filter(None, (dialect.find(name) for dialect in dialects)), None):
                return found
            near = suggest(name, [mnemonic for dialect in dialects for mnemonic in dialect.ops])
            raise self.error(f"unknown op '{name}'{near}", start)
        foreign = generic and name.partition(".")[0] not in registry().names("dialects")
        if foreign and self._allow_unregistered:
            return unregistered(name)
        try:
            self._kinds[name] = self.placed(start, lambda: op_class(name))
        except Error as error:
            if foreign:
                error.notes.append(("`pyre opt --allow-unregistered-dialect` keeps such ops as they are", None))
            raise
        return self._kinds[name]

    def _generic(self, draft: Draft) -> None:
        draft.operands = self.delimited("(", self.operand, ")")
        if self.at("["):
            draft.successors = self.delimited("[", self.successor, "]")
        if self.accept("<"):
            draft.attrs |= self.dictionary()
            self.expect(">")
        if self.accept("("):
            draft.regions = self.separated(self.region)
            self.expect(")")
        self.attr_dict(draft)
        self.expect(":")
        self.signature(draft)

    def _finish(self, draft: Draft, loc: Location) -> Op:
        kind = draft.kind
        attrs: dict[str, Any] = {}
        if SEGMENTS in draft.attrs and not (kind.schema.segmented or issubclass(kind, Unregistered)):
            del draft.attrs[SEGMENTS]  # the count of the operands says it all
        for key, attribute in draft.attrs.items():
            try:
                if key in kind.schema.attrs:
                    kind.schema.attrs[key].store(attrs, kind.schema.attrs[key].kind.decode(attribute))
                else:
                    if check := checker(attribute, "attributes"):
                        check(attribute)
                    attrs[key] = I32Array.decode(attribute) if key == SEGMENTS and kind.schema.segmented else attribute
            except Error as error:
                raise Error(f"{kind.name} has a wrong '{key}': {error.message}", loc) from None
        for name, value in draft.fields.items():
            declared = kind.schema.fields.get(name)
            if isinstance(declared, Attr):
                declared.store(attrs, value)
            else:
                attrs[name] = value
        op = kind(draft.operands, draft.types or (), attrs, draft.regions, loc, draft.successors)
        if draft.types is None and kind.result_count != 0:
            if any(value.type is _UNKNOWN for value in op.operands):
                self._check_defined()
            check_inputs(op)  # which the shape rule relies on
            op.results = tuple(Value(t, op, i) for i, t in enumerate(inferred_types(op, op.operand_types) or ()))
        return op
