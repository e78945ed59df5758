"""The plan of a function's arena, as SVG: time runs to the right, and addresses upward."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from pyre.diagnostics import plural
from pyre.ir import Array, FunctionLike, Size
from pyre.ir.sizes import evaluate, symbols
from pyre.ir.symbolic import resize, symbol_places
from pyre_codegen.buffers.arena import Life, arena_bytes, lives_of

_WIDTH, _HEIGHT, _MARGIN = 1000, 420, 90
_MARKS = 4
_GOLDEN_ANGLE = 137  # degrees of hue, which keep neighbours apart
_LETTER, _LINE = 7, 14  # the room that text takes


def _for_inputs(function: FunctionLike, inputs: Sequence[Array]) -> FunctionLike:
    """A copy with the sizes that these inputs give. One that comes from data has its typical value."""
    places = symbol_places(function.function_type.inputs[: len(inputs)])
    given = {name: inputs[i].shape[axis] for name, (i, axis) in places.items()}

    def value(size: Size) -> int:
        return evaluate(size, {symbol.name: symbol.typical for symbol in symbols(size)} | given)

    copy = function.clone()
    for op in copy.walk():
        resize(op, value)
    return copy


def draw_arena(function: FunctionLike, inputs: Sequence[Array]) -> str:
    function = _for_inputs(function, inputs)
    lives, size = lives_of(function, 1), arena_bytes(function)
    if not size:
        return "<p>It needs no arena.</p>"
    moments = sorted({moment for life in lives for moment in (life.first, life.last)})
    column = {moment: i * _WIDTH / len(moments) for i, moment in enumerate(moments)}
    hues = {each: i * _GOLDEN_ANGLE % 360 for i, each in enumerate(sorted({life.size for life in lives}))}
    shapes = []
    for mark in range(_MARKS + 1):
        y, label = _HEIGHT - mark * _HEIGHT // _MARKS, _amount(size * mark // _MARKS)
        shapes.append(f'<path class="edge" d="M0 {y}h{_WIDTH}"/>')
        shapes.append(f'<text class="dim" x="-8" y="{y + 4}" text-anchor="end">{label}</text>')
    for life in lives:
        x, height = column[life.first], life.size * _HEIGHT / size
        top = _HEIGHT - (life.alloc.place or 0) * _HEIGHT / size - height
        shapes.append(_box(life, x, top, column[life.last] + _WIDTH / len(moments) - x, height, hues[life.size]))
    return (
        f"<p>An arena of {size:,} bytes holds {plural(len(lives), 'buffer')} of"
        f" {_amount(sum(life.size for life in lives))} in all. Kernels run from left to right, and addresses go up."
        " A box is a buffer for as long as it is needed, coloured by its size.</p>"
        f'<svg width="100%" viewBox="{-_MARGIN} -12 {_WIDTH + _MARGIN} {_HEIGHT + 24}">{"".join(shapes)}</svg>'
    )


def _box(life: Life, x: float, y: float, width: float, height: float, hue: int) -> str:
    alloc = life.alloc
    hint = f"{alloc.result.type}: {life.size:,} bytes at {alloc.place or 0:,}\n{alloc.loc or ''}"
    lines = [_amount(life.size), alloc.loc.label if alloc.loc else ""][: int(height) // (_LINE + 2)]
    labels = "".join(
        f'<text x="4" y="{_LINE * (i + 1)}">{escape(line)}</text>'
        for i, line in enumerate(lines)
        if len(line) * _LETTER < width - 4
    )
    return (
        f'<g class="buffer" transform="translate({x:.1f} {y:.1f})"><title>{escape(hint)}</title>'
        f'<rect width="{width:.1f}" height="{max(height, 1):.1f}" fill="hsl({hue} 55% 72%)"/>{labels}</g>'
    )


def _amount(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 3)
    return f"{round(size / 1024**power, 1):g} {('B', 'KiB', 'MiB', 'GiB')[power]}"
