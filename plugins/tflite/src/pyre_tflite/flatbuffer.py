"""Reads a `.tflite` file through the classes of its schema, which check nothing."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
import tflite

from pyre import Error
from pyre.ir import Array, IntegerType, Type, bf16, f16, f32, f64, i1, i8, i16, i32, i64, iinfo
from pyre_tflite.model import Declaration, Model, Operator, Quantization, Signature, Subgraph

T = TypeVar("T")
_VERSION, _MOST_AXES, _MOST_ELEMENTS = 3, 8, 2**31 - 1
_ELEMENTS: dict[str, Type | None] = {
    "FLOAT16": f16,
    "BFLOAT16": bf16,
    "FLOAT32": f32,
    "FLOAT64": f64,
    "BOOL": i1,
    "RESOURCE": None,
    "INT4": i8,
    "INT8": i8,
    "INT16": i16,
    "INT32": i32,
    "INT64": i64,
    **{f"UINT{bits}": IntegerType(bits, "u") for bits in (8, 16, 32, 64)},
}


@np.errstate(all="ignore")
def read_model(data: bytes, source: str) -> Model:
    if data[4:8] != b"TFL3":
        raise Error(f"{source} is not a TFLite model: it lacks the mark TFL3")
    try:
        return _Reader(data).model(source)
    except (struct.error, TypeError, ValueError) as error:  # how `flatbuffers` and numpy tell of a bad offset
        raise Error(f"{source} is cut short or damaged: it points outside its {len(data)} bytes") from error
    except Error as error:
        raise Error(f"cannot read {source}: {error.message}") from None


@cache
def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if isinstance(number, int) and name[0] != "_"}


def _text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")


def _tables(table: Any, field: str) -> list[Any]:
    return [getattr(table, field)(i) for i in range(getattr(table, f"{field}Length")())]


def _vector(table: Any, field: str) -> Array:
    return getattr(table, f"{field}AsNumpy")() if getattr(table, f"{field}Length")() else np.zeros(0, np.int32)


def _at(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise Error(f"it names {what} {index}, but has {len(items)}")
    return items[index]


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._root = data, tflite.Model.GetRootAs(data)
        if (version := self._root.Version()) != _VERSION:
            raise Error(f"its schema has the version {version}, not {_VERSION}")
        self._buffers, self._codes = _tables(self._root, "Buffers"), _tables(self._root, "OperatorCodes")

    def model(self, source: str) -> Model:
        tables = _tables(self._root, "Subgraphs")
        tensors = [[self._tensor(tensor) for tensor in _tables(table, "Tensors")] for table in tables]
        subgraphs = list(map(self._subgraph, tables, tensors))
        signatures = {}
        for table in _tables(self._root, "SignatureDefs"):
            subgraph = _at(subgraphs, index := table.SubgraphIndex(), "subgraph")
            inputs, outputs = (
                {_at(tensors[index], end.TensorIndex(), "tensor"): _text(end.Name()) for end in _tables(table, side)}
                for side in ("Inputs", "Outputs")
            )
            signatures[_text(table.SignatureKey())] = Signature(subgraph, inputs, outputs)
        _at(subgraphs, 0, "subgraph")
        return Model(source, subgraphs, signatures)

    def _subgraph(self, table: Any, tensors: Sequence[Declaration]) -> Subgraph:
        def named(owner: Any, field: str) -> list[Declaration]:
            return [_at(tensors, i, "tensor") for i in _vector(owner, field).tolist()]

        operators = []
        for operator in _tables(table, "Operators"):
            inputs = [None if i == -1 else _at(tensors, i, "tensor") for i in _vector(operator, "Inputs").tolist()]
            kind, options = self._operation(operator)
            operators.append(Operator(kind, inputs, named(operator, "Outputs"), options))
        return Subgraph(named(table, "Inputs"), named(table, "Outputs"), operators)

    def _operation(self, operator: Any) -> tuple[str, dict[str, Any]]:
        code = _at(self._codes, operator.OpcodeIndex(), "operator code")
        kind = _names(tflite.BuiltinOperator).get(number := code.BuiltinCode(), f"operator {number}")
        if kind == "CUSTOM":
            return kind, {"name": _text(code.CustomCode()), "data": _vector(operator, "CustomOptions").tobytes()}
        name, table = _names(tflite.BuiltinOptions).get(operator.BuiltinOptionsType()), operator.BuiltinOptions()
        if name is None or name == "NONE" or table is None:
            return kind, {}
        options = getattr(tflite, name)()
        options.Init(table.Bytes, table.Pos)
        return kind, {
            key: _vector(options, field).tolist() if is_vector else getattr(options, field)()
            for key, field, is_vector in _fields(name)
        }

    def _tensor(self, table: Any) -> Declaration:
        name, shape = _text(table.Name()), tuple(_vector(table, "Shape").tolist())
        kind = _names(tflite.TensorType).get(table.Type(), f"type {table.Type()}")
        try:
            if kind not in _ELEMENTS or table.Sparsity():
                raise Error(f"is {'sparse' if kind in _ELEMENTS else f'of {kind}'}, which is not supported")
            if len(shape) > _MOST_AXES or min(shape, default=0) < 0 or math.prod(filter(None, shape)) > _MOST_ELEMENTS:
                raise Error(f"cannot have the shape {list(shape[: 2 * _MOST_AXES])}")
            if (element := _ELEMENTS[kind]) is None:
                return Declaration(name, None, shape, (), None, None, False)
            data = self._contents(_at(self._buffers, table.Buffer(), "buffer"), kind, element, shape)
            quantization = _quantization(table.Quantization(), element, shape)
        except Error as error:
            raise Error(f"the tensor '{name}' {error.message.removeprefix('it ')}") from None
        if quantization and quantization.offset:
            element, data = i8, None if data is None else data.view(np.int8) ^ np.int8(-128)
        dynamic = tuple(axis for axis, size in enumerate(_vector(table, "ShapeSignature")[: len(shape)]) if size < 0)
        return Declaration(name, element, shape, dynamic, quantization, data, table.IsVariable())

    def _contents(self, buffer: Any, kind: str, element: Type, shape: tuple[int, ...]) -> Array | None:
        """A model of more than 2 GB keeps its buffers after the flatbuffer."""
        is_outside, count = buffer.Offset() > 1, math.prod(shape)
        if is_outside and buffer.Offset() + buffer.Size() > len(self._data):
            raise Error("lies beyond the end of the file")
        raw = (
            np.frombuffer(self._data, np.uint8, buffer.Size(), buffer.Offset())
            if is_outside
            else _vector(buffer, "Data")
        )
        if not count:
            return np.zeros(shape, element.dtype)
        if not raw.size:
            return None
        if raw.size < (needed := (count + 1) // 2 if kind == "INT4" else count * element.dtype.itemsize):
            raise Error(f"has {raw.size} of its {needed} bytes")
        if kind == "INT4":
            return (np.stack([raw << 4, raw], -1).view(np.int8) >> 4).reshape(-1)[:count].reshape(shape)
        array = raw[:needed] != 0 if element is i1 else raw[:needed].view(element.dtype)
        return np.require(array, requirements="A").reshape(shape)


@cache
def _fields(table: str) -> list[tuple[str, str, bool]]:
    """For each field of a table, its name in the schema, its reader's name, and whether it is a vector."""
    members = vars(getattr(tflite, table))
    names = [name for name in members if not re.search("^_|^Init$|^GetRootAs|Identifier$|AsNumpy$|IsNone$", name)]
    return [
        (re.sub("(?<!^)(?=[A-Z])", "_", name).lower(), name, f"{name}Length" in names)
        for name in names
        if not name.endswith("Length")
    ]


def _quantization(table: Any, element: Type, shape: tuple[int, ...]) -> Quantization | None:
    if table is None or element.is_float or element.is_bool:
        return None
    if table.DetailsType():
        raise Error("is quantized in a way that is not supported")
    scales, points = _vector(table, "Scale"), _vector(table, "ZeroPoint").astype(np.int64)
    if not scales.any():
        return None
    if not (np.isfinite(scales) & (scales >= 0)).all():
        raise Error("has a scale that is negative or not finite")
    points = np.zeros(len(scales), np.int64) if not len(points) else points
    axis = table.QuantizedDimension() if len(shape) > 1 else 0  # old biases have their weights' axis
    if len(points) not in (1, len(scales)) or (
        len(scales) > 1 and (axis < 0 or shape[axis : axis + 1] != scales.shape)
    ):
        raise Error(f"has {len(scales)} scales and {len(points)} zero points for axis {axis} of {list(shape)}")
    if points.min() < iinfo(element.dtype).min or points.max() > iinfo(element.dtype).max:
        raise Error(f"has a zero point that {element} cannot hold")
    offset = 128 if element.dtype == np.uint8 else 0
    return Quantization(scales.astype(np.float64), np.broadcast_to(points - offset, scales.shape), axis, offset)
