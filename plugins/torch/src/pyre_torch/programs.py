"""From an exported program to a module whose function is `main`."""

from __future__ import annotations

from pathlib import Path

import torch
from torch.export.graph_signature import InputKind

from pyre import Module
from pyre_stablehlo.tensors import ModuleBuilder
from pyre_torch.arrays import array_of
from pyre_torch.decompositions import decompositions
from pyre_torch.graphs import convert
from pyre_torch.rules import example
from pyre_torch.sizes import argument


def load(path: Path) -> torch.export.ExportedProgram:
    return torch.export.load(path)


def module_of(program: torch.export.ExportedProgram, source: str) -> Module:
    program, builder = program.run_decompositions(decompositions()), ModuleBuilder(source)
    main, held = builder.function(equal_sizes=True), {**program.state_dict, **program.constants}
    inputs = [
        argument(main, node.name, example(node), program.range_constraints)
        if spec.kind == InputKind.USER_INPUT
        else main.weight(spec.target, array_of(held[spec.target]))
        for spec, node in zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"))
    ]
    main.returns(convert(program.graph, main, inputs))
    return builder.finish()
