"""Arrays from other libraries, executables in other processes, and files that plugins import."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyre
from core.programs import refusal
from pyre.plugin import Entry, hookimpl
from pyre.registry import Registry, registry
from pyre.testing import run_command

EXAMPLES = Path(__file__).parents[2] / "examples"
X = np.arange(6, dtype=np.float32).reshape(3, 2)


def doubling(type="2x3xf32"):
    return "func.func @main(%x: T) -> T { %y = arith.addf %x, %x : T return %y : T }".replace("T", f"tensor<{type}>")


def only(array, *members):
    """An object that offers nothing of the array but these."""
    return type("Foreign", (), {"owner": array, **{name: staticmethod(getattr(array, name)) for name in members}})()


def test_an_input_may_have_only_dlpack_or_only_the_array_interface():
    executable, interface = (
        pyre.compile(doubling()),
        type("Foreign", (), {"__array_interface__": X.T.__array_interface__}),
    )
    for given in (only(X.T, "__dlpack__", "__dlpack_device__"), interface(), memoryview(X.T.copy())):
        assert executable(given).tolist() == (2 * X.T).tolist()


@pytest.mark.parametrize("name", ["bf16", "f8E3M4", "f8E4M3B11FNUZ", "f8E4M3FN", "f8E5M2FNUZ", "f8E8M0FNU"])
def test_dlpack_carries_floats_that_numpy_lacks(name):
    executable = pyre.compile(doubling(f"3x{name}"), "interpreter")
    array = np.array([1, 2, 4], executable.functions["main"].inputs[0].dtype)
    given = only(pytest.importorskip("jax").device_put(array), "__dlpack__", "__dlpack_device__")
    assert executable(given).tolist() == [2, 4, 8]


def test_a_tensor_that_is_negated_lazily_keeps_its_sign():
    given = only(X, "__dlpack__", "__dlpack_device__")
    given.resolve_neg = lambda: -X
    assert pyre.compile(doubling("3x2xf32"), "interpreter")(given).tolist() == (-2 * X).tolist()


def test_an_array_that_refuses_to_be_exported_gets_a_diagnostic():
    class Elsewhere:
        def __dlpack__(self, **options):
            raise BufferError("it is on a GPU")

    assert "it is on a GPU" in refusal(pyre.compile(doubling(), "interpreter"), Elsewhere())


@pytest.mark.parametrize("target", ["interpreter", "host"])
@pytest.mark.parametrize("type", ["3x2xf32", "?x2xf32"])
def test_an_executable_pickles_with_its_options(target, type):
    copy = pickle.loads(pickle.dumps(pyre.compile(doubling(type), target, threads=3)))
    assert copy(X).tolist() == (2 * X).tolist() and copy.target.options.threads == 3


def test_the_dask_example_on_a_local_cluster():
    pytest.importorskip("distributed")
    done = subprocess.run([sys.executable, EXAMPLES / "dask_batches.py"], capture_output=True, text=True, timeout=120)
    assert done.stdout == f"{list(range(10))}\n", done.stderr


def from_shape(path):
    return doubling(path.read_text())


class Importing:
    @hookimpl
    def pyre_importers(self):
        return [Entry(".shape", f"{__name__}:from_shape")]


def test_a_plugin_imports_files_by_their_suffix(tmp_path):
    (path := tmp_path / "a.shape").write_text("2xf32")
    with registry().including(Importing()):
        assert pyre.compile(path, "interpreter")([1, 2]).tolist() == [2, 4]
        assert run_command("run", path, "--input", "2xf32=4").stdout == "2xf32=8.0 8.0\n"


def test_a_module_of_another_library_is_asked_for_as_text():
    assert "pass str() of it" in refusal(pyre.compile, type("Module", (), {})())


def test_example_inputs_are_no_target():
    assert "a target's name after the program, not tuple" in refusal(pyre.compile, doubling("2xf32"), ([1, 2],))


def test_a_checkpoint_is_no_program(tmp_path):
    (path := tmp_path / "model.pt").write_bytes(b"PK\3\4")
    assert "torch.export.save writes one to a .pt2 file" in refusal(pyre.compile, path)


def test_a_missing_importer_names_its_package():
    assert "it comes with pyre-plugin-tflite" in refusal(Registry().importer, ".tflite")
