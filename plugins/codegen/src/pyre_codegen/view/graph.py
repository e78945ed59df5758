"""A function's ops and the flow between them, as SVG."""

from __future__ import annotations

from html import escape

from pyre.ir import CallLike, ConstantLike, FunctionLike, Op, Value

_WIDTH, _HEIGHT, _COLUMN, _ROW = 168, 38, 184, 58  # of a box, and from one box to the next
_LETTERS = 23  # that fit in a box
_MOST_COLUMNS = 24

Node = Op | Value  # an op, or an argument of the function


def draw_graph(function: FunctionLike) -> str:
    """Constants are left out. Each node stands just above its first user."""
    ops = [op for block in function.body.blocks for op in block if ConstantLike not in op.traits]
    nodes: list[Node] = [*function.body.arguments, *ops]
    sources: dict[Node, list[Node]] = {node: [] for node in nodes}
    for op in ops:
        used = (value.owner if isinstance(value.owner, Op) else value for value in (*op.operands, *op.captures()))
        sources[op] = [node for node in dict.fromkeys(used) if node in sources]
    places = _places(_rows(nodes, sources), sources)
    left, width = -_COLUMN // 2, max(x for x, _ in places.values()) + 2 * _COLUMN
    height = max(y for _, y in places.values()) + _ROW
    edges = "".join(_edge(places[source], places[op]) for op in ops for source in sources[op])
    return (
        f"<p>{len(ops)} ops, without constants. Point at one for its operands and its place in the source.</p>"
        f'<svg width="{width}" height="{height}" viewBox="{left} -4 {width} {height}">'
        f'<path class="edge" d="{edges}"/>{"".join(_box(node, *places[node]) for node in nodes)}</svg>'
    )


def _rows(nodes: list[Node], sources: dict[Node, list[Node]]) -> list[list[Node]]:
    heights = dict.fromkeys(nodes, 0)
    for node in reversed(nodes):
        for source in sources[node]:
            heights[source] = max(heights[source], heights[node] + 1)
    layers: dict[int, list[Node]] = {}
    for node in nodes:
        layers.setdefault(-heights[node], []).append(node)
    ordered = [layers[height] for height in sorted(layers)]
    return [layer[i : i + _MOST_COLUMNS] for layer in ordered for i in range(0, len(layer), _MOST_COLUMNS)]


def _places(rows: list[list[Node]], sources: dict[Node, list[Node]]) -> dict[Node, tuple[int, int]]:
    """Nodes that start a chain go to the right of those that go on with one, so the main path stays straight."""
    places: dict[Node, tuple[int, int]] = {}
    for number, row in enumerate(rows):
        wanted = {node: min((places[s][0] for s in sources[node] if s in places), default=None) for node in row}
        row.sort(key=lambda node: (wanted[node] is None, wanted[node] or 0))
        places |= {node: (column * _COLUMN, number * _ROW) for column, node in enumerate(row)}
    return places


def _edge(source: tuple[int, int], user: tuple[int, int]) -> str:
    """One that skips rows bends round them."""
    x, y, to_x, to_y = source[0] + _WIDTH // 2, source[1] + _HEIGHT, user[0] + _WIDTH // 2, user[1]
    if (skipped := (to_y - y) // _ROW) < 1:
        return f"M{x} {y}C{x} {to_y} {to_x} {y} {to_x} {to_y}"
    side = min(x, to_x) - _WIDTH // 2 - min(6 + 4 * skipped, _WIDTH // 2)
    return (
        f"M{x} {y}C{x} {y + 16} {side} {y} {side} {y + 24}V{to_y - 24}C{side} {to_y} {to_x} {to_y - 16} {to_x} {to_y}"
    )


def _box(node: Node, x: int, y: int) -> str:
    if isinstance(node, Value):
        kind, name, types, hint = "end", f"argument {node.index}", [node.type], str(node.type)
    else:
        kind, types = "op" if node.results else "end", node.result_types or node.operand_types
        name = f"@{node.callee}" if isinstance(node, CallLike) else node.name.partition(".")[2]
        operands = [f"{value.type}{', constant' * (value.constant is not None)}" for value in node.operands]
        hint = "\n".join([f"{node.name} {node.loc or ''}", *operands])
    shapes = ", ".join(str(type).removeprefix("tensor<").removesuffix(">") for type in types)
    return (
        f'<g class="{kind}" transform="translate({x} {y})"><title>{escape(hint)}</title>'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="6"/><text x="8" y="16">{escape(name[:_LETTERS])}</text>'
        f'<text class="dim" x="8" y="31">{escape(shapes[:_LETTERS])}</text></g>'
    )
