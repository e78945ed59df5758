"""Builds the nodes that a graph needs: each by its rule, or else by the body of its function."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, SparseTensorProto

from pyre import Error
from pyre_onnx.dependencies import label, names, needed
from pyre_onnx.functions import Key, key_of, local_functions, standard_body, versions_of
from pyre_onnx.protos import array_of, attribute_value, dense_of
from pyre_onnx.rules import Node, find_rule
from pyre_onnx.schemas import find_schema
from pyre_onnx.supported import MOST_NODES
from pyre_onnx.values import Value
from pyre_stablehlo.tensors import FunctionBuilder

_Place = tuple[str, str]  # a node's name and its operator


@dataclass(frozen=True)
class Subgraph:
    """An attribute that is a graph. Calling it builds its nodes, which may use the values around it."""

    scope: Scope
    proto: GraphProto

    def __call__(self, *inputs: Value) -> list[Value]:
        weights = set(names(self.proto.initializer))  # old models list them as inputs too
        wanted = names(self.proto.input)
        wanted = wanted if len(wanted) == len(inputs) else [name for name in wanted if name not in weights]
        if len(wanted) != len(inputs):
            raise Error(f"the graph '{self.proto.name}' has {len(wanted)} inputs, and is given {len(inputs)}")
        return self.scope.run(self.proto, dict(zip(wanted, inputs)))


@dataclass(frozen=True)
class _Attribute:
    proto: AttributeProto
    scope: Scope  # in which it was written

    @property
    def value(self) -> Any:
        value = attribute_value(self.proto)
        return Subgraph(self.scope, value) if isinstance(value, GraphProto) else value


@dataclass(frozen=True)
class Scope:
    """All that a node can refer to."""

    build: FunctionBuilder
    versions: Mapping[str, int]  # of the operator sets, by domain
    functions: Mapping[Key, FunctionProto]  # the model's own
    values: ChainMap[str, Value] = field(default_factory=ChainMap)
    attributes: Mapping[str, _Attribute] = field(default_factory=dict)  # inside a function, its caller's
    prefix: str = ""  # of the names of nodes: the calls that lead here
    defining: _Place | None = None  # inside a body from ONNX, the node that it stands for
    built: Iterator[int] = field(default_factory=itertools.count)

    @staticmethod
    def of_model(build: FunctionBuilder, model: onnx.ModelProto) -> Scope:
        """The model must be one that `supported` gave."""
        return Scope(build, versions_of(model.opset_import), local_functions(model))

    def run(self, graph: GraphProto, inputs: Mapping[str, Value]) -> list[Value]:
        inner = replace(self, values=self.values.new_child(dict(inputs)))
        nodes, free = needed(graph.node, names(graph.output))
        weights: dict[str, Any] = {each.values.name: each for each in graph.sparse_initializer}
        for name, weight in (weights | {each.name: each for each in graph.initializer}).items():
            if name in free and name not in inputs:
                with self.build.node(name):
                    array = dense_of(weight) if isinstance(weight, SparseTensorProto) else array_of(weight)
                    inner.values[name] = self.build.weight(name, array)
        return inner._build_all(nodes, names(graph.output))

    def _build_all(self, nodes: Iterable[NodeProto], outputs: Sequence[str]) -> list[Value]:
        for node in nodes:
            place = self.defining or (self.prefix + label(node), node.op_type)
            with self.build.node(*place):
                if next(self.built) > MOST_NODES:
                    raise Error(f"the model has more than {MOST_NODES} nodes, once its loops are written out")
                results = self._build(node, [self._value(name) for name in node.input], place)
                if any(node.output[len(results) :]):
                    raise Error(f"the node has {len(node.output)} outputs, and its operator {len(results)}")
                self.values.update(zip(node.output, results))
        return [self._value(name) for name in outputs]

    def _value(self, name: str) -> Value:
        if name and name not in self.values:
            raise Error(f"no node, input or weight gives '{name}'")
        return self.values[name] if name else None

    def _build(self, node: NodeProto, inputs: list[Value], place: _Place) -> Sequence[Value]:
        attributes = self._attributes(node)
        if body := self.functions.get(key := key_of(node)):
            return replace(self, values=ChainMap(), prefix=f"{place[0]}/")._call(body, inputs, attributes)
        if (version := self.versions.get(domain := key[0])) is None:
            raise Error(f"the model imports no operator set for the domain '{domain or 'ai.onnx'}'")
        schema, protos = find_schema(domain, node.op_type, version), {n: a.proto for n, a in attributes.items()}
        if schema and not self.defining:
            schema.check(inputs, protos)
        if rule := find_rule(domain, node.op_type, version):
            keywords = {name: attribute.value for name, attribute in attributes.items()}
            return rule.apply(Node(self.build, version, _asked(node)), inputs, keywords, is_checked=bool(schema))
        if not schema or not schema.has_body:
            raise Error(f"the operator {node.op_type} is not supported")
        # The body may hold the nodes of a graph that the caller gave, so it sees the caller's values.
        body = standard_body(schema, node, version, protos.values(), inputs)
        return replace(self, defining=place)._call(body, inputs, attributes)

    def _attributes(self, node: NodeProto) -> dict[str, _Attribute]:
        found = {}
        for attribute in node.attribute:
            if attribute.name.startswith("__"):  # a note of some tool's
                continue
            if not attribute.ref_attr_name:
                found[attribute.name] = _Attribute(attribute, self)
            elif given := self.attributes.get(attribute.ref_attr_name):
                found[attribute.name] = own = _Attribute(AttributeProto(), given.scope)
                own.proto.CopyFrom(given.proto)
                own.proto.name = attribute.name
        return found

    def _call(self, body: FunctionProto, inputs: list[Value], attributes: Mapping[str, _Attribute]) -> list[Value]:
        if len(inputs) > len(body.input):
            raise Error(f"the node has {len(inputs)} inputs, and its function takes at most {len(body.input)}")
        inner = replace(
            self,
            versions={**self.versions, **versions_of(body.opset_import)},
            values=self.values.new_child(dict.fromkeys(body.input) | dict(zip(body.input, inputs))),
            attributes={each.name: _Attribute(each, self) for each in body.attribute_proto} | dict(attributes),
        )
        nodes, free = needed(body.node, body.output)
        # A body from ONNX leaves out the outputs that its node does not ask for.
        lacking = free.difference(body.input) if self.defining else set()
        return inner._build_all(nodes, ["" if name in lacking else name for name in body.output])


def _asked(node: NodeProto) -> int:
    return max((i + 1 for i, name in enumerate(node.output) if name), default=0)
