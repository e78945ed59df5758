"""Cuts an ATen graph into parts for Pyre, and a graph around them that PyTorch runs.

That one has the foreign nodes, and the views that they and the outputs need. So those cost nothing, and share memory as
they would without Pyre. A view that a part reads is built in that part too.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from pyre_torch.rules import example
from pyre_torch.tracing import WRITE

Run = Callable[..., Sequence[Any]]


def partition(graph: Graph, foreign: Collection[Node], runner: Callable[[Graph], Run]) -> Run:
    """A function that does what the graph does. `runner` gives one for each part."""
    outer, known = Graph(), dict[Node, Node]()
    parts: list[list[Node]] = [[]]  # each but the last is followed by a foreign node
    homes: dict[Node, int | None] = {}  # a node's part, or None for PyTorch's. The rest go wherever they are needed.
    for node in graph.nodes:
        source = node.args[0] if node.target is operator.getitem or _is_size_query(node) else None
        if node.op == "placeholder" or node in foreign:
            homes[node] = None
            parts += [[]] * (node in foreign)
        elif isinstance(source, Node) and source in homes:
            homes[node] = homes[source]
        elif node.op == "call_function" and not source and not _is_free(node):
            homes[node] = len(parts) - 1
        if (home := homes.get(node)) is not None:
            parts[home].append(node)

    def outside(node: Node) -> Node:
        if node not in known:
            known[node] = outside(*node.args[:1]) if node.target is WRITE and homes[node] is not None else copy(node)
        return known[node]

    def copy(node: Node) -> Node:
        return outer.node_copy(node, outside)

    for node in graph.find_nodes(op="placeholder"):
        outside(node)
    for members, then in zip(parts, [*(node for node in graph.nodes if node in foreign), graph.output_node()]):
        if members:
            inside = set(members)
            results = [node for node in members if node.target is not WRITE and _escapes(node, inside, homes)]
            part, inputs = _extract(members, results, homes)
            call = outer.call_function(runner(part), tuple(map(outside, inputs)), name="part")
            known |= {node: outer.call_function(operator.getitem, (call, i)) for i, node in enumerate(results)}
        outside(then)
    return GraphModule(graph.owning_module, outer).forward


def _is_size_query(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target.name().startswith("aten::sym_")


def _is_free(node: Node) -> bool:
    """Whether it is a view, or arithmetic on Python's numbers."""
    if isinstance(node.target, torch._ops.OpOverload):
        return node.target.is_view
    return isinstance(example(node), torch.SymInt | torch.SymFloat | torch.SymBool | int | float)


def _escapes(node: Node, inside: Collection[Node], homes: Collection[Node]) -> bool:
    """Whether anything but its own part needs it, be that through views."""
    return any(
        user.op == "output" or (user not in inside if user in homes else _escapes(user, inside, homes))
        for user in node.users
    )


def _extract(members: Sequence[Node], results: Sequence[Node], homes: Collection[Node]) -> tuple[Graph, list[Node]]:
    """The members as a graph, and the nodes that its placeholders stand for."""
    part, inputs, known = Graph(members[0].graph.owning_module), list[Node](), dict[Node, Node]()

    def inside(node: Node) -> Node:
        if node not in known and node in homes:
            inputs.append(node)
            known[node] = part.placeholder(node.name)
            known[node].meta = node.meta
        elif node not in known:
            known[node] = part.node_copy(node, inside)
        return known[node]

    for node in members:
        known[node] = part.node_copy(node, inside)
    part.output([known[node] for node in results])
    return part, inputs
