"""The largest weights of a function, as a table."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from pyre.diagnostics import plural
from pyre.ir import Array, FunctionLike, TensorType
from pyre_codegen.buffers.weight_store import name_of

_SHOWN = 100


def list_weights(function: FunctionLike, inputs: Sequence[Array]) -> str:
    ops = [op for op in function.walk() if op.name == "arith.constant" and isinstance(op.result.type, TensorType)]
    rows = sorted(((op.result.type, name_of(op)) for op in ops), key=lambda row: -row[0].count * row[0].dtype.itemsize)
    if not rows:
        return ""
    sizes = [type.count * type.dtype.itemsize for type, _ in rows]
    cells = (
        f"<tr><td>{escape(name)}<td>{escape(str(type))}<td>{size:,}" for (type, name), size in zip(rows[:_SHOWN], sizes)
    )
    return (
        f"<p>It reads {plural(len(rows), 'weight')} of {sum(sizes):,} bytes in all. The largest come first.</p>"
        f"<table><tr><th>weight<th>stored as<th>bytes{''.join(cells)}</table>"
    )
