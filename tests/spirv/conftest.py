import os
import subprocess

import pytest

import pyre
from pyre_spirv.codegen import bundle
from pyre_spirv.vulkan.device import find_device
from spirv.drivers import Watched

os.environ.setdefault("LP_NUM_THREADS", "1")  # lavapipe would start a thread for each core, in each test process

_ENVIRONMENTS = ["vulkan1.0", "vulkan1.1", "vulkan1.1", "vulkan1.1", "vulkan1.1spv1.4", "vulkan1.2", "vulkan1.3"]


@pytest.fixture
def validate(tool):
    """Checks a binary with spirv-val, for the oldest Vulkan that takes its version."""

    def check(binary):
        command = [tool("spirv-val"), "--target-env", _ENVIRONMENTS[binary[5]], "-"]
        done = subprocess.run(command, input=binary, capture_output=True)
        assert not done.returncode, done.stderr.decode()
        return binary

    return check


@pytest.fixture
def device(validate, monkeypatch):
    """The Vulkan device. Every shader that a test compiles for it is validated too."""
    write = bundle.write
    monkeypatch.setattr(bundle, "write", lambda module: (validate((found := write(module))[0]), found[1]))
    try:
        return find_device()
    except pyre.Error as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(error.message)


@pytest.fixture
def driver(device, monkeypatch):
    return Watched(monkeypatch)
