"""The ready-made test of a target: the host passes it, and it notices faults."""

import pytest

from pyre.testing import TargetConformance


class TestHost(TargetConformance):
    target = "host"


def suite(**members):
    return type("Suite", (TargetConformance,), {"target": "toy", **members})()


def test_a_wrong_result_fails(toy):
    suite().test_program("arithmetic_f32")
    with pytest.raises(AssertionError, match="result 1 of arithmetic_f32 on toy, as compiled"):
        suite(options={"fault": "result"}).test_program("arithmetic_f32")


def test_what_is_listed_as_unsupported_must_be_refused(toy):
    listed = suite(unsupported=["matmul_f32", "select"])
    listed.test_program("matmul_f32")
    with pytest.raises(AssertionError, match="listed as unsupported"):
        listed.test_program("select")
