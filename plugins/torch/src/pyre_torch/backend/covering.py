"""PyTorch traces again for a batch of 1, say. That graph is often a special case of another, whose program will do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch._dynamo.source import ConstantSource
from torch._subclasses import FakeTensorMode
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, optimization_hint
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from pyre_torch.backend.layouts import memory_order
from pyre_torch.rules import example
from pyre_torch.sizes import expression, limits


def covers(general: Graph, special: Graph) -> bool:
    """Whether they have the same operators and arguments, and the same tensors for some values of general's symbols."""
    if len(general.nodes) != len(special.nodes) or general.find_nodes(op="get_attr"):
        return False
    twins, values = dict(zip(general.nodes, special.nodes)), dict[Any, Any]()
    for node, twin in twins.items():
        if not _is_same_call(node, twin, twins):
            return False
        if node.op == "placeholder" and not node.users:
            continue
        for ours, theirs in zip(tree_leaves(example(node)), tree_leaves(example(twin))):
            if not (torch.is_tensor(ours) and torch.is_tensor(theirs)):
                if ours is not None or theirs is not None:
                    return False
                continue
            if (ours.dtype, ours.ndim) != (theirs.dtype, theirs.ndim):
                return False
            for size, other in zip(ours.shape, theirs.shape) if node.op == "placeholder" else ():
                if expression(size).is_Symbol and _allows(size, other):
                    values.setdefault(expression(size), expression(other))
            for size, other in _sizes(ours, theirs):
                if not size.free_symbols <= values.keys() or (size.xreplace(values) - other).expand() != 0:
                    return False
    return True


def _is_same_call(node: Node, twin: Node, twins: dict[Node, Node]) -> bool:
    if node.op == "placeholder":
        return twin.op == "placeholder"
    arguments = map_arg((node.args, node.kwargs), twins.__getitem__)
    return node.target == twin.target and repr(arguments) == repr((twin.args, twin.kwargs))  # 1 is not 1.0


def _allows(size: torch.SymInt, other: int | torch.SymInt) -> bool:
    """A program takes 0 and 1 where PyTorch only assumes a size to be 2 or more."""
    (least, most), (low, high) = limits(size), (other, other) if isinstance(other, int) else limits(other)
    return (least <= 2 or least <= low) and high <= most


def _sizes(ours: torch.Tensor, theirs: torch.Tensor) -> Iterator[tuple[Any, Any]]:
    """Their shapes, and the strides that matter."""
    for size, other, stride, step in zip(ours.shape, theirs.shape, ours.stride(), theirs.stride()):
        yield expression(size), expression(other)
        if expression(other) != 1:
            yield expression(stride), expression(step)


def wider_inputs(graph: Graph) -> dict[str, torch.Tensor] | None:
    """Fakes for the inputs, in which a batch of 1 is a symbol, and so is each of several sizes that happen to be equal.

    None if that changes nothing, or if the graph computes on sizes, which it would do with the old ones.
    """
    used = [node for node in graph.find_nodes(op="placeholder") if node.users]
    if any(isinstance(example(node), torch.SymInt) for node in graph.nodes if node.users):
        return None
    varying = [x for x in map(example, used) if not all(isinstance(size, int) for size in x.shape)]
    if len(varying) != 1:  # several would have to agree, and only the old symbols tell where
        return None
    (x,), shapes = varying, ShapeEnv()
    free = [axis for axis, size in enumerate(x.shape) if not isinstance(size, int) or (axis == 0 and size == 1)]
    if len({expression(x.shape[axis]) for axis in free} - {expression(1)}) == len(free):
        return None

    def symbol(axis: int) -> Any:
        hint = max(optimization_hint(x.shape[axis]), 2)
        made = shapes.create_symbol(hint, ConstantSource(f"dimension{axis}"), DimDynamic.DYNAMIC)
        return shapes.create_symintnode(made, hint=hint)

    def fake(old: torch.Tensor) -> torch.Tensor:
        sizes = [symbol(axis) if old is x and axis in free else size for axis, size in enumerate(old.shape)]
        return torch.empty_permuted(sizes, memory_order(old), dtype=old.dtype).requires_grad_(old.requires_grad)

    with FakeTensorMode(shape_env=shapes):
        return {node.name: fake(example(node)) for node in used}
