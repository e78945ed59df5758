"""The ready-made tests for plugins: the host passes them, and they notice faults."""

import pytest

from pyre.testing import TargetConformance, assert_matches_interpreter, run_filecheck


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


def test_a_program_with_nothing_to_compare_fails():
    with pytest.raises(AssertionError, match="no public function"):
        assert_matches_interpreter("func.func private @main() { return }", target="interpreter")


def test_filecheck_may_be_spelled_as_in_mlir(tmp_path):
    (path := tmp_path / "test.mlir").write_text("// RUN: pyre opt %s | FileCheck %s\n// CHECK: module\n")
    run_filecheck(str(path))
    path.write_text(path.read_text().replace("module", "absent"))
    with pytest.raises(AssertionError, match="ended with 1"):
        run_filecheck(path)
