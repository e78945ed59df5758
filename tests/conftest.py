import os
import shutil
import signal
import subprocess

import pytest
from hypothesis import HealthCheck, settings

import pyre
from pyre import system
from pyre.testing import run_filecheck

# A run in the background starts with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# These cannot even be imported elsewhere.
collect_ignore = ["core/test_quotas.py", "core/test_shortages.py", "llvm/test_callers.py"] * (
    system.HERE.system != "linux"
)


class FileCheck(pytest.Item):
    def runtest(self):
        run_filecheck(self.path)

    def repr_failure(self, excinfo, style=None):
        return str(excinfo.value) if excinfo.errisinstance(AssertionError) else super().repr_failure(excinfo)

    def reportinfo(self):
        return self.path, 0, self.name


class MlirFile(pytest.File):
    def collect(self):
        yield FileCheck.from_parent(self, name=self.path.stem)


def pytest_collect_file(parent, file_path):
    """Each .mlir file is a test, which its RUN lines run."""
    return MlirFile.from_parent(parent, path=file_path) if file_path.suffix == ".mlir" else None


def pytest_runtest_setup(item):
    for marker, systems in {"linux": ["linux"], "posix": ["linux", "macos"]}.items():
        if item.get_closest_marker(marker) and system.HERE.system not in systems:
            pytest.skip(f"it is for {' and '.join(systems)}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Some tests name the target x86, and run its code. Another architecture can only compile that."""
    try:
        return (yield)
    except (pyre.Error, AssertionError) as error:
        if not system.runs_here("x86_64") and f"on x86_64, and this is {system.HERE}" in str(error):
            pytest.skip("it runs code for x86")
        raise


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYRE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def tool():
    """Finds a program on the PATH. Without it the test is skipped, except in CI."""

    def find(name):
        if not (path := shutil.which(name)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.fixture
def runnable():
    """Checks that this machine can run a target's code. If not, the test is skipped, except in CI."""

    def check(target):
        try:
            pyre.compile("func.func @main() { return }", target, cache=False)()
        except pyre.Error as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(error.message)

    return check


@pytest.fixture
def mlir_opt(tool):
    """What mlir-opt prints for a text, which it must accept."""
    program = tool("mlir-opt-22")

    def run(text, *flags):
        done = subprocess.run([program, *flags], input=text, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
