"""Unrolls short loops of elementwise work, such as the rounds of JAX's Threefry, so that all turns fuse."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyre.interpreter import Frame, run_op
from pyre.ir import Array, Builder, ConstantLike, Elementwise, Module, Op, Region, Value
from pyre.ir.sizes import at_most
from pyre.ir.symbolic import symbols_in
from pyre.passes import rewrite

_MOST_TURNS = 8
_MOST_OPS = 400  # in all turns together
_LEAST_ELEMENTS = 1 << 12  # below this a tensor stays in the cache, and fusing gains nothing
_VIEWS = {"stablehlo.broadcast_in_dim", "stablehlo.reshape", "stablehlo.slice", "size.value"}


def unroll_short_loops(module: Module) -> None:
    loops = [(op, turns) for op in module.walk() if op.name == "stablehlo.while" and (turns := _turns(op))]
    for loop, turns in loops:
        state, build = list(loop.operands), Builder.before(loop)
        for _ in range(turns):
            state = build.inline(loop.regions[1], state)
        loop.replace(state)
    if loops:
        rewrite(module, canonical=True)  # what each turn had from the loop's state is a constant now


def _turns(loop: Op) -> int | None:
    """How often the body runs, if that is known and the loop is worth unrolling."""
    condition, body = loop.regions
    ops = [op for region in loop.regions for op in list(region.block)[:-1]]
    if not all(op.pure and (op.traits & {Elementwise, ConstantLike} or op.name in _VIEWS) for op in ops):
        return None
    types = loop.result_types
    if not all(type.sized for type in types) or all(at_most(type.count, _LEAST_ELEMENTS - 1) for type in types):
        return None
    if any([value.type for value in state] != types for state in (loop.operands, body.arguments, body.yielded)):
        return None
    state = [value.constant for value in loop.operands]
    for turns in range(min(_MOST_TURNS, _MOST_OPS // max(len(ops), 1)) + 1):
        (again,) = _known_results(condition, state)
        if again is None or not again:
            return None if again is None else turns
        state = _known_results(body, state)
    return None


def _known_results(region: Region, arguments: Sequence[Array | None]) -> list[Array | None]:
    """What a region returns, as far as its scalars follow from the arguments that are known."""
    known = dict(zip(region.arguments, arguments))

    def read(value: Value) -> Array | None:
        return known.get(value, value.constant)

    for op in list(region.block)[:-1]:
        operands = [read(value) for value in op.operands]
        if op.result.type.shape == () and not symbols_in([op]) and not any(array is None for array in operands):
            with np.errstate(all="ignore"):
                (known[op.result],) = run_op(op, Frame(), operands)
    return [read(value) for value in region.yielded]
