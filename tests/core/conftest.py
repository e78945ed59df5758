import pytest

from core import toy as plugin
from pyre.registry import registry


@pytest.fixture
def toy():
    plugin.log.clear()
    with registry().including(plugin, "toy-plugin"):
        yield plugin
