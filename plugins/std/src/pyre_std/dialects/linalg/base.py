"""What all of linalg's loop nests share: their operands, their checks and their syntax."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyre import Error
from pyre.diagnostics import plural
from pyre.interpreter import Frame
from pyre.ir import (
    I64,
    AffineMap,
    Array,
    Attr,
    Dialect,
    NoFold,
    Op,
    Operand,
    Operands,
    Pure,
    RankedTensor,
    Region,
    Shape,
    Terminator,
    Type,
    Value,
    index,
)
from pyre.ir.sizes import agree
from pyre.text import Draft, Parser, Printer
from pyre_std.dialects.arith import arith
from pyre_std.dialects.checks import check_passed
from pyre_std.dialects.linalg.bounds import is_affine, reach_outside
from pyre_std.dialects.linalg.execute import POSITION, run_nest
from pyre_std.lanes import Lanewise

linalg = Dialect("linalg", rare="pyre_std.dialects.linalg.rare")
linalg.materialize = arith.materialize

_MOST_LOOPS = 32  # numpy's limit for broadcasting


class LoopNest(Op):
    """At each point of a box of loops, a body gets one element of each operand and yields one for each output.

    `maps` say which elements, operand by operand, and the operands' shapes give the loops' extents.
    The results are the outputs with the yielded elements stored.
    """

    inputs = Operands()
    outputs = Operands(RankedTensor)
    result_count = None
    traits = frozenset({Pure, NoFold})
    maps: Any  # tuple[AffineMap, ...]
    iterators: Any  # tuple[str, ...]: "parallel" or "reduction" for each loop

    def payload(self) -> Region:
        """The body. A named op makes a new one."""
        raise NotImplementedError

    @property
    def extents(self) -> tuple[int, ...]:
        """How often each loop runs, for code that needs static shapes."""
        return self.extents_for([value.type.sizes for value in self.operands])  # type: ignore[return-value]

    def extents_for(self, shapes: Sequence[Shape]) -> Shape:
        """The extents that operands of these shapes give. All that tell the same one must agree."""
        found: dict[int, tuple[int | None, int, int]] = {}
        for operand, (map, shape) in enumerate(zip(self.maps, shapes)):
            for axis, (result, size) in enumerate(zip(map.results, shape)):
                if (loop := result.variable) is None:
                    continue
                extent, first, first_axis = found.get(loop.position, (None, 0, 0))
                if extent is None:
                    found[loop.position] = size, operand, axis
                elif not agree(size, extent):
                    raise self.error(
                        f"needs dimension {axis} of operand {operand} to have size {extent},"
                        f" as dimension {first_axis} of operand {first} has, but it has {size}",
                        self.operands[operand],
                    )
        loops = range(len(self.iterators))
        if len(found) < len(loops):
            missing = next(loop for loop in loops if loop not in found)
            raise self.error(f"has no operand dimension that gives the extent of loop d{missing}")
        return tuple(found[loop][0] for loop in loops)

    def check_bounds(self, shapes: Sequence[Shape]) -> Shape:
        """Check that the maps stay inside operands of these shapes, and return the extents."""
        extents: Any = self.extents_for(shapes)
        if None in extents or 0 in extents:
            return extents
        for operand, (map, shape) in enumerate(zip(self.maps, shapes)):
            for axis, (result, size) in enumerate(zip(map.results, shape)):
                if size is None or result.variable or (at := reach_outside(result, extents, size)) is None:
                    continue
                raise self.error(
                    f"reaches index {at} with {result} in dimension {axis} of operand {operand}, of size {size}",
                    self.operands[operand],
                )
        return extents

    def verify(self) -> None:
        maps: Sequence[AffineMap] = self.maps
        loops = len(self.iterators)
        if len(maps) != len(self.operands):
            raise self.error(f"has {plural(len(self.operands), 'operand')}, but {plural(len(maps), 'indexing map')}")
        if loops > _MOST_LOOPS:
            raise self.error(f"has {loops} loops, and may have {_MOST_LOOPS}")
        for i, (map, value) in enumerate(zip(maps, self.operands)):
            if map.dims != loops or map.symbols or not all(is_affine(result) for result in map.results):
                raise self.error(f"needs map {i} to be affine in {plural(loops, 'loop')}, without symbols: {map}")
            if len(map.results) != value.type.rank:
                raise self.error(f"needs operand {i} to have rank {len(map.results)}, not {value.type}", value)
        self.check_bounds([value.type.shape for value in self.operands])

    def check_body(self, body: Region, operands: Sequence[Value]) -> None:
        elements = [value.type.element for value in operands]
        check_passed(self, "has a body that takes", body.arguments, "its operands hold", elements)
        check_passed(self, "yields", body.yielded, "its outputs hold", [value.type.element for value in self.outputs])

    def infer(self, *operands: Type) -> Sequence[Type]:
        return operands[len(self.inputs) :]

    def execute(self, frame: Frame, *operands: Array) -> list[Array]:
        extents: Any = self.check_bounds([array.shape for array in operands])
        return run_nest(frame, self.payload(), self.maps, extents, operands)


class OneOutput(LoopNest):
    """A nest whose last operand is its only output, so that it needs no count of either."""

    output = Operand(RankedTensor)

    @property
    def outputs(self) -> tuple[Value, ...]:  # type: ignore[override]
        return (self.output,)


def parse_ins_outs(parser: Parser, draft: Draft) -> None:
    """`ins(%a : type) outs(%b : type)`, of which each may be left out."""
    groups = []
    for keyword in ("ins", "outs"):
        present = parser.accept(keyword)
        if present:
            parser.expect("(")
        groups.append(parser.typed_operands() if present else [])
        if present:
            parser.expect(")")
    inputs, outputs = map(len, groups)
    wanted = 1 if issubclass(draft.kind, OneOutput) else outputs if draft.kind.schema.segmented else inputs
    if outputs != wanted:
        raise Error(f"needs {plural(wanted, 'output')}, not {outputs}")
    draft.set_operands(*groups)


def print_ins_outs(printer: Printer, inputs: Sequence[Value], outputs: Sequence[Value]) -> str:
    groups = (("ins", inputs), ("outs", outputs))
    return "".join(f" {keyword}({printer.typed_values(values)})" for keyword, values in groups if values)


def print_results(printer: Printer, op: Op) -> str:
    types = printer.types(op.results)
    return "" if not types else f" -> {types}" if len(op.results) == 1 else f" -> ({types})"


@linalg.op("yield", Pure, Terminator)
class Yield(Op):
    """End a body with one element for each output."""

    values = Operands()
    result_count = 0
    syntax = "{{ $values }} attr-dict {{ : type($values) }}"

    def verify(self) -> None:
        if not isinstance(self.parent, LoopNest):
            raise self.error("must stand directly in a linalg op")


@linalg.op("index", Pure, NoFold)
class Index(Lanewise):
    """The position of one loop of the nest whose body this stands in."""

    dim = Attr(I64)
    syntax = "$dim attr-dict : type($result)"

    def verify(self) -> None:
        nest = self.parent
        if not isinstance(nest, LoopNest):
            raise self.error("must stand directly in a linalg op")
        if not 0 <= self.dim < len(nest.iterators):
            raise self.error(f"asks for loop {self.dim} of a nest of {len(nest.iterators)}")

    def infer(self) -> Type:
        return index

    def execute(self, frame: Frame) -> Array:
        return frame.context[POSITION](self.dim)
