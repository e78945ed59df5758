"""The plan of a function's arena, as SVG: time runs to the right, and addresses upward."""

from __future__ import annotations

from html import escape

from pyre.ir import FunctionLike
from pyre_codegen.buffers.arena import arena_bytes, lives_of

_WIDTH, _HEIGHT, _MARGIN = 1000, 420, 90
_MARKS = 4
_GOLDEN_ANGLE = 137  # degrees of hue, which keep neighbours apart


def draw_arena(function: FunctionLike) -> str:
    lives, size = lives_of(function, 1), arena_bytes(function)
    if not size:
        return "<p>It needs no arena.</p>"
    moments = sorted({moment for life in lives for moment in (life.first, life.last)})
    column = {moment: i * _WIDTH / len(moments) for i, moment in enumerate(moments)}
    shapes = []
    for mark in range(_MARKS + 1):
        y = _HEIGHT - mark * _HEIGHT // _MARKS
        shapes.append(f'<path class="edge" d="M0 {y}h{_WIDTH}"/>')
        shapes.append(f'<text class="dim" x="-8" y="{y + 4}" text-anchor="end">{size * mark // _MARKS:,}</text>')
    for i, life in enumerate(lives):
        place, x = life.alloc.place or 0, column[life.first]
        width, height = column[life.last] + _WIDTH / len(moments) - x, life.size * _HEIGHT / size
        hint = f"{life.alloc.result.type}: {life.size:,} bytes at {place:,}\n{life.alloc.loc or ''}"
        shapes.append(
            f'<rect class="buffer" x="{x:.1f}" y="{_HEIGHT - place * _HEIGHT / size - height:.1f}" width="{width:.1f}"'
            f' height="{max(height, 1):.1f}" fill="hsl({i * _GOLDEN_ANGLE % 360} 55% 60%)">'
            f"<title>{escape(hint)}</title></rect>"
        )
    return (
        f"<p>{len(lives)} buffers of {sum(life.size for life in lives):,} bytes in all share {size:,} bytes."
        " Kernels run from left to right, and a box is a buffer for as long as it is needed.</p>"
        f'<svg width="100%" viewBox="{-_MARGIN} -12 {_WIDTH + _MARGIN} {_HEIGHT + 24}">{"".join(shapes)}</svg>'
    )
