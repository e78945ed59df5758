"""What an export has assumed of its arguments' sizes, beyond their ranges. PyTorch keeps that as Python's text."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from torch.export import ExportedProgram

from pyre.ir import Builder, Size
from pyre.ir.sizes import largest, smallest
from pyre_stablehlo.tensors import Tensor
from pyre_torch.sizes import COMPARISONS, check
from pyre_torch.trees import paths

_OPERATORS: dict[Any, Callable[..., Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Not: lambda a: 1 - a,
    ast.And: lambda *tests: math.prod(tests),
    ast.Or: lambda *tests: 1 - math.prod(1 - test for test in tests),
    **dict(zip((ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE), COMPARISONS.values())),
    "max": largest,
    "min": smallest,
}
# PyTorch asks whether a size is 0 or 1 to choose strides. It does not hold an argument's own size to that either.
_ABOUT_STRIDES = re.compile(r"[^%]*( != [01]| >= 2| > 1)|([01] != |2 <= |1 < )[^%]*")


def check_guards(program: ExportedProgram, arguments: Sequence[Any], build: Builder) -> None:
    """Have each call check those that are whole-number arithmetic on sizes."""
    names, sizes = program.module_call_graph[0].signature.forward_arg_names or [], dict[str, Size]()
    for i, ((_, key, *rest), x) in enumerate(zip(paths(program.call_spec.in_spec), arguments)):
        name = names[key] if isinstance(key, int) and key < len(names) else str(key)
        own = "".join(f"[{step!r}]" for step in (name, *rest))
        # A tracer may see `*rest` as one list, or all arguments as one.
        for text in f"L{own}", re.sub(r"^\['(\w+)_(\d+)'\]", r"L['\1'][\2]", own), f"L['flat_args'][{i}]":
            sizes |= {f"{text}.size()[{axis}]": n for axis, n in enumerate(x.shape if isinstance(x, Tensor) else ())}
    for text in program._guards_code:
        tree = ast.parse(text, mode="eval").body
        if not _ABOUT_STRIDES.fullmatch(text := ast.unparse(tree)):
            with suppress(LookupError):
                shown = re.sub(r"L\['(\w+)'\]", r"\1", text)
                check(build, _evaluate(tree, sizes), f"the program was exported for sizes with {shown}")


def _evaluate(tree: ast.expr, sizes: Mapping[str, Size]) -> Size:
    function: object
    match tree:
        case ast.Constant(int(number)):
            return number
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            function, operands = type(op), [left, right]
        case ast.UnaryOp(op, operand):
            function, operands = type(op), [operand]
        case ast.BoolOp(op, operands):
            function = type(op)
        case ast.Call(ast.Name(function), operands):
            pass
        case _:
            return sizes[ast.unparse(tree)]
    return _OPERATORS[function](*(_evaluate(operand, sizes) for operand in operands))
