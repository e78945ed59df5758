"""What the README and the docs show runs, their links lead somewhere, and the reference is current."""

import re
import runpy
import shlex
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx_models import parsed
from pyre.testing import run_command

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("docs/dialects/*.md"))]
PACKAGES = [ROOT / "core/src/pyre", *sorted(path.parent for path in ROOT.glob("plugins/*/src/*/plugin.py"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))

# What a page calls model.mlir, and so on.
IMAGE = "tensor<1x224x224x3xf32>"
STABLEHLO = f"func.func @main(%x: {IMAGE}) -> {IMAGE} {{ %y = stablehlo.tanh %x : {IMAGE} return %y : {IMAGE} }}"
TOSA = "func.func @main(%x: T) -> T { %y = tosa.abs %x : (T) -> T return %y : T }".replace("T", "tensor<4xi32>")
SOFTMAX = """func.func @main(%x: T) -> T {
  %y = linalg.softmax dimension(1) ins(%x : T) outs(%x : T) -> T
  return %y : T }""".replace("T", "tensor<1x10xf32>")
MODELS = {"cli.md": STABLEHLO.replace(") ->", ", %at: tensor<2xi32>) ->"), "tosa.md": TOSA}
# These need a C compiler, a converter, an exported model or an example plugin, and are run elsewhere.
TESTED_ELSEWHERE = re.compile(r"\.so\b|\.dll\b|\.pt2|\.tflite|\.tosa\b|--expect y\.npy|cortex-m|convlib|hardswish")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def workplace(page, tmp_path, monkeypatch, runnable):
    if target := {"riscv.md": "riscv32", "spirv.md": "spirv"}.get(page.name):
        runnable(target)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for name, text in {"model": MODELS.get(page.name, STABLEHLO), "old": TOSA, "softmax": SOFTMAX}.items():
        Path(f"{name}.mlir").write_text(text)
    onnx.save(parsed("main (float[n, 224, 224, 3] image) => (float[] y) { y = Relu(image) }"), "model.onnx")
    if page.name == "spirv.md":
        run_command("compile", "model.mlir", "--target", "spirv", "--emit", "spv", "-o", "some")
        shutil.copy(next(Path("some").glob("*.spv")), "shader.spv")
    np.save("x.npy", np.ones(4, np.int32) if page.name == "tosa.md" else np.ones((1, 224, 224, 3), np.float32))


@pages
def test_commands(page, workplace):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("pyre ") and not TESTED_ELSEWHERE.search(line):
            piped = ""
            for command in line.split(" | "):
                outcome = run_command(*shlex.split(command, comments=True)[1:], stdin=piped)
                piped = outcome.stdout
                # `reduce` finds nothing to shrink in a program that works.
                assert outcome.status == line.startswith("pyre reduce"), f"{line}\n{outcome.stderr}"


@pages
def test_python(page, workplace, monkeypatch):
    """A block that begins by naming a file of the examples is a part of that file."""
    monkeypatch.setitem(sys.modules, "page", module := types.ModuleType("page"))
    for code in blocks(page, "python"):
        if quoted := re.match(r"# (examples/\S+)\n", code):
            assert code[quoted.end() :] in (ROOT / quoted[1]).read_text(encoding="utf-8")
            continue
        for library in re.findall(r"(?m)^import (jax|torch)\b", code):
            pytest.importorskip(library)
        exec(compile(code, page, "exec"), vars(module))


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


@pages
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", re.sub(r"(?s)`.*?`", "", prose(page))):
        linked = page.parent / file if file else page
        assert linked.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(linked).lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], file


def test_the_readme_leads_to_each_page():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in prose(PAGES[0])] == []


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_the_architecture_names_each_module(package):
    page = prose(ROOT / "docs/architecture.md")
    section = re.search(rf"(?ms)^### [^\n]*\b{package.name}\b(.*?)(?=^#|\Z)", page)[1]
    folders = [f"{path.parent.name}/" for path in package.glob("*/__init__.py")]
    modules = [path.name for path in package.glob("[a-z]*.py") if path.name != "plugin.py"]
    assert [name for name in folders + modules if f"`{name}`" not in section] == []


def test_the_architecture_names_only_what_is_there():
    paths = [path for package in PACKAGES for path in package.rglob("*")]
    there = "".join(f"{path.as_posix()}{'/' * path.is_dir()}\n" for path in paths)
    named = re.findall(r"`((?!core/|plugins/)[\w/]+(?:/|\.py|\.ll))`", prose(ROOT / "docs/architecture.md"))
    assert named and [name for name in named if f"/{name}\n" not in there] == []


def test_the_reference_is_current():
    written = {path.name: path.read_text(encoding="utf-8") for path in ROOT.glob("docs/reference/*.md")}
    wanted = runpy.run_path(str(ROOT / "tools/generate_reference.py"))["pages"]()
    stale = sorted(name for name in {*written, *wanted} if written.get(name) != wanted.get(name))
    assert not stale, "run python tools/generate_reference.py"
