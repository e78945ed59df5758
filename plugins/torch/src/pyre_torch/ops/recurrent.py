"""Recurrent layers, as loops. PyTorch's decompositions would write out every step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from pyre_stablehlo.tensors import Tensor, concatenate, scan, split, stack
from pyre_torch.ops.products import linear
from pyre_torch.ops.random import thinned
from pyre_torch.rules import Node, rule

Cell = Callable[..., list[Tensor]]  # the next state, of the gates from the input and from the state, and of the state


def _gates(x: Tensor, count: int) -> list[Tensor]:
    return split(x, [x.shape[-1] // count] * count, -1)


def _lstm(fed: Tensor, kept: Tensor, _: Tensor, memory: Tensor) -> list[Tensor]:
    enter, stay, new, leave = _gates(fed + kept, 4)
    memory = stay.sigmoid() * memory + enter.sigmoid() * new.tanh()
    return [leave.sigmoid() * memory.tanh(), memory]


def _gru(fed: Tensor, kept: Tensor, hidden: Tensor) -> list[Tensor]:
    reset, stay, new = zip(_gates(fed, 3), _gates(kept, 3))
    candidate = (new[0] + (reset[0] + reset[1]).sigmoid() * new[1]).tanh()
    return [candidate + (stay[0] + stay[1]).sigmoid() * (hidden - candidate)]


def _layer(
    cell: Cell, x: Tensor, state: list[Tensor], weights: Sequence[Tensor], has_biases: bool, reverse: bool
) -> tuple[list[Tensor], list[Tensor]]:
    biases = weights[2:4] if has_biases else (None, None)

    def step(now: list[Tensor], fed: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        hidden, *rest = cell(fed[0], linear(now[0], weights[1], biases[1]), *now)
        hidden = linear(hidden, weights[-1], None) if len(weights) % 2 else hidden
        return [hidden, *rest], [hidden]

    return scan(step, state, [linear(x, weights[0], biases[0])], reverse=reverse)


def _network(
    cell: Cell,
    x: Tensor,
    initial: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
    *,
    node: Node,
) -> list[Tensor]:
    parts = [initial] if isinstance(initial, Tensor) else initial
    x, finals, count = (
        x.widened().moveaxis(batch_first, 0),
        list[list[Tensor]](),
        len(weights) // layers // (1 + bidirectional),
    )
    for layer in range(layers):
        x, outputs = thinned(x, dropout, node)[0] if layer and train and dropout else x, []
        for reverse in (False, True)[: 1 + bidirectional]:
            own = [weight.widened() for weight in weights[len(finals) * count :][:count]]
            state, output = _layer(cell, x, [part.widened()[len(finals)] for part in parts], own, has_biases, reverse)
            finals.append(state)
            outputs += output
        x = concatenate(outputs, -1)
    return [x.moveaxis(0, batch_first), *map(stack, zip(*finals))]


_CELLS: dict[str, Cell] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": lambda fed, kept, _: [(fed + kept).tanh()],
    "rnn_relu": lambda fed, kept, _: [(fed + kept).maximum(0)],
}
for _name, _cell in _CELLS.items():
    rule(f"{_name}.input")(partial(_network, _cell))
