"""Trains the small convolutional network in digits.mlir, exports it from JAX, and writes it as digits.onnx too.

    pip install jax scikit-learn && python examples/train_digits.py

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning
Repository, CC BY 4.0), in the copy that scikit-learn ships: 1,797 images of 8x8 pixels, each from 0 to 16.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from sklearn.datasets import load_digits

HERE = Path(__file__).parent
HELD_OUT, STEPS, RATE, MOMENTUM = 297, 400, 0.1, 0.9
CREDIT = '"Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI, CC BY 4.0)'
# The same network for any number of images. ONNX has the channels first.
ONNX = """<ir_version: 8, opset_import: ["": 17]>
digits (float[batch, 8, 8] images) => (float[batch, 10] probabilities) <int64[1] channel = {1}> {
  planes = Unsqueeze(images, channel)
  sums = Conv<pads = [1, 1, 1, 1]>(planes, filters, filter_bias)
  features = Relu(sums)
  pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(features)
  rows = Flatten(pooled)
  logits = Gemm(rows, dense, dense_bias)
  probabilities = Softmax(logits)
}"""


def logits(weights, images):
    filters, filter_bias, dense, dense_bias = weights
    x = jax.lax.conv_general_dilated(
        images[..., None] / 16, filters, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
    )
    x = jax.lax.reduce_window(jax.nn.relu(x + filter_bias), -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return x.reshape(len(x), -1) @ dense + dense_bias


def train(images, labels):
    def loss(weights):
        return -jax.nn.log_softmax(logits(weights, images))[np.arange(len(labels)), labels].mean()

    rng, gradient = np.random.default_rng(0), jax.jit(jax.grad(loss))
    weights = [rng.normal(0, 0.1, shape).astype(np.float32) for shape in [(3, 3, 1, 16), (16,), (256, 10), (10,)]]
    velocity = [np.zeros_like(weight) for weight in weights]
    for _ in range(STEPS):
        velocity = [MOMENTUM * v - RATE * np.asarray(g) for v, g in zip(velocity, gradient(weights))]
        weights = [weight + v for weight, v in zip(weights, velocity)]
    return weights


def save_onnx(filters, filter_bias, dense, dense_bias):
    weights = {
        "filters": filters.transpose(3, 2, 0, 1) / 16,
        "filter_bias": filter_bias,
        "dense": dense.reshape(16, 16, 10).swapaxes(0, 1).reshape(256, 10),
        "dense_bias": dense_bias,
    }
    model = onnx.parser.parse_model(ONNX)
    model.doc_string = f"train_digits.py made it from {CREDIT}."
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, HERE / "digits.onnx")


def main():
    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.images))
    images, labels = data.images[order].astype(np.float32), data.target[order]
    weights = train(images[HELD_OUT:], labels[HELD_OUT:])
    right = int((logits(weights, images[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]).sum())
    print(f"{right} of {HELD_OUT} held-out images are read right")

    def digits(image):
        return jax.nn.softmax(logits(weights, image[None])[0])

    header = f"// An 8x8 image to the probability of each digit. train_digits.py made it from\n// {CREDIT}.\n"
    (HERE / "digits.mlir").write_text(header + jax.jit(digits).lower(images[0]).as_text())
    save_onnx(*weights)
    firsts = [np.flatnonzero(labels[:HELD_OUT] == digit)[0] for digit in range(10)]
    note = f"A held-out image of each digit from 0 to 9, one to a line, from\n{CREDIT}."
    np.savetxt(HERE / "digits.txt", images[firsts].reshape(10, 64), "%d", header=note)


if __name__ == "__main__":
    main()
