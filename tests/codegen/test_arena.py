"""The arena, for buffers of any sizes and lives."""

from itertools import combinations, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

import pyre
from pyre.passes import PassManager
from pyre.target import create_target
from pyre_codegen.buffers.arena import arena_bytes, temporaries

STEPS, LINE = 8, 64
steps = st.integers(0, STEPS - 1)
buffers = st.lists(st.tuples(st.integers(1, 700), st.sets(steps, min_size=1, max_size=3)), min_size=1, max_size=10)


def planned(buffers, loop=range(0)):
    """Each buffer has a size and the steps that store to it. A loop repeats the steps in `loop`."""
    lines = [f"%b{i} = kernel.alloc : !kernel.buffer<{size} x i8>" for i, (size, _) in enumerate(buffers)]
    for step in range(STEPS):
        stores = [
            f"kernel.store %x, %b{i}, affine_map<(d0) -> (0)> [] : (i8, !kernel.buffer<{size} x i8>) -> ()"
            for i, (size, uses) in enumerate(buffers)
            if step in uses
        ]
        lines += ["scf.for %i = %n to %n step %n {"] * (step in loop[:1])
        lines += ["kernel.map [1] () : () -> () {", *stores, "kernel.yield }"]
        lines += ["}"] * (step in loop[-1:])
    module = pyre.parse("\n".join(["func.func @main(%x: i8, %n: index) {", *lines, "return }"]))
    PassManager(create_target("x86")).run(module, "kernel-plan")
    (function,) = module.functions
    return [alloc.place for alloc in temporaries(function)], arena_bytes(function)


@settings(max_examples=100)
@given(buffers, st.builds(range, steps, steps))
def test_buffers_that_live_together_lie_apart(buffers, loop):
    places, total = planned(buffers, loop)
    lives = [uses | set(loop) if uses & set(loop) else uses for _, uses in buffers]
    spans = [range(place, place + size) for place, (size, _) in zip(places, buffers, strict=True)]
    assert all(span.start % LINE == 0 and span.start >= 0 and span.stop <= total for span in spans)
    assert total <= sum(size + LINE for size, _ in buffers)
    for (a, first), (b, second) in combinations(zip(spans, lives), 2):
        if min(first) <= max(second) and min(second) <= max(first):
            assert a.stop <= b.start or b.stop <= a.start


@given(st.lists(st.integers(1, 20), min_size=STEPS - 1, max_size=STEPS - 1))
def test_a_chain_takes_no_more_than_its_largest_pair(lines):
    _, total = planned([(count * LINE, {i, i + 1}) for i, count in enumerate(lines)])
    assert total == LINE * max(map(sum, pairwise(lines)))
