"""Tensors that are filled, counted out or copied."""

from __future__ import annotations

from typing import Any

from pyre.ir import Size
from pyre_stablehlo.tensors import Tensor, arange, broadcast_to
from pyre_torch.ops.operands import wide
from pyre_torch.rules import Node, Scalar, rule, rules


def filled(value: Scalar, node: Node, shape: list[Size] | None = None) -> Tensor:
    return broadcast_to(node.tensor(value), node.shape if shape is None else shape)


rules(
    {
        "full": lambda shape, value, *, dtype, node: filled(value, node, shape),
        "full_like fill.Scalar fill.Tensor copy": lambda x, value, *, node, **_: filled(value, node),
        "scalar_tensor": lambda value, *, dtype, node: node.tensor(value),
        "empty.memory_format empty_strided empty_permuted zeros _efficientzerotensor": lambda shape, *_, dtype, node: (
            filled(0, node, shape)
        ),
        "empty_like zeros_like new_empty new_empty_strided new_zeros": lambda *_, dtype, node: filled(0, node),
        "ones": lambda shape, *, dtype, node: filled(1, node, shape),
        "ones_like new_ones": lambda *_, dtype, node: filled(1, node),
        "clone alias detach lift_fresh_copy lift_fresh _to_copy": lambda x, **_: x,
        "prims::convert_element_type": lambda x, dtype, *, node: node.tensor(x),
        "prims::iota": lambda count, *, start, step, dtype, node: _steps(start, step, count, node),
        "arange": lambda end, *, dtype, node: _steps(0, 1, node.shape[0], node),
    }
)


def _steps(start: Scalar, step: Scalar, count: Size, node: Node) -> Tensor:
    if not any(isinstance(x, Tensor) for x in (start, step)) and (start, step) == (0, 1):
        return arange(count, like=node.build, dtype=wide(node.dtype))
    exact: Any = "i8" if node.dtype.kind in "iu" else "f8"
    return arange(count, like=node.build, dtype=exact) * node.tensor(step, exact) + node.tensor(start, exact)


@rule("arange.start", "arange.start_step")
def arange_between(start: Scalar, end: Scalar, step: Scalar = 1, *, dtype: Any, node: Node) -> Tensor:
    return _steps(start, step, node.shape[0], node)
