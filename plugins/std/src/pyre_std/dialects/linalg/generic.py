"""The loop nests that spell out their body: `generic`, and its shorthands `map` and `reduce`."""

from __future__ import annotations

from typing import Any

from pyre.ir import (
    AffineMap,
    Attr,
    Block,
    Body,
    Builder,
    Choice,
    EqualVariadics,
    I64Array,
    ListOf,
    MapAttr,
    Op,
    RankedTensor,
    Region,
    Type,
    Value,
    op_class,
)
from pyre.text import Draft, Parser, Printer
from pyre_std.dialects.linalg.base import (
    LoopNest,
    OneOutput,
    Yield,
    linalg,
    parse_ins_outs,
    print_ins_outs,
    print_results,
)
from pyre_std.dialects.syntax import parse_arrow_types, same_types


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


class Shorthand(LoopNest):
    """A nest with a body, whose maps follow from its name. `{ op.name }` stands for a body of that one op."""

    body = Body("linalg.yield")

    def payload(self) -> Region:
        return self.body

    def verify(self) -> None:
        if not self.outputs or not all(RankedTensor.accepts(type) for type in self.operand_types):
            raise self.error("needs an output, and only ranked tensors as operands")
        super().verify()
        self.check_body(self.body, self.operands)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        short = None
        if parser.accept("{"):
            short = parser.word(), parser.dictionary() if parser.at("{") else {}
            parser.expect("}")
        parse_ins_outs(parser, draft)
        if cls is Reduce:
            parser.expect("dimensions", "=")
            draft.fields["dimensions"] = I64Array.parse(parser)
        parser.attr_dict(draft)
        if short is None:
            draft.regions.append(parser.region(parser.delimited("(", parser.argument, ")")))
            return
        block = Block(value.type.element for value in draft.operands)
        operands = block.arguments[::-1] if cls is Reduce else block.arguments[:-1]
        inner = _apply(*short, operands, [value.type for value in block.arguments[-1:]])
        Builder(block).op(Yield, block.insert(inner).results)
        draft.regions.append(Region(block))

    def print(self, printer: Printer) -> str | None:
        if not same_types(self.results, self.outputs):
            return None
        dimensions = f" dimensions = {list(self.dimensions)}" if isinstance(self, Reduce) else ""
        return (
            f"{print_ins_outs(printer, self.inputs, self.outputs)}{dimensions}{printer.attr_dict(self, 'dimensions')}"
            f" ({printer.arguments(self.body.arguments)}) {printer.region(self.body, arguments=False)}"
        )


def _apply(name: str, written: dict[str, Any], operands: list[Value], types: list[Type]) -> Op:
    op = op_class(name)(operands, types)
    for key, attribute in written.items():
        if field := op.schema.attrs.get(key):
            field.store(op.attrs, field.kind.decode(attribute))
    return op


@linalg.op("map")
class Map(Shorthand, OneOutput):
    """Apply the body to the elements of tensors of one shape."""

    @property
    def iterators(self) -> tuple[str, ...]:
        return ("parallel",) * self.outputs[0].type.rank

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return (AffineMap.identity(len(self.iterators)),) * len(self.operands)

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        """Before MLIR 22, the body took no element of the output."""
        for block in (block for region in draft.regions for block in region.blocks):
            if len(block.arguments) == len(draft.operands) - 1:
                block.add_argument(draft.operands[-1].type.element)


@linalg.op("reduce", EqualVariadics)
class Reduce(Shorthand):
    """Combine the elements of the inputs along `dimensions` into the outputs."""

    dimensions = Attr(I64Array)

    @property
    def iterators(self) -> tuple[str, ...]:
        rank = self.operands[0].type.rank
        return tuple("reduction" if axis in self.dimensions else "parallel" for axis in range(rank))

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        rank, count = len(self.iterators), len(self.inputs)
        if list(self.dimensions) != sorted(set(self.dimensions) & set(range(rank))):
            raise self.error(f"needs rising dimensions below {rank}, not {list(self.dimensions)}")
        kept = AffineMap.select(rank, (axis for axis in range(rank) if axis not in self.dimensions))
        return (AffineMap.identity(rank),) * count + (kept,) * count
