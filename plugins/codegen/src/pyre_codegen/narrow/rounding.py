"""`kernel-round-weights`: stores large weights as bf16, or as blocks of integers with a scale for each."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from pyre.ir import Array, Constant, Module, bf16, f32, i8, tensor
from pyre_codegen.contractions.products import Contraction
from pyre_codegen.derived import Derived
from pyre_codegen.indexing import delinearize, rejoin
from pyre_codegen.kernel import Load, Reduce, domain
from pyre_codegen.narrow.readers import read, readers, retire, summed_runs
from pyre_std.scalar import Scalar

BLOCK = 32  # numbers that share a scale
_log = logging.getLogger("pyre")
_BITS = {"bf16": 16, "int8": 8, "int4": 4}
_LARGE_MATRIX, _LARGE_TABLE = 1 << 14, 1 << 20  # elements
_SHORT_ROW = 256  # a table of such rows is likelier to hold angles than embeddings
_CHUNK = 1 << 11  # blocks that are rounded together, in the cache
# By the bits: what the number of greatest size in a block may become, before the scale is fitted.
_PEAKS = {8: (-128.0, -127.0), 4: (-8.6, -8.0, -7.5, -7.0, 7.0)}


class _Blocks(NamedTuple):
    """Each has `length` numbers that are `step` apart."""

    length: int
    step: int


def round_weights(module: Module, to: Literal["bf16", "int8", "int4"] = "bf16") -> None:
    """A table that rows are looked up in keeps 8 bits, as does a weight whose rows make only long blocks."""
    count = before = after = 0
    for weight, loads in readers(module).items():
        if weight.type.is_float and weight.type.bits >= 16 and (blocks := _blocks(weight, loads)):
            is_delicate = blocks.length > 2 * BLOCK or any(load.symbols for load in loads)
            bits = max(_BITS[to], 8 * is_delicate)
            if bits < weight.type.bits and (size := _round(weight, loads, blocks, bits)):
                count, before, after = count + 1, before + weight.type.count * weight.type.bits // 8, after + size
    if count:
        what = f"{count} weight{'s' * (count > 1)}"
        _log.warning("note: rounded %s to %s, from %s MB to %s MB", what, to, *map(_megabytes, (before, after)))
    else:
        _log.warning("note: the program has no large weight to round to %s", to)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.3g}" if size < 1e8 else f"{size / 1e6:,.0f}"


def _blocks(weight: Constant, loads: Sequence[Load]) -> _Blocks | None:
    """They go along the sums of products that it is a factor of, or else along the rows of a table."""
    runs = [(run.length, run.step) for load in loads if _is_factor(load) for run in summed_runs(load)]
    count, row = weight.type.count, weight.type.sizes[-1]
    if not runs and all(load.symbols for load in loads) and count >= _LARGE_TABLE and row > _SHORT_ROW:
        runs = [(row, 1)]
    found = [_Blocks(next(n for n in range(BLOCK, k + 1) if k % n == 0), step) for k, step in runs if k >= BLOCK]
    return min(found) if found and count >= _LARGE_MATRIX else None


def _is_factor(load: Load) -> bool:
    sums = Contraction.all(load.parent) if isinstance(load.parent, Reduce) else []
    return any(each.product and load in factor.ops for each in sums for factor in each.factors)


def _round(weight: Constant, loads: Sequence[Load], blocks: _Blocks, bits: int) -> int:
    """Returns the bytes that it then takes, or 0 if it must stay."""
    if bits == 16:
        narrow = Derived(weight.type.with_element(bf16), _to_bf16, weight)
        values = [read(load, narrow, load.offset).convert(f32) for load in loads]
    elif found := _quantize(weight.array.reshape(-1, *blocks), bits):
        codes, scales = (Constant(array, tensor(array.shape, type)) for array, type in zip(found, (i8, bf16)))
        values = []
        for load in loads:
            block, _, between = delinearize(load.offset, codes.type.sizes, extents := domain(load))
            scale = read(load, scales, rejoin(block * blocks.step + between, extents))
            values.append(read(load, codes, load.offset).convert(f32) * scale.convert(f32))
    else:
        return 0
    for load, value in zip(loads, values):
        _replace(load, value)
    retire(loads)
    return weight.type.count * bits // 8 + 2 * weight.type.count // blocks.length * (bits < 16)


def _replace(load: Load, value: Scalar) -> None:
    """A narrow float that was widened is not rounded to its old type on the way."""
    for user in [user for user in load.result.uses if user.name == "arith.extf"]:
        user.replace([value.convert(user.result.type).value])
    load.result.replace_uses(value.convert(load.result.type).value)


def _to_bf16(out: Array, weight: Array) -> None:
    out[...] = weight


def _quantize(blocks: Array, bits: int) -> tuple[Array, Array] | None:
    """The codes, and a scale for each stretch along the middle axis. None if a number is not finite."""
    count, length, step = blocks.shape
    columns = np.moveaxis(blocks, 1, 0).reshape(length, -1)
    codes, scales = np.empty(columns.shape, np.int8), np.empty(count * step, bf16.dtype)
    for start in range(0, count * step, _CHUNK):
        part = slice(start, start + _CHUNK)
        with np.errstate(all="ignore"):
            if not np.isfinite(x := np.ascontiguousarray(columns[:, part], np.float32)).all():
                return None
            codes[:, part], scales[part] = _fit(x, bits)
    return np.moveaxis(codes.reshape(length, count, step), 0, 1), scales.reshape(count, step)


def _fit(x: Array, bits: int) -> tuple[Array, Array]:
    """For each column, the scale out of a few that leaves the least error. That of a large number counts more."""
    low, high, limit = x.min(0), x.max(0), 1 << bits - 1
    peak = np.where(high > -low, high, low)
    unit = x / np.where(peak == 0, 1, peak)
    squares = unit * unit
    importance = np.sqrt(squares + squares.mean(0))
    weighted = importance * unit

    def codes(inverse: Array | float) -> Array:
        return np.clip(np.rint(unit * inverse), -limit, limit - 1)

    best, chosen = np.zeros_like(peak), np.ones_like(peak)
    for tried in _PEAKS[bits]:
        q = codes(tried)
        along, size = np.einsum("ij,ij->j", weighted, q), np.einsum("ij,ij,ij->j", importance, q, q)
        is_better = along * along / size > best
        best, chosen = np.where(is_better, along * along / size, best), np.where(is_better, along / size, chosen)
    scale = (chosen * peak).astype(bf16.dtype)
    return codes(np.nan_to_num(peak / scale.astype(np.float32))), scale
