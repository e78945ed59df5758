"""`kernel-round-weights`: stores large weights as bf16, or as blocks of integers with a scale for each."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence

import numpy as np

from pyre.ir import Array, Constant, Module, bf16, f32, i8, tensor
from pyre.ir.sizes import is_symbolic
from pyre_codegen.analysis import Contraction
from pyre_codegen.kernel import Load, Reduce, domain
from pyre_codegen.kernel.indexing import delinearize, rejoin
from pyre_codegen.kernel.weights import Derived
from pyre_codegen.narrow import WeightFormat
from pyre_codegen.narrow.balancing import balance
from pyre_codegen.narrow.readers import Run, read, readers, retire, summed_runs
from pyre_codegen.narrow.rows import copy_out_rows
from pyre_codegen.narrow.scales import quantize
from pyre_std.scalar import Scalar

BLOCK = 32  # numbers that share a scale
_log = logging.getLogger("pyre")
_BITS = {"bf16": 16, "int8": 8, "int4": 4}
_LARGE_MATRIX, _LARGE_TABLE = 1 << 14, 1 << 20  # elements
_SHORT_ROW = 256  # a table of such rows is likelier to hold angles than embeddings
_FEW_ROWS = 8


def round_weights(module: Module, to: WeightFormat = "exact") -> None:
    """With `exact`, an f32 weight becomes bf16 only if that loses nothing and its time may go into reading it.

    A table that rows are looked up in keeps 8 bits, as does a weight whose rows make only long blocks.
    """
    if to in ("int8", "int4"):
        copy_out_rows(module)
    found = {w: loads for w, loads in readers(module).items() if w.type.is_float and w.type.bits >= 16}
    weights = {weight: (run, loads) for weight, loads in found.items() if (run := _run(weight, loads))}
    if to == "exact":
        for weight, (_, loads) in weights.items():
            if weight.type.element is f32 and any(map(_may_have_few_rows, loads)) and _is_bf16(weight.array):
                _to_bf16(weight, loads)
        return
    weights = {w: each for w, each in weights.items() if w.type.bits > _BITS[to] and np.isfinite(w.array).all()}
    if to == "bf16":
        after = sum(_to_bf16(weight, loads) for weight, (_, loads) in weights.items())
    else:
        divisors = balance(weights)
        after = sum(_to_integers(weight, *weights[weight], _BITS[to], divisors.get(weight)) for weight in weights)
    if weights:
        what, before = f"{len(weights)} weight{'s' * (len(weights) > 1)}", sum(w.array.nbytes for w in weights)
        _log.warning("note: rounded %s to %s, from %s MB to %s MB", what, to, _megabytes(before), _megabytes(after))
    else:
        _log.warning("note: the program has no large weight to round to %s", to)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.3g}" if size < 1e8 else f"{size / 1e6:,.0f}"


def _run(weight: Constant, loads: Sequence[Load]) -> Run | None:
    """The way of a large weight's blocks: along the sums of products that it is in, or along the rows of a table."""
    runs = [run for load in loads if _is_factor(load) for run in summed_runs(load) if run.length >= BLOCK]
    count, row = weight.type.count, weight.type.sizes[-1]
    if all(load.symbols for load in loads) and count >= _LARGE_TABLE and row > _SHORT_ROW:
        return Run(0, row, 1)
    return min(runs, key=_block) if runs and count >= _LARGE_MATRIX and not isinstance(weight, Derived) else None


def _block(run: Run) -> int:
    return next(length for length in range(BLOCK, run.length + 1) if run.length % length == 0)


def _is_factor(load: Load) -> bool:
    """The scales of a weight that is narrow already are only part of one."""
    sums = Contraction.all(load.parent) if isinstance(load.parent, Reduce) else []
    return any(each.product and factor.loads == [load] for each in sums for factor in each.factors)


def _may_have_few_rows(load: Load) -> bool:
    rows = [size for dim, size in enumerate(domain(load)) if not load.offset.factor(dim)]
    return _is_factor(load) and math.prod(size for size in rows if not is_symbolic(size)) <= _FEW_ROWS


def _is_bf16(weight: Array) -> bool:
    """Its first numbers nearly always tell."""
    return not any(np.bitwise_or.reduce(part.view(np.uint32), None) & 0xFFFF for part in (weight[:1], weight))


def _to_bf16(weight: Constant, loads: Sequence[Load]) -> int:
    """Returns the bytes that it then takes."""
    narrow = Derived(weight.type.with_element(bf16), _fill_bf16, weight)
    _replace(loads, [read(load, narrow, load.offset).convert(f32) for load in loads])
    return 2 * weight.type.count


def _fill_bf16(out: Array, weight: Array) -> None:
    out[...] = weight


def _to_integers(weight: Constant, run: Run, loads: Sequence[Load], bits: int, divisors: Array | None) -> int:
    """Returns the bytes that it then takes."""
    length, values = _block(run), []
    bits = 8 if length > 2 * BLOCK or any(load.symbols for load in loads) else bits
    divisors = (np.ones(length, np.float32) if divisors is None else divisors).reshape(-1, length)
    found = quantize(weight.array.reshape(-1, length, run.step), bits, divisors)
    codes, scales = (Constant(array, tensor(array.shape, type)) for array, type in zip(found, (i8, bf16)))
    for load in loads:
        block, _, between = delinearize(load.offset, codes.type.sizes, extents := domain(load))
        scale = read(load, scales, rejoin(block * run.step + between, extents))
        values.append(read(load, codes, load.offset).convert(f32) * scale.convert(f32))
    _replace(loads, values)
    return weight.type.count * bits // 8 + 2 * scales.type.count


def _replace(loads: Sequence[Load], values: Sequence[Scalar]) -> None:
    """A narrow float that was widened is not rounded to its old type on the way."""
    for load, value in zip(loads, values):
        for user in [user for user in load.result.uses if user.name == "arith.extf"]:
            user.replace([value.convert(user.result.type).value])
        load.result.replace_uses(value.convert(load.result.type).value)
    retire(loads)
