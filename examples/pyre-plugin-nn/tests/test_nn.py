from pathlib import Path

import pytest

from pyre.testing import run_filecheck


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*.mlir")), ids=lambda path: path.stem)
def test_file(path):
    run_filecheck(path)
