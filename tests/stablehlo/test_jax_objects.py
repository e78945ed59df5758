"""`pyre.compile` takes JAX's objects, and their functions take the arguments that JAX's would."""

import numpy as np
import pytest

import pyre
from common import symbolic_executable

jax = pytest.importorskip("jax")

WEIGHT = np.arange(600, dtype="float32").reshape(2, 300)
X, KEY = np.ones((3, 2), "float32"), np.zeros(2, "uint32")


def scaled(x, unused, params):
    return x @ WEIGHT * params["scale"]


def check(executable, x=X):
    assert np.array_equal(executable(x, KEY, np.float32(2)), x @ WEIGHT * 2)
    assert executable.names["main"]["inputs"]["params['scale']"] == 2


def test_lowered():
    check(pyre.compile(jax.jit(scaled).lower(X, jax.random.key(0), {"scale": 2.0})))


@pytest.mark.parametrize("platforms", [["cpu"], ["tpu", "cpu"]])
def test_exported(platforms):
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 2"), "float32")
    exported = jax.export.export(jax.jit(scaled), platforms=platforms)(x, KEY, {"scale": np.float32(2)})
    executable = symbolic_executable(exported, "host")
    check(executable)
    check(executable, np.ones((7, 2), "float32"))


@pytest.fixture(scope="module")
def exported():
    return jax.export.export(jax.jit(scaled), platforms=["cpu"])(X, KEY, {"scale": np.float32(2)})


def test_serialized_export_under_any_name(exported, tmp_path):
    pytest.importorskip("flatbuffers")
    (tmp_path / "model.bin").write_bytes(data := exported.serialize())
    check(pyre.compile(data))
    check(pyre.compile(tmp_path / "model.bin"))
    with pytest.raises(pyre.Error, match="JAX cannot read the program as a serialized export"):
        pyre.compile(data[:200])


def test_portable_bytecode(exported, tmp_path):
    (tmp_path / "model.mlirbc").write_bytes(data := exported.mlir_module_serialized)
    for source in (data, tmp_path / "model.mlirbc"):
        assert np.array_equal(pyre.compile(source)(X, np.float32(2)), X @ WEIGHT * 2)
    with pytest.raises(pyre.Error, match="JAX cannot read the program as StableHLO's portable bytecode"):
        pyre.compile(data[:200])
