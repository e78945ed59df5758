"""The benchmark's command works with no peer and no network, and the docs show what it last measured."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.linux

WORKLOADS = """
from benchmarks.harness.workloads import Stream, normal

def write(folder):
    text = "func.func @main(%x: T) -> T { %y = stablehlo.add %x, %x : T return %y : T }"
    (folder / "program.mlir").write_text(text.replace("T", "tensor<?xf32>"))
    return [[normal(3)], [normal(5)]]

WORKLOADS = [Stream(name, write, ("litert",), "interpreter") for name in ("double", "other")]
"""


def python(*arguments, cwd=ROOT):
    return subprocess.run([sys.executable, "-m", *map(str, arguments)], cwd=cwd, capture_output=True, text=True)


@pytest.fixture
def benchmark(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(WORKLOADS)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ai_edge_litert'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def run(*flags):
        quickly = ["-k", "double", "--rounds", 2, "--seconds", 0]
        done = python("benchmarks", tmp_path / "mine.py", *quickly, "--json", tmp_path / "out.json", *flags)
        assert not done.stderr
        (measured,) = json.loads((tmp_path / "out.json").read_text())
        return done, measured

    return run


def test_it_times_only_what_is_right(benchmark, tmp_path):
    done, measured = benchmark()
    assert done.returncode == 0 and "skipped: ai_edge_litert is not installed" in done.stdout
    assert measured["cpu"] and measured["date"] and "pyre-core" in measured["versions"]
    assert list(measured["rows"]) == ["double"]
    ours = measured["rows"]["double"]["pyre"]
    assert (ours["status"], len(ours["rounds_s"])) == ("ok", 2)

    program = tmp_path / "pyre-benchmarks/mine/double/program.mlir"
    program.write_text(program.read_text().replace("add", "multiply"))
    done, measured = benchmark("--min-vs-best", 1)
    assert done.returncode == 1 and measured["rows"]["double"]["pyre"]["rounds_s"] == []
    assert "FAIL double: wrong: output 0" in done.stdout and "FAIL --min-vs-best 1: not measured" in done.stdout


@pytest.mark.parametrize(
    ("argument", "message"),
    [("kernals", "there is no suite 'kernals'"), ("--engines=tvm", "there is no engine tvm"), ("-k(", "missing )")],
)
def test_a_mistake_gets_a_message(argument, message):
    done = python("benchmarks", argument)
    assert done.returncode == 2 and message in done.stderr


def test_the_chart_and_the_tables_are_current():
    done = python("benchmarks.report", "--check")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_report_shows_losses_and_failures(tmp_path):
    for folder in ("benchmarks", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "README.md").write_text("<!-- figures: headline -->\n<!-- end -->\n")
    peers = {"xla": {"run_s": 0.001}, "iree": {"run_s": 0.003}, "openvino": {"status": "wrong: it is off"}}
    rows = {"slow": {"pyre": {"run_s": 0.004}, **peers}, "broken": {"pyre": {"status": "failed: no"}, **peers}}
    facts = {"date": "2000-01-01", "cpu": "A <chip>", "threads": 1, "options": {}, "pattern": "", "cold": False}
    (tmp_path / "new.json").write_text(json.dumps([{"suite": "models", **facts, "versions": {}, "rows": rows}]))
    assert python("benchmarks.report", "new.json", cwd=tmp_path).returncode == 0

    page, chart = ((tmp_path / f"docs/performance.{kind}").read_text("utf-8") for kind in ("md", "svg"))
    assert "| `slow` | 4.00 | 1.00 | 3.00 | wrong | **0.25** |" in page and "| `broken` | failed |" in page
    assert all(words in chart for words in ("A &lt;chip&gt;", "(slower)", "no right result from Pyre"))
    assert "(from 0.25 to 0.25; 1 with no result)" in (tmp_path / "README.md").read_text("utf-8")

    (tmp_path / "docs/performance.md").write_text(page.replace("**0.25**", "2.50"), "utf-8")
    assert python("benchmarks.report", "--check", cwd=tmp_path).returncode == 1


def test_engines_that_only_compile_have_no_lead():
    row = '{"pyre": Result(compile_s=1), "xdsl": Result(compile_s=7)}'
    code = f"from benchmarks.results import Result, lead; print(lead({row}))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "None\n"
