"""Builds the nodes of a functional ATen graph in order, each by its rule."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any

import torch
from torch.fx.node import map_aggregate
from torch.utils._pytree import tree_leaves

from pyre import Error
from pyre_stablehlo.tensors import FunctionBuilder, Tensor, constant, random_key
from pyre_torch.arrays import DTYPES, array_of, converted, dtype_of
from pyre_torch.locations import operator_name, place, source_text
from pyre_torch.rules import Node, example, find_rule
from pyre_torch.sizes import Sizes, fitted, limits, signed_size

Value = Any  # a tensor, a number, a size, None, or a list of values

_IGNORED = {"layout", "device", "pin_memory", "memory_format", "non_blocking", "requires_grad", "generator"}


def convert(
    graph: torch.fx.Graph, build: FunctionBuilder, inputs: Sequence[Value], seed: Tensor | None = None
) -> list[Value]:
    """The graph's outputs, given a value for each placeholder. Nodes must have their fakes in `meta["val"]`.

    A symbolic number is a size or a tensor of rank 0, both among the inputs and among the outputs. An input may be
    None if nothing uses it. Random numbers follow from `seed`, an i64 scalar, and without one are new in each call.
    """
    draws = count()
    return _run(graph, build, inputs, Sizes(build), lambda: random_key(build) if seed is None else seed + next(draws))


def is_supported(node: torch.fx.Node) -> bool:
    """Whether Pyre has the node's operator and the types of its tensors. A rule may still refuse its arguments."""
    if node.op != "call_function":
        return node.op in ("placeholder", "get_attr", "output")
    examples = tree_leaves([example(each) for each in (node, *node.all_input_nodes)])
    tensors = [x for x in examples if isinstance(x, torch.Tensor)]
    inner = [_attribute(each) for each in node.all_input_nodes if each.op == "get_attr"]
    return (
        find_rule(node.target) is not None
        and all(x.dtype in DTYPES and x.layout == torch.strided for x in tensors)
        and all(is_supported(each) for x in inner if isinstance(x, torch.fx.GraphModule) for each in x.graph.nodes)
    )


def refuse_unsupported(graph: torch.fx.Graph, build: FunctionBuilder) -> None:
    """Raise one error for all operators that have no rule, at the first."""
    missing: dict[str, torch.fx.Node] = {}
    for module in graph.owning_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            if node.op == "call_function" and not find_rule(node.target):
                missing.setdefault(operator_name(node), node)
    for name, node in missing.items():
        others = "".join(f"; nor is {other}, in {place(user)}" for other, user in missing.items() if other != name)
        with build.node(place(node), name):
            raise Error(_refusal(node) + others)


def _refusal(node: torch.fx.Node) -> str:
    text = source_text(node)
    return f"the operator {operator_name(node)}{f', in `{text}`,' if text else ''} is not supported"


@dataclass(frozen=True)
class Subgraph:
    """An argument that is a graph. Calling it builds its nodes."""

    graph: torch.fx.Graph
    outer: Node

    def __call__(self, *inputs: Value) -> list[Value]:
        return _run(self.graph, self.outer.build, inputs, Sizes(self.outer.build, self.outer.sizes), self.outer.key)


def _run(
    graph: torch.fx.Graph, build: FunctionBuilder, inputs: Sequence[Value], sizes: Sizes, key: Callable[[], Tensor]
) -> list[Value]:
    values = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    sizes.learn(_size_pairs([*map(example, values)], inputs))
    for source in graph.nodes:
        node = Node(build, source, sizes, key)
        with build.node(place(source), operator_name(source) if source.op == "call_function" else ""):
            if source.op == "placeholder":
                values[source] = _conformed(values[source], example(source), sizes)
            elif source.op == "get_attr":
                held = _attribute(source)
                is_tensor = isinstance(held, torch.Tensor)
                values[source] = build.weight(source.name, array_of(held)) if is_tensor else Subgraph(held.graph, node)
            elif source.target is operator.getitem:
                values[source] = _apply(node, values)
            elif source.op != "output":
                result = _apply(node, values)
                sizes.learn(_size_pairs(example(source), result))
                values[source] = _conformed(result, example(source), sizes)
    outputs = graph.output_node().args[0]
    return list(_looked_up(outputs if isinstance(outputs, tuple | list) else [outputs], values))


def _attribute(node: torch.fx.Node) -> Any:
    return operator.attrgetter(node.target)(node.graph.owning_module)


def _looked_up(argument: Any, values: dict[torch.fx.Node, Value]) -> Any:
    return map_aggregate(argument, lambda each: values[each] if isinstance(each, torch.fx.Node) else each)


def _apply(node: Node, values: dict[torch.fx.Node, Value]) -> Value:
    source, result = node.source, example(node.source)
    if not (rule := find_rule(source.target)):
        raise Error(_refusal(source))
    is_empty = isinstance(result, torch.Tensor) and any(isinstance(size, int) and not size for size in result.shape)
    if is_empty and None not in map(node.sizes.find, result.shape):
        return constant(node.build, 0, node.dtype, node.shape)  # so no rule needs to think of these
    if isinstance(source.target, torch._ops.OpOverload):
        positional, keywords = _by_schema(node, values)
    else:
        positional, keywords = _looked_up(source.args, values), dict(_looked_up(source.kwargs, values))
    return rule.function(*positional, **keywords, **({"node": node} if rule.takes_node else {}))


@cache
def _parameters(target: torch._ops.OpOverload) -> list[tuple[str, Any, bool, bool]]:
    """The name and the default of each, whether it is a keyword, and whether it takes sizes."""
    return [(p.name, p.default_value, p.kwarg_only, "int" in str(p.type)) for p in target._schema.arguments]


def _by_schema(node: Node, values: dict[torch.fx.Node, Value]) -> tuple[list[Value], dict[str, Value]]:
    def as_size(each: Any) -> Value:
        value = _looked_up(each, values)
        if not isinstance(value, Tensor):
            return value
        found = node.sizes.find(example(each))
        return signed_size(value, limits(example(each))[0]) if found is None else found

    source, positional, keywords = node.source, [], {}
    for i, (name, default, is_keyword, takes_sizes) in enumerate(_parameters(source.target)):
        given = source.args[i] if i < len(source.args) else source.kwargs.get(name, default)
        value = map_aggregate(given, as_size) if takes_sizes else _looked_up(given, values)
        if name in _IGNORED:
            continue
        if is_keyword:
            keywords[name] = value
        else:
            positional.append(value)
    return positional, keywords


def _size_pairs(fake: Any, value: Value) -> Iterator[tuple[Any, Value]]:
    if isinstance(fake, tuple | list) and value is not None:
        for pair in zip(fake, value):
            yield from _size_pairs(*pair)
    elif isinstance(fake, torch.Tensor) and isinstance(value, Tensor) and fake.ndim == value.ndim:
        yield from zip(fake.shape, value.shape)
    elif isinstance(fake, torch.SymInt) and value is not None:
        yield fake, value


def _conformed(value: Value, fake: Any, sizes: Sizes) -> Value:
    """The value with PyTorch's dtype, and with its spelling of the sizes, so that equal ones are written alike."""
    is_list = isinstance(fake, tuple | list) and value is not None
    pairs = list(zip(value, fake)) if is_list else [(value, fake)]
    # Where a size is not known, PyTorch may be wrong about the others, as it is for `unique` along the dimension -1.
    is_known = all(sizes.find(n) is not None for _, x in pairs if isinstance(x, torch.Tensor) for n in x.shape)

    def one(x: Value, its: Any) -> Value:
        if not (isinstance(its, torch.Tensor) and isinstance(x, Tensor)):
            return x
        return converted(fitted(x, [*map(sizes.get, its.shape)]) if is_known else x, dtype_of(its.dtype))

    return [one(*pair) for pair in pairs] if is_list else one(value, fake)
