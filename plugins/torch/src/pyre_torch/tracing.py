"""A short way from Dynamo's or an export's graph to a functional ATen graph, for inference.

AOTAutograd runs the whole graph twice on fake tensors, which takes as long as all the rest of compiling. Here each call
is traced alone, and only once for each kind of arguments, so a model's layers after the first cost nearly nothing.
"""

from __future__ import annotations

import logging
import operator
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensor
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.node import map_aggregate, map_arg
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pyre_torch.decompositions import decompositions
from pyre_torch.graphs import is_supported
from pyre_torch.rules import example

WRITE = torch.ops.aten.copy_.default  # at the end of a graph, it gives an input its new value
_INDEXED_WRITES = "index_copy_", "index_put_"
_log = logging.getLogger("pyre")


def aten_graph(module: GraphModule) -> Graph | None:
    """Its placeholders are those of the module. None if it needs gradients, effects or operators that Pyre lacks."""
    return _attempt(module.graph, _Tracer("example_value"))


def exported_graph(graph: Graph, writable: Collection[str]) -> tuple[Graph, list[str]] | None:
    """The same for an export, and which of the `writable` placeholders it changes. Their values lead its outputs."""
    tracer = _Tracer("val", writable, keeps_supported=True)
    with torch.no_grad():
        made = _attempt(graph, tracer)
    return (made, tracer.changed) if made else None


def _attempt(graph: Graph, tracer: _Tracer) -> Graph | None:
    try:
        values = [x for node in graph.nodes if not tracer.is_check(node) for x in _checked_values(node, tracer.key)]
        with next(x for x in values if isinstance(x, FakeTensor)).fake_mode, enable_python_dispatcher():
            return tracer.trace(graph)
    except Exception as error:  # if the fault is the model's, AOTAutograd meets it too, and explains it
        _log.debug("a graph cannot take the short way: %r", error)
        return None


def _checked_values(node: Node, key: str) -> list[Any]:
    if node.op in ("call_module", "get_attr") or isinstance(node.target, torch._ops.HigherOrderOperator):
        raise NotImplementedError(node)
    values = tree_leaves(node.meta.get(key)) if node.op != "output" else []
    for x in values:
        if isinstance(x, torch.Tensor):
            needs_more = (x.requires_grad and torch.is_grad_enabled()) or x.is_conj() or x.is_neg()
            is_plain = type(x) is FakeTensor and x.layout == torch.strided and not needs_more
        else:  # a call that gives None is there for its effect
            is_plain = isinstance(x, int | torch.SymInt | torch.SymBool | torch.Size)
        if not is_plain or free_unbacked_symbols(x):
            raise NotImplementedError(node)
    return values


def _kind(x: Any) -> Hashable:
    """All of an argument that tracing can depend on."""
    if isinstance(x, FakeTensor):
        known = None if x.constant is None else id(x)
        return x.dtype, x.requires_grad, known, *map(_kind, (*x.shape, *x.stride(), x.storage_offset()))
    return x.node.expr if isinstance(x, torch.SymInt | torch.SymBool) else repr(x)


class _Tracer:
    """`key` names the fakes among the nodes' metadata."""

    def __init__(self, key: str, writable: Collection[str] = (), *, keeps_supported: bool = False) -> None:
        self.key, self._writable, self._keeps_supported = key, writable, keeps_supported
        self.changed: list[str] = []
        self._graph = Graph(torch.nn.Module())
        self._values: dict[Node, Any] = {}  # by the given nodes: the new nodes, in their structure
        self._traced: dict[Hashable, GraphModule] = {}
        self._viewed = set[Node]()  # those that share memory with another tensor
        self._newer: dict[Node, Node] = {}  # what became of the tensors that were changed in place

    def trace(self, graph: Graph) -> Graph:
        for node in graph.nodes:
            if node.op == "placeholder":
                made = self._values[node] = self._graph.placeholder(node.name)
                made.meta["val"] = node.meta[self.key]
                if node.name not in self._writable:
                    self._viewed.add(made)
            elif node.op == "output":
                changed = [each for each in graph.find_nodes(op="placeholder") if self._values[each] in self._newer]
                self.changed = [each.name for each in changed]
                self._graph.output(self._current((*changed, *node.args[0]) if changed else node.args[0]))
            elif self._keeps(node):
                made = self._values[node] = self._graph.node_copy(node, self._current)
                self._make_functional(made)
            else:
                self._values[node] = self._call(node)
        self._graph.eliminate_dead_code(lambda node: self.is_check(node) or node.is_impure())
        return self._graph

    def _keeps(self, node: Node) -> bool:
        """Whether it needs no tracing. A piece of a traced call is looked up."""
        is_piece = node.target is operator.getitem and not isinstance(self._values[node.args[0]], Node)
        return self._keeps_supported and not is_piece and is_supported(node)

    def is_check(self, node: Node) -> bool:
        """Whether it is there for an effect that Pyre has a rule for."""
        return self._keeps_supported and node.op == "call_function" and example(node) is None and is_supported(node)

    def _current(self, argument: Any) -> Any:
        return map_arg(argument, lambda node: map_arg(self._values[node], self._latest))

    def _latest(self, node: Node) -> Node:
        while node in self._newer:
            node = self._newer[node]
        return node

    def _call(self, node: Node) -> Any:
        arguments = self._current((node.args, node.kwargs))
        if node.target is operator.getitem and isinstance(arguments[0][0], tuple | list):
            return arguments[0][0][arguments[0][1]]
        operands: list[Node] = []
        map_arg(arguments, lambda each: operands.append(each) if each not in operands else None)
        kinds = map_aggregate(arguments, lambda x: operands.index(x) if isinstance(x, Node) else repr(x))
        key = node.op, node.target, repr(kinds), *(_kind(example(each)) for each in operands)
        if key not in self._traced:
            self._traced[key] = _trace_call(node, arguments, operands)
        return self._inline(self._traced[key], operands, node)

    def _inline(self, traced: GraphModule, operands: Sequence[Node], source: Node) -> Any:
        known = dict(zip(traced.graph.find_nodes(op="placeholder"), operands))
        for node in traced.graph.nodes:
            if node.op == "get_attr":
                name = f"constant{len(self._graph.nodes)}"
                setattr(self._graph.owning_module, name, getattr(traced, node.target))
                known[node] = self._graph.create_node("get_attr", name)
                known[node].meta = node.meta
                self._viewed.add(known[node])
            elif node.op == "call_function":
                made = known[node] = self._graph.node_copy(node, lambda each: self._latest(known[each]))
                made.meta["stack_trace"] = source.meta.get("stack_trace")
                self._make_functional(made)
        return map_arg(traced.graph.output_node().args[0], lambda each: self._latest(known[each]))

    def _make_functional(self, node: Node) -> None:
        """A tensor may be overwritten if no other shares its memory."""
        target, first = node.target, node.args[0] if node.args else None
        if target is operator.getitem and first in self._viewed:
            self._viewed.add(node)
        elif target is WRITE and isinstance(first, Node) and first not in self._viewed:
            node.target, self._newer[first] = torch.ops.aten.copy.default, node
        elif isinstance(target, torch._ops.OpOverload) and (target.is_view or "unsafe" in target._opname):
            self._viewed |= {node, *node.all_input_nodes}
        if not is_supported(node):
            raise NotImplementedError(node)


class _Copying(TorchDispatchMode):  # type: ignore[misc]
    """Turns `x.add_(y)` into `x.copy_(x.add(y))`. Fakes are shared, so no shape or known value of theirs may change."""

    def __torch_dispatch__(self, target: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not target._schema.is_mutable:
            return target(*args, **kwargs or {})
        is_pointwise = torch.Tag.pointwise in target.tags and target._opname.endswith("_")
        is_plain = target is WRITE or is_pointwise or target._opname in _INDEXED_WRITES
        if not is_plain or args[0].constant is not None:
            raise NotImplementedError(target)
        twin = getattr(getattr(torch.ops.aten, target._opname[:-1]), target._overloadname)
        return WRITE(args[0], args[1] if target is WRITE else twin(*args, **kwargs or {}))


def _trace_call(node: Node, arguments: Any, operands: Sequence[Node]) -> GraphModule:
    def call(*given: Any) -> Any:
        positional, named = map_arg(arguments, dict(zip(operands, given)).__getitem__)
        with _Copying():
            if node.op == "call_method":
                return getattr(positional[0], node.target)(*positional[1:], **named)
            return node.target(*positional, **named)

    fakes: list[Any] = []
    for x in map(example, operands):  # equal calls share their results' fakes, and tracing goes by identity
        is_repeated = torch.is_tensor(x) and any(x is other for other in fakes)
        fakes.append(x.detach().requires_grad_(x.requires_grad) if is_repeated else x)
    return make_fx(call, decompositions())(*fakes)
