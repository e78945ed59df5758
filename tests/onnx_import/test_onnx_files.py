"""A model's files: external weights, the cache, and what people find in a model's place."""

import os
import random
import subprocess
import sys
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import pyre
from onnx_models import Fixed, one_node, parsed
from pyre.testing import run_command
from pyre_onnx.graphs import Scope

N = 5000  # enough floats to be left in the file until they are needed
X, W = np.ones(N, "f4"), np.arange(N, dtype="f4")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def adder(weights=W):
    return one_node("Add", np.ones_like(weights), Fixed(weights))[0]


def saved(model, path="model.onnx", location=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    external = {"location": location, "size_threshold": 0, "convert_attribute": True} if location else {}
    onnx.save(model, path, "protobuf", save_as_external_data=bool(location), **external)
    return Path(path)


def edited(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for key, value in entries.items():
        model.graph.initializer[0].external_data.add(key=key, value=value)
    path.write_bytes(model.SerializeToString())
    return path


def refusal(source):
    with pytest.raises(pyre.Error) as caught:
        pyre.compile(source, "interpreter")
    assert not isinstance(caught.value, pyre.InternalError)
    return str(caught.value)


@pytest.mark.parametrize("location", [None, "weights.bin"])
@pytest.mark.parametrize("dtype", [bool, "i1", "f2", "c8", ml_dtypes.bfloat16, ml_dtypes.int4])
def test_each_kind_of_element(dtype, location):
    weights = (np.arange(40001) % 7).astype(dtype)
    graph = helper.make_graph([], "g", [], [onnx.ValueInfoProto(name="w")], [numpy_helper.from_array(weights, "w")])
    found = pyre.compile(saved(helper.make_model(graph), location=location), "interpreter")()
    assert found.dtype == weights.dtype and found.tolist() == weights.tolist()


@pytest.mark.parametrize("location", [None, "weights.bin"])
def test_a_weight_is_read_once(location):
    path = saved(adder(np.arange(1 << 21, dtype="f4")), location=location)
    pyre.parse(adder())
    tracemalloc.start()
    try:
        pyre.parse(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20  # its own pages are not traced, and a copy would be
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["model.onnx", "weights.bin"])
def test_the_cache_goes_by_the_files_and_builds_nothing(name, monkeypatch):
    path, file = saved(adder(), location=name if name != "model.onnx" else None), Path(name)
    assert (pyre.compile(path)(X) == W + 1).all()
    with monkeypatch.context() as patch:
        patch.delattr(Scope, "of_model")
        assert (pyre.compile(path)(x0=X) == W + 1).all()
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(W.tobytes(), (2 * W).tobytes()))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (pyre.compile(path)(X) == 2 * W + 1).all()


def test_a_model_in_the_cache_needs_no_parser():
    script = "import pathlib, sys, pyre; pyre.compile(pathlib.Path(sys.argv[1])); print('onnx' in sys.modules)"
    command = [sys.executable, "-c", script, saved(adder())]
    environment = os.environ | {"PYRE_CACHE_DIR": "cache"}
    assert [subprocess.check_output(command, env=environment).strip() for _ in range(2)] == [b"True", b"False"]


def test_a_program_outlives_its_files():
    run = pyre.compile(saved(adder(), location="weights.bin"), "interpreter")
    Path("weights.bin").write_bytes(b"")
    assert (run(X) == W + 1).all()


@pytest.mark.posix
@pytest.mark.parametrize("way", ["../secret", "sub/../../secret", "absolute", "link", "linked/secret"])
def test_weights_outside_the_folder_are_refused(way, tmp_path):
    path = saved(adder(), "m/model.onnx", "weights.bin")
    Path("secret").write_bytes(W.tobytes())
    Path("m/link").symlink_to("../secret")
    Path("m/linked").symlink_to("..")
    location = str(tmp_path / "secret") if way == "absolute" else way
    assert "outside the model's folder" in refusal(edited(path, location=location))


@pytest.mark.posix
@pytest.mark.parametrize("model_store", ["hub/repo/blobs", "hub/blobs/12"])
@pytest.mark.parametrize("weights_store", ["hub/repo/blobs", "hub/blobs/34"])
def test_a_snapshot_of_links_to_blobs(model_store, weights_store):
    path = saved(adder(), "hub/repo/snapshots/1/onnx/model.onnx", "model.onnx_data")
    for i, (file, store) in enumerate([(path, model_store), (path.with_suffix(".onnx_data"), weights_store)]):
        os.makedirs(store, exist_ok=True)
        file.symlink_to(file.rename(f"{store}/{i}").absolute())
    assert (pyre.compile(path, "interpreter")(X) == W + 1).all()
    Path("hub/token").write_bytes(W.tobytes())
    path.with_name("other").symlink_to(Path("hub/token").absolute())
    assert "outside the model's folder" in refusal(edited(path, location="other"))


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
PAGE = b'\n<!DOCTYPE html>\n<html lang="en">'


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "model.onnx is empty"),
        (POINTER, "Git LFS pointer"),
        (PAGE, "a web page"),
        (b"Entry not found", "is text"),
        (b"PK\3\4\0\0", "a zip archive"),
        (bytes(100), "malformed"),
        *((adder().SerializeToString()[:end], "cut short") for end in (1, 2, 30, 9000, -6, -1)),
    ],
    ids=range(12),
)
def test_what_is_in_a_models_place_is_named(data, message):
    Path("model.onnx").write_bytes(data)
    assert message in refusal(Path("model.onnx"))


@pytest.mark.parametrize(
    ("data", "message"),
    [(None, "which has the model's weights: No such"), (b"", "cut short"), (bytes(99), "cut short"), (POINTER, "LFS")],
    ids=range(4),
)
def test_what_is_wrong_with_the_weights_is_named(data, message):
    path = saved(adder(), location="weights.bin")
    Path("weights.bin").unlink() if data is None else Path("weights.bin").write_bytes(data)
    assert message in (text := refusal(path)) and "weights.bin" in text


@pytest.mark.parametrize("entries", [{"offset": "-4"}, {"offset": "x"}, {"length": "8"}, {"location": ""}])
def test_a_bad_reference_is_refused(entries):
    assert "x1: error" in refusal(edited(saved(adder(), location="weights.bin"), **entries))


def test_a_model_in_memory_has_no_folder():
    path = saved(adder(), location="weights.bin")
    assert "give the model's path" in refusal(onnx.load(path, load_external_data=False))
    assert "give the model's path" in refusal(path.read_bytes())
    assert (pyre.compile(onnx.load(path))(X) == W + 1).all()


def test_a_model_is_known_by_its_first_bytes():
    for source in (adder().SerializeToString(), saved(adder(), "MODEL.ONNX"), saved(adder(), "blob", "weights.bin")):
        assert (pyre.compile(source, "interpreter")(X) == W + 1).all()
    assert "would be replaced" in run_command("opt", "blob", "-o", "blob").stderr


def test_a_mutated_file_gives_a_diagnostic_or_a_module():
    model = parsed("""main (float[n, 2] x) => (float[n, 2] y) <float[2] w = {1, 2}> {
      k = Constant<value = int64[2] {-1, 2}>()  s = Add(x, w)  r = Reshape(s, k)  y = Relu(r) }""")
    whole, draw = model.SerializeToString(), random.Random(0)
    for _ in range(400):
        data = bytearray(whole)
        data[draw.randrange(3, len(data))] = draw.choice([0, 1, 2, 127, 255, draw.randrange(256)])
        try:
            pyre.parse(data)
        except pyre.Error as error:
            assert not isinstance(error, pyre.InternalError), bytes(data)


def test_other_programs_do_not_import_onnx():
    code = "import pyre, sys; pyre.compile('func.func @main() { return }')(); sys.exit('onnx' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
