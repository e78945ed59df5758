"""`kernel-peel`: lets a window read a large image where it lies, but for the steps that touch its padding.

Those get a kernel for each edge, and only the strips that they read are copied into the padded tensor.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Builder, Module, Value
from pyre.ir.symbolic import symbols_in
from pyre.target import Target
from pyre_codegen.analysis import Analysis
from pyre_codegen.builder import Draft
from pyre_codegen.kernel import Load, Map, size_in_bytes
from pyre_codegen.kernel.indexing import bounds, dims, linearize, substitute
from pyre_codegen.machine import machine_of
from pyre_codegen.padding.windows import Padded, Piece, Window, as_padded

_CYCLES_PER_BYTE = 1.5  # of a window, above which the copy of its image is a tenth of the time or less


def peel(module: Module, target: Target) -> None:
    machine = machine_of(target)
    for op in module.walk():
        if not isinstance(op, Map) or not op.block or len(op.results) != 1 or not op.result.uses:
            continue
        if op.result.type.symbolic or symbols_in(user.parent or user for user in op.result.uses):
            continue
        padded = as_padded(op.result) if size_in_bytes(op.result) > machine.l2_bytes // 2 else None
        if not padded or not (source := padded.source()) or not (window := Window.on(padded)):
            continue
        # Planes that are padded one by one stay in the cache, once `kernel-group` has been at them.
        planar = any(slide.axis == len(padded.inside) - 1 for slide in window.slides)
        if not planar and Analysis(window.reader, machine).cycles < _CYCLES_PER_BYTE * padded.inner_bytes:
            _peel(padded, source, window)


def _peel(padded: Padded, source: Value, window: Window) -> None:
    extents, inner, edges = window.domain.extents, Piece(), list[Piece]()
    for slide in window.slides:
        count, taps = extents[slide.step], range(extents[slide.tap])
        steps = [i for i in range(count) if slide.taps_in(padded.inside[slide.axis], i, extents) == taps]
        if len(steps) <= count // 2:
            return
        edges += [inner | {slide.step: span} for span in (range(steps[0]), range(steps[-1] + 1, count)) if span]
        inner[slide.step] = range(steps[0], steps[-1] + 1)
    strips = padded.writer.dests[0]
    for edge in edges:
        strips = _copy(padded, source, strips, _reach(window, edge, padded.inside))
    padded.writer.replace([strips])
    results = window.in_pieces(edges, window.reader.dests)
    window.read_inside(padded, source)
    window.reader.replace(window.in_pieces([inner], results))


def _reach(window: Window, piece: Piece, inside: Sequence[range]) -> list[range]:
    """The box inside the padded tensor that a piece loads from."""
    spans = [piece.get(dim, range(extent)) for dim, extent in enumerate(window.domain.extents)]
    point, extents = [dim + span.start for dim, span in zip(dims(len(spans)), spans)], [len(span) for span in spans]
    limits = [bounds(substitute(index, point, extents), extents) for index in window.indices]
    return [range(max(low, span.start), min(high + 1, span.stop)) for (low, high), span in zip(limits, inside)]


def _copy(padded: Padded, source: Value, dest: Value, box: Sequence[range]) -> Value:
    if not all(box):
        return dest
    draft = Draft(Builder.before(padded.writer), [len(span) for span in box], [dest])
    point = [dim + span.start for dim, span in zip(dims(len(box)), box)]
    offset = linearize([index - span.start for index, span in zip(point, padded.inside)], padded.shape, ())
    draft.store(draft.scope.front()(Load, source, (), offset=offset), point)
    draft.finish()
    return draft.op.result
