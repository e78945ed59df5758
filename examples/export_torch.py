"""Export a PyTorch model as MLIR text, with an input and PyTorch's output for it.

It needs torch and torch-mlir, and does not need Pyre: it can run in an environment of its own.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch_mlir import fx

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(512, 10)
).eval()
x = torch.randn(2, 3, 16, 16)

module = fx.export_and_import(model, x, output_type="linalg-on-tensors")
Path("model.mlir").write_text(str(module))

np.save("x.npy", x.numpy())
np.save("y.npy", model(x).detach().numpy())
