"""Inlining. Calls that are recursive, or whose function has several blocks or none, stay."""

from __future__ import annotations

from pyre.ir import Builder, CallLike, FunctionLike, Module
from pyre.passes.dce import remove_unused_functions

_MOST_OPS = 5_000_000  # nested calls multiply, so a short program can ask for any number


def inline(module: Module) -> None:
    calls = {function: _calls(function) for function in module.functions}
    callers: dict[FunctionLike, list[FunctionLike]] = {function: [] for function in calls}
    waiting = {function: {call.function for call in calls[function]} for function in calls}
    for function, callees in waiting.items():
        for callee in callees:
            callers[callee].append(function)

    sizes: dict[FunctionLike, int] = {}  # of the functions that lead to no recursion, callees first
    ready = [function for function in calls if not waiting[function]]
    while ready:
        function = ready.pop()
        sizes[function] = len(function.walk()) + sum(sizes[call.function] for call in calls[function])
        if sizes[function] > _MOST_OPS:
            raise function.error(f"@{function.sym_name} has more than {_MOST_OPS:,} ops once its calls are inlined")
        for caller in callers[function]:
            waiting[caller].remove(function)
            ready += [] if waiting[caller] else [caller]

    for function in [*sizes, *(function for function in calls if function not in sizes)]:
        for call in calls[function]:
            callee = call.function
            exact = callee.function_type.inputs + callee.function_type.results == (
                *call.operand_types,
                *call.result_types,
            )
            if callee in sizes and len(callee.body.blocks) == 1 and exact:
                call.replace(Builder.before(call).inline(callee.body, call.operands))
    remove_unused_functions(module)


def _calls(function: FunctionLike) -> list[CallLike]:
    return [op for op in function.walk() if isinstance(op, CallLike)]
