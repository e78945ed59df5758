"""Pipelines: reading them, running them, and choosing the lowerings that a target needs."""

from __future__ import annotations

import inspect
import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

from pyre import options, progress
from pyre.collector import collector_paused
from pyre.diagnostics import Error, InternalError, blame
from pyre.ir import Module, verify
from pyre.ir.verifier import has_wrong_constant
from pyre.isolation import isolated
from pyre.plugin import Lowering, Pipeline
from pyre.registry import registry
from pyre.target import Target, create_target

PassT = TypeVar("PassT", bound=Callable[..., None])

_ITEM = re.compile(r"\s*(?:(?P<anchor>[\w.]+)\s*\(|(?P<name>@?[\w.-]+)\s*(?:\{(?P<options>[^{}]*)\})?|[,)]|$)")
_OPTION = re.compile(r"""([^\s=,]+)(=(?:"[^"]*"|'[^']*'|(?:(?!,[\w-]+=)\S)*))?""")


@dataclass(frozen=True)
class Step:
    """One pass of a pipeline, with its options."""

    name: str
    plugin: str
    function: Callable[..., None]
    options: dict[str, Any]

    def __str__(self) -> str:
        return f"the pass {self.name} of {self.plugin}"


def repairs(function: PassT) -> PassT:
    """Decorate a pass that makes an invalid program valid, and can run twice. It must assume nothing of its input.

    Where a command's pipeline has it, it also runs before the program is verified.
    """
    function.repairs = True  # type: ignore[attr-defined]
    return function


def parse_pipeline(text: str, within: tuple[str, ...] = ()) -> list[Step]:
    """The passes of `a,b{key=value},@slot`, with named pipelines and slots expanded.

    MLIR's anchors, as in `builtin.module(func.func(a))`, are read and have no effect: a pass sees the whole module.
    """
    steps, position, depth = [], 0, 0
    while position < len(text):
        item = _ITEM.match(text, position)
        depth += bool(item and item["anchor"]) - bool(item and item.group().strip() == ")")
        if not item or depth < 0:
            raise Error(f"cannot read the pipeline from '{text[position:][:40]}'; it looks like a,b{{key=value}}")
        if item["anchor"] and item["anchor"] in registry().names("passes"):
            raise Error(f"'{item['anchor']}' is a pass, not an op; a pass's options go in braces, as in a{{key=value}}")
        position = item.end()
        if item["name"]:
            given = {
                key: value[1:].strip("'\"") if value else "true"
                for key, value in _OPTION.findall(item["options"] or "")
            }
            steps += _expand(item["name"], given, within)
    if depth:
        raise Error("the pipeline has a '(' that is never closed")
    return steps


def _expand(name: str, given: dict[str, str], within: tuple[str, ...]) -> list[Step]:
    if name in within:
        raise Error(f"the pipeline '{name}' contains itself: {' -> '.join((*within, name))}")
    if name.startswith("@"):
        if given:
            raise Error(f"'{name}' is a slot, and has no options")
        additions = sorted((e.order, e.passes) for e in registry().records("extensions") if e.slot == name[1:])
        return parse_pipeline(",".join(passes for _, passes in additions), (*within, name))
    plugin, record = registry().find("passes", name)
    if isinstance(record, Pipeline):
        if given:
            raise Error(f"'{name}' is a pipeline, and has no options")
        return parse_pipeline(record.passes, (*within, name))
    function = registry().load("passes", name)
    with blame(f"the pass {name} of {plugin.name}"):
        return [Step(name, plugin.name, function, options.convert(function, f"the pass {name}", given))]


class PassManager:
    """Runs pipelines. A pass with a parameter `target` gets this one. Without one it gets the host's, or None
    if its annotation allows that.

    Each of `observers` is called after each pass with the step, the module and the seconds that it took.
    """

    def __init__(self, target: Target | None = None, *, verify_each: bool = True) -> None:
        self.target, self.verify_each = target, verify_each
        self.observers: list[Callable[[Step, Module, float], None]] = []

    @isolated
    def run(self, module: Module, pipeline: str) -> None:
        with collector_paused():
            for step in parse_pipeline(pipeline):
                start = time.perf_counter()
                self._apply(step, module)
                seconds = time.perf_counter() - start
                for observer in self.observers:
                    observer(step, module, seconds)

    def _apply(self, step: Step, module: Module) -> None:
        arguments = dict(step.options)
        if parameter := inspect.signature(step.function).parameters.get("target"):
            if not self.target and not str(parameter.annotation).endswith("| None"):
                self.target = create_target("host")
            arguments["target"] = self.target
        with progress.step(step.name), blame(str(step)):
            step.function(module, **arguments)
            if self.verify_each:
                try:
                    verify(module)
                except Error as error:
                    if _was_hidden(error, module):
                        raise
                    raise InternalError(
                        f"internal error: {step} left invalid IR: {error.message}", error.loc
                    ) from error

    def lower(self, module: Module, accepted: Collection[str]) -> None:
        """Apply lowerings until the module has only `accepted` dialects."""
        applied: list[str] = []
        while foreign := {op.dialect.name: op for op in reversed(module.walk()) if op.dialect.name not in accepted}:
            routes = {}
            for dialect, op in sorted(foreign.items()):
                try:
                    routes[dialect] = _route(dialect, accepted, ())
                except Error as error:
                    raise op.error(f"cannot be compiled: {error.message}") from None
            # A dialect that another lowers into has the shorter route, and so waits its turn.
            dialect = max(routes, key=lambda name: routes[name][0])
            if applied[-1:] == [dialect] or applied.count(dialect) > 2:
                pipeline = routes[dialect][1].pipeline
                raise foreign[dialect].error(f"cannot be compiled for this target: {pipeline} does not lower it")
            applied.append(dialect)
            self.run(module, routes[dialect][1].pipeline)


def _was_hidden(error: Error, module: Module) -> bool:
    """Whether the fault is the program's own: in an op of its text, and seen now that an operand is a constant."""
    if (loc := error.loc) is None:
        return False
    written = (op for op in module.walk() if op.loc is loc)
    return any(
        loc.source.text.startswith((op.name, f'"{op.name}'), loc.offset) and has_wrong_constant(op) for op in written
    )


def _route(dialect: str, accepted: Collection[str], path: tuple[str, ...]) -> tuple[int, Lowering]:
    """The lowering that gets `dialect` to the accepted ones in the fewest steps, and that number."""
    if dialect in path:
        raise Error(f"the lowerings form a cycle: {' -> '.join((*path, dialect))}")
    routes, failure = [], Error(f"no installed plugin lowers the dialect '{dialect}' to what the target accepts")
    for lowering in registry().records("lowerings"):
        if lowering.dialect == dialect:
            try:
                rest = [_route(into, accepted, (*path, dialect))[0] for into in lowering.into if into not in accepted]
                routes.append((1 + max(rest, default=0), lowering))
            except Error as error:
                failure = error
    if not routes:
        raise failure
    return min(routes, key=lambda route: (route[0], route[1].pipeline))
