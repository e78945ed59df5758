"""`scf.forall`: a parallel loop nest whose steps each store a slice of its results."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import (
    Array,
    Attr,
    Block,
    Body,
    Builder,
    I64Array,
    NoTerminator,
    Op,
    Operands,
    Pure,
    RankedTensor,
    Region,
    Terminator,
    Type,
    Value,
    index,
)
from pyre.text import Draft, Parser, Printer
from pyre_std.dialects.checks import Flows, IndexValue, check_passed
from pyre_std.dialects.mixed import DYNAMIC, Mixed, check_mixed, merge, parse_mixed, print_mixed
from pyre_std.dialects.scf.ops import scf
from pyre_std.dialects.syntax import (
    parse_arrow_types,
    parse_assignments,
    print_arrow_types,
    print_assignments,
    same_types,
    typed,
)
from pyre_std.dialects.tensor import ParallelInsertSlice


@scf.op("forall", Pure)
class Forall(Op):
    """Run the body at each point of a box, in any order. The interpreter goes in row-major order."""

    dynamic_lower = Operands(IndexValue)
    dynamic_upper = Operands(IndexValue)
    dynamic_step = Operands(IndexValue)
    outputs = Operands(RankedTensor)
    static_lower = Attr(I64Array, "staticLowerBound")
    static_upper = Attr(I64Array, "staticUpperBound")
    static_step = Attr(I64Array, "staticStep")
    body = Body("scf.forall.in_parallel")
    result_count = None

    @property
    def bounds(self) -> list[tuple[Mixed, ...]]:
        """The lower bounds, the upper bounds and the steps."""
        statics = self.static_lower, self.static_upper, self.static_step
        return [merge(static, dynamic) for static, dynamic in zip(statics, self.schema.groups(self))]

    @property
    def shared(self) -> list[Value]:
        """The body's arguments that stand for the outputs."""
        return self.body.arguments[len(self.static_lower) :]

    @property
    def stores(self) -> list[ParallelInsertSlice]:
        return [op for op in self.body.block.terminator.walk() if isinstance(op, ParallelInsertSlice)]

    def verify(self) -> None:
        rank = len(self.static_lower)
        check_mixed(self, "lower bounds", self.static_lower, self.dynamic_lower, rank)
        check_mixed(self, "upper bounds", self.static_upper, self.dynamic_upper, rank)
        check_mixed(self, "steps", self.static_step, self.dynamic_step, rank)
        self._check_steps([step for step in self.static_step if step != DYNAMIC])
        check_passed(self, "has a body that takes", self.body.arguments, "needs", [index] * rank + self.result_types)
        if any(store.dest not in self.shared for store in self.stores):
            raise self.error("may store only into its shared outputs")

    def _check_steps(self, steps: Sequence[int]) -> None:
        if any(step <= 0 for step in steps):
            raise self.error(f"needs positive steps, not {list(steps)}")

    def infer(self, *operands: Type) -> Sequence[Type]:
        return [value.type for value in self.outputs]

    def flows(self) -> Flows:
        return [(self.outputs, self.shared), (self.outputs, self.results)]

    def execute(self, frame: Frame, *operands: Array) -> list[Array]:
        first = len(operands) - len(self.outputs)
        numbers = merge(self.static_lower + self.static_upper + self.static_step, map(int, operands[:first]))
        lower, upper, steps = np.reshape(numbers, (3, len(self.static_lower))).tolist()
        self._check_steps(steps)
        results = [np.array(output) for output in operands[first:]]
        for point in itertools.product(*map(range, lower, upper, steps)):
            frame.run(self.body, [*map(np.array, point), *results])
            sources = [np.array(frame.values[store.source]) for store in self.stores]  # one may view an output
            for store, source in zip(self.stores, sources):
                dest, *dynamic = (frame.values[value] for value in store.operands[1:])
                store.write(source, dest, dynamic)
        return results

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        counters = parser.delimited("(", lambda: parser.argument(index), ")")
        lists: list[tuple[list[int], list[Value]]] = []
        if parser.accept("in"):
            lists = [([0] * len(counters), []), parse_mixed(parser, "()"), ([1] * len(counters), [])]
        else:
            for word in ("=", "to", "step"):
                parser.expect(word)
                lists.append(parse_mixed(parser, "()"))
        shared, outputs = parse_assignments(parser) if parser.accept("shared_outs") else ([], [])
        types = parse_arrow_types(parser, draft)
        parser.check_types(outputs, types)
        draft.fields |= dict(zip(("static_lower", "static_upper", "static_step"), (static for static, _ in lists)))
        draft.set_operands(*(dynamic for _, dynamic in lists), outputs)
        draft.regions.append(body := parser.region([*counters, *typed(shared, types)]))
        if body.blocks and not isinstance(body.block.last, InParallel):
            Builder(body.block).op(InParallel, body=Region(Block()))
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str | None:
        if not same_types(self.results, self.outputs, self.shared):
            return None
        lower, upper, steps = (print_mixed(printer, items, "()") for items in self.bounds)
        text = f" ({printer.values(self.body.arguments[: len(self.static_lower)])})"
        plain = not any(self.static_lower) and set(self.static_step) <= {1}
        text += f" in {upper}" if plain else f" = {lower} to {upper} step {steps}"
        if self.outputs:
            text += f" shared_outs{print_assignments(printer, self.shared, self.outputs)}"
        body = printer.region(self.body, arguments=False)
        return f"{text}{print_arrow_types(printer, self)} {body}{printer.attr_dict(self, *self.schema.attrs)}"


@scf.op("forall.in_parallel", Pure, Terminator, NoTerminator)
class InParallel(Op):
    """End the body of a `forall` with the slices that it stores."""

    body = Body()
    result_count = 0

    def verify(self) -> None:
        if not isinstance(self.parent, Forall):
            raise self.error("must stand directly in scf.forall")
        if len(self.body.blocks) != 1 or not all(isinstance(op, ParallelInsertSlice) for op in self.body.block):
            raise self.error("may hold only tensor.parallel_insert_slice ops")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.regions.append(parser.region(()))
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str:
        return f" {printer.region(self.body)}{printer.attr_dict(self)}"
