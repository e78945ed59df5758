from pathlib import Path

from pyre.testing import assert_matches_interpreter


def test_a_model_runs_on_both():
    assert_matches_interpreter(Path(__file__).with_name("spotter.mlir"), target="convlib")
