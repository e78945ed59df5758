"""Builds a graph's nodes in order: each by its rule, or else by the body of its function."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from pyre import Error
from pyre_onnx.functions import standard_body
from pyre_onnx.protos import array_of, attribute_value
from pyre_onnx.rules import Node, Rule, Value, find_rule
from pyre_stablehlo.tensors import FunctionBuilder

_DEEPEST = 32  # functions inside functions


@dataclass(frozen=True)
class Subgraph:
    """An attribute that is a graph. Calling it builds its nodes, which may use the values around it."""

    scope: Scope
    proto: GraphProto

    def __call__(self, *inputs: Value) -> list[Value]:
        names = [value.name for value in self.proto.input]
        if len(names) != len(inputs):
            raise Error(f"the graph '{self.proto.name}' has {len(names)} inputs, and is given {len(inputs)}")
        return self.scope.run(self.proto, dict(zip(names, inputs)))


@dataclass(frozen=True)
class Scope:
    """All that a node can refer to."""

    build: FunctionBuilder
    versions: Mapping[str, int]  # of the operator sets, by domain
    functions: Mapping[tuple[str, str, str], FunctionProto]  # the model's own
    values: ChainMap[str, Value] = field(default_factory=ChainMap)
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)  # inside a function, its caller's
    callers: tuple[tuple[str, str], ...] = ()  # their names and operators

    @staticmethod
    def of_model(build: FunctionBuilder, model: onnx.ModelProto) -> Scope:
        functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        return Scope(build, _versions(model.opset_import), functions)

    def run(self, graph: GraphProto, inputs: Mapping[str, Value]) -> list[Value]:
        inner = replace(self, values=self.values.new_child(dict(inputs)))
        for weight in graph.initializer:
            if weight.name not in inputs:
                with self.build.node(weight.name):
                    inner.values[weight.name] = self.build.weight(weight.name, array_of(weight))
        return inner._build_all(graph.node, [value.name for value in graph.output])

    def _build_all(self, nodes: Iterable[NodeProto], outputs: Sequence[str]) -> list[Value]:
        for node in nodes:
            place = node.name or next(filter(None, node.output), ""), node.op_type
            with self.build.node(*(self.callers[0] if self.callers else place)):
                results = self._build(node, [self._value(name) for name in node.input], place)
                if any(node.output[len(results) :]):
                    raise Error(f"the node has {len(node.output)} outputs, and its operator {len(results)}")
                self.values.update(zip(node.output, results))
        return [self._value(name) for name in outputs]

    def _value(self, name: str) -> Value:
        if name and name not in self.values:
            raise Error(f"nothing gives '{name}' a value before it is used")
        return self.values[name] if name else None

    def _build(self, node: NodeProto, inputs: list[Value], place: tuple[str, str]) -> Sequence[Value]:
        domain, attributes = _domain(node.domain), self._attributes(node)
        if domain not in self.versions:
            raise Error(f"the model imports no operator set for the domain '{domain or 'ai.onnx'}'")
        version = self.versions[domain]
        body = self.functions.get((node.domain, node.op_type, node.overload))
        if not (body and domain) and (found := find_rule(domain, node.op_type, version)):
            return self._apply(found, Node(self.build, version, _asked(node)), inputs, attributes)
        if body := body or standard_body(node, domain, version, attributes.values(), inputs):
            return self._call(body, inputs, attributes, place)
        raise Error("this operator is not supported")

    def _attributes(self, node: NodeProto) -> dict[str, AttributeProto]:
        found = {}
        for attribute in node.attribute:
            if not attribute.ref_attr_name:
                found[attribute.name] = attribute
            elif attribute.ref_attr_name in self.attributes:
                found[attribute.name] = own = AttributeProto()
                own.CopyFrom(self.attributes[attribute.ref_attr_name])
                own.name = attribute.name
        return found

    def _apply(
        self, rule: Rule, node: Node, inputs: list[Value], attributes: Mapping[str, AttributeProto]
    ) -> Sequence[Value]:
        keywords: dict[str, Any] = {"node": node} if "node" in rule.signature.parameters else {}
        for name, attribute in attributes.items():
            value = attribute_value(attribute)
            keywords[name] = Subgraph(self, value) if isinstance(value, GraphProto) else value
        try:
            rule.signature.bind(*inputs, **keywords)
        except TypeError as error:
            raise Error(f"the node's inputs and attributes do not fit its operator: {error}") from None
        results = rule.function(*inputs, **keywords)
        return results if isinstance(results, tuple) else [results]

    def _call(
        self, body: FunctionProto, inputs: list[Value], attributes: Mapping[str, AttributeProto], place: tuple[str, str]
    ) -> list[Value]:
        if len(self.callers) >= _DEEPEST:
            raise Error(f"the function {body.name} calls itself, or functions nest more than {_DEEPEST} deep")
        inner = replace(
            self,
            versions={**self.versions, **_versions(body.opset_import)},
            values=ChainMap(dict.fromkeys(body.input) | dict(zip(body.input, inputs))),
            attributes={each.name: each for each in body.attribute_proto} | dict(attributes),
            callers=(*self.callers, place),
        )
        return inner._build_all(body.node, body.output)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _versions(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in imports}


def _asked(node: NodeProto) -> int:
    return max((i + 1 for i, name in enumerate(node.output) if name), default=0)
