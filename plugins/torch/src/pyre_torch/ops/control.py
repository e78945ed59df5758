"""Branches and loops, whose bodies are graphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyre_stablehlo import tensors
from pyre_stablehlo.tensors import Tensor
from pyre_torch.ops.scalars import scalar_dtype
from pyre_torch.rules import Node, Scalar, example, rule

Graph = Callable[..., list[Any]]


def _as_tensors(values: Sequence[Scalar], node: Node) -> list[Tensor]:
    """The node's results, or what becomes them. Some may be numbers."""
    pairs = zip(values, example(node.source))
    return [x if isinstance(x, Tensor) else node.tensor(x, scalar_dtype(fake)) for x, fake in pairs]


@rule("higher_order::cond")
def cond(test: Scalar, then: Graph, otherwise: Graph, operands: Sequence[Any], *, node: Node) -> list[Tensor]:
    branches = (lambda graph=graph: _as_tensors(graph(*operands), node) for graph in (then, otherwise))
    return tensors.cond(node.tensor(test, bool), *branches)


@rule("higher_order::while_loop")
def while_loop(test: Graph, body: Graph, state: Sequence[Any], others: Sequence[Any], *, node: Node) -> list[Tensor]:
    return tensors.while_loop(
        lambda *now: node.tensor(test(*now, *others)[0], bool),
        lambda *now: _as_tensors(body(*now, *others), node),
        *_as_tensors(state, node),
    )


@rule("higher_order::scan")
def scan(body: Graph, state: Sequence[Tensor], inputs: Sequence[Tensor], others: Sequence[Any]) -> list[Tensor]:
    def step(now: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = body(*now, *slices, *others)
        return results[: len(now)], results[len(now) :]

    return [x for part in tensors.scan(step, state, inputs) for x in part]


@rule("higher_order::map_impl")
def mapped(body: Graph, inputs: Sequence[Tensor], others: Sequence[Any]) -> list[Tensor]:
    return scan(body, [], inputs, others)
