"""`pyre view`"""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyre.testing import run_command
from pyre.view.history import difference

DIGITS = Path(__file__).parents[2] / "examples/digits.mlir"
OFFLINE = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
# Clicks each tab, and notes what is on the screen then.
TOUR = """<script>
const shown = selector => [...document.querySelectorAll(selector)].filter(each => each.checkVisibility());
const seen = [...document.querySelectorAll("label")].map(tab => {
  tab.click();
  shown("summary").forEach(pass => pass.click());
  return [shown("section").map(part => part.id).join(), shown(".op, pre ins, tr, .buffer").length > 3];
});
document.title = JSON.stringify(seen);
</script>"""
lines = st.lists(st.sampled_from("abcdefgh}}}"), max_size=12)


def page(*arguments, stdin=""):
    outcome = run_command("view", *arguments, "--seconds", 0, "-o", "-", stdin=stdin)
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout


@given(lines, lines)
def test_a_difference_holds_both_sides(old, new):
    changes = list(difference(old, new))
    assert [line for mark, line in changes if mark != "+"] == old
    assert [line for mark, line in changes if mark != "-"] == new


def test_a_moved_line_is_the_only_change():
    assert [change for change in difference("abcde", "bcdea") if change[0] != " "] == [("-", "a"), ("+", "a")]


@pytest.mark.posix
def test_each_tab_shows_its_part_in_chromium(tool, tmp_path):
    browser, text = tool("chromium"), page(DIGITS, "--threads", 1)
    assert not re.search(r"<script|src=|https?:|url\(", text)
    (path := tmp_path / "digits.html").write_text(text + TOUR, encoding="utf-8")
    flags = [*OFFLINE.split(), "--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = [
        browser,
        "--headless",
        "--disable-gpu",
        *flags,
        f"--user-data-dir={tmp_path}",
        "--dump-dom",
        path.as_uri(),
    ]
    document = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(re.search("<title>(.*?)</title>", document)[1])
    assert seen == [[part, True] for part in ("graph", "passes", "kernels", "arena")]


def test_a_long_program_with_large_weights_makes_a_small_page():
    type, weights = "tensor<262144xf32>", np.arange(1 << 18, dtype=np.float32).tobytes().hex()
    ops = [f'%w = arith.constant dense<"0x{weights}"> : {type}']
    ops += [f"%x{i + 1} = arith.addf %x{i}, %w : {type}" for i in range(1000)]
    text = page(
        "--threads", 1, stdin=f"func.func @main(%x0: {type}) -> {type} {{ {' '.join(ops)} return %x1000 : {type} }}"
    )
    assert text.count('<g class="op') == 1000 and len(text) < len(weights)


def test_the_graph_has_callees_and_loops_and_leaves_out_work_on_constants():
    program = """func.func @main(%x: T) -> T { %y = call @twice(%x) : (T) -> T  return %y : T }
    func.func private @twice(%x: T) -> T {
      %zero = arith.constant 0 : index  %one = arith.constant 1 : index  %two = arith.constant 2 : index
      %w = arith.constant dense<[[1., 2.], [3., 4.]]> : T
      %negated = arith.negf %w : T
      %scaled = arith.mulf %x, %negated : T
      %y = scf.for %i = %zero to %two step %one iter_args(%a = %scaled) -> T { %b = math.sin %a : T  scf.yield %b : T }
      return %y : T }""".replace("T", "tensor<2x2xf32>")
    graph = re.search(r'(?s)<section id="graph">.*?</section>', page("--target", "interpreter", stdin=program))[0]
    assert re.findall("<summary>(.*?)<", graph) == ["@twice, on line 2", "Region 0 of scf.for, on line 7"]
    boxes = re.findall(r'<g class="(op.*?)"><title>(\S+)', graph)
    assert boxes == [("op", "func.call"), ("op weights", "arith.mulf"), ("op", "scf.for"), ("op", "math.sin")]


@pytest.mark.parametrize("target", ["interpreter", "riscv32"])
def test_a_target_without_a_profile(target):
    assert f"{target} does not time its kernels" in page(DIGITS, "--target", target)


def test_a_program_that_cannot_be_compiled_still_has_its_graph_and_its_text_is_escaped():
    program = """func.func @"<main>"(%x: tensor<f32>) -> tensor<f32> {
      %y = stablehlo.custom_call @"<em>"(%x) : (tensor<f32>) -> tensor<f32>
      return %y : tensor<f32> }"""
    text = page(stdin=program)
    assert ">custom_call</text>" in text and "error: " in text and "<em>" not in text and "<main>" not in text
