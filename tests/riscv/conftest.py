import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def emulator():
    """It is an optional extra, so without it these tests are skipped, except in CI."""
    if not os.environ.get("CI"):
        pytest.importorskip("unicorn")
