"""A core that Pyre has never heard of, ported in the steps of docs/plugins.md."""

import struct

import pytest

from pyre.plugin import Entry, hookimpl
from pyre.registry import registry
from pyre.testing import assert_matches_interpreter, run_command
from pyre_llvm.bare import BareMetalTarget, Core

SUM = """func.func @main(%a: T, %b: T, %c: T, %d: T) -> T {
  %0 = arith.addf %a, %b : T  %1 = arith.mulf %c, %d : T  %2 = arith.subf %0, %1 : T
  return %2 : T }""".replace("T", "tensor<5xf32>")


class Mips(BareMetalTarget):
    name = "mips"

    def __init__(self, options):
        features = "+soft-float,+noabicalls"
        super().__init__(options, registers=24, triple="mipsel-none-elf", cpu="mips32r2", features=features)


def added(bits, part):
    def patch(image, place, target):
        (word,) = struct.unpack_from("<I", image, place)
        struct.pack_into("<I", image, place, word >> bits << bits | (word + part(target)) % (1 << bits))

    return patch


RELOCATIONS = {
    2: added(32, lambda target: target),
    4: added(26, lambda target: target >> 2),
    5: added(16, lambda target: target + 0x8000 >> 16),
    6: added(16, lambda target: target),
}


def core(self, requirements):
    import unicorn
    from unicorn import mips_const as names

    return Core(
        architecture=unicorn.UC_ARCH_MIPS,
        mode=unicorn.UC_MODE_MIPS32,
        arguments=range(names.UC_MIPS_REG_A0, names.UC_MIPS_REG_A3 + 1),
        reserved_stack=16,
        stack_pointer=names.UC_MIPS_REG_SP,
        return_address=names.UC_MIPS_REG_RA,
        program_counter=names.UC_MIPS_REG_PC,
        instruction_size=lambda code: 4,
    )


class Hooks:
    @hookimpl
    def pyre_targets(self):
        return [Entry("mips", f"{__name__}:Mips")]


@pytest.fixture(autouse=True)
def mips():
    with registry().including(Hooks()):
        yield


def test_its_triple_is_enough_for_assembly_and_an_object_asks_for_relocations():
    command = "compile", "--target", "mips", "-o", "-", "--emit"
    assert "jr\t$ra" in run_command(*command, "asm", stdin=SUM).stdout
    assert "among its target's `relocations`" in run_command(*command, "obj", stdin=SUM).stderr


def test_it_runs_once_it_has_a_core(monkeypatch):
    pytest.importorskip("unicorn")
    monkeypatch.setattr(Mips, "relocations", RELOCATIONS)
    assert "mips has no emulator" in run_command("run", "--target", "mips", stdin=SUM).stderr
    monkeypatch.setattr(Mips, "core", core)
    assert_matches_interpreter(SUM, target="mips")
