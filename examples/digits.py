"""Compiles a small trained network and has it read a handwritten digit: `python examples/digits.py [0-9]`."""

import argparse
from pathlib import Path

import numpy as np

import pyre

HERE = Path(__file__).parent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("digit", nargs="?", type=int, choices=range(10), default=3, help="which image to show it")
image = np.loadtxt(HERE / "digits.txt", np.float32)[parser.parse_args().digit].reshape(8, 8)

model = pyre.compile(HERE / "digits.mlir")
probabilities = model(image)

for row in image:
    print("".join(" .:+#"[int(pixel) // 4] * 2 for pixel in row))
print(f"prediction: {probabilities.argmax()} ({probabilities.max():.1%}, on {model.target.name})")
