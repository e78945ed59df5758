"""`.tosa` files, through Arm's own program."""

import subprocess

from pyre.testing import run_command

ADD = """func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<2xf32> {
  %0 = tosa.add %a, %b : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}"""


def test_a_tosa_flatbuffer(tool, tmp_path):
    path = tmp_path / "model.tosa"
    subprocess.run([tool("tosa-translate"), "--serialize", "-o", path], input=ADD, text=True, check=True)
    outcome = run_command("run", path, "--input", "2xf32=1 2", "--input", "2xf32=10")
    assert outcome.stdout == "2xf32=11.0 12.0\n", outcome.stderr


def test_a_missing_translator_and_a_damaged_file(tool, tmp_path, monkeypatch):
    (path := tmp_path / "model.tosa").write_text("no model")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        patch.setattr("sys.executable", str(tmp_path / "python"))
        assert "pipx install tosa-tools" in run_command("run", path).stderr
    tool("tosa-translate")
    outcome = run_command("run", path)
    assert outcome.status == 1 and f"tosa-translate cannot convert {path}" in outcome.stderr
