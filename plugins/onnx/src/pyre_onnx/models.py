"""From an ONNX model to a module whose function is `main`."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from functools import partial

import onnx
from google.protobuf.message import DecodeError

from pyre import Error, Module
from pyre.plugin import Deferred
from pyre.text import set_names
from pyre_onnx.extensions import extended
from pyre_onnx.graphs import Scope
from pyre_onnx.protos import check_shape, declared_shape, dtype_of, odd_names, reading_from, tensors_in
from pyre_onnx.storage import Storage, location_of
from pyre_onnx.supported import supported
from pyre_onnx.wire import malformed
from pyre_stablehlo.tensors import FunctionBuilder, ModuleBuilder, Tensor

Dimensions = Sequence[int | str | None]
Shapes = Mapping[str, Dimensions | None]  # the arguments, by name

_NO_NAME = re.compile(r"(?i)\W*(\d*|none|null|unk|unknown|dyn|dynamic|any)\W*")  # exporters' words for "any size"
_LARGE_SAMPLE = 1 << 13  # elements, of which a batch typically has few


class Model:
    """A parsed model. Its large weights are read only for a module."""

    def __init__(self, source: Storage | onnx.ModelProto) -> None:
        self._is_stored = isinstance(source, Storage)
        self._storage = source if isinstance(source, Storage) else Storage(None)
        try:
            self.proto = onnx.ModelProto.FromString(source.slimmed()) if isinstance(source, Storage) else source
        except DecodeError:
            raise malformed(self._storage.name) from None
        graph = self.proto.graph
        for part, what in ((self.proto.HasField("graph"), "graph"), (self.proto.opset_import, "operator sets")):
            if not part:
                raise Error(f"{self._storage.name} has no {what}: it is cut short, or is not an ONNX model")
        weights = {each.name for each in (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer))}
        self.declared = {value.name: value for value in graph.input}
        self.inputs = [name for name in self.declared if name not in weights]  # old models list their weights too
        self.outputs = [value.name for value in graph.output]

    def shapes(self) -> dict[str, Dimensions | None]:
        """Those of the inputs. Only a string that is a real name ties dimensions together."""
        shapes = {name: declared_shape(self.declared[name].type) for name in self.inputs}
        return {
            name: shape and [None if isinstance(n, str) and _NO_NAME.fullmatch(n) else n for n in shape]
            for name, shape in shapes.items()
        }

    def deferred(self, shapes: Shapes) -> Deferred:
        return Deferred(partial(self._module, shapes), partial(self._key, shapes))

    def _key(self, shapes: Shapes) -> str | None:
        imports = [each for owner in (self.proto, *self.proto.functions) for each in owner.opset_import]
        if not self._is_stored or extended() & {"", *(each.domain for each in imports)}:
            return None
        files = filter(None, map(location_of, tensors_in(self.proto)))
        return self._storage.key(files, None if shapes == self.shapes() else shapes)

    def _module(self, shapes: Shapes) -> Module:
        try:
            return self._build(shapes)
        except (AttributeError, TypeError):  # looking first would slow down each large graph
            if name := next(odd_names(self.proto), None):
                raise Error(f"{self._storage.name} is malformed: the name {name!r} is not UTF-8") from None
            raise

    def _build(self, shapes: Shapes) -> Module:
        model, builder = supported(self.proto), ModuleBuilder(self._storage.name)
        main, inputs = builder.function(), {}
        for name, shape in shapes.items():
            with main.node(name, "input"):
                inputs[name] = _argument(main, self.declared[name], shape)
        with reading_from(self._storage):
            found = Scope.of_model(main, model).run(model.graph, inputs)
        results = []
        for name, result in zip(self.outputs, found):
            with main.node(name, "output"):
                if not isinstance(result, Tensor):
                    raise Error("a model's results must be tensors")
                results.append(result)
        main.returns(results)
        module = builder.finish()
        firsts = {name: i for i, name in reversed([*enumerate(self.outputs)])}  # a model may list one twice
        labels = [name if firsts[name] == i else None for i, name in enumerate(self.outputs)]
        set_names(module.entry_points[0], [*inputs], labels)
        return module


def _argument(main: FunctionBuilder, value: onnx.ValueInfoProto, shape: Dimensions | None) -> Tensor:
    if not value.type.HasField("tensor_type"):
        raise Error("a model's inputs must be tensors")
    if shape is None:
        raise Error("the input's rank is not declared; pyre_onnx.InferenceSession takes it from the first call")
    dtype = dtype_of(value.type.tensor_type.elem_type)
    check_shape([n if isinstance(n, int) else 1 for n in shape])
    if shape and not isinstance(shape[0], int) and _is_batch(shape[1:], dtype.kind):
        shape = [main.size(shape[0] or f"dimension 0 of {value.name}", typical=2), *shape[1:]]
    return main.argument(
        None, dtype, [f"dimension {i} of {value.name}" if n is None else n for i, n in enumerate(shape)]
    )


def _is_batch(sample: Dimensions, kind: str) -> bool:
    """Whether a leading dimension counts images, texts or the like, and not short rows."""
    is_text = kind in "biu" and not all(isinstance(n, int) for n in sample)
    return is_text or math.prod(n if isinstance(n, int) else 128 for n in sample) >= _LARGE_SAMPLE
