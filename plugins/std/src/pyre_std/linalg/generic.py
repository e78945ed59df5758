"""`linalg.generic`: the loop nest that spells out its maps and its body."""

from __future__ import annotations

from pyre.ir import Attr, Body, Choice, ListOf, MapAttr, Region
from pyre.text import Draft, Parser, Printer
from pyre_std.linalg.base import LoopNest, linalg, parse_ins_outs, print_ins_outs, print_results
from pyre_std.support import parse_arrow_types


@linalg.op("generic")
class Generic(LoopNest):
    """A loop nest with any maps and any body. Its points run in row-major order."""

    maps = Attr(ListOf(MapAttr), "indexing_maps")
    iterators = Attr(ListOf(Choice("linalg.iterator_type", "parallel reduction")), "iterator_types")
    body = Body("linalg.yield")

    def payload(self) -> Region:
        return self.body

    def verify(self) -> None:
        super().verify()
        self.check_body(self.body, self.operands)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        start, traits = parser.position, parser.attribute()
        if not isinstance(traits, dict):
            raise parser.error("expected a dictionary with indexing_maps and iterator_types", start)
        draft.attrs |= traits
        parse_ins_outs(parser, draft)
        if parser.accept("attrs"):
            parser.expect("=")
            draft.attrs |= parser.dictionary()
        draft.regions.append(parser.region())
        parse_arrow_types(parser, draft)

    def print(self, printer: Printer) -> str:
        traits = printer.dictionary({"indexing_maps": self.maps, "iterator_types": self.iterators})
        rest = printer.attr_dict(self, *self.schema.attrs)
        return (
            f" {traits}{print_ins_outs(printer, self.inputs, self.outputs)}{rest and ' attrs =' + rest}"
            f" {printer.region(self.body)}{print_results(printer, self)}"
        )
