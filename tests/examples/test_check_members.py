"""tools/check_members.py notices each way to a member of another distribution's class."""

import runpy
from pathlib import Path

import pytest

build = pytest.importorskip("mypy.build")
TOOL = runpy.run_path(Path(__file__).parents[2] / "tools/check_members.py")

HOME = """
class Base:
    listed = read = written = inherited = overridden = optional = static = 0

def use(base: Base) -> int:
    return base.read
"""
USER = """
from pyre_home import Base

class Mine(Base):
    overridden = own = 1

    def use(self, base: Base, maybe: Base | None) -> int:
        base.written = super().inherited + Base.static + (maybe.optional if maybe else 0)
        return base.listed + base.read + self.own + self.listed
"""


def test_only_unlisted_members_of_others_are_faults(tmp_path):
    options = build.Options()
    options.preserve_asts = options.export_types = True
    options.cache_dir = str(tmp_path)
    sources = [build.BuildSource(None, "pyre_home", HOME), build.BuildSource(None, "pyre_user", USER)]
    result = build.build(sources, options)
    base = result.files["pyre_home"].names["Base"].node

    def faults(module):
        uses = TOOL["uses"](result.files[module], result.types)
        return {
            name
            for owner, name, _ in uses
            if not TOOL["is_reachable"](owner, name, module, [base] * (name == "listed"))
        }

    assert not result.errors
    assert faults("pyre_home") == set()
    assert faults("pyre_user") == {"read", "written", "inherited", "overridden", "optional", "static"}
