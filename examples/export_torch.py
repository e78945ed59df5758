"""Run a PyTorch model on Pyre, and save it for machines without PyTorch, with an input and PyTorch's output for it."""

import numpy as np
import torch
from torch import nn

import pyre

torch.manual_seed(0)
torch.set_grad_enabled(False)
model = nn.Sequential(
    nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(512, 10)
).eval()
x = torch.randn(2, 3, 16, 16)

fast = torch.compile(model, backend="pyre")
torch.testing.assert_close(fast(x), model(x))

program = torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim("batch")}])
pyre.compile(program).save("model.pyre")

np.save("x.npy", x.numpy())
np.save("y.npy", model(x).numpy())
