"""Which CPU a program is compiled for, and where it may run."""

import pytest

import pyre
from arm.programs import elementwise
from pyre import system
from pyre.system import Feature
from pyre.target import create_target
from pyre_arm import cpus


@pytest.fixture
def machine(monkeypatch):
    """Makes the system tell of this Arm CPU."""

    def become(core, features="", caches=(0, 0)):
        monkeypatch.setattr(Feature, "is_present", lambda self: self in [cpus.FEATURES[f] for f in features.split()])
        monkeypatch.setattr(cpus, "core_id", lambda: core)
        monkeypatch.setattr(cpus, "cache_sizes", lambda: caches)
        monkeypatch.setattr(cpus, "runs_here", lambda architecture: True)
        monkeypatch.setattr(cpus, "host", cpus.host.__wrapped__)

    return become


@pytest.mark.parametrize(
    ("core", "name"), [((0x41, 0xD0C), "neoverse-n1"), ((0x61, 0x33), "apple-m1"), ((0x41, 0xFFF), "generic")]
)
def test_the_core_tunes_and_only_reported_features_are_used(machine, core, name):
    machine(core, "i8mm")
    cpu = create_target("aarch64").cpu
    assert (cpu.name, cpu.features, cpu.l2_kib) == (name, {"i8mm"}, cpus.CPUS[name].l2_kib)


def test_the_caches_are_those_that_the_system_tells(machine):
    machine((0x41, 0xD4F), caches=(64 << 10, 2 << 20))
    assert create_target("aarch64").machine.l2_bytes == 2 << 20


def test_a_program_that_needs_more_than_the_cpu_has_is_refused(machine):
    machine((0x41, 0xD0C), "dotprod")
    older, newer = (create_target("aarch64", cpu=name) for name in ("cortex-a72", "neoverse-v2"))
    older.check(older.requirements())
    with pytest.raises(pyre.Error, match="compiled for neoverse-v2 and needs bf16, i8mm, which this CPU lacks"):
        older.check(newer.requirements())
    with pytest.raises(pyre.Error, match="damaged"):
        older.check({"cpu": "generic", "features": "dotprod"})


@pytest.mark.skipif(system.HERE.architecture == "aarch64", reason="it would run")
def test_another_machine_compiles_and_loads_but_does_not_run(tmp_path):
    pyre.compile(elementwise("abs", 1, "f32"), "aarch64", cpu="neoverse-n1").save(tmp_path / "model.pyre")
    with pytest.raises(pyre.Error, match=r"compiled for \w+ on aarch64"):
        pyre.load(tmp_path / "model.pyre")([1.0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cpu": "haswell"}, "unknown Arm CPU 'haswell': it is host or one of .*neoverse-n1"),
        ({"features": "+sve"}, r"unknown Arm feature '\+sve': each is \+ or - and one of dotprod, i8mm, bf16"),
        ({"features": "dotprod"}, "unknown Arm feature"),
        ({"triple": "x86_64-linux-gnu"}, "is not one for the target aarch64"),
    ],
)
def test_an_unknown_name_is_refused(options, message):
    with pytest.raises(pyre.Error, match=message):
        create_target("aarch64", **options)
