import pytest

from fuzz.trials import assert_right, draw_trial


@pytest.mark.parametrize("seed", range(5))
def test_a_random_program_agrees_with_the_interpreter(seed):
    assert_right(*draw_trial(seed, "riscv32"))
