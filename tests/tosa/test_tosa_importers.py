"""`.tflite` and `.tosa` files, through Arm's own programs."""

import json
import subprocess

import pytest

from pyre.testing import run_command

ADD = """func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<2xf32> {
  %0 = tosa.add %a, %b : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}"""
# The first fields of each of TFLite's tables. Those left at 0 mean the type f32 and the operator ADD.
SCHEMA = """
table Code { builtin: byte; }
table Tensor { shape: [int]; type: byte; buffer: uint; name: string; }
table Operator { code: uint; inputs: [int]; outputs: [int]; options_kind: ubyte; options: Options; }
table Options { activation: byte; }
table Graph { tensors: [Tensor]; inputs: [int]; outputs: [int]; operators: [Operator]; }
table Buffer { data: [ubyte]; }
table Model { version: uint; codes: [Code]; graphs: [Graph]; description: string; buffers: [Buffer]; }
root_type Model; file_identifier "TFL3"; file_extension "tflite";
"""
ENDS = {"inputs": [0, 1], "outputs": [2]}
GRAPH = {
    "tensors": [{"shape": [2], "name": name} for name in "abc"],
    "operators": [{**ENDS, "options_kind": 11, "options": {}}],
    **ENDS,
}


def assert_adds(path):
    outcome = run_command("run", path, "--input", "2xf32=1 2", "--input", "2xf32=10")
    assert outcome.stdout == "2xf32=11.0 12.0\n", outcome.stderr


def test_a_tflite_model(tool, tmp_path):
    tool("tosa-converter-for-tflite")
    (tmp_path / "model.fbs").write_text(SCHEMA)
    (tmp_path / "model.json").write_text(json.dumps({"version": 3, "codes": [{}], "graphs": [GRAPH], "buffers": [{}]}))
    subprocess.run([tool("flatc"), "--binary", "model.fbs", "model.json"], cwd=tmp_path, check=True)
    assert_adds(tmp_path / "model.tflite")


def test_a_tosa_flatbuffer(tool, tmp_path):
    path = tmp_path / "model.tosa"
    subprocess.run([tool("tosa-translate"), "--serialize", "-o", path], input=ADD, text=True, check=True)
    assert_adds(path)


@pytest.mark.parametrize(
    ("suffix", "program", "package"),
    [("tflite", "tosa-converter-for-tflite", "tosa-converter-for-tflite"), ("tosa", "tosa-translate", "tosa-tools")],
)
def test_a_missing_converter_and_a_damaged_file(suffix, program, package, tool, tmp_path, monkeypatch):
    (path := tmp_path / f"model.{suffix}").write_text("no model")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        patch.setattr("sys.executable", str(tmp_path / "python"))
        assert f"pipx install {package}" in run_command("run", path).stderr
    tool(program)
    outcome = run_command("run", path)
    assert outcome.status == 1 and f"{program} cannot convert {path}" in outcome.stderr
