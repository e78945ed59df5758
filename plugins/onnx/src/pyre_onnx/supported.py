"""Whether a model can be built: its operator sets, its operators and its functions, all before any work."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping, Sequence

import onnx
from onnx import ModelProto, NodeProto, defs, version_converter

from pyre import Error
from pyre_onnx.dependencies import label, names, needed, subgraphs
from pyre_onnx.functions import Key, domain_of, key_of, local_functions, versions_of
from pyre_onnx.rules import find_rule
from pyre_onnx.schemas import find_schema

OLDEST = 7  # operator set: before it, broadcasting was an attribute
MOST_NODES = 1 << 20  # with each call of a function written out
_DEEPEST = 48  # graphs and functions inside each other


def supported(model: ModelProto) -> ModelProto:
    """The model, in an operator set that the rules cover. All that they lack is one error."""
    version, newest = versions_of(model.opset_import).get("", OLDEST), defs.onnx_opset_version()
    if version > newest:
        raise Error(
            f"the model has operator set {version}, and onnx {onnx.__version__} knows those up to {newest}; "
            "upgrade that package, or export the model with an older set"
        )
    if version < OLDEST:
        try:
            model = version_converter.convert_version(model, OLDEST)
        except (RuntimeError, ValueError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
            raise Error(
                f"the model has operator set {version}, and ONNX cannot convert it to {OLDEST}, the oldest that is "
                f"supported: {str(error).rpartition('failed: ')[2]}"
            ) from None
    survey = _Survey(model)
    if survey.count(model.graph.node, names(model.graph.output), versions_of(model.opset_import), 0) > MOST_NODES:
        raise Error(f"the model has more than {MOST_NODES} nodes, once each call of a function is written out")
    if missing := survey.missing:
        listed = ", ".join(f"{name} (at '{node}')" if len(missing) < 6 else name for name, node in missing.items())
        first, *rest = textwrap.wrap(listed, 220, break_long_words=False, break_on_hyphens=False)  # a note is short
        subject = "an operator is" if len(missing) == 1 else f"{len(missing)} operators are"
        raise Error(f"{subject} not supported: {first}", None, [(line, None) for line in rest])
    return model


class _Survey:
    def __init__(self, model: ModelProto) -> None:
        self.functions = local_functions(model)
        self.counts: dict[Key, int | None] = {}  # None while inside the function
        self.missing: dict[str, str] = {}  # the first node of each operator

    def count(self, nodes: Sequence[NodeProto], outputs: Iterable[str], versions: Mapping[str, int], depth: int) -> int:
        if depth > _DEEPEST:
            raise Error(f"the model's graphs and functions nest more than {_DEEPEST} deep")
        total = 0
        for node in needed(nodes, outputs)[0]:
            total += 1 + sum(self.count(g.node, names(g.output), versions, depth + 1) for g in subgraphs(node))
            if (key := key_of(node)) in self.functions:
                total += self._count_call(key, versions, depth + 1)
            elif not _has_meaning(domain := domain_of(node.domain), node.op_type, versions.get(domain)):
                self.missing.setdefault(f"{domain}.{node.op_type}" if domain else node.op_type, label(node))
        return total

    def _count_call(self, key: Key, versions: Mapping[str, int], depth: int) -> int:
        if key not in self.counts:
            body, self.counts[key] = self.functions[key], None
            self.counts[key] = self.count(body.node, body.output, {**versions, **versions_of(body.opset_import)}, depth)
        if (count := self.counts[key]) is None:
            raise Error(f"the function {key[1]} calls itself")
        return count


def _has_meaning(domain: str, operator: str, version: int | None) -> bool:
    version = defs.onnx_opset_version() if version is None else version  # the node will say what the model lacks
    schema = find_schema(domain, operator, version)
    return bool(find_rule(domain, operator, version) or (schema and schema.has_body))
