"""RNN, GRU and LSTM. The products with the inputs of all steps are one matmul, before the loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import is_symbolic
from pyre_onnx.rules import rule
from pyre_onnx.values import described
from pyre_stablehlo.tensors import Tensor, arange, constant, require, scan, split, stack, where

Function = Callable[[Tensor], Tensor]
Cell = Callable[..., list[Tensor]]  # from a step's projected input and the state, to the new state

# Each function, and the defaults of its alpha and its beta.
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "relu": (lambda x: x.maximum(0),),
    "tanh": (Tensor.tanh,),
    "sigmoid": (Tensor.sigmoid,),
    "affine": (lambda alpha, beta, x: alpha * x + beta, 1.0, 0.0),
    "leakyrelu": (lambda alpha, x: where(x < 0, alpha * x, x), 0.01),
    "thresholdedrelu": (lambda alpha, x: where(x > alpha, x, 0), 1.0),
    "scaledtanh": (lambda alpha, beta, x: alpha * (beta * x).tanh(), 1.0, 1.0),
    "hardsigmoid": (lambda alpha, beta, x: (alpha * x + beta).clip(0, 1), 0.2, 0.5),
    "elu": (lambda alpha, x: where(x < 0, alpha * x.expm1(), x), 1.0),
    "softsign": (lambda x: x / (1 + abs(x)),),
    "softplus": (lambda x: x.maximum(0) + (-abs(x)).exp().log1p(),),
}
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@dataclass
class Layer:
    """What the three operators share. Its fields are their inputs and attributes."""

    x: Tensor
    size: Size  # of the state
    hidden_size: int | None = None
    direction: str = "forward"
    layout: int = 0
    clip: float | None = None
    activations: Sequence[str] = ()
    activation_alpha: Sequence[float] = ()
    activation_beta: Sequence[float] = ()

    @staticmethod
    def of(x: Tensor, size: Size, attributes: dict[str, Any]) -> Layer:
        if unknown := attributes.keys() - {field.name for field in fields(Layer)[2:]}:
            raise Error(f"its operator has no attribute '{min(unknown)}'")
        return Layer(x, size, **attributes)

    def __post_init__(self) -> None:
        if self.direction not in _DIRECTIONS:
            raise Error(f"its direction must be {', '.join(_DIRECTIONS)}, not '{self.direction}'")
        if self.x.ndim != 3:
            raise Error(f"its input X must have rank 3, not be {described(self.x)}")
        self.size = self.size if self.hidden_size is None else self.hidden_size
        self.element, self.ways = self.x.element, len(_DIRECTIONS[self.direction])
        self.x = self.x.widened().moveaxis(int(bool(self.layout)), 0)

    def fitted(self, x: Tensor | None, name: str, *shape: Size) -> Tensor:
        """An input with a part for each direction. An omitted one is zero."""
        shape = self.ways, *shape
        if x is None:
            return constant(self.x.build, 0, self.x.element, shape)
        if x.ndim != len(shape) or any(a != b and not is_symbolic(a, b) for a, b in zip(x.shape, shape)):
            raise Error(f"its input {name} must have the shape {list(shape)}, not {list(x.shape)}")
        return x.widened().reshape(shape)

    def weights(self, gates: int, w: Tensor, r: Tensor) -> tuple[Tensor, Tensor]:
        """Ready to multiply from the right."""
        w, r = (
            self.fitted(w, "W", gates * self.size, self.x.shape[2]),
            self.fitted(r, "R", gates * self.size, self.size),
        )
        return w.transposed, r.transposed

    def biases(self, gates: int, b: Tensor | None) -> list[Tensor]:
        return split(self.fitted(b, "B", 2 * gates * self.size), [gates * self.size] * 2, 1)

    def functions(self, *defaults: str) -> list[list[Function]]:
        """The activations of each direction. Those that have an alpha or a beta take the next one."""
        names, parameters = self.activations or defaults * 2, (iter(self.activation_alpha), iter(self.activation_beta))
        if len(names) not in (self.ways * len(defaults), 2 * len(defaults)):
            raise Error(f"needs {self.ways * len(defaults)} activations, not {len(names)}")
        found = [_activation(name, parameters) for name in names]
        return [found[: len(defaults)], found[len(defaults) :]]

    def clipped(self, x: Tensor) -> Tensor:
        return x if self.clip is None else x.clip(-self.clip, self.clip)

    def run(
        self, way: Callable[[int], tuple[Tensor, Cell]], lengths: Tensor | None, **initial: Tensor | None
    ) -> tuple[Tensor, ...]:
        """`way` gives a direction's projected inputs and its cell. A sample keeps its state beyond its length."""
        steps, batch, _ = self.x.shape
        axis, masks = int(bool(self.layout)), []
        state = [self.fitted(x if x is None else x.moveaxis(axis, 0), n, batch, self.size) for n, x in initial.items()]
        if lengths is not None:
            lengths = lengths.reshape([batch]).astype(np.int64)
            require((lengths >= 0) & (lengths <= steps), "a sequence's length is out of range")
            if lengths.known is None or any(length != steps for length in lengths.known.flat):
                masks = [(arange(steps, like=lengths, dtype=np.int64)[:, None] < lengths)[..., None]]
                state = [where(lengths[:, None] > 0, x, 0) for x in state]  # as in ONNX Runtime
        results = []
        for i, reverse in enumerate(_DIRECTIONS[self.direction]):
            inputs, cell = way(i)
            last, (y,) = scan(partial(_step, cell), [x[i] for x in state], [inputs, *masks], reverse=reverse)
            results.append([where(masks[0], y, 0) if masks else y, *last])
        ys, *finals = zip(*results)
        outputs = [stack(ys, 1).moveaxis(2 * axis, 0), *(stack(x, axis) for x in finals)]
        return tuple(x.astype(self.element) for x in outputs)


def _activation(name: str, parameters: Sequence[Iterator[float]]) -> Function:
    if name.lower() not in _ACTIVATIONS:
        raise Error(f"'{name}' is not an activation")
    function, *defaults = _ACTIVATIONS[name.lower()]
    return partial(function, *map(next, parameters, defaults))


def _step(cell: Cell, state: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    after = cell(slices[0], *state)
    after = [where(slices[1], new, old) for new, old in zip(after, state)] if slices[1:] else after
    return after, after[:1]


@rule("RNN")
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    layer = Layer.of(x, r.shape[-1], attributes)
    (w, r), (wb, rb), functions = layer.weights(1, w, r), layer.biases(1, b), layer.functions("Tanh")

    def way(i: int) -> tuple[Tensor, Cell]:
        (f,), own = functions[i][:1], r[i]
        return layer.x @ w[i] + (wb[i] + rb[i]), lambda given, h: [f(layer.clipped(given + h @ own))]

    return layer.run(way, lengths, initial_h=initial_h)


@rule("GRU")
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    layer = Layer.of(x, r.shape[-1], attributes)
    (w, r), (wb, rb), functions = layer.weights(3, w, r), layer.biases(3, b), layer.functions("Sigmoid", "Tanh")
    size = layer.size

    def way(i: int) -> tuple[Tensor, Cell]:
        (f, g), own, bias = functions[i], r[i], rb[i]
        of_gates, of_hidden = split(own, [2 * size, size], 1)

        def cell(given: Tensor, h: Tensor) -> list[Tensor]:
            past = h @ own + bias if linear_before_reset else h @ of_gates + bias[: 2 * size]
            z, reset = split(f(layer.clipped(given[:, : 2 * size] + past[:, : 2 * size])), [size] * 2, 1)
            past = reset * past[:, 2 * size :] if linear_before_reset else (reset * h) @ of_hidden + bias[2 * size :]
            return [(1 - z) * g(layer.clipped(given[:, 2 * size :] + past)) + z * h]

        return layer.x @ w[i] + wb[i], cell

    return layer.run(way, lengths, initial_h=initial_h)


@rule("LSTM")
def lstm(
    x: Tensor, w: Tensor, r: Tensor, *others: Tensor | None, input_forget: int = 0, **attributes: Any
) -> tuple[Tensor, ...]:
    layer = Layer.of(x, r.shape[-1], attributes)
    products = [[_times(each[i]) for i in range(layer.ways)] for each in layer.weights(4, w, r)]
    return long_short_term(layer, products[0], products[1], input_forget, *others)


def _times(matrix: Tensor) -> Function:
    return lambda x: x @ matrix


def long_short_term(
    layer: Layer,
    times_w: Sequence[Function],
    times_r: Sequence[Function],
    input_forget: int,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    p: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """An LSTM, given each direction's products with its weights."""
    (wb, rb), functions, size = layer.biases(4, b), layer.functions("Sigmoid", "Tanh", "Tanh"), layer.size

    def way(d: int) -> tuple[Tensor, Cell]:
        f, g, h = functions[d]
        peepholes = None if p is None else split(layer.fitted(p, "P", 3 * size)[d], [size] * 3)

        def cell(given: Tensor, hidden: Tensor, c: Tensor) -> list[Tensor]:
            sums = split(given + times_r[d](hidden), [size] * 4, 1)

            def gate(which: int, seen: Tensor) -> Tensor:
                return f(layer.clipped(sums[which] + peepholes[which] * seen if peepholes else sums[which]))

            i = gate(0, c)
            c = (1 - i if input_forget else gate(2, c)) * c + i * g(layer.clipped(sums[3]))
            return [gate(1, c) * h(c), c]

        return times_w[d](layer.x) + (wb[d] + rb[d]), cell

    return layer.run(way, lengths, initial_h=initial_h, initial_c=initial_c)
