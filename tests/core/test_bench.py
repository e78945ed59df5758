"""`pyre bench`, and the profile that it reads."""

import json

import numpy as np
import pytest

import pyre
from pyre.testing import run_command

PRODUCTS = """func.func @main(%a: tensor<?x64xf32>, %b: tensor<64x32xf32>, %n: tensor<i32>) -> tensor<?x32xf32> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]
      : (tensor<?x64xf32>, tensor<64x32xf32>) -> tensor<?x32xf32>
  return %0 : tensor<?x32xf32>
}"""
LOOP = """func.func @main(%x: tensor<256xf32>, %n: index) -> tensor<256xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %y = scf.for %i = %zero to %n step %one iter_args(%z = %x) -> tensor<256xf32> {
    %next = arith.addf %z, %x : tensor<256xf32>
    scf.yield %next : tensor<256xf32>
  }
  return %y : tensor<256xf32>
}"""
QUICK = ("--seconds", 0.02, "--threads", 1)
native = pytest.mark.skipif(pyre.compile(LOOP, cache=False).target.name == "interpreter", reason="no native target")


@native
def test_a_kernel_has_its_work_its_place_and_its_limit():
    inputs = ("--input", "4x64xf32=1", "--input", "random", "--input", "random")
    report = json.loads(run_command("bench", *QUICK, *inputs, "--json", stdin=PRODUCTS).stdout)
    assert 0 < report["least"] <= report["lower_quartile"] <= report["median"] <= report["most"]
    (kernel,) = (kernel for kernel in report["kernels"] if " over " in kernel["name"])
    assert (kernel["name"], kernel["location"]) == ("dot_general [4x32 over 64]", "<stdin>:2:8")
    assert kernel["gflops"] * 1e9 * kernel["seconds"] == pytest.approx(2 * 4 * 32 * 64)
    assert kernel["gbytes_per_second"] * 1e9 * kernel["seconds"] == pytest.approx(4 * (4 * 64 + 64 * 32 + 4 * 32))
    assert kernel["limit"] >= kernel["gflops"] / report["peak_gflops"] * 0.999 > 0


@native
def test_a_profile_counts_launches_since_it_was_last_read_and_changes_no_result():
    pyre.compile(LOOP)  # the cache must tell the two apart
    executable, x = pyre.compile(LOOP, profile=True), np.ones(256, np.float32)
    for turns in ((7, 2), (3,)):
        assert [executable(x, n)[0] for n in turns] == [n + 1 for n in turns]
        (adding,) = (kernel for kernel in executable.program.profile("main") if kernel.operations)
        assert (adding.launches, adding.operations) == (sum(turns), 256 * sum(turns))


@native
@pytest.mark.parametrize("profile", [False, True])
def test_a_compiled_file_has_a_table_if_it_was_compiled_to_count(profile, tmp_path):
    pyre.compile(LOOP, profile=profile).save(path := tmp_path / "loop.pyre")
    outcome = run_command("bench", path, *QUICK, "--input", "random", "--input", "index=5", "--top", 1)
    assert "median" in outcome.stdout
    assert ("GFLOP/s" in outcome.stdout, "profile=true" in outcome.stderr) == (profile, not profile)
    assert "is compiled already" in run_command("bench", path, "--cpu", "haswell").stderr


def test_a_target_that_cannot_profile_is_only_timed():
    report = json.loads(run_command("bench", *QUICK, "--target", "interpreter", "--json", stdin=LOOP).stdout)
    assert report["calls"] >= 5 and report["kernels"] == [] and report["peak_gflops"] is None
