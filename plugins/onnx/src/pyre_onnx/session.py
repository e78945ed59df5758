"""ONNX Runtime's interface to a model, so that a script can try Pyre by changing an import."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx

import pyre
from pyre import Error
from pyre.ir import Array
from pyre_onnx.models import Dimensions, Model, Shapes
from pyre_onnx.operands import NEEDS_SIZE
from pyre_onnx.protos import declared_shape
from pyre_onnx.storage import Storage

_PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """Any setting may be made. All but the number of threads tune ONNX Runtime, and mean nothing here."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0

    def add_session_config_entry(self, key: str, value: str) -> None:
        pass

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        pass


class RunOptions(SimpleNamespace):
    """Any setting may be made, and means nothing here."""


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as the model declares it."""

    name: str
    type: str
    shape: list[int | str | None]


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def set_default_logger_severity(severity: int) -> None:
    pass


def get_device() -> str:
    return "CPU"


class InferenceSession:
    """A compiled model. `target` and `options` are those of `pyre.compile`."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | onnx.ModelProto,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        *,
        disabled_optimizers: Sequence[str] = (),
        enable_fallback: bool = True,
        target: str = "host",
        **options: Any,
    ) -> None:
        source = Path(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else path_or_bytes
        if not isinstance(source, Path | bytes | onnx.ModelProto):
            raise Error(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")
        threads = getattr(sess_options, "intra_op_num_threads", 0)
        self._model, self._target = Model(source if isinstance(source, onnx.ModelProto) else Storage(source)), target
        self._options = {"threads": threads, **options} if threads > 0 and target == "host" else options
        self._shapes = self._model.shapes()
        self._positions = {name: i for i, name in enumerate(self._model.outputs)}
        self._others: dict[str, pyre.Executable] = {}
        self._usual = None if None in self._shapes.values() else self._compile(self._shapes)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Array]:
        """The outputs of these names, or all."""
        if isinstance(output_names, str | Mapping):
            raise Error(f"run takes a list of the outputs' names or None first, not {type(output_names).__name__}")
        for name in output_names or ():
            if name not in self._positions:
                raise Error(f"the model has no output '{name}': its outputs are {', '.join(self._positions)}")
        results = self._run(input_feed)
        return [results[self._positions[name]] for name in output_names] if output_names else results

    def get_inputs(self) -> list[NodeArg]:
        return [_described(self._model.declared[name]) for name in self._shapes]

    def get_outputs(self) -> list[NodeArg]:
        return [_described(value) for value in self._model.proto.graph.output]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_described(value) for name, value in self._model.declared.items() if name not in self._shapes]

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def set_providers(self, providers: Sequence[Any] | None = None, provider_options: Any = None) -> None:
        pass

    def get_modelmeta(self) -> SimpleNamespace:
        model = self._model.proto
        return SimpleNamespace(
            producer_name=model.producer_name,
            graph_name=model.graph.name,
            graph_description=model.graph.doc_string,
            domain=model.domain,
            description=model.doc_string,
            version=model.model_version,
            custom_metadata_map={entry.key: entry.value for entry in model.metadata_props},
        )

    def _compile(self, shapes: Shapes) -> pyre.Executable:
        return pyre.compile(self._model.deferred(shapes), self._target, **self._options)

    def _run(self, feed: Mapping[str, Any]) -> list[Array]:
        if not isinstance(feed, Mapping):
            raise Error(f"the inputs must be a dict of arrays by name, not {type(feed).__name__}")
        if self._usual and feed.keys() == self._shapes.keys():
            try:
                return self._usual.run("main", [feed[name] for name in self._shapes])
            except Error as error:
                if self._is_as_declared(feed) and NEEDS_SIZE not in error.message:
                    raise
        if unknown := [name for name in feed if name not in self._model.declared]:
            raise Error(f"the model has no input '{unknown[0]}': its inputs are {', '.join(self._shapes)}")
        if missing := [name for name in self._shapes if name not in feed]:
            listing = ", ".join(f"'{name}'" for name in missing)
            raise Error(f"nothing is given for the input{'s' * (len(missing) > 1)} {listing}")
        for fixed in (lambda size: False), (lambda size: size == 1):
            try:
                return self._run_variant(feed, fixed)
            except Error as error:
                if NEEDS_SIZE not in error.message:
                    error.notes += [(note, None) for note in self._disagreements(feed)[:1]]
                    raise
        return self._run_variant(feed, lambda size: True)

    def _run_variant(self, feed: Mapping[str, Any], fixed: Callable[[int], bool]) -> list[Array]:
        """ONNX Runtime takes more than a model declares: other weights, any rank, and unequal sizes of one name."""
        given = {name: value for name, value in self._model.declared.items() if name in feed}
        shapes = {name: _untied(value, _shape_of(feed[name]), fixed) for name, value in given.items()}
        if (key := repr(shapes)) not in self._others:
            self._others[key] = self._compile(shapes)
        return self._others[key].run("main", [feed[name] for name in shapes])

    def _is_as_declared(self, feed: Mapping[str, Any]) -> bool:
        """Whether scalars are scalars, and all dimensions of one name have one size."""
        scalars = [name for name, shape in self._shapes.items() if not shape]
        return not self._disagreements(feed) and not any(_shape_of(feed[name]) for name in scalars)

    def _disagreements(self, feed: Mapping[str, Any]) -> list[str]:
        first: dict[str, tuple[int, str]] = {}
        found = []
        for name, shape in self._shapes.items():
            for symbol, size in zip(shape or (), _shape_of(feed[name])):
                if isinstance(symbol, str) and (seen := first.setdefault(symbol, (size, name)))[0] != size:
                    found.append(f"the model's size {symbol} is {seen[0]} in '{seen[1]}', but {size} in '{name}'")
        return found


def _shape_of(given: Any) -> tuple[int, ...]:
    return tuple(given.shape) if hasattr(given, "shape") else np.array(given, object).shape


def _untied(value: onnx.ValueInfoProto, given: Sequence[int], fixed: Callable[[int], bool]) -> Dimensions:
    """To ONNX Runtime, the shape of a scalar is one that is not declared."""
    shape = declared_shape(value.type) or [None] * len(given)
    sizes = [size if fixed(size) else None for size in given] + [None] * len(shape)
    return [n if isinstance(n, int) else size for n, size in zip(shape, sizes)]


def _described(value: onnx.ValueInfoProto) -> NodeArg:
    names = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
    element = names.get(value.type.tensor_type.elem_type, "undefined")
    return NodeArg(value.name, f"tensor({element})", declared_shape(value.type) or [])
