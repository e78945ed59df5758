"""ONNX's standard interface to a back end, as `onnx.backend.test.BackendTest` takes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import BackendRep, namedtupledict

from pyre import Error
from pyre_onnx.session import InferenceSession

__all__ = ["prepare", "run_model", "run_node", "supports_device"]


class Prepared(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session, self._names = session, [each.name for each in session.get_inputs()]
        self._outputs: Any = namedtupledict("Outputs", [each.name for each in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """It takes a list, a dict or one array. The outputs go by position and by name."""
        return self._outputs(*self._session.run(None, _by_name(self._names, inputs)))


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> Prepared:
    """`options` are those of `pyre.compile`, with `target`."""
    if not supports_device(device):
        raise Error(f"the device must be CPU, not '{device}'; `target` chooses where the model runs")
    options = {key: value for key, value in options.items() if key not in ("rtol", "atol")}  # the test runner's own
    return Prepared(InferenceSession(model, **options))


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any
) -> tuple[Any, ...]:
    """`opset_version` is that of the node's domain, and by default the newest."""
    arrays = {name: np.asarray(x) for name, x in _by_name([*filter(None, node.input)], inputs).items()}
    # Integers may steer the operator, as axes do, so they are compiled in.
    fixed = {name: x for name, x in arrays.items() if x.dtype.kind in "ib" and x.ndim <= 1}
    given = {name: x for name, x in arrays.items() if name not in fixed}
    graph = helper.make_graph(
        [node],
        node.op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        [onnx.numpy_helper.from_array(x, name) for name, x in fixed.items()],
    )
    newest = onnx.defs.onnx_opset_version()
    versions = {"": newest, node.domain: options.pop("opset_version", newest)}
    imports = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    return run_model(helper.make_model(graph, opset_imports=imports), given, device, **options)


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    listed = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(listed) != len(names):
        raise Error(f"the inputs are {', '.join(names) or 'none'}, and {len(listed)} are given")
    return dict(zip(names, listed))
