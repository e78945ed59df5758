"""Loops and branches that run their regions one after another."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import (
    Array,
    Attr,
    Bodies,
    Body,
    Constraint,
    Dialect,
    Flag,
    I64Array,
    Op,
    Operand,
    Operands,
    Pure,
    Region,
    Terminator,
    Type,
    index,
)
from pyre.text import Draft, Parser, Printer
from pyre_std import lanes
from pyre_std.dialects.arith import arith
from pyre_std.dialects.checks import BoolValue, Flows, IndexValue, check_passed
from pyre_std.dialects.mixed import known
from pyre_std.dialects.scf.in_place import own_updated_tensors
from pyre_std.dialects.syntax import (
    parse_arrow_types,
    parse_assignments,
    print_arrow_types,
    print_assignments,
    same_types,
    terminated,
    typed,
)

scf = Dialect("scf")
INDEPENDENT = "pyre.independent"
scf.materialize = arith.materialize

Counter = Constraint("an index or an integer", lambda t: t.is_integer and t.element is t and not t.is_bool)


@scf.op("yield", Pure, Terminator)
class Yield(Op):
    """End a region, and hand values to the op that holds it."""

    values = Operands()
    result_count = 0
    syntax = "attr-dict {{ $values : type($values) }}"

    def verify(self) -> None:
        if self.parent is None or self.parent.dialect is not scf:
            raise self.error("must stand directly in an scf op")


@scf.op("condition", Pure, Terminator)
class Condition(Op):
    """End the first region of a `while`. The values go on to its second region, or become its results."""

    condition = Operand(BoolValue)
    values = Operands()
    result_count = 0
    syntax = "($condition) attr-dict {{ $values : type($values) }}"

    def verify(self) -> None:
        if not isinstance(self.parent, While):
            raise self.error("must stand directly in scf.while")


@scf.op("for", Pure)
class For(lanes.Lanewise):
    """Run the body for `lower`, `lower + step` and so on while that is below `upper`, carrying values along."""

    lower = Operand(Counter)
    upper = Operand(Counter)
    step = Operand(Counter)
    inits = Operands()
    unsigned = Attr(Flag, "unsignedCmp", default=False)
    body = Body("scf.yield")
    result_count = None

    def verify(self) -> None:
        counter = self.lower.type
        if self.upper.type is not counter or self.step.type is not counter:
            raise self.error(f"needs bounds and a step of one type, not {counter}, {self.upper.type}, {self.step.type}")
        check_passed(self, "has a body that takes", self.body.arguments, "needs", [counter, *self.result_types])
        check_passed(self, "yields", self.body.yielded, "has the results", self.result_types)

    def infer(self, lower: Type, upper: Type, step: Type, *inits: Type) -> Sequence[Type]:
        return inits

    def flows(self) -> Flows:
        targets = (self.body.arguments[1:], self.results)
        return [(sources, values) for sources in (self.inits, self.body.yielded) for values in targets]

    @property
    def independent(self) -> bool:
        """Whether its turns may run side by side."""
        return INDEPENDENT in self.attrs

    @property
    def trip_count(self) -> int | None:
        """How often the body runs, where constants tell."""
        lower, upper, step = (known(value) for value in self.operands[:3])
        if lower is None or upper is None or step is None or step <= 0 or (self.unsigned and min(lower, upper) < 0):
            return None
        return max(-((lower - upper) // step), 0)

    def execute(self, frame: Frame, lower: Array, upper: Array, step: Array, *inits: Array) -> list[Array]:
        dtype, state = lower.dtype, own_updated_tensors(frame, self, inits)
        if self.unsigned:
            lower, upper, step = (
                np.asarray(x.astype(object) % (1 << self.lower.type.bits)) for x in (lower, upper, step)
            )
        going = (lower < upper) & lanes.active(frame)
        if np.any(going & (step <= 0)):
            raise self.error(f"needs a positive step, not {step.min()}")
        if not np.any(going):
            return state
        if lower.ndim == upper.ndim == step.ndim == 0:
            for i in range(int(lower), int(upper), int(step)):
                state = frame.run(self.body, [np.array(i).astype(dtype), *state])
            return state
        while np.any(going):
            with lanes.only_where(frame, going):
                state = lanes.select(going, frame.run(self.body, [lower.astype(dtype), *state]), state)
            lower, previous = np.asarray(lower + step), lower
            going = going & (previous < lower) & (lower < upper)
        return state

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.fields["unsigned"] = parser.accept("unsigned")
        counter = parser.argument(index)
        for word in ("=", "to", "step"):
            parser.expect(word)
            draft.operands.append(parser.operand())
        arguments, inits = parse_assignments(parser) if parser.accept("iter_args") else ([], [])
        types = parse_arrow_types(parser, draft)
        counter_type = parser.type() if parser.accept(":") else index
        parser.check_types(draft.operands, [counter_type] * 3)
        parser.check_types(inits, types)
        draft.operands += inits
        body = parser.region(typed([counter, *arguments], [counter_type, *types]))
        draft.regions.append(terminated(body, "scf.yield"))
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str | None:
        counter, *arguments = self.body.arguments
        if not same_types(self.results, self.inits, arguments):
            return None
        lower, upper, step = map(printer.value, self.operands[:3])
        text = f"{' unsigned' * self.unsigned} {printer.value(counter)} = {lower} to {upper} step {step}"
        if self.inits:
            text += f" iter_args{print_assignments(printer, arguments, self.inits)}{print_arrow_types(printer, self)}"
        if counter.type is not index:
            text += f" : {counter.type}"
        body = printer.region(self.body, arguments=False, terminator=bool(self.inits))
        return f"{text} {body}{printer.attr_dict(self, 'unsignedCmp')}"


@scf.op("while", Pure)
class While(lanes.Lanewise):
    """Run `before`, and while its condition holds run `after` and start again."""

    inits = Operands()
    before = Body("scf.condition")
    after = Body("scf.yield")
    result_count = None

    def verify(self) -> None:
        carried = [value.type for value in self.before.arguments]
        check_passed(self, "starts with", self.inits, "its first region takes", carried)
        check_passed(self, "yields", self.after.yielded, "its first region takes", carried)
        check_passed(self, "has a second region that takes", self.after.arguments, "has the results", self.result_types)

    def infer(self, *inits: Type) -> Sequence[Type]:
        return [value.type for value in self.before.yielded[1:]]

    def flows(self) -> Flows:
        forwarded = self.before.yielded[1:]
        return [
            (self.inits, self.before.arguments),
            (self.after.yielded, self.before.arguments),
            (forwarded, self.after.arguments),
            (forwarded, self.results),
        ]

    def execute(self, frame: Frame, *inits: Array) -> list[Array]:
        state = own_updated_tensors(frame, self, inits)
        while True:
            going, *forwarded = frame.run(self.before, state)
            if not np.any(going & lanes.active(frame)):
                return forwarded
            if going.ndim == 0:
                state = frame.run(self.after, forwarded)
                continue
            with lanes.only_where(frame, going):  # a lane that is done keeps its state, and so stays done
                state = lanes.select(going, frame.run(self.after, forwarded), state)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        arguments, draft.operands = parse_assignments(parser) if parser.at("(") else ([], [])
        parser.expect(":")
        parser.signature(draft)
        draft.regions.append(parser.region(typed(arguments, [init.type for init in draft.operands])))
        parser.expect("do")
        draft.regions.append(parser.region())
        if parser.accept("attributes"):
            parser.attr_dict(draft)

    def print(self, printer: Printer) -> str | None:
        if not same_types(self.inits, self.before.arguments):
            return None
        inits = f" {print_assignments(printer, self.before.arguments, self.inits)}" if self.inits else ""
        return (
            f"{inits} : {printer.signature(self)} {printer.region(self.before, arguments=False)}"
            f" do {printer.region(self.after)}{printer.attr_dict(self, keyword=True)}"
        )


class Branching(lanes.Lanewise):
    """Runs one of its regions, and gives what that yields."""

    result_count = None

    @property
    def exits(self) -> list[Op]:
        return [block.terminator for region in self.regions for block in region.blocks if isinstance(block.last, Yield)]

    def verify(self) -> None:
        if any(region.blocks and region.arguments for region in self.regions):
            raise self.error("needs regions without arguments")
        for last in self.exits:
            check_passed(self, "yields", last.operands, "has the results", self.result_types)

    def infer(self, *operands: Type) -> Sequence[Type] | None:
        return None if self.results or not self.exits else self.exits[0].operand_types

    def flows(self) -> Flows:
        return [(last.operands, self.results) for last in self.exits]

    def run_chosen(self, frame: Frame, choice: Array) -> list[Array]:
        """Run the region at position `choice`, which may differ from lane to lane."""
        results: list[Array] = []
        for position, region in enumerate(self.regions):
            chosen = choice == position
            if region.blocks and chosen.any():
                if choice.ndim == 0:
                    return frame.run(region)
                with lanes.only_where(frame, chosen):
                    values = frame.run(region)
                results = lanes.select(chosen, values, results or values)
        return results

    def print_branch(self, printer: Printer, region: Region) -> str:
        return printer.region(region, terminator=bool(self.results))


@scf.op("if", Pure)
class If(Branching):
    """Run `then` or `otherwise`. Without results, `otherwise` may have no block."""

    condition = Operand(BoolValue)
    then = Body("scf.yield")
    otherwise = Body("scf.yield", optional=True)

    def verify(self) -> None:
        super().verify()
        if self.results and not self.otherwise.blocks:
            raise self.error("has results, and so needs an else region")

    def execute(self, frame: Frame, condition: Array) -> list[Array]:
        return self.run_chosen(frame, np.where(condition, 0, 1))

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = [parser.operand()]
        parse_arrow_types(parser, draft)
        draft.regions.append(terminated(parser.region(()), "scf.yield"))
        draft.regions.append(terminated(parser.region(()), "scf.yield") if parser.accept("else") else Region())
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str:
        branches = " else ".join(self.print_branch(printer, region) for region in self.regions if region.blocks)
        return f" {printer.value(self.condition)}{print_arrow_types(printer, self)} {branches}{printer.attr_dict(self)}"


@scf.op("index_switch", Pure)
class IndexSwitch(Branching):
    """Run the branch whose case equals the selector, or else `default`."""

    selector = Operand(IndexValue)
    cases = Attr(I64Array)
    default = Body("scf.yield")
    branches = Bodies("scf.yield")

    def verify(self) -> None:
        super().verify()
        if len(set(self.cases)) != len(self.cases) or len(self.cases) != len(self.branches):
            raise self.error(f"needs a different case for each of {len(self.branches)} branches: {list(self.cases)}")

    def execute(self, frame: Frame, selector: Array) -> list[Array]:
        return self.run_chosen(frame, np.array(sum((selector == case) * i for i, case in enumerate(self.cases, 1))))

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.operands = [parser.operand()]
        parser.attr_dict(draft)
        draft.types = parser.types() if parser.accept("->") else []
        cases = draft.fields["cases"] = []
        while parser.accept("case"):
            cases.append(I64Array.item.parse(parser))
            draft.regions.append(terminated(parser.region(()), "scf.yield"))
        parser.expect("default")
        draft.regions.insert(0, terminated(parser.region(()), "scf.yield"))

    def print(self, printer: Printer) -> str:
        types = f" -> {printer.types(self.results)}" if self.results else ""
        lines = [f" {printer.value(self.selector)}{printer.attr_dict(self, 'cases')}{types}"]
        lines += [f"case {case} {printer.region(branch)}" for case, branch in zip(self.cases, self.branches)]
        return f"\n{printer.indent}".join([*lines, f"default {printer.region(self.default)}"])


@scf.op("execute_region", Pure)
class ExecuteRegion(Branching):
    """Run a region once. It may have several blocks."""

    no_inline = Attr(Flag, default=False)
    body = Body()

    def verify(self) -> None:
        super().verify()
        for block in self.body.blocks:
            if not block.terminator.successors and not isinstance(block.terminator, Yield):
                raise block.terminator.error("cannot end a block of scf.execute_region")

    def execute(self, frame: Frame) -> list[Array]:
        return frame.run(self.body)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        parse_arrow_types(parser, draft)
        draft.fields["no_inline"] = parser.accept("no_inline")
        draft.regions.append(parser.region())
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str:
        body = f"{' no_inline' * self.no_inline} {printer.region(self.body)}"
        return f"{print_arrow_types(printer, self)}{body}{printer.attr_dict(self, 'no_inline')}"
