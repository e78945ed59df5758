"""`kernel-tile`: records in each kernel how it uses vectors and registers.

Where `kernel-pack` has laid out an operand for a tile, its direction and its width stay. The height follows here,
once grouping has settled the number of rows, and the expansions the number of ops.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import replace

from pyre.ir import Module
from pyre.passes import structure
from pyre.target import Target
from pyre_codegen.analysis import Analysis
from pyre_codegen.kernel import Map, Tiling
from pyre_codegen.machine import machine_of
from pyre_codegen.tiling.host import choose_tiling, register_tile


def tile(module: Module, target: Target) -> None:
    machine, chosen = machine_of(target), dict[Hashable, Tiling]()
    for op in module.walk():
        if isinstance(op, Map):
            key = structure(op, {value: (i, value.type) for i, value in enumerate(op.captures())})
            op.tiling = chosen[key] = chosen.get(key) or _final_tiling(Analysis(op, machine))


def _final_tiling(analysis: Analysis) -> Tiling:
    if (given := analysis.op.tiling) and given.lanes and analysis.machine.vector_unit:
        return given
    if given and given.panel and analysis.reduction:
        vectors = math.ceil(given.width / (analysis.lanes or 1))
        return replace(register_tile(analysis, given.along, [vectors]), panel=given.panel)
    if not analysis.machine.vector_bytes and analysis.is_static:
        from pyre_codegen.tiling.micro import costs_of  # a host need not import it

        return costs_of(analysis, Tiling()).best_tiling()
    return choose_tiling(analysis)
