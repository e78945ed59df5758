"""The back end of `torch.compile`. PyTorch finds `compile_graph` through its entry points, by the name `pyre`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from pyre import Error
from pyre_torch.backend.dynamo import tune_for
from pyre_torch.backend.regions import Settings, split
from pyre_torch.locations import place
from pyre_torch.tracing import aten_graph


def compile_graph(
    module: torch.fx.GraphModule, examples: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str = ""
) -> Callable[..., Any]:
    """`options` are those of `pyre.compile`, and `fallback`. Inductor's modes mean nothing here."""
    settings = Settings.of(options or {})
    _refuse_other_devices(module.graph)
    if graph := aten_graph(module):
        inputs = zip(graph.find_nodes(op="placeholder"), module.graph.find_nodes(op="placeholder"))
        return split(graph, {node.name for node, source in inputs if _is_parameter(source)}, settings)

    from pyre_torch.backend.autograd import compile_with_autograd  # it takes most of a second to import

    return compile_with_autograd(module, examples, settings)


def _refuse_other_devices(graph: torch.fx.Graph) -> None:
    for node in graph.nodes:
        for x in tree_leaves(node.meta.get("example_value")):
            if isinstance(x, torch.Tensor) and x.device.type != "cpu":
                raise Error(f"Pyre takes tensors on the CPU, but {place(node)} is on {x.device}; move it with .cpu()")


def _is_parameter(node: torch.fx.Node) -> bool:
    """Dynamo marks a module's parameters and buffers."""
    return bool(node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type"))


tune_for(compile_graph)
