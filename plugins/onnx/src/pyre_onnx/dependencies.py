"""Which nodes a graph's outputs need, and an order in which each comes after what it reads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from onnx import GraphProto, NodeProto

from pyre import Error


def label(node: NodeProto) -> str:
    return node.name or next(filter(None, node.output), "")


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.type == attribute.GRAPH)


def names(values: Iterable[object]) -> list[str]:
    return [value.name for value in values]  # type: ignore[attr-defined]


def _reads(node: NodeProto) -> set[str]:
    """Its inputs, and what its graphs take from around it."""
    found = set(node.input)
    for graph in subgraphs(node):
        own = names([*graph.input, *graph.initializer, *(each.values for each in graph.sparse_initializer)])
        found |= needed(graph.node, names(graph.output))[1].difference(own)
    return found


def needed(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> tuple[list[NodeProto], set[str]]:
    """The nodes to build, in the model's order as far as that can be, and the names that they take from elsewhere."""
    makers: dict[str, int] = {}
    for i, node in enumerate(nodes):
        for name in filter(None, node.output):
            if makers.setdefault(name, i) != i:
                raise Error(f"the nodes '{label(nodes[makers[name]])}' and '{label(node)}' both give '{name}'")
    sources: dict[int, list[int]] = {}
    wanted, free = list(outputs), set[str]()
    while wanted:
        if (maker := makers.get(name := wanted.pop())) is None:
            free.add(name)
        elif maker not in sources:
            wanted += (reads := _reads(nodes[maker]))
            sources[maker] = sorted({makers[each] for each in reads if each in makers})
    return [nodes[i] for i in _sorted(sources, nodes)], free - {""}


def _sorted(sources: dict[int, list[int]], nodes: Sequence[NodeProto]) -> Iterable[int]:
    """A search in depth, with a stack of its own: a chain of nodes is longer than Python's."""
    done: dict[int, None] = {}
    for root in sorted(sources):
        path = {root: iter(sources[root])}
        while path:
            last = next(reversed(path))
            if (source := next((each for each in path[last] if each not in done), None)) is None:
                done[path.popitem()[0]] = None
            elif source in path:
                raise Error(f"the graph has a cycle: the node '{label(nodes[source])}' needs its own result")
            else:
                path[source] = iter(sources[source])
    return done
