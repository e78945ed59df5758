"""Writes small TFLite models, through the builders of the schema's package."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
import tflite


@dataclass(eq=False)
class T:
    """A tensor. It is a constant if it has `data`, and quantized if it has a `scale`."""

    dtype: str
    shape: tuple = ()
    scale: object = None
    zero: object = 0
    data: object = None
    axis: int = 0
    name: str = ""
    is_variable: bool = False
    free_batch: bool = False


@dataclass
class Op:
    """`table` names the class of the options, less "Options". A `kind` that is not builtin is a custom operator."""

    kind: str
    inputs: list
    outputs: list
    table: str = ""
    options: dict = field(default_factory=dict)


@dataclass
class Graph:
    inputs: list
    outputs: list
    ops: list


def ints(*numbers, shape=None):
    data = np.array(numbers, "int32").reshape(shape if shape is not None else -1)
    return T("int32", data.shape, data=data)


def single(*ops):
    """A graph that takes what the ops need, and gives the outputs of the last."""
    made = [x for op in ops for x in op.outputs]
    needed = [x for op in ops for x in op.inputs if x and x.data is None and not x.is_variable and x not in made]
    return Graph(list(dict.fromkeys(needed)), ops[-1].outputs, list(ops))


def _table(builder, kind, /, **fields):
    def offset(value):
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            builder.Prep(16, value.nbytes)
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            builder.StartVector(4, len(value), 4)
            for each in reversed(value):
                builder.PrependUOffsetTRelative(each)
            return builder.EndVector()
        return value

    fields = {key: offset(value) for key, value in fields.items() if value is not None}
    getattr(tflite, f"{kind}Start")(builder)
    for key, value in fields.items():
        getattr(tflite, f"{kind}Add{key.title().replace('_', '')}")(builder, value)
    return getattr(tflite, f"{kind}End")(builder)


def write(*graphs, signatures=()):
    """A signature is a key, the position of a graph, and names for its inputs and its outputs."""
    builder = flatbuffers.Builder()
    buffers, kinds = [_table(builder, "Buffer")], list(dict.fromkeys(op.kind for g in graphs for op in g.ops))

    def tensor(x):
        quantization = None
        if x.data is not None:
            buffers.append(_table(builder, "Buffer", data=np.frombuffer(np.asarray(x.data).tobytes(), "uint8")))
        if x.scale is not None:
            scales = np.atleast_1d(np.float32(x.scale))
            points = np.full(scales.shape, x.zero, "int64")
            quantization = _table(
                builder, "QuantizationParameters", scale=scales, zero_point=points, quantized_dimension=x.axis
            )
        return _table(
            builder,
            "Tensor",
            shape=np.array(x.shape, "int32"),
            shape_signature=np.array([-1, *x.shape[1:]], "int32") if x.free_batch else None,
            type=getattr(tflite.TensorType, x.dtype.upper()),
            buffer=(len(buffers) - 1) * (x.data is not None),
            name=x.name,
            quantization=quantization,
            is_variable=x.is_variable,
        )

    def tensors_of(graph):
        found = [*graph.inputs, *(x for op in graph.ops for x in (*op.inputs, *op.outputs) if x), *graph.outputs]
        return list(dict.fromkeys(found))

    def positions(graph, tensors):
        return np.array([tensors_of(graph).index(x) if x else -1 for x in tensors], "int32")

    def operator(graph, op):
        return _table(
            builder,
            "Operator",
            opcode_index=kinds.index(op.kind),
            inputs=positions(graph, op.inputs),
            outputs=positions(graph, op.outputs),
            builtin_options_type=getattr(tflite.BuiltinOptions, f"{op.table}Options") if op.table else None,
            builtin_options=_table(builder, f"{op.table}Options", **op.options) if op.table else None,
        )

    def subgraph(graph):
        ends = {"inputs": positions(graph, graph.inputs), "outputs": positions(graph, graph.outputs)}
        tensors, operators = [*map(tensor, tensors_of(graph))], [operator(graph, op) for op in graph.ops]
        return _table(builder, "SubGraph", tensors=tensors, operators=operators, **ends)

    def code(kind):
        number = getattr(tflite.BuiltinOperator, kind, tflite.BuiltinOperator.CUSTOM)
        name = kind if number == tflite.BuiltinOperator.CUSTOM else None
        return _table(
            builder, "OperatorCode", deprecated_builtin_code=min(number, 127), builtin_code=number, custom_code=name
        )

    def signature(key, index, *names):
        graph = graphs[index]
        inputs, outputs = (
            [
                _table(builder, "TensorMap", name=name, tensor_index=int(i))
                for name, i in zip(each, positions(graph, ends))
            ]
            for each, ends in zip(names, (graph.inputs, graph.outputs))
        )
        return _table(builder, "SignatureDef", signature_key=key, subgraph_index=index, inputs=inputs, outputs=outputs)

    parts = {"subgraphs": [*map(subgraph, graphs)], "signature_defs": [signature(*each) for each in signatures]}
    builder.Finish(
        _table(builder, "Model", version=3, operator_codes=[*map(code, kinds)], buffers=buffers, **parts), b"TFL3"
    )
    return bytes(builder.Output())


def random_array(rng, dtype, shape):
    if dtype == "float32":
        return rng.normal(size=shape).astype(dtype)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    info = np.iinfo("int16" if np.dtype(dtype).itemsize > 2 else dtype)
    return rng.integers(info.min, info.max, shape, dtype, endpoint=True)
