import importlib
from contextlib import nullcontext
from pathlib import Path

import pytest

from pyre.registry import registry


@pytest.fixture
def example(request, monkeypatch):
    """Has the example plugin that the test's module names in `EXAMPLE`, whether or not it is installed."""
    name = request.module.EXAMPLE
    folder = Path(__file__).parents[2] / f"examples/pyre-plugin-{name}"
    monkeypatch.syspath_prepend(folder / "src")
    hooks = importlib.import_module(f"pyre_{name.replace('-', '_')}.plugin")
    installed = any(plugin.name == folder.name for plugin in registry().plugins)
    with nullcontext() if installed else registry().including(hooks, folder.name):
        yield folder
