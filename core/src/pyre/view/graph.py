"""The ops of a program and the flow between them, as SVG."""

from __future__ import annotations

from html import escape

import numpy as np

from pyre.diagnostics import plural
from pyre.ir import CallLike, ConstantLike, FunctionLike, Module, Op, Region, Value

_WIDTH, _HEIGHT, _COLUMN, _ROW = 168, 38, 184, 62  # of a box, and from one box to the next
_LETTERS = 23  # that fit in a box
_MOST_COLUMNS = 24
_LANE, _MOST_LANES = 6, 40  # edges that skip rows run in lanes to the left of the boxes
_BEND = 8

Node = Op | Value  # an op, or an argument of the region
Sources = dict[Node, list[Node]]
Places = dict[Node, tuple[int, int]]  # a column and a row


def draw_graphs(module: Module) -> str:
    """The public function, and then, folded, the other functions and the loops and branches on tensors."""
    (entry,) = module.entry_points
    parts = [_draw(entry.body)]
    for op in module.walk():
        for i, region in enumerate(op.regions if op not in (module, entry) else ()):
            if any(
                type.ranked and type.shape for block in region.blocks for inner in block for type in inner.result_types
            ):
                name = f"@{op.sym_name}" if isinstance(op, FunctionLike) else f"Region {i} of {op.name}"
                title = escape(f"{name}, on {op.loc.label}" if op.loc else name)
                parts.append(f"<details><summary>{title}</summary>{_draw(region)}</details>")
    count = plural(len(parts) - 1, "more graph")
    return (
        "<p>Constants, and ops on them alone, are left out. Ops that read weights are tinted."
        f" Point at an op for its operands and its source.{f' At the end: {count}.' * (len(parts) > 1)}</p>"
    ) + "".join(parts)


def _is_weight(data: object) -> bool:
    """Whether it is at least a matrix, and not by being broadcast."""
    return isinstance(data, np.ndarray) and sum(n > 1 and step != 0 for n, step in zip(data.shape, data.strides)) > 1


def _maker(value: Value) -> Node:
    return value.owner if isinstance(value.owner, Op) else value


def _draw(region: Region) -> str:
    sources: Sources = {argument: [] for argument in region.arguments}
    weights: dict[Node, bool] = {}  # for each op that is left out, whether it gives weights
    for op in (op for block in region.blocks for op in block):
        makers = list(dict.fromkeys(map(_maker, (*op.operands, *op.captures()))))
        if ConstantLike in op.traits:
            weights[op] = _is_weight(op.result.constant)
        elif region.arguments and op.results and op.pure and all(maker in weights for maker in makers):
            weights[op] = any(weights[maker] for maker in makers)
        else:
            sources[op] = [maker for maker in makers if maker in sources]
    places = _places(_rows(sources), sources)
    lanes = _lanes(sources, places)
    left = _LANE * max(lanes.values(), default=0) + 2 * _BEND
    width = left + _COLUMN * (1 + max((column for column, _ in places.values()), default=0))
    height = _ROW * (1 + max((row for _, row in places.values()), default=0))
    shapes = []
    for node, place in places.items():
        edges = "".join(_edge(places[source], place, lanes.get(source, 0)) for source in sources[node])
        tinted = isinstance(node, Op) and any(weights.get(_maker(value)) for value in node.operands)
        shapes.append(_box(node, place, edges, tinted))
    return f'<svg width="{width}" height="{height}" viewBox="{-left} -4 {width} {height}">{"".join(shapes)}</svg>'


def _rows(sources: Sources) -> list[list[Node]]:
    """Each node stands just above its first user."""
    heights = dict.fromkeys(sources, 0)
    for node in reversed(sources):
        for source in sources[node]:
            heights[source] = max(heights[source], heights[node] + 1)
    layers: dict[int, list[Node]] = {}
    for node in sources:
        layers.setdefault(-heights[node], []).append(node)
    ordered = [layers[height] for height in sorted(layers)]
    return [layer[i : i + _MOST_COLUMNS] for layer in ordered for i in range(0, len(layer), _MOST_COLUMNS)]


def _places(rows: list[list[Node]], sources: Sources) -> Places:
    """Nodes that start a chain go to the right of those that go on with one, so the main path stays straight."""
    places: Places = {}
    for number, row in enumerate(rows):
        wanted = {node: min((places[s][0] for s in sources[node]), default=_MOST_COLUMNS) for node in row}
        places |= {node: (column, number) for column, node in enumerate(sorted(row, key=wanted.__getitem__))}
    return places


def _lanes(sources: Sources, places: Places) -> dict[Node, int]:
    """A lane for each node with a user past the next row. Short ones go innermost, and the outermost is shared."""
    spans: dict[Node, range] = {}
    for node, (_, row) in places.items():
        spans |= {source: range(places[source][1], row) for source in sources[node] if row > places[source][1] + 1}
    lanes, taken = {}, [0] * _MOST_LANES  # a bit for each row
    for node in sorted(spans, key=lambda node: len(spans[node])):
        rows = (1 << spans[node].stop) - (1 << spans[node].start)
        lanes[node] = next((lane for lane, used in enumerate(taken) if not used & rows), _MOST_LANES - 1)
        taken[lanes[node]] |= rows
    return lanes


def _edge(source: tuple[int, int], user: tuple[int, int], lane: int) -> str:
    x, y, to_x, to_y = source[0] * _COLUMN, source[1] * _ROW + _HEIGHT, user[0] * _COLUMN, user[1] * _ROW
    if user[1] == source[1] + 1:
        x, to_x = x + _WIDTH // 2, to_x + _WIDTH // 2
        return f"M{x} {y}C{x} {to_y} {to_x} {y} {to_x} {to_y}"
    r, side = _BEND, -_BEND - lane * _LANE
    leave = f"M{x + 3 * r} {y}q0 {r} {-r} {r}H{side + r}q{-r} 0 {-r} {r}"
    return f"{leave}V{to_y - 2 * r}q0 {r} {r} {r}H{to_x + 2 * r}q{r} 0 {r} {r}"


def _box(node: Node, place: tuple[int, int], edges: str, tinted: bool) -> str:
    if isinstance(node, Value):
        kind, name, types, hint = "end", f"argument {node.index}", [node.type], str(node.type)
    else:
        kind, types = "op" if node.results else "end", node.result_types or node.operand_types
        name = f"@{node.callee}" if isinstance(node, CallLike) else node.name.partition(".")[2]
        operands = [f"{value.type}{', constant' * (value.constant is not None)}" for value in node.operands]
        hint = "\n".join([f"{node.name} {node.loc or ''}", *operands])
    shapes = ", ".join(str(type).removeprefix("tensor<").removesuffix(">") for type in types)
    return (
        f'<g class="{kind}{" weights" * tinted}"><title>{escape(hint)}</title><path class="edge" d="{edges}"/>'
        f'<g transform="translate({place[0] * _COLUMN} {place[1] * _ROW})">'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="6"/><text x="8" y="16">{_fitted(name)}</text>'
        f'<text class="dim" x="8" y="31">{_fitted(shapes)}</text></g></g>'
    )


def _fitted(text: str) -> str:
    return escape(text if len(text) <= _LETTERS else text[: _LETTERS - 1] + "…")
