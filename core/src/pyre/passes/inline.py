"""Inlining. Calls that are recursive, or whose function has several blocks or none, stay."""

from __future__ import annotations

from collections.abc import Container
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from pyre.ir import Builder, CallLike, FunctionLike, Module, Op, refined
from pyre.ir.spelling.scanner import MAX_NESTING
from pyre.passes.dce import modules_of, remove_unused_functions

_MOST_OPS = 2_000_000  # nested calls multiply, so a short program can ask for any number


def inline(module: Module) -> None:
    for scope in modules_of(module):
        remove_unused_functions(scope)
        finite = _without_recursion(scope)
        # Public functions go first, since most private ones are unused after that and need no work.
        for public in (True, False):
            for function in scope.functions:
                if (function.visibility == "public") == public:
                    _inline_into(function, finite)
            remove_unused_functions(scope)


def _inline_into(function: FunctionLike, finite: Container[FunctionLike]) -> None:
    pending = _calls(function)
    while pending:
        call = pending.pop()
        callee, build = call.function, Builder.before(call)
        if callee in finite and len(callee.body.blocks) == 1 and _loses_no_shape(call, callee):
            if _depth(call) > MAX_NESTING:
                raise call.error(f"is nested more than {MAX_NESTING} deep once its callers are inlined")
            call.replace(build.inline(callee.body, call.operands))
            pending += [inner for op in build.created for inner in _calls(op)]


def _loses_no_shape(call: CallLike, callee: FunctionLike) -> bool:
    """Whether each value that is handed over knows its shape at least as well as what receives it."""
    given = (*call.operand_types, *callee.function_type.results)
    taken = (*callee.function_type.inputs, *call.result_types)
    return all(a is b or refined(a, b) is a for a, b in zip(given, taken))


def _without_recursion(module: Module) -> Container[FunctionLike]:
    """The functions that lead to no recursion. Refuses one that inlining would make too large."""
    callees = {function: [call.function for call in _calls(function)] for function in module.functions}
    order: TopologicalSorter[FunctionLike] = TopologicalSorter(callees)
    with suppress(CycleError):  # it still gives all that no cycle holds up
        order.prepare()
    sizes: dict[FunctionLike, int] = {}
    while ready := order.get_ready():
        for function in ready:
            sizes[function] = len(function.walk()) + sum(sizes[callee] for callee in callees.get(function, ()))
            if sizes[function] > _MOST_OPS:
                raise function.error(f"@{function.sym_name} has more than {_MOST_OPS:,} ops once its calls are inlined")
        order.done(*ready)
    return sizes


def _calls(root: Op) -> list[CallLike]:
    return [op for op in root.walk() if isinstance(op, CallLike)]


def _depth(op: Op) -> int:
    return 1 + _depth(op.parent) if op.parent else 0
