"""`kernel-unpad`: where a padded tensor would set the size of the arena, stores it without its border.

The window that read it becomes a kernel for the inside, and one for each edge and corner, which skips the taps that
fall outside. That takes more code, so smaller tensors keep their borders.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, product

from pyre.ir import Array, Builder, Module, Value
from pyre_codegen.analysis.constants import known
from pyre_codegen.builder import empty
from pyre_codegen.kernel import BufferType, Load, Map, Reduce, size_in_bytes
from pyre_codegen.padding.windows import Padded, Piece, Slide, Window, as_padded, domain_with_indices, restrict

_TOLERATED = 1.1  # times the largest tensor without a border
_LEAST_SAVING = 1024  # bytes
_MOST_PIECES = 9


def unpad(module: Module) -> None:
    for function in module.functions:
        maps = [op for op in function.walk() if isinstance(op, Map)]
        stored = [result for op in maps for result in op.results if not any(isinstance(u, Map) for u in result.uses)]
        found = {value: padded for value in stored if (padded := as_padded(value))}
        largest = max((found[v].inner_bytes if v in found else size_in_bytes(v) for v in stored), default=0)
        for value, padded in reversed(found.items()):  # a reader is split only once its own result is settled
            if size_in_bytes(value) > max(largest * _TOLERATED, padded.inner_bytes + _LEAST_SAVING):
                _remove_border(padded)


def _remove_border(padded: Padded) -> None:
    window = Window.on(padded)
    pieces = _pieces(window, padded.inside) if window else []
    if not window or not pieces or not _is_ignored(window.reduction, window.load, padded.value):
        return
    window.read_inside(padded, _without_border(padded))
    window.reader.replace(window.in_pieces(pieces, window.reader.dests))


def _is_ignored(reduction: Reduce, load: Load, value: Array) -> bool:
    """Whether a step that loads `value` leaves every total as it is."""
    for total, yielded in zip(reduction.body.arguments, reduction.body.yielded):
        step = yielded.made_by(*reduction.combiners or ())
        if not step:
            return False
        operands = [None if operand is total else known(operand, {load.result: value}) for operand in step.operands]
        if step.fold(*operands) is not total:
            return False
    return True


def _pieces(window: Window, inside: Sequence[range]) -> list[Piece]:
    """Parts of the domain that together have just the points whose indices are inside; or none."""
    choices = [list(_runs(slide, inside[slide.axis], window.domain.extents)) for slide in window.slides]
    if math.prod(map(len, choices)) > _MOST_PIECES:
        return []
    pieces = [{dim: span for run in runs for dim, span in run.items()} for runs in product(*choices)]
    return pieces if all(span for piece in pieces for span in piece.values()) else []


def _runs(slide: Slide, span: range, extents: Sequence[int]) -> Iterator[Piece]:
    """The runs of a window's steps in which the same taps are inside."""
    for kept, group in groupby(range(extents[slide.step]), lambda i: slide.taps_in(span, i, extents)):
        steps = list(group)
        yield {slide.step: range(steps[0], steps[-1] + 1), slide.tap: kept}


def _without_border(padded: Padded) -> Value:
    """Let the writer fill a smaller tensor, or drop it if it is then a mere copy."""
    writer, store, type = padded.writer, padded.store, padded.tensor.type.with_shape(padded.shape)
    source = padded.source()
    domain = domain_with_indices(writer, store)
    domain.expressions[writer.accesses.index(store)] = padded.offset_inside(domain.expressions[-type.rank :], domain)
    restrict(writer, domain, {})
    writer.set_operands([empty(Builder.before(writer), type)])
    writer.result.type, writer.body.arguments[0].type = type, BufferType.holding(type)
    for border in padded.borders:
        border.erase()
    if source:
        writer.replace([source])
    return source or writer.result
