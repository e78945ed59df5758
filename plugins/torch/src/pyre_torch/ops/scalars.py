"""Python's arithmetic on symbolic numbers. Integers and truths stay sizes where they can; the rest are tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from pyre.ir import Size
from pyre.ir.sizes import is_symbolic, largest, smallest
from pyre_stablehlo.tensors import Tensor, require, where
from pyre_torch.rules import Node, Scalar, example, rule, rules
from pyre_torch.sizes import COMPARISONS, check

Function = Callable[..., Any]

# For sizes, and for tensors
_ARITHMETIC: dict[Function, tuple[Function | None, Function]] = {
    **{f: (f, f) for f in (operator.add, operator.sub, operator.mul, operator.neg, operator.abs)},
    **{f: (f, f) for f in (operator.floordiv, operator.mod)},
    **{f: (None, f) for f in (operator.truediv, operator.and_, operator.or_, operator.xor)},
    **{f: (None, f) for f in (operator.lshift, operator.rshift)},
    operator.pow: (lambda a, b: None if is_symbolic(b) or b < 0 else math.prod([a] * b), operator.pow),
    **{f: (of_sizes, f) for f, of_sizes in COMPARISONS.items()},
    torch.sym_max: (largest, Tensor.maximum),
    torch.sym_min: (smallest, Tensor.minimum),
    torch.sym_not: (lambda a: 1 - a, lambda a: a == 0),
    torch.sym_ite: (lambda test, a, b: b + test * (a - b), lambda test, a, b: where(test != 0, a, b)),
    **dict.fromkeys([operator.pos, math.trunc, torch.sym_int], (lambda a: a, lambda a: a)),
    torch.sym_float: (None, lambda a: a),
    math.floor: (lambda a: a, Tensor.floor),
    math.ceil: (lambda a: a, Tensor.ceil),
    round: (lambda a, *digits: None if digits else a, lambda a, digits=0: (a * 10**digits).rint() / 10**digits),
    **{
        getattr(torch, f"_sym_{name}"): (None, getattr(Tensor, name))
        for name in ("sqrt", "log2", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan")
    },
}


def scalar_dtype(fake: Any) -> str:
    """The dtype of the tensor that holds such a number."""
    is_float = isinstance(fake, float | torch.SymFloat)
    return "bool" if isinstance(fake, bool | torch.SymBool) else "f8" if is_float else "i8"


def _arithmetic(of_sizes: Function | None, of_tensors: Function) -> Function:
    def apply(*operands: Scalar, node: Node) -> Scalar:
        dtypes = [scalar_dtype(example(each)) for each in (node.source, *node.source.args)]
        are_sizes = "f8" not in dtypes and not any(isinstance(x, Tensor) for x in operands)
        if of_sizes and are_sizes and (size := of_sizes(*operands)) is not None:
            return size
        result = of_tensors(*(node.tensor(x, "f8" if "f8" in dtypes else "i8") for x in operands)).astype(dtypes[0])
        return result if dtypes[0] == "f8" or (known := result.known) is None else known.item()

    return apply


for _target, _functions in _ARITHMETIC.items():
    rule(_target)(_arithmetic(*_functions))

rule(operator.getitem)(lambda values, i: values[i])
rules(
    {
        "sym_size.int": lambda x, dim: x.shape[dim],
        "sym_numel": lambda x: x.size,
        "sym_stride.int sym_storage_offset": lambda *_, node: node.sizes.get(example(node.source)),
        "_assert_tensor_metadata sym_constrain_range_for_size": lambda *_, **__: None,
        "_local_scalar_dense item": lambda x, *, node: x.reshape(()).astype(scalar_dtype(example(node.source))),
    }
)


@rule(torch.sym_sum)
def total(terms: list[Scalar]) -> Scalar:
    return sum(terms)


@rule("_assert_scalar", "_assert_async", "_assert_async.msg")
def assertion(condition: Tensor | Size, message: str = "an assertion failed", *, node: Node) -> None:
    if isinstance(condition, Tensor):
        require(condition, message)
    else:
        check(node.build, condition if is_symbolic(condition) else int(condition), message)


@rule("sym_constrain_range")
def constrain_range(size: Scalar, *, min: int | None, max: int | None, node: Node) -> None:
    number = node.tensor(size, "i8")
    require(number.clip(min, max) == number, f"a number is not in the range from {min} to {max}")
