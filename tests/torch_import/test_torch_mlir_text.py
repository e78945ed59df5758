"""The text that torch-mlir writes, where that is installed."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import pyre

fx = pytest.importorskip("torch_mlir.fx")


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 8)

    def forward(self, x, rows):
        y = nn.functional.scaled_dot_product_attention(x, self.layer(x), x, is_causal=True, scale=0.1)
        return y.cumsum(2), x.sort(2)[1], x.kthvalue(3)[0], y[0, 0].index_put((rows,), x[0, 0, :2])


@torch.no_grad()
def test_linalg_with_tm_tensor():
    model, inputs = Model(), (torch.randn(2, 3, 5, 8), torch.tensor([3, 1]))
    text = str(fx.export_and_import(model, *inputs, output_type="linalg-on-tensors", decomposition_table={}))
    assert all(f"tm_tensor.{name}" in text for name in ("attention", "scan", "sort", "topk", "scatter"))
    assert_close([*map(torch.from_numpy, pyre.compile(text)(*inputs))], model(*inputs))
