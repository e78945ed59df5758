"""From an ONNX model to a module whose function is `main`."""

from __future__ import annotations

from pathlib import Path

import onnx

from pyre import Error, Module
from pyre_onnx.graphs import Scope
from pyre_onnx.protos import declared_type
from pyre_stablehlo.tensors import ModuleBuilder, Tensor


def from_file(path: Path) -> Module:
    return from_model(onnx.load(path), str(path))


def from_model(model: onnx.ModelProto, source: str = "<model>") -> Module:
    module = ModuleBuilder(source)
    main, graph = module.function(), model.graph
    weights = {weight.name for weight in graph.initializer}
    inputs = {}
    for value in graph.input:
        if value.name not in weights:  # old models list their weights as inputs too
            with main.node(value.name, "input"):
                inputs[value.name] = main.argument(value.name, *declared_type(value.type))
    results = {}
    for value, result in zip(graph.output, Scope.of_model(main, model).run(graph, inputs)):
        with main.node(value.name, "output"):
            if not isinstance(result, Tensor):
                raise Error("a model's results must be tensors")
            results[value.name] = result
    main.returns(results)
    return module.finish()
