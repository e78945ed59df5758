"""What the cache knows an exported program by, so that one which it has is not decomposed again."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

from pyre_torch.arrays import array_of
from pyre_torch.locations import place
from pyre_torch.rules import example
from pyre_torch.sizes import dims_of, limits
from pyre_torch.trees import paths

_LIBRARIES = "aten", "prims", "higher_order"


def key_of(program: ExportedProgram) -> str | None:
    """None if it has operators of another library, whose meaning it does not hold."""
    modules = [module for module in program.graph_module.modules() if isinstance(module, GraphModule)]
    nodes = [node for module in modules for node in module.graph.nodes]
    used = [x for node in nodes for x in (node.target, *node.args)]
    if any(getattr(x, "namespace", "aten") not in _LIBRARIES for x in used):
        return None
    held = [x for module in modules for x in (*module.buffers(), *module.parameters(), *vars(module).values())]
    held = [x for x in (*program.state_dict.values(), *program.constants.values(), *held) if torch.is_tensor(x)]
    facts = (
        torch.__version__,
        [module.graph.python_code("self").src for module in modules],
        [(place(node), *map(_described, tree_leaves(example(node)))) for node in nodes],
        [program.graph_signature, program.module_call_graph, dims_of(program), program._guards_code],
        [*program.state_dict, *program.constants, *paths(program.call_spec.out_spec)],
        [*_contents(held)],
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _described(x: Any) -> object:
    if isinstance(x, torch.Tensor):
        strides = x.stride() if x.layout == torch.strided else x.layout
        return x.dtype, [*map(_described, x.shape)], strides
    return (str(x), x.node.hint, limits(x)) if isinstance(x, torch.SymInt) else str(x)


def _contents(tensors: list[torch.Tensor]) -> Iterator[object]:
    first: dict[int, int] = {}
    for i, x in enumerate(tensors):
        is_new = first.setdefault(id(x), i) == i
        yield hashlib.sha256(array_of(x).ravel().view("u1").data).hexdigest() if is_new else first[id(x)]
