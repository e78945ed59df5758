"""A part of a graph, compiled for inputs of some forms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import Graph, Node

import pyre
from pyre.ir import Array
from pyre_stablehlo.tensors import FunctionBuilder, ModuleBuilder, Tensor, broadcast_to, constant
from pyre_torch.arrays import dtype_of
from pyre_torch.backend.layouts import Layout, memory_order, tensor_of
from pyre_torch.graphs import Value, convert
from pyre_torch.ops.scalars import scalar_dtype
from pyre_torch.rules import example
from pyre_torch.sizes import declared

SOURCE = "torch.compile"

# How an input comes: a tensor as contiguous or in a layout, and a number as a scalar or as a size of an empty array
CONTIGUOUS, SCALAR, SIZE = "contiguous", "scalar", "size"
Form = str | Layout


class Program:
    """`forms` has the inputs that are arguments, and `weights` the rest.

    The graph's first outputs are new values for the inputs `written`, which come first and have no gaps.
    """

    def __init__(
        self,
        graph: Graph,
        forms: Mapping[Node, Form],
        weights: Mapping[Node, Array],
        written: Sequence[Node],
        options: Mapping[str, Any],
    ) -> None:
        builder = ModuleBuilder(SOURCE)
        main = builder.function(equal_sizes=True)
        inputs = {node: _argument(main, node, form) for node, form in forms.items()}
        inputs |= {node: main.weight(node.name, array) for node, array in weights.items()}
        seed = main.argument("seed", "i8", [])
        values = convert(graph, main, [inputs[node] for node in graph.find_nodes(op="placeholder")], seed)
        results = [_new_value(value, inputs[node], forms[node]) for node, value in zip(written, values)]
        self._outputs: list[Any] = []  # for a tensor its dtype and the transposition that it needs
        for value, fake in zip(values[len(written) :], map(example, graph.output_node().args[0][len(written) :])):
            if isinstance(fake, torch.Tensor):
                order = memory_order(fake)
                results.append(value.transpose(*order))
                self._outputs.append((fake.dtype, None if order == sorted(order) else np.argsort(order).tolist()))
            else:
                dtype = scalar_dtype(fake)
                results.append(value.astype(dtype) if isinstance(value, Tensor) else constant(main, value or 0, dtype))
                self._outputs.append(None if fake is None else SCALAR)
        self._draws, self._written = bool(seed.value.uses), len(written)
        self._no_seed = np.zeros((), np.int64)
        main.returns(results)
        self._executable = pyre.compile(builder.finish(), donate=[node.name for node in written], **options)

    def __call__(self, arguments: list[Array], targets: Sequence[Array]) -> list[Any]:
        """`targets` are the arguments that are written."""
        seed = torch.empty((), dtype=torch.int64, device="cpu").random_().numpy() if self._draws else self._no_seed
        results = self._executable.run("main", [*arguments, seed])
        if targets:  # any result may have taken a donated array's memory
            taken = {id(target): i for i, target in enumerate(targets)}
            results = [x if taken.get(id(x), i) == i else x.copy() for i, x in enumerate(results)]
            for target, new in zip(targets, results):
                if new is not target:
                    target[...] = new
        return [_output(array, how) for array, how in zip(results[self._written :], self._outputs)]


def _argument(main: FunctionBuilder, node: Node, form: Form) -> Value:
    fake = example(node)
    if form == SCALAR:
        return main.argument(node.name, scalar_dtype(fake), [])
    if form == SIZE:
        return main.argument(node.name, "u1", [0, declared(main, fake)]).shape[1]
    dtype, shape = dtype_of(fake.dtype), [declared(main, size) for size in fake.shape]
    if isinstance(form, Layout):
        return form.declare(main, node.name, dtype, shape)
    return main.argument(node.name, dtype, shape)


def _new_value(value: Tensor, old: Tensor, form: Form) -> Tensor:
    value = broadcast_to(value.astype(old.element), old.shape)
    if not isinstance(form, Layout):
        return value
    ones = [axis for axis in range(old.ndim) if axis not in form.axes]
    return value.transpose(*form.axes, *ones).reshape(old.shape[axis] for axis in form.axes)


def _output(array: Array, how: Any) -> Any:
    if isinstance(how, tuple):
        return tensor_of(array if how[1] is None else array.transpose(how[1]), how[0])
    return how and array.item()
