"""Operators that keep state in variable tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pyre import Error
from pyre.ir import i16, i32
from pyre_tflite.model import Declaration
from pyre_tflite.ops.activations import squash_shorts
from pyre_tflite.ops.matrices import dense
from pyre_tflite.quantized import TANH, WIDE, activated, centred, real, rescale
from pyre_tflite.rules import Node, rule
from pyre_tflite.tensors import Tensor, concatenate

Step = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
_SHORTS = Declaration("", i16, (), (), None, None, False)
_GATE_SCALE, _UNIT = 2.0**-12, 2.0**-15  # before and after a gate's activation


@rule("SVDF")
def svdf(node: Node, x: Tensor, features: Tensor, times: Tensor, bias: Tensor | None, state: Tensor) -> Tensor:
    """Each filter remembers its last features, and weighs them over time. `rank` filters add up to a unit."""
    (batch, _), (filters, memory) = x.ranked(2), times.ranked(2)
    newest, is_float = dense(x, features, None, i32), x.element.is_float
    if not is_float:  # the zero point is added after saturating, and wraps
        newest = rescale(newest, x.scale * features.scale / state.scale).clip(*state.limits) + state.zero_point
    history = concatenate(
        [state.reshape(batch, filters, memory), newest.astype(state.element).reshape(batch, filters, 1)], 2
    )
    history = replace(history.part(2, 1, memory), quantization=state.quantization)
    node.function.write(node.operator.inputs[4], history)
    products = history * real(times) if is_float else centred(history) * times.astype(i32)
    total = products.reshape(batch, -1, node.positive("rank") * memory).reduce("sum", [2]).squeeze([2])
    total = total if bias is None else total + bias
    return activated(node, total) if is_float else rescale(total, state.scale * times.scale / node.out.scale, node.out)


@rule("UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(node: Node, x: Tensor, *rest: Tensor | None) -> Tensor:
    """The gates are those for the input, for forgetting, for the cell and for the output, side by side."""
    needed = [*range(8), *range(11, 15), 17, 18]
    given = {i: y for i, y in enumerate(rest) if y is not None}
    if sorted(given) != needed:
        raise Error("it needs four gates and two states, and no peepholes, projection or layer normalization")
    operands = [given[i] for i in needed]
    forward, backward, biases, (hidden, cell) = operands[:4], operands[4:8], operands[8:12], operands[12:]
    if node["fused_activation_function"] != TANH:
        raise Error("it needs tanh as its activation")
    x.ranked(3)
    series = replace(x if node["time_major"] else x.swapaxes(0, 1), quantization=x.quantization)
    (steps, batch, _), units = series.shape, forward[0].ranked(2)[0]
    driven = _gates(series, forward, biases).reshape(steps, batch, 4 * units)
    step = _float_step(node, backward) if x.element.is_float else _integer_step(node, backward, hidden, cell)
    outputs, *state = _scan(step, driven, hidden.reshape(batch, units), cell.reshape(batch, units))
    for own, last in zip(node.operator.inputs[18:], state):
        node.function.write(own, last)
    return outputs if node["time_major"] else outputs.swapaxes(0, 1)


def _gates(x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor] = ()) -> Tensor:
    """What `x` adds to each gate. Integers are int16 in units of 2**-12."""
    bias, total = concatenate(biases, 0) if biases else None, WIDE if x.element is i16 else i32
    if x.element.is_float:
        return dense(x, concatenate([real(each) for each in weights], 0), bias, total)
    if any(each.zero_point for each in weights):
        raise Error("it needs weights whose zero point is 0")
    scales = [np.resize(x.scale * each.parameters.scales, int(each.ranked(2)[0])) for each in weights]
    return rescale(dense(x, concatenate(weights, 0), bias, total), np.concatenate(scales) / _GATE_SCALE, _SHORTS)


def _quarters(gates: Tensor) -> list[Tensor]:
    return [gates.part(1, i * gates.shape[1] // 4, gates.shape[1] // 4) for i in range(4)]


def _float_step(node: Node, weights: Sequence[Tensor]) -> Step:
    def step(driven: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        admit, keep, new, show = _quarters(driven + _gates(hidden, weights))
        cell = keep.apply("sigmoid") * cell + admit.apply("sigmoid") * new.apply("tanh")
        cell = cell.clip(-node["cell_clip"], node["cell_clip"]) if node["cell_clip"] > 0 else cell
        return show.apply("sigmoid") * cell.apply("tanh"), cell

    return step


def _integer_step(node: Node, weights: Sequence[Tensor], output: Tensor, memory: Tensor) -> Step:
    scale = memory.scale
    if memory.element is not i16 or not -40 < (power := round(math.log2(scale)) + 12) < 14:
        raise Error(f"it cannot keep its cell as {memory.element} with the scale {scale}")
    limit = int(min(node["cell_clip"] / scale, 32767)) if node["cell_clip"] > 0 else None

    def squashed(x: Tensor, *, is_tanh: bool = False, power: int = 0) -> Tensor:
        return squash_shorts(x, 3 << max(power, 0), max(-power, 0), is_tanh=is_tanh).astype(i32)

    def saturated(x: Tensor) -> Tensor:
        return x.clip(-32768, 32767)

    def step(driven: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        fed_back = _gates(replace(hidden, quantization=output.quantization), weights)
        admit, keep, new, show = _quarters(saturated(driven.astype(i32) + fed_back.astype(i32)))
        kept = saturated(rescale(squashed(keep) * cell.astype(i32), _UNIT))
        added = saturated(rescale(squashed(admit) * squashed(new, is_tanh=True), _UNIT * _UNIT / scale))
        cell = (saturated(kept + added) if limit is None else (kept + added).clip(-limit, limit)).astype(i16)
        shown = squashed(cell, is_tanh=True, power=power) * squashed(show)
        return rescale(shown, _UNIT * _UNIT / output.scale, output), cell

    return step


def _scan(step: Step, series: Tensor, hidden: Tensor, cell: Tensor) -> Sequence[Tensor]:
    """The hidden state after each step, and both states after the last."""
    steps, emitter = series.shape[0], series.emitter
    if steps == 1:
        hidden, cell = step(series.squeeze([0]), hidden, cell)
        return hidden.unsqueeze(0), hidden, cell

    def body(time: Tensor, outputs: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        hidden, cell = step(series.take(time), hidden, cell)
        return [time + 1, outputs.apply("scatter", time.reshape(1, 1), hidden.reshape(1, 1, -1)), hidden, cell]

    start = emitter.constant(0, i32), hidden.like(0).broadcast_to([1, steps, hidden.size])
    _, outputs, hidden, cell = emitter.while_loop(lambda time, *_: time < steps, body, *start, hidden, cell)
    return outputs.reshape(steps, *hidden.shape), hidden, cell
