"""Small ONNX models, and their comparison with ONNX's reference evaluator."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import pyre
from common import symbolic_executable
from pyre.passes import PassManager

RANDOM = np.random.default_rng(0)


def parsed(text, opset=21, **domains):
    """A model from a graph in ONNX's own text syntax."""
    imports = ", ".join(f'"{domain.replace("_", ".")}": {n}' for domain, n in {"": opset, **domains}.items())
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]>\n{text}")


class Fixed:
    """An input that is a weight of the model."""

    def __init__(self, value, dtype=None):
        self.array = np.asarray(value, dtype)


def floats(*shape):
    return RANDOM.normal(size=shape).astype("f4")


def weights(*shape):
    return Fixed(floats(*shape))


def ints(*numbers):
    return Fixed(numbers, "i8")


def runtime(model):
    return pytest.importorskip("onnxruntime").InferenceSession(model.SerializeToString())


def case(operator, *inputs, oracle=ReferenceEvaluator, **options):
    words = [f"{name}={value}" for name, value in options.items()]
    return pytest.param(operator, inputs, options, oracle, id="-".join([operator, *words]).replace(" ", ""))


def one_node(operator, *inputs, opset=21, outputs=1, domain="", dynamic=False, **attributes):
    """A model and its arguments. An input is an array, `Fixed`, or None. With `dynamic`, equal sizes share a name."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    arrays = {name: x for name, x in zip(names, inputs) if name and not isinstance(x, Fixed)}
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [f"n{size}" if dynamic else size for size in x.shape]
        )
        for name, x in arrays.items()
    ]
    weights = [numpy_helper.from_array(x.array, name) for name, x in zip(names, inputs) if isinstance(x, Fixed)]
    results = [helper.make_empty_tensor_value_info(f"y{i}") for i in range(outputs)]
    node = helper.make_node(operator, names, [y.name for y in results], domain=domain, **attributes)
    imports = [helper.make_opsetid("", opset), *([helper.make_opsetid(domain, 1)] if domain else [])]
    graph = helper.make_graph([node], operator, declared, results, weights)
    return helper.make_model(graph, opset_imports=imports, ir_version=10), arrays


def with_known_lists(model, arrays):
    """The length of a list of axes, sizes or coordinates decides a rank, so it cannot be symbolic."""
    for value in model.graph.input:
        if (x := arrays[value.name]).ndim and x.dtype == np.int64:
            value.type.tensor_type.shape.dim[-1].dim_value = x.shape[-1]
    return model, arrays


def op_names(model):
    """Those of the ops that the model's results need."""
    module = pyre.parse(model)
    PassManager().run(module, "canonicalize")
    return [op.name for op in module.entry_points[0].body.block]


def assert_same(found, expected, rtol=1e-5, atol=1e-6):
    assert [(y.dtype, y.shape) for y in found] == [(y.dtype, y.shape) for y in expected]
    for a, b in zip(found, expected):
        if "float" in a.dtype.name:
            np.testing.assert_allclose(a.astype(np.float64), b.astype(np.float64), rtol, atol)
        else:
            np.testing.assert_array_equal(a, b)


def assert_matches_reference(model, *calls, target="host", oracle=ReferenceEvaluator, **tolerances):
    """Each call is a dict of arrays. On the host, one compile must serve them all."""
    run = symbolic_executable(model) if target == "host" else pyre.compile(model, target)
    for arrays in calls:
        assert_same(run.run("main", arrays), [np.asarray(y) for y in oracle(model).run(None, arrays)], **tolerances)
