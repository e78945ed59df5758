import numpy as np
import pytest

import pyre
from stablehlo.compound import both_ways, every_way, normal, one_op, run

X, TOKEN = "tensor<2x4xf32>", "!stablehlo.token"
ALONE, PAIR = "replica_groups = dense<0> : tensor<1x1xi64>", "replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>"
EXCHANGE = "split_dimension = 1, concat_dimension = 0, split_count ="
ROOTED = ", has_dynamic_root"
SUM = """({
^bb0(%p: tensor<f32>, %q: tensor<f32>):
  %sum = stablehlo.add %p, %q : tensor<f32>
  stablehlo.return %sum : tensor<f32>
})"""


def channel(type):
    return f"channel_handle = #stablehlo.channel_handle<handle = 1, type = {type}>"


@both_ways
@pytest.mark.parametrize(
    ("name", "attributes", "factor"),
    [
        ("all_gather", f"{ALONE}, all_gather_dim = 1", 1),
        ("all_to_all", f"{ALONE}, {EXCHANGE} 1", 1),
        ("collective_broadcast", ALONE, 1),
        ("cross-replica-sum", ALONE, 1),
        ("collective_permute", "source_target_pairs = dense<0> : tensor<1x2xi64>", 1),
        ("collective_permute", "source_target_pairs = dense<> : tensor<0x2xi64>", 0),
    ],
)
def test_a_process_alone_gets_its_own_data(way, name, attributes, factor):
    x = normal((2, 4))
    np.testing.assert_array_equal(run(way, one_op(f"stablehlo.{name}", [X], [X], attributes), x)[0], x * factor)


@every_way
@pytest.mark.parametrize("rooted", [False, True])
@pytest.mark.parametrize(("name", "body"), [("collective_broadcast", ""), ("collective_reduce", SUM)])
def test_a_process_alone_is_the_root(way, name, body, rooted):
    inputs = [normal((2, 4)), normal((2, 4), seed=1), np.zeros(2, np.int32)][: 2 + rooted]
    source = one_op(f"stablehlo.{name}", [X, X, "tensor<2xi32>"][: 2 + rooted], [X, X], ALONE + ROOTED * rooted)
    np.testing.assert_array_equal(run(way, source.replace("{replica", body + "{replica"), *inputs), inputs[:2])


@every_way
def test_futures_tokens_and_ids(way):
    source = f"""
    func.func @main(%x: {X}, %before: {TOKEN}) -> (tensor<2x4xf64>, tensor<ui32>, {TOKEN}) {{
      %future = "stablehlo.async_start"(%x) ({{
      ^bb0(%y: {X}):
        %total = "stablehlo.all_reduce"(%y) ({{
        ^bb0(%a: tensor<f64>, %b: tensor<f64>):
          %sum = stablehlo.add %a, %b : tensor<f64>
          stablehlo.return %sum : tensor<f64>
        }}) {{{ALONE}}} : ({X}) -> tensor<2x4xf64>
        stablehlo.return %total : tensor<2x4xf64>
      }}) : ({X}) -> !stablehlo.future<tensor<2x4xf64>>
      %done = "stablehlo.async_done"(%future) : (!stablehlo.future<tensor<2x4xf64>>) -> tensor<2x4xf64>
      %id = stablehlo.partition_id : tensor<ui32>
      %new = stablehlo.create_token : {TOKEN}
      %after = stablehlo.after_all %before, %new : {TOKEN}
      return %done, %id, %after : tensor<2x4xf64>, tensor<ui32>, {TOKEN}
    }}"""
    x = normal((2, 4))
    assert [result.tolist() for result in run(way, source, x, False)] == [x.tolist(), 0, False]


@every_way
@pytest.mark.parametrize(
    ("name", "operands", "results", "attributes", "message"),
    [
        ("all_gather", [X], ["tensor<2x8xf32>"], f"{PAIR}, all_gather_dim = 1", "involves process 1"),
        ("all_gather", [X], ["tensor<2x8xf32>"], f"{ALONE}, all_gather_dim = 1", "on one device"),
        ("outfeed", [X, TOKEN], [TOKEN], "", "cannot run"),
        ("infeed", [TOKEN], [X, TOKEN], "layout = [[1, 0]]", "cannot run"),
        ("send", [X, TOKEN], [TOKEN], channel(1), "cannot run"),
        ("recv", [TOKEN], [X, TOKEN], f"{channel(3)}, is_host_transfer = true", "cannot run"),
    ],
)
def test_what_needs_another_party_verifies_but_does_not_run(way, name, operands, results, attributes, message):
    source = one_op(f"stablehlo.{name}", operands, results, attributes)
    pyre.parse(source)
    with pytest.raises(pyre.Error, match=message):
        run(way, source, *(normal((2, 4)) if type == X else False for type in operands))


@pytest.mark.parametrize(
    ("name", "operands", "results", "attributes", "message"),
    [
        ("all_gather", [X], ["tensor<2x6xf32>"], f"{PAIR}, all_gather_dim = 1", "size 4 into one of size 6"),
        ("all_gather", [X], [X], f"{PAIR}, all_gather_dim = 1, use_global_device_ids", "positive channel id"),
        ("all_gather", [X], [X], "replica_groups = dense<1> : tensor<1x2xi64>, all_gather_dim = 1", "from 0 to 1 once"),
        ("all_to_all", [X], [X], f"{PAIR}, {EXCHANGE} 4", "4 parts for groups of 2"),
        ("all_to_all", [X], [X], f"{PAIR}, {EXCHANGE} 2", "operands give tensor<4x2xf32>"),
        ("collective_permute", [X], [X], "source_target_pairs = dense<0> : tensor<2x2xi64>", "repeats a source"),
        ("collective_broadcast", [X, "tensor<2xi32>"], [X], ALONE + ROOTED, "an i32 root for each"),
        ("infeed", [TOKEN], [X], "", "and then a token"),
        ("send", [X, TOKEN], [TOKEN], channel(2), "channel type 1 without"),
    ],
)
def test_diagnostics(name, operands, results, attributes, message):
    with pytest.raises(pyre.Error, match=message):
        pyre.parse(one_op(f"stablehlo.{name}", operands, results, attributes))
