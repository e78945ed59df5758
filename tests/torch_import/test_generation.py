"""Text generation: a cache that is state, and `examples/chat.py` on a tiny model with random weights."""

import runpy
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.export import Dim, export

import pyre
from pyre.ir.sizes import typical
from torch_programs import Function, assert_same, exported, numbers


@pytest.mark.parametrize(
    ("positions", "is_slice"),
    [
        (lambda start: torch.arange(3) + start, True),
        (lambda start: start + torch.arange(1, 4), True),
        (lambda start: torch.arange(2, 5), True),
        (lambda start: torch.arange(3) * 2 + start, False),
        (lambda start: torch.arange(3) + (torch.arange(3) + start), False),
    ],
)
def test_consecutive_positions_are_written_as_one_slice(positions, is_slice):
    def function(x, rows, start):
        return x.index_copy(-2, positions(start), rows)

    arguments = numbers(2, 8, 5), -numbers(2, 3, 5), torch.tensor(2)
    program = exported(function, *arguments)
    assert ("stablehlo.scatter" not in str(pyre.parse(program))) == is_slice
    assert_same([pyre.compile(program)(*arguments)], function(*arguments))


def test_a_number_is_written_at_one_position():
    program = exported(lambda x, number: x.index_copy(0, torch.arange(1, 2), number), torch.zeros(3), torch.tensor(5.0))
    np.testing.assert_array_equal(pyre.compile(program)(torch.zeros(3), torch.tensor(5.0)), [0, 5, 0])


@pytest.mark.parametrize("start", [-1, 6])
def test_a_slice_that_does_not_fit_ends_the_call(start):
    arguments = numbers(8), numbers(3), torch.tensor(0)
    write = pyre.compile(exported(lambda x, rows, at: x.index_copy(0, torch.arange(3) + at, rows), *arguments))
    with pytest.raises(pyre.Error, match="out of range"):
        write(*arguments[:2], start)


def test_a_short_example_does_not_set_the_schedules():
    program = export(Function(torch.neg), (numbers(2, 5),), dynamic_shapes=(({0: Dim("batch"), 1: Dim("length")},),))
    (type,) = pyre.parse(program).entry_points[0].function_type.inputs
    assert list(map(typical, type.sizes)) == [2, 128]


class Writer(torch.nn.Module):
    """It has enough nodes to be traced call by call."""

    def __init__(self, how):
        super().__init__()
        self.register_buffer("cache", torch.zeros(6, 4))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.how = how

    def forward(self, x):
        before = self.cache[:2] if self.how == "viewed" else self.cache * 1
        for _ in range(30):
            x = (x.flatten().unflatten(0, (2, 4)) * 1.01).add_(x.softmax(1))
        self.cache.index_copy_(0, torch.arange(2) + self.count, x)
        self.count.add_(2)
        return before[:2] + self.cache.to(torch.float32).sum(0)


@pytest.mark.parametrize("how", ["copied", "viewed"])
def test_a_long_export_is_traced_call_by_call_unless_a_view_sees_a_write(how, monkeypatch):
    model = Writer(how)
    program = export(model, (numbers(2, 4),))
    if how == "copied":
        monkeypatch.delattr(type(program), "run_decompositions")
    step = pyre.compile(program)
    for scale in range(1, 4):
        assert_same([step(numbers(2, 4) * scale)], model(numbers(2, 4) * scale))
    with pytest.raises(pyre.Error, match="out of range"):
        step(numbers(2, 4))


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_example_continues_a_text_as_transformers_does(family):
    transformers = pytest.importorskip("transformers")
    chat = runpy.run_path(str(Path(__file__).parents[2] / "examples/chat.py"))
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "hidden_size": 96, "num_attention_heads": 6, "num_hidden_layers": 1}
    own = {"llama": {"intermediate_size": 80, "num_key_value_heads": 2}, "gpt2": {"n_positions": 80}}[family]
    config = transformers.AutoConfig.for_model(family, **sizes, **own, initializer_range=0.2)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    step, text = pyre.compile(chat["Decoder"](model).exported()), np.random.default_rng(0).integers(50, size=(1, 70))
    want = model(torch.from_numpy(text)).logits[0].detach().numpy()
    for start, stop in (0, 1), (1, 31), (31, 32), (32, 34), (34, 69), (69, 70), (0, 9):
        got = step(text[:, start:stop], np.ones((1, stop), bool))
        np.testing.assert_allclose(got, want[stop - 1], atol=1e-4)
    made = list(islice(chat["generate"](step, prompt := text[0, :9].tolist()), 5))
    assert model(torch.tensor([prompt + made])).logits[0, 8:-1].argmax(-1).tolist() == made
