"""The general way to ATen graphs, through AOTAutograd: one for inference, or a forward and a backward one."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils.checkpoint import CheckpointPolicy

from pyre_torch.backend.regions import Settings, split
from pyre_torch.decompositions import decompositions


def compile_with_autograd(
    module: torch.fx.GraphModule, examples: Sequence[Any], settings: Settings
) -> Callable[..., Any]:
    return aot_autograd(
        inference_compiler=partial(_compile_aten, settings, True),
        fw_compiler=partial(_compile_aten, settings, False),
        decompositions=decompositions(),
        partition_fn=_partition,
        keep_inference_input_mutations=True,
    )(module, examples)


def _partition(joint: torch.fx.GraphModule, *arguments: Any, **named: Any) -> Any:
    """A checkpoint keeps its random numbers, since only PyTorch's own generator could be made to draw them again."""
    for node in joint.graph.nodes:
        source = node.args[0] if node.target is operator.getitem else node
        if "recompute" in node.meta and torch.Tag.nondeterministic_seeded in getattr(source.target, "tags", ()):
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return min_cut_rematerialization_partition(joint, *arguments, **named)


def _compile_aten(settings: Settings, packs: bool, module: torch.fx.GraphModule, examples: Sequence[Any]) -> Any:
    """In inference, the inputs that PyTorch calls static, which are parameters and buffers, may become weights."""
    inputs, parameters = module.graph.find_nodes(op="placeholder"), set[str]()
    if packs and (facts := torch._guards.TracingContext.get().fw_metadata):
        changed = {i for i, info in enumerate(facts.input_info) if info.mutates_data or info.mutates_metadata}
        parameters = {inputs[i].name for i in set(facts.static_input_indices) - changed}
    run = split(module.graph, parameters, settings)

    def boxed(arguments: list[Any]) -> Any:
        return run(*arguments)

    boxed._boxed_call = True  # type: ignore[attr-defined]
    return boxed
