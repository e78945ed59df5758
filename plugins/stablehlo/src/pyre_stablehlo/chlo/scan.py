"""The scan along a dimension."""

from __future__ import annotations

from functools import reduce

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import I64, Array, Attr, Body, Bool, Builder, Operands, OptionalAttr, Pure, Type, inferred_types, refined
from pyre.ir.sizes import better_known
from pyre.text import Draft, Parser, Printer
from pyre_stablehlo.chlo.ops import Numbers, chlo
from pyre_stablehlo.ops.base import RETURN, HloOp, differ, listed


@chlo.op("scan", Pure)
class Scan(HloOp):
    """Run the body on each slice of `inputs` and a carry. It returns a slice of each output, then the next carry."""

    inputs = Operands(Numbers)
    inits = Operands(Numbers)
    dimension = Attr(I64)
    size = OptionalAttr(I64, "scan_dim_size")
    reverse = Attr(Bool, "is_reverse", default=False)
    associative = Attr(Bool, "is_associative", default=False)
    body = Body(RETURN)
    result_count = None

    @property
    def output_count(self) -> int:
        return len(self.body.yielded) - len(self.inits)

    @property
    def slices(self) -> list[Type]:
        axis = self.dimension
        return [x.type.with_shape(x.type.shape[:axis] + x.type.shape[axis + 1 :]) for x in self.inputs]

    def verify(self) -> None:
        outputs = [value.type for value in self.body.yielded[: max(self.output_count, 0)]]
        if not all(map(Numbers.accepts, outputs)):
            raise self.error(f"needs its body to return tensors, not {listed(outputs)}")
        if not self.inputs and self.size is None:
            raise self.error("needs an input or scan_dim_size")
        self.check_at_least("scan_dim_size", [self.size or 0], 0)
        for rank in (*(value.type.rank for value in self.inputs), *(type.rank + 1 for type in outputs)):
            self.check_axis("dimension", self.dimension, rank)
        carries = [value.type for value in self.inits]
        self.check_region("body", self.body, self.slices + carries, outputs + carries)

    def infer(self, *operands: Type) -> list[Type]:
        axis, count = self.dimension, len(self.inputs)
        lengths = [
            n for n in dict.fromkeys([self.size, *(type.shape[axis] for type in operands[:count])]) if n is not None
        ]
        if any(differ(lengths[0], other) for other in lengths[1:]):
            raise self.error(f"scans a dimension whose sizes differ: {listed(lengths)}")
        length = reduce(better_known, lengths, None)
        slices = [value.type for value in self.body.yielded[: self.output_count]]
        return [*(x.with_shape((*x.shape[:axis], length, *x.shape[axis:])) for x in slices), *operands[count:]]

    def execute(self, frame: Frame, *operands: Array) -> list[Array]:
        self.check_sizes(operands)
        inputs = [np.moveaxis(array, self.dimension, 0) for array in operands[: len(self.inputs)]]
        carries, steps, count = list(operands[len(inputs) :]), [], self.output_count
        direction = -1 if self.reverse else 1
        for i in range(len(inputs[0]) if inputs else self.size or 0)[::direction]:
            results = frame.run(self.body, [*(array[i, ...] for array in inputs), *carries])
            steps.append(results[:count])
            carries = results[count:]
        if not steps and all(type.static for type in self.result_types[:count]):
            return [*(np.zeros(type.sizes) for type in self.result_types[:count]), *carries]
        if not steps:  # only a trial tells the dynamic sizes of the outputs
            pieces = frame.run(self.body, [*(np.zeros(x.shape[1:], x.dtype) for x in inputs), *carries])[:count]
            return [*(np.moveaxis(piece[None][:0], 0, self.dimension) for piece in pieces), *carries]
        return [*(np.stack(slices[::direction], self.dimension) for slices in zip(*steps)), *carries]

    @classmethod
    def upgrade(cls, draft: Draft, build: Builder) -> None:
        draft.attrs.pop("resultSegmentSizes", None)  # it follows from the number of inits

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        inputs = parser.delimited("(", parser.operand, ")")
        parser.expect("inits")
        draft.set_operands(inputs, parser.delimited("(", parser.operand, ")"))
        parser.expect("dimension", "=")
        draft.fields["dimension"] = I64.parse(parser)
        if parser.accept("attributes"):
            parser.attr_dict(draft)
        draft.regions.append(parser.region())
        parser.expect(":")
        parser.signature(draft)

    def print(self, printer: Printer) -> str:
        text = f"({printer.values(self.inputs)}) inits ({printer.values(self.inits)}) dimension={self.dimension}"
        attrs = printer.attr_dict(self, "dimension", keyword=True)
        return f"{text}{attrs} {printer.region(self.body)} : {printer.signature(self)}"


@chlo.canonicalization(Scan)
def carry_sizes_into_body(op: Scan, build: Builder) -> Scan | None:
    """Its results' sizes follow from what the body makes of its operands'."""
    given = [*op.slices, *(value.type for value in op.inits)]
    if all(refined(argument.type, type) is argument.type for argument, type in zip(op.body.arguments, given)):
        return None
    for argument, type in zip(op.body.arguments, given):
        argument.type = refined(argument.type, type)
    for inner in op.body.block:
        for result, type in zip(inner.results, inferred_types(inner, inner.operand_types) or ()):
            result.type = refined(result.type, type)
    return op
