"""Finds the insertions that one kernel can do: those of the results of one nest."""

from __future__ import annotations

from collections.abc import Container

from pyre.ir import Value
from pyre_std.dialects import linalg, tensor


def inserted_together(op: tensor.InsertSlice, read: Container[Value]) -> list[list[tensor.InsertSlice]]:
    """`op` and the earlier ones that can wait for it, as a chain for each tensor. `read` is what later kernels read."""
    nest, chains = op.source.producer(linalg.Generic), [[op]]
    if not nest or nest.block is not op.block or len(nest.results) == 1:
        return chains
    earlier, needed = op.previous, {op.dest}
    while earlier and earlier is not nest:
        if isinstance(earlier, tensor.InsertSlice) and earlier.source.owner is nest and _are_alike(earlier, op):
            chain = next((chain for chain in chains if chain[0].dest is earlier.result), None)
            is_private = len(earlier.result.uses) == 1 and earlier.result not in read
            if earlier.result not in needed:
                chains.append([earlier])
            elif chain and is_private and all(_are_apart(earlier, later) for later in chain):
                chain.insert(0, earlier)
        needed.update(earlier.operands, earlier.captures())
        earlier = earlier.previous
    return chains


def _are_alike(a: tensor.InsertSlice, b: tensor.InsertSlice) -> bool:
    return a.source.type.sizes == b.source.type.sizes and a.sizes == b.sizes


def _are_apart(a: tensor.InsertSlice, b: tensor.InsertSlice) -> bool:
    if any(stride != 1 for stride in (*a.strides, *b.strides)):
        return False
    fixed = [each for each in zip(a.offsets, b.offsets, a.sizes) if all(isinstance(n, int) for n in each)]
    return any(abs(first - second) >= size for first, second, size in fixed)  # type: ignore[operator]
