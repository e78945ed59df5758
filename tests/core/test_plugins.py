"""Finding plugins through entry points, in processes of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pyre
from core.programs import DOUBLE, SUBTRACT, refusal
from pyre.passes import parse_pipeline
from pyre.plugin import Entry, Extension, hookimpl
from pyre.registry import Registry, registry
from pyre.testing import run_command

GOOD = """
from pyre.plugin import Entry, hookimpl

def greet(module, name: str = "world"):
    module.sym_name = name

@hookimpl
def pyre_passes():
    return [Entry("greet", "good:greet", "Name the module")]
"""
HOOK = "from pyre.plugin import hookimpl\n@hookimpl\ndef "
BROKEN = {
    "bad_import": "import a_package_that_is_gone",
    "bad_exit": "raise SystemExit(3)",
    "bad_hook": HOOK + "pyre_passes(): raise RuntimeError('no')",
    "bad_record": HOOK + "pyre_passes(): return ['greet']",
    "bad_api": "REQUIRES_API = 99\n" + GOOD,
    "bad_name": HOOK + "pyre_pases(): return []",
}


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True, **options)


def test_a_broken_plugin_costs_a_warning_and_nothing_else(tmp_path):
    for name, code in {"good": GOOD, **BROKEN}.items():
        (tmp_path / f"{name}.py").write_text(code)
        (info := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[pyre]\n{name} = {name}\n")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = python("-m", "pyre", "opt", "--greet=name=there", input=SUBTRACT, env=environment)
    assert done.stdout.startswith("module @there {")
    skipped = [line.split(":")[1] for line in done.stderr.splitlines()]
    assert skipped == [f" skipping the plugin {name}" for name in sorted(BROKEN)]
    assert "it needs version 99 of the plugin API" in done.stderr


def test_help_and_the_list_of_plugins_load_neither_numpy_nor_llvm():
    script = """
import sys, pyre.cli
for command in ("--help", "plugins"):
    try:
        pyre.cli.main([command])
    except SystemExit:
        print("loaded:", sorted({"numpy", "llvmlite"} & set(sys.modules)))
"""
    output = python("-c", script).stdout
    assert output.count("loaded: []") == 2 and "pyre-core" in output


def test_a_plugin_is_listed_and_used_while_it_is_registered(toy):
    assert re.search(r"toy-plugin \n  dialect +toy\b", run_command("plugins").stdout)
    assert pyre.compile(DOUBLE, "toy")([[1, 2], [3, 4]]).tolist() == [[2, 4], [6, 8]]


def test_a_plugin_is_gone_afterwards():
    assert "unknown dialect 'toy'" in refusal(pyre.parse, DOUBLE)


class Rival:
    @hookimpl
    def pyre_passes(self):
        return [Entry("cse", "nowhere:cse"), Entry("lost", "nowhere:lost")]


def test_a_name_that_two_plugins_provide_is_refused_only_when_used():
    with registry().including(Rival(), "rival"):
        assert "'cse' is provided by both pyre-core and rival" in refusal(parse_pipeline, "cse")
        assert len(parse_pipeline("dce")) == 1


def test_a_reference_that_cannot_be_imported_blames_its_plugin():
    with registry().including(Rival(), "rival"), pytest.raises(pyre.InternalError, match="nowhere:lost of rival"):
        parse_pipeline("lost")


def keep_only(monkeypatch, *names):
    monkeypatch.setattr(registry(), "plugins", [plugin for plugin in registry().plugins if plugin.name in names])
    monkeypatch.setattr(registry(), "_loaded", {})


@pytest.mark.parametrize("kind", ["dialects", "targets", "importers", "commands"])
def test_all_that_is_not_installed_names_its_package(kind):
    own = [f"pyre-plugin-{folder.name}" for folder in (Path(__file__).parents[2] / "plugins").iterdir()]
    entries = [
        (plugin.name, e.name) for plugin in registry().plugins if plugin.name in own for e in plugin.provides[kind]
    ]
    assert entries
    for package, name in entries:
        assert f"'{name}' is not installed; it comes with {package}" in refusal(Registry().load, kind, name)


@pytest.mark.parametrize(
    ("command", "package"),
    [("run", "tosa"), ("opt --tosa-infer-shapes", "tosa"), ("translate", "spirv"), ("run --target x86", "x86")],
)
def test_a_command_that_needs_a_missing_plugin_names_it(command, package, monkeypatch):
    keep_only(monkeypatch, "pyre-core", "pyre-plugin-std")
    outcome = run_command(*command.split(), stdin=SUBTRACT.replace("arith.addf", "tosa.add"))
    assert outcome.status == 1 and f"it comes with pyre-plugin-{package}" in outcome.stderr


def test_without_a_native_target_the_host_is_the_interpreter(monkeypatch, caplog):
    keep_only(monkeypatch, "pyre-core", "pyre-plugin-std")
    monkeypatch.setattr("pyre.system.HERE", pyre.system.Platform("linux", "x86_64"))
    assert pyre.compile(SUBTRACT, threads=2).target.name == "interpreter"
    assert "the interpreter is used; pyre-plugin-x86 has one" in caplog.text


class Careless:
    @hookimpl
    def pyre_targets(self):
        return [Entry("nameless", "pyre.target:Target"), Entry("classless", "pyre:parse")]

    @hookimpl
    def pyre_extensions(self):
        return [Extension("before_fusion", "cse"), Extension("a-slot-of-my-own", "cse")]


@pytest.mark.parametrize("target", ["nameless", "classless"])
def test_a_target_that_is_declared_wrongly_blames_its_plugin(target):
    with registry().including(Careless(), "careless"), pytest.raises(pyre.InternalError, match=r"careless: .* must be"):
        pyre.compile(SUBTRACT, target)


def test_the_list_of_plugins_points_out_a_mistyped_slot():
    with registry().including(Careless()):
        listing = run_command("plugins").stdout
    assert listing.count("no installed pipeline") == 1 and "did you mean 'before-fusion'?" in listing


def test_a_program_of_numpys_own_types_never_imports_ml_dtypes():
    script = """
import pathlib, sys, numpy, pyre
for target in ("host", "interpreter"):
    pyre.compile(pathlib.Path(sys.argv[1]), target)(numpy.zeros((8, 8), "f4"))
print("ml_dtypes" in sys.modules)
"""
    assert python("-c", script, Path(__file__).parents[2] / "examples/digits.mlir").stdout == "False\n"
