"""Host targets that name no `architecture`, as the first release's did not."""

from dataclasses import dataclass

import pytest

from core.programs import SUBTRACT
from pyre.plugin import Entry, hookimpl
from pyre.registry import registry
from pyre.target import create_target
from pyre.testing import assert_matches_interpreter, run_command
from pyre_codegen.machine import Machine
from pyre_llvm.host import HostOptions, HostTarget


@dataclass(frozen=True)
class Options(HostOptions):
    triple: str = "riscv64-unknown-linux-gnu"


class Plain(HostTarget):
    name, Options = "plain", Options

    def __init__(self, options):
        super().__init__(options, Machine())
        self.target_machine = {"triple": options.triple, "reloc": "pic", "codemodel": "small"}

    def requirements(self):
        return None

    def check(self, requirements):
        pass


class Hooks:
    @hookimpl
    def pyre_targets(self):
        return [Entry("plain", f"{__name__}:Plain")]


@pytest.fixture(autouse=True)
def plain():
    with registry().including(Hooks()):
        yield


def test_it_compiles_for_its_own_triple_and_is_not_taken_for_this_machines():
    outcome = run_command("compile", "--target", "plain", "--emit", "asm", "-o", "-", stdin=SUBTRACT)
    assert outcome.status == 0 and "rv64" in outcome.stdout
    assert not Plain.is_host()


@pytest.mark.linux
def test_its_code_runs_here(monkeypatch):
    native = create_target("host")
    monkeypatch.setattr(Plain, "relocations", native.relocations)
    assert_matches_interpreter(SUBTRACT, target="plain", triple=native.target_machine["triple"])
