"""`kernel-spread-reductions`: cuts a reduction with too few results for a GPU into parts, and joins their totals."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyre.ir import Affine, Builder, Module, Op, Value, tensor
from pyre.ir.sizes import is_symbolic
from pyre_codegen.builder import Draft, empty, erase_unused
from pyre_codegen.builder.domains import simplify_domain
from pyre_codegen.kernel import COMBINERS, Load, Map, Reduce, Yield, needed, neutral
from pyre_codegen.kernel.indexing import dims, linearize, stride, substitute
from pyre_std.scalar import Scalar

_LANES = 1 << 16  # that a large GPU keeps busy
_FEWEST_PARTS = 4
_LEAST_WORK = 1 << 16  # steps of all results together, below which one more kernel costs more than it saves
_SHARED = 8  # results that read one element, from which on they are computed as a tile
# For each way to reduce: the lanes that one result keeps busy, and the fewest steps that are worth a part.
_TILES, _ROWS, _COLUMNS = (1 / 16, 256), (128, 2048), (1, 64)
_EXTREMES = ("arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf")


def spread_reductions(module: Module) -> None:
    for op in module.walk():
        if isinstance(op, Reduce) and not op.combiners and (steps := _free_steps(op)):
            _carry_wide(op, steps)
    for op in module.walk():
        if isinstance(op, Map) and op.reduction and (parts := _parts(op, op.reduction)) >= _FEWEST_PARTS:
            _spread(op, op.reduction, parts)


def _free_steps(reduction: Reduce) -> list[Op]:
    """For each total, the op in `total = op(total, x)`, if only maxima and minima of narrow floats fix the order."""
    steps = []
    for total, yielded in zip(reduction.body.arguments, reduction.body.yielded):
        step = yielded.made_by(*(_EXTREMES if _is_narrow(total) else COMBINERS))
        if not step or total not in step.operands or any(sum(x.uses.values()) != 1 for x in (total, yielded)):
            return []
        steps.append(step)
    return steps if any(map(_is_narrow, reduction.inits)) else []


def _is_narrow(value: Value) -> bool:
    return value.type.is_float and value.type.bits < 32


def _carry_wide(reduction: Reduce, steps: Sequence[Op]) -> None:
    """Only totals of f32 and wider have a free order. The extremes of narrow floats are the same there."""
    build, block = Builder.before(reduction), reduction.body.block
    inits = [Scalar(build, init).widened().value for init in reduction.inits]

    def body(inner: Builder, *totals: Value) -> list[Value]:
        terms = [next(x for x in step.operands if x is not total) for step, total in zip(steps, block.arguments)]
        for op in needed(list(block), terms):
            inner.insert(op)
        parts = zip(totals, steps, terms)
        return [Scalar(inner, total).apply(step.name, Scalar(inner, x).widened()).value for total, step, x in parts]

    region, names = build.region([init.type for init in inits], body, Yield), [step.name for step in steps]
    wide = build.op(Reduce, inits, extents=reduction.extents, body=region, combiners=names)
    reduction.replace([Scalar(build, x).convert(type).value for x, type in zip(wide.results, reduction.result_types)])


def _parts(op: Map, reduction: Reduce) -> int:
    if not reduction.combiners or is_symbolic(*op.all_extents) or op.points * reduction.points < _LEAST_WORK:
        return 1
    if not op.dests or any(isinstance(each, Load) and each.memory in op.body.arguments for each in op.walk()):
        return 1
    n, last = len(op.extents), len(op.all_extents) - 1
    offsets = [load.offset for load in reduction.walk() if isinstance(load, Load)]
    offsets = [offset for offset in offsets if any(stride(offset, dim) != 0 for dim in range(n, last + 1))]
    if all(math.prod(op.extents[d] for d in range(n) if stride(offset, d) == 0) >= _SHARED for offset in offsets):
        lanes, steps = _TILES
    elif any(stride(offset, last) == 1 and (not n or stride(offset, n - 1) not in (0, 1)) for offset in offsets):
        lanes, steps = _ROWS
    else:
        lanes, steps = _COLUMNS
    return min(reduction.points // steps, int(_LANES / (op.points * lanes)))


def _spread(op: Map, reduction: Reduce, parts: int) -> None:
    """Each step of the dimensions before `cut` is a part, and so is each stretch of that one."""
    extents, types, combiners = reduction.extents, reduction.result_types, reduction.combiners or ()
    cut = next(dim for dim in range(len(extents)) if math.prod(extents[: dim + 1]) >= parts)
    length = extents[cut]
    least = -(-length // (parts // math.prod(extents[:cut])))
    size = next((size for size in range(least, 2 * least) if length % size == 0), least)
    (whole, rest), build = divmod(length, size), Builder.before(op)
    grid = [*extents[:cut], -(-length // size)]
    totals: Sequence[Value] = [empty(build, tensor([*grid, *op.extents], type)) for type in types]
    totals = _stretches(op, reduction, totals, cut, range(whole), size, size)
    if rest:
        totals = _stretches(op, reduction, totals, cut, range(whole, whole + 1), size, rest)

    def join(inner: Builder, *carried: Value) -> list[Value]:
        n = len(op.extents)
        offset = linearize([Affine.dim(n), *dims(n)], [math.prod(grid), *op.extents], ())
        terms = [inner(Load, total, (), offset=offset) for total in totals]
        return [Scalar(inner, total).apply(name, term).value for name, total, term in zip(combiners, carried, terms)]

    inner, body = Builder.before(reduction), build.region(types, join, Yield)
    joined = inner.op(Reduce, reduction.inits, extents=[math.prod(grid)], body=body, combiners=combiners)
    reduction.replace(joined.results)
    erase_unused(op.walk()[1:])
    simplify_domain(op)


def _stretches(
    op: Map, reduction: Reduce, totals: Sequence[Value], cut: int, numbers: range, spacing: int, size: int
) -> Sequence[Value]:
    """`totals`, with those of some stretches of `size` steps."""
    n, inside = len(op.extents), len(reduction.extents) - cut
    draft = Draft(Builder.before(op), [*reduction.extents[:cut], len(numbers), *op.extents], totals)
    build, known = draft.scope.front(), dict[Value, Value]()
    for original in needed(list(op.body.block), reduction.captures()):
        build.insert(original.clone(known))
    copy = build.insert(reduction.clone(known))
    starts = zip(reduction.combiners or (), reduction.result_types)
    copy.set_operands([Scalar.constant(Builder.before(copy), neutral(name, t), t).value for name, t in starts])
    copy.extents = (size, *reduction.extents[cut + 1 :])
    number, point, (first, *others) = Affine.dim(cut) + numbers.start, dims(n, cut + 1), dims(inside, cut + 1 + n)
    values = [*point, *dims(cut), number * spacing + first, *others]
    for access in draft.op.accesses:
        access.offset = substitute(access.offset, values, draft.op.all_extents)
    for i, total in enumerate(copy.results):
        draft.store(total, [*dims(cut), number, *point], i)
    draft.finish()
    return draft.op.results
