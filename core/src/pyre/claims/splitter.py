"""Divides a module between the two sides of a target, and takes each part through the stages of a compile."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Collection, Mapping
from itertools import groupby

from pyre.claims.parts import Part, is_copied, note_change, outline, part_for
from pyre.claims.regions import gather, is_work, refusal
from pyre.claims.report import REPORT, Report, shortened
from pyre.diagnostics import Error, blame
from pyre.interpreter import PART
from pyre.ir import UNIT, Builder, CallLike, FunctionLike, FunctionType, Module, Op, Value, i8, tensor
from pyre.passes import PassManager, Step
from pyre.registry import registry
from pyre.runtime.chained import Chained
from pyre.target import Program, Target, c_identifier
from pyre.target.convention import OBJECT, SCRATCH, SHARED, Hidden

Prepare = Callable[[Module, Target, PassManager], None]
Files = Mapping[str, bytes]

_log = logging.getLogger("pyre")


class Splitter:
    """The stages of a compile for a target with `sides`. Each gets that stage for a side, which may have sides too."""

    def __init__(self, target: Target) -> None:
        self._target, self._own, self._rest = target, target.sides["claimed"], target.sides["rest"]

    def prepare(self, module: Module, passes: PassManager, prepare: Prepare) -> None:
        """In an object, the rest calls the regions. In a process, each function is left with nothing but calls."""
        whole, regions = _passes(self._rest, passes), part_for(self._target.name)
        whole.run(module, "@specialize")
        whole.lower(module, _not_leading_to(self._own.accepts or ()))
        whole.run(module, f"@specialize,canonicalize,{self._own.before_claims}")
        start = time.perf_counter()
        self._outline_regions(module, regions)
        _notify(passes, "outline-regions", module, start)
        self._prepare_part(self._own, regions, module, passes, prepare)
        if OBJECT in module.attrs:
            self._leave_to_c(module, regions.module)
            prepare(module, self._rest, whole)
            return
        # State and assertions become plain values first, so that a call that fails in a late step changes nothing.
        variables = {op.dialect.name for op in module.body.block if not isinstance(op, FunctionLike)}
        accepted = {*(self._rest.accepts or registry().names("dialects"))} - variables - {"ml_program"}
        whole.lower(module, {"builtin", *accepted})
        start, rest = time.perf_counter(), part_for(self._rest.name)
        self._outline_rest(module, rest)
        _notify(passes, "outline-rest", module, start)
        self._prepare_part(self._rest, rest, module, passes, prepare)

    def _outline_regions(self, module: Module, part: Part) -> None:
        report = Report(self._target.name, self._rest.name)
        stem = c_identifier("_".join(filter(None, (module.attrs.get(OBJECT), self._target.name))))
        for function in module.entry_points:
            claimed = set()
            for op in (op for block in function.body.blocks for op in block if is_work(op)):
                is_plain = len(function.body.blocks) == 1
                if (reason := refusal(op, module, self._own) if is_plain else "its function has branches") is None:
                    claimed.add(op)
                    continue
                report.leave(op, reason)
                for inner in op.walk()[1:]:
                    if is_work(inner) and any(type.rank for type in inner.result_types if type.ranked):
                        report.leave(inner, f"it stands inside {op.name}")
            for ops in gather(function.body.block, claimed) if claimed else ():
                report.take(outline(module, ops, stem, part).sym_name, ops)
        module.attrs[REPORT] = (*module.attrs.get(REPORT, ()), *report.lines())

    def _outline_rest(self, module: Module, part: Part) -> None:
        for function in module.entry_points:
            if len(function.body.blocks) != 1:
                raise function.error(f"@{function.sym_name} has branches, so it cannot be split between targets")
            *ops, end = function.body.block
            for value in end.operands:
                if isinstance(constant := value.owner, Op) and is_copied(constant) and end in value.uses:
                    ops.append(copy := Builder.before(end).insert(constant.clone()))
                    end.set_operands(copy.results[value.index] if x is value else x for x in end.operands)
            steps = [op for op in ops if not is_copied(op) or any(end in result.uses for result in op.results)]
            for op in steps:
                function.body.block.insert(op, end)
            for is_region, members in groupby(steps, lambda op: _part_of(op) is not None):
                if not is_region:
                    outline(module, list(members), c_identifier(self._rest.name), part)
        for function in module.functions:  # those that the rest still calls
            if function.visibility != "public" and PART not in function.attrs:
                part.module.body.block.insert(function.clone())

    def _prepare_part(self, target: Target, part: Part, whole: Module, passes: PassManager, prepare: Prepare) -> None:
        """Those who watch the passes are shown the whole program."""

        def forward(step: Step, changed: Module, seconds: float) -> None:
            note_change(whole)
            for observer in passes.observers:
                observer(step, whole, seconds)

        if part.module.entry_points:
            part.module.attrs |= {SHARED: True} if SHARED in whole.attrs else {}
            inner = PassManager(target, verify_each=passes.verify_each)
            inner.observers.append(forward)
            prepare(part.module, target, inner)

    def _leave_to_c(self, module: Module, regions: Module) -> None:
        """A region's scratch memory is one more result, which nothing reads."""
        if Hidden.of(regions).attrs:
            raise Error(f"an object cannot give {self._target.name} a region that has assertions or random numbers")
        for call in module.walk():
            if isinstance(call, CallLike) and (part := _part_of(call)) and part.module is regions:
                declaration, region = call.function, regions.symbol(call.callee)
                assert region
                with blame(f"the target {self._target.name}"):
                    scratch = tensor([self._own.scratch_bytes(region)], i8)
                call.results += (Value(scratch, call, len(call.results)),)
                declaration.function_type = FunctionType(tuple(call.operand_types), tuple(call.result_types))
                declaration.attrs[SCRATCH] = UNIT

    def _modules(self, module: Module) -> dict[str, Module]:
        parts = {part.body: part.module for f in module.functions if isinstance(part := f.attrs.get(PART), Part)}
        return {
            side: parts[key] for side, each in self._target.sides.items() if (key := part_for(each.name).body) in parts
        }

    def compile(self, module: Module, generate: Callable[[Module, Target], Program]) -> Program:
        modules, functions = self._modules(module), {}
        sides = {f.sym_name: side for side, each in modules.items() for f in each.entry_points}
        for function in module.entry_points:
            numbers, steps = {value: i for i, value in enumerate(function.body.arguments)}, []
            for call in function.body.block:
                if isinstance(call, CallLike):
                    place = call.loc.brief if call.loc else ""
                    step = {"side": sides[call.callee], "function": call.callee, "place": place}
                    inputs = [numbers[value] for value in call.operands]
                    steps.append(step | {"type": str(call.function.function_type), "inputs": inputs})
                    numbers |= {value: len(numbers) + value.index for value in call.results}
            functions[function.sym_name] = {"steps": steps, "results": [numbers[x] for x in function.body.yielded]}
        programs = {side: generate(each, self._target.sides[side]) for side, each in modules.items()}
        report = [*module.attrs[REPORT], *(line for program in programs.values() for line in program.claims)]
        return Chained(self._target, {"report": report, "functions": functions}, programs)

    def emit(
        self, module: Module, kind: str, name: str, files_of: Callable[[Module, Target, str, str], Files]
    ) -> Files:
        """The rest's files, and those that define the regions."""
        if kind not in self._target.emits or not self._target.calls_c:
            raise Error(
                f"the target {self._target.name} cannot emit '{kind}', since {self._rest.name} writes no such object"
            )
        regions = self._modules(module).get("claimed") or Module.empty()
        if report := module.attrs.pop(REPORT, ()):
            _log.warning("%s", shortened(report))
        own, files = self._own.emit(regions, kind, name), files_of(module, self._rest, kind, name)
        if both := sorted(own.keys() & files):
            raise Error(
                f"{self._target.name} and {self._rest.name} would both write the file with the suffix '{both[0]}'"
            )
        return {**files, **own}


def _passes(target: Target, like: PassManager) -> PassManager:
    passes = PassManager(target, verify_each=like.verify_each)
    passes.observers = like.observers
    return passes


def _notify(passes: PassManager, name: str, module: Module, start: float) -> None:
    seconds = time.perf_counter() - start
    for observer in passes.observers:
        observer(Step(name, "pyre-core", outline, {}), module, seconds)  # type: ignore[arg-type]


def _part_of(op: Op) -> Part | None:
    part = op.function.attrs.get(PART) if isinstance(op, CallLike) else None
    return part if isinstance(part, Part) else None


def _not_leading_to(accepted: Collection[str]) -> set[str]:
    """The dialects that need no lowering before a target that accepts these can see all that it might claim."""
    reached, lowerings = set(accepted) - {"builtin", "func"}, registry().records("lowerings")
    while more := {each.dialect for each in lowerings if not reached.isdisjoint(each.into)} - reached:
        reached |= more
    return set(registry().names("dialects")) - reached | set(accepted)
