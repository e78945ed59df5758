"""Prints ops, blocks and regions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyre.diagnostics import Source
from pyre.ir.attributes import Attribute
from pyre.ir.fields import SEGMENTS
from pyre.ir.graph import Block, Elementwise, Isolated, Op, Region, Value
from pyre.ir.kinds import I32Array
from pyre.ir.spelling.printer import AttributePrinter
from pyre.ir.types import FunctionType
from pyre.isolation import isolated
from pyre.text.format import Format
from pyre.text.names import FunctionLocation
from pyre.text.repeats import LONGEST_LINE, MOST_LINES, split_at_values, stands_for


@isolated
def print_op(op: Op, *, generic: bool = False, locations: bool = False, elide_above: int | None = None) -> str:
    """The text of `op`: in the generic form, with each op's `loc(...)`, or without large constants, if asked."""
    printer = Printer(generic, locations, elide_above)
    text = printer.op(op)
    aliases = [f"{name} = {value}" for source in printer.sources for name, value in source.location_aliases.items()]
    return "\n".join([*aliases, text])


class Printer(AttributePrinter):
    """What an op's `print` method writes its custom form with. Each method returns text."""

    def __init__(self, generic: bool = False, locations: bool = False, elide_above: int | None = None) -> None:
        super().__init__(elide_above)
        self.sources: set[Source] = set()
        self.indent = ""
        self._generic, self._locations = generic, locations
        self._names: dict[Value | Block, str] = {}
        self._counts = {"%": 0, "%arg": 0, "^bb": 1}
        self._lines: dict[tuple[object, ...], list[str]] = {}

    def _new_name(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix] - 1}"

    def value(self, value: Value) -> str:
        if name := self._names.get(value):
            return name
        if not isinstance(value.owner, Op):
            self._names[value] = self._new_name("%arg")
        elif len(results := value.owner.results) == 1:
            self._names[value] = self._new_name("%")
        else:
            name = self._new_name("%")
            self._names.update({result: f"{name}#{result.index}" for result in results})
        return self._names[value]

    def share_name(self, value: Value, other: Value) -> None:
        """Print `other` as `value`, for a form that names the arguments of several regions once."""
        self._names[other] = self.value(value)

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join([self.value(value) for value in values])

    def types(self, values: Iterable[Value]) -> str:
        return ", ".join([str(value.type) for value in values])

    def typed_values(self, values: Iterable[Value]) -> str:
        """`%a, %b : f32, i32`, or nothing."""
        values = list(values)
        return f"{self.values(values)} : {self.types(values)}" if values else ""

    def arguments(self, values: Iterable[Value]) -> str:
        """`%a: f32, %b: i32`"""
        return ", ".join(f"{self.value(value)}: {value.type}{self.argument_location(value)}" for value in values)

    def argument_location(self, value: Value) -> str:
        """The `loc(...)` of a function's argument, in which exporters name it, after a space; or nothing."""
        block = value.owner
        if not self._locations or not isinstance(block, Block) or not block.region or block is not block.region.block:
            return ""
        place = block.parent.loc if block.parent else None
        if not isinstance(place, FunctionLocation) or value.index >= len(place.arguments):
            return ""
        self.sources.add(place.source)
        return f" {debug}" if (debug := place.arguments[value.index][1]) else ""

    def signature(self, op: Op) -> str:
        return str(FunctionType(tuple(op.operand_types), tuple(op.result_types)))

    def successor(self, block: Block) -> str:
        if block not in self._names:
            self._names[block] = "^bb0" if block.region and block is block.region.block else self._new_name("^bb")
        return self._names[block]

    def edge(self, block: Block, values: Sequence[Value]) -> str:
        return self.successor(block) + (f"({self.typed_values(values)})" if values else "")

    def attr_dict(self, op: Op, *shown: str, keyword: bool = False) -> str:
        """The attributes whose keys are not in `shown`, after a space; or nothing."""
        rest = {key: self._encode(op, key) for key in op.attrs if key not in shown and key != SEGMENTS}
        return f" {'attributes ' if keyword else ''}{self.dictionary(rest)}" if rest else ""

    def _encode(self, op: Op, key: str) -> Attribute:
        if key in op.schema.attrs:
            return op.schema.attrs[key].kind.encode(op.attrs[key])
        return I32Array.encode(op.attrs[key]) if key == SEGMENTS and op.schema.segmented else op.attrs[key]

    def formatted(self, op: Op) -> str | None:
        return None if op.syntax is None else Format.of(type(op)).print(self, op)

    def region(self, region: Region, *, arguments: bool = True, terminator: bool = True) -> str:
        """A region in braces, less the entry block's arguments or the terminator if the op's form implies them."""
        outer, lines = self.indent, ["{"]
        self.indent += "  "
        for block in region.blocks:
            labelled = block is not region.block or (
                arguments and (block.arguments or (self._generic and not block.first))
            )
            if labelled:
                declared = f"({self.arguments(block.arguments)})" if block.arguments else ""
                lines.append(f"{outer}{self.successor(block)}{declared}:")
            lines += [self.indent + self.op(op) for op in block if terminator or op.next]
        self.indent = outer
        return "\n".join([*lines, outer + "}"])

    def op(self, op: Op) -> str:
        results = ""
        if op.results:
            name = self.value(op.results[0])
            results = f"{name} = " if len(op.results) == 1 else f"{name.partition('#')[0]}:{len(op.results)} = "
        simple = Elementwise in op.traits and not op.regions
        text = self._line(op) if simple else self._text(op)
        return f"{results}{text}{self._location(op)}" if self._locations else results + text

    def _line(self, op: Op) -> str:
        names = [self.value(value) for value in op.operands]
        key = (type(op), len(names), *op.attrs.items(), *[value.type for value in op.operands + op.results])
        if pieces := self._lines.get(key):
            pieces[1::2] = names
            return "".join(pieces)
        text = self._text(op)
        if len(text) < LONGEST_LINE and len(self._lines) < MOST_LINES:
            pieces = split_at_values(text)
            if stands_for(pieces[1::2], names):
                self._lines[key] = pieces
        return text

    def _text(self, op: Op) -> str:
        counts = self._counts
        if Isolated in op.traits and not op.operands:  # the next op may use the names inside this one again
            self._counts = dict(counts)
        custom = None if self._generic else op.print(self)
        text = self._generic_form(op) if custom is None else self._name_of(op) + custom
        self._counts = counts
        return text

    def _name_of(self, op: Op) -> str:
        in_function = op.dialect.name == "func" and (parent := op.parent) and parent.dialect is op.dialect
        return op.name.partition(".")[2] if in_function or op.name == "builtin.module" else op.name

    def _location(self, op: Op) -> str:
        if op.loc is None:
            return " loc(unknown)"
        if op.loc.debug:
            self.sources.add(op.loc.source)
        return f" {op.loc.debug or f'loc({self.string(op.loc.source.name)}:{op.loc.line}:{op.loc.column})'}"

    def _generic_form(self, op: Op) -> str:
        text = f"{self.string(op.name)}({self.values(op.operands)})"
        if op.successors:
            text += f"[{', '.join(map(self.successor, op.successors))}]"
        declared = [key for key in op.attrs if key in op.schema.attrs or key == SEGMENTS]
        if declared:
            text += f" <{self.dictionary({key: self._encode(op, key) for key in declared})}>"
        if regions := op.regions or op.implied_regions():
            text += f" ({', '.join(map(self.region, regions))})"
        return f"{text}{self.attr_dict(op, *declared)} : {self.signature(op)}"
