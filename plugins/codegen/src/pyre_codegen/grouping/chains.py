"""`kernel-group`: runs a chain of kernels slab by slab, so that what one stores the next finds in the cache.

This turns softmax and layer norm into one pass over memory, and attention into a kernel that never stores its scores.
A group may stand inside another, as the rows of one head of attention do after the copies of its keys.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pyre.ir import Block, FunctionLike, Module, Op, Value
from pyre.ir.sizes import is_symbolic
from pyre.target import Target
from pyre_codegen.analysis import Analysis
from pyre_codegen.buffers.overwriting import overwrite_operands
from pyre_codegen.grouping.cuts import Chain, Cutter, accesses, stored_by
from pyre_codegen.grouping.halos import group_in_bands, is_fill
from pyre_codegen.grouping.independent_loops import is_shareable, share
from pyre_codegen.grouping.runs import make_group
from pyre_codegen.grouping.sizing import best_chain
from pyre_codegen.kernel import Alloc, Group, Map
from pyre_codegen.machine import Machine, machine_of
from pyre_std.dialects import arith, scf

_LONGEST = 12  # kernels in a chain, not counting the stretches of a split reduction


def group(module: Module, target: Target) -> None:
    machine = machine_of(target)
    owners, shared, inside = list[Op](), list[scf.For](), set[Op]()
    for op in module.walk():
        if isinstance(op, FunctionLike | scf.For | scf.While | scf.If) and op not in inside:
            if isinstance(op, scf.For) and machine.l2_bytes and is_shareable(op, machine):
                shared.append(op)
                inside.update(op.walk())
            else:
                owners.append(op)
    for block in (block for owner in owners for region in owner.regions for block in region.blocks):
        for stages in _sequences(block, machine) if machine.l2_bytes else ():
            cutter = Cutter()
            while len(stages) > 1:
                stages = _group_last(stages, cutter)
    for owner in (op for op in module.walk() if isinstance(op, FunctionLike | Group) and machine.l2_bytes):
        for block in owner.regions[0].blocks:
            overwrite_operands(block)
    for loop in shared:
        share(loop)


def _group_last(stages: list[Analysis], cutter: Cutter) -> list[Analysis]:
    """Group as many of the last stages as can be. Returns those that are still to be dealt with."""
    chain, inner = _longest_chain(stages, cutter)
    taken = chain.stages if chain else stages[-1:]
    before = stages[: stages.index(taken[0])]
    filled = stored_by([stage for stage in stages[len(before) :] if stage not in taken])
    can_move = before and not any(access.memory in filled for access in accesses(before[-1]))
    if can_move and (banded := group_in_bands(before, taken, cutter)):
        return [stage for stage in before if stage not in banded]
    if chain:
        make_group(chain)
    if inner and (rows := best_chain([Analysis(s.op, s.machine) for s in inner.stages], Cutter(), nested=True)):
        make_group(rows, nested=True)
    return before


def _longest_chain(stages: list[Analysis], cutter: Cutter) -> tuple[Chain | None, Chain | None]:
    """It, and the end of it that should be a group of its own inside."""
    chain = inner = None
    members, filled, room = stages[-1:], set[Value](), _LONGEST - 1
    for stage in reversed(stages[:-1]):
        if not room or (not is_fill(stage) and any(access.memory in filled for access in accesses(stage))):
            break
        longer = None if stored_by([stage]) & filled else best_chain([stage, *members], cutter)
        if not longer and chain and (inner or is_symbolic(chain.length)):
            longer = best_chain([stage, *members], cutter, around=inner or chain)
            inner = inner or (chain if longer else None)
        if not longer and is_fill(stage):  # such as a border, which may as well run before the group
            filled |= stored_by([stage])
            continue
        is_stretch = _are_stretches(stage, members)
        if not longer and not is_stretch:
            break
        chain, members, room = longer or chain, [stage, *members], room - (not is_stretch)
    return chain, inner


def _are_stretches(stage: Analysis, later: Sequence[Analysis]) -> bool:
    """Whether it starts a reduction that the next goes on with. They save little without the maker of its operand."""
    operands = [{load.memory for load in each.inner} for each in (stage, later[0])]
    hands_on = any(access.memory in stored_by([stage]) for access in later[0].outer)
    return hands_on and stage.op.extents == later[0].op.extents and not operands[0].isdisjoint(operands[1])


def _sequences(block: Block, machine: Machine) -> Iterator[list[Analysis]]:
    """Maps that follow each other with nothing but allocations and constants between them."""
    stages: list[Analysis] = []
    for op in block:
        if isinstance(op, Map) and op.extents:
            stages.append(Analysis(op, machine))
        elif not isinstance(op, Alloc | arith.Constant):
            yield stages
            stages = []
