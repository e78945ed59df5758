import pytest

import pyre
from pyre.testing import run_command
from pyre_llvm.objects import workers


@pytest.fixture
def emit(tmp_path):
    """The bytes that `pyre compile` writes for Arm."""

    def run(kind, text, *options):
        path = tmp_path / "model.out"
        outcome = run_command("compile", "--target", "aarch64", "--emit", kind, "-o", path, *options, stdin=text)
        assert outcome.status == 0, outcome.stderr
        return path.read_bytes()

    return run


@pytest.fixture
def assembly(monkeypatch, tmp_path):
    """All that a `.pyre` file would run, with its threads and its runtime."""
    translate, texts = workers.translate, []

    def both(modules, machine, **keywords):
        texts.extend(translate(modules, machine, flags=keywords.get("flags", ""), assembly=True))
        return translate(modules, machine, **keywords)

    def make(text, **options):
        monkeypatch.setattr(workers, "translate", both)
        monkeypatch.setattr("pyre_llvm.host.runtime._objects", {})
        pyre.compile(text, "aarch64", cache=False, **options).save(tmp_path / "model.pyre")
        return b"\n".join(texts).decode()

    return make
