"""Programs as people write them in JAX: exported, compiled for the host, and compared with XLA."""

import os

import numpy as np
import pytest

import pyre
from stablehlo.compound import normal

if not os.environ.get("CI"):
    pytest.importorskip("jax")

import jax
import jax.numpy as jnp
import jax.scipy as jsp
from jax import lax, random
from jax.experimental.ode import odeint

PROGRAMS = []


def program(*shapes, symbolic=None, tolerance=2e-4):
    """Register a function of normal f32 arrays. `symbolic` gives their shapes for `jax.export`."""

    def add(function):
        PROGRAMS.append(pytest.param(function, shapes, symbolic, tolerance, id=function.__name__))
        return function

    return add


def positive_definite(root):
    return root @ root.mT.conj() + jnp.eye(root.shape[-1])


@program((12, 5), (5, 6), (3, 5))
def autoencoder_step(x, encoder, decoder):
    def loss(weights):
        mean, log_variance = jnp.split(jax.nn.gelu(x @ weights[0], approximate=False), 2, 1)
        z = mean + jnp.exp(log_variance / 4) * random.normal(random.key(1), mean.shape)
        return jnp.mean((z @ weights[1] - x) ** 2) + jnp.mean(mean**2 + jax.nn.softplus(log_variance))

    return jax.tree.map(lambda w, g: w - 0.1 * g, (encoder, decoder), jax.grad(loss)((encoder, decoder)))


@program((7, 3, 4), (8, 8), (8, 4))
def gated_recurrence_gradient(xs, gates, update):
    def cell(h, x):
        keep, reset = jnp.split(jax.nn.sigmoid(jnp.hstack([h, x]) @ gates), 2, 1)
        h = keep * h + (1 - keep) * jnp.tanh(jnp.hstack([reset * h, x]) @ update)
        return h, h.sum()

    return jax.grad(lambda h: lax.scan(jax.checkpoint(cell), h, xs)[1].sum())(xs[0])


@program((2, 6, 6, 3), (3, 3, 3, 4))
def pooled_convolution_gradient(images, kernel):
    def loss(kernel):
        y = lax.conv_general_dilated(images, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        y = jax.nn.standardize(y, (0, 1, 2))
        return jnp.sum(lax.reduce_window(y, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") ** 2)

    return jax.grad(loss)(kernel)


@program((10, 4), (4, 3), (3, 4, 5))
def mixture_of_experts(tokens, router, experts):
    weights, chosen = lax.top_k(jax.nn.softmax(tokens @ router), 2)
    order = jnp.argsort(chosen.ravel())
    outputs = lax.ragged_dot(tokens[order // 2], experts, jnp.bincount(chosen.ravel(), length=3))
    return jax.ops.segment_sum(outputs * weights.ravel()[order, None], order // 2, 10), lax.approx_min_k(tokens, 2)


@program((2,), tolerance=1e-3)
def adaptive_pendulum(start):
    return odeint(lambda y, t: jnp.stack([y[1], -jnp.sin(y[0])]), start, jnp.linspace(0, 3, 4), rtol=1e-5, atol=1e-5)


@program((17,))
def implicit_heat_equation(u):
    side, middle = jnp.full(17, -0.4), jnp.full(17, 1.8)
    bands = side.at[0].set(0), middle, side.at[-1].set(0)
    return lax.fori_loop(0, 5, lambda i, u: lax.linalg.tridiagonal_solve(*bands, u), u[:, None])


@program((6, 10))
def spectral_poisson(source):
    squares = jnp.fft.fftfreq(6)[:, None] ** 2 + jnp.fft.rfftfreq(10) ** 2
    return jnp.fft.irfft2(jnp.fft.rfft2(source) / squares.at[0, 0].set(1), source.shape)


@program((67,), (9,))
def envelope_and_filter(signal, taps):
    analytic = jnp.fft.ifft(jnp.fft.fft(signal) * (1 + jnp.sign(jnp.fft.fftfreq(67))))
    return jnp.abs(analytic), jsp.signal.fftconvolve(signal, taps, "same"), jsp.fft.dct(taps, norm="ortho")


@program((6, 2), (3, 3), (2, 3))
def kalman_filter(observations, dynamics, sensor):
    def step(state, y):
        mean, covariance = dynamics @ state[0] / 2, positive_definite(dynamics @ state[1] / 4)
        innovation = sensor @ covariance @ sensor.T + jnp.eye(2)
        gain = jsp.linalg.cho_solve(jsp.linalg.cho_factor(innovation), sensor @ covariance).T
        density = jsp.stats.multivariate_normal.logpdf(y, sensor @ mean, innovation)
        return (mean + gain @ (y - sensor @ mean), covariance - gain @ sensor @ covariance), density

    return lax.scan(step, (jnp.zeros(3), jnp.eye(3)), observations)


@program((20, 3), (20,))
def newton_for_logistic_regression(x, y):
    def loss(w):
        return jnp.sum(jnp.logaddexp(0, -jnp.sign(y) * (x @ w))) + w @ w

    def step(w):
        return w - jnp.linalg.solve(jax.hessian(loss)(w), jax.grad(loss)(w))

    return lax.while_loop(lambda w: jnp.linalg.norm(jax.grad(loss)(w)) > 1e-3, step, jnp.zeros(3))


@program((3, 7, 4), (3, 7))
def least_squares_two_ways(a, b):
    q, r = jnp.linalg.qr(a)
    return q, jsp.linalg.solve_triangular(r, q.mT @ b[..., None]), jnp.linalg.pinv(a) @ b[..., None]


@program((2, 4, 4))
def quantum_evolution(parts):
    hamiltonian = positive_definite(lax.complex(*parts)) / 4
    energies, states = jnp.linalg.eigh(hamiltonian)
    return states * jnp.exp(-1j * energies) @ states.mT.conj(), jnp.linalg.slogdet(hamiltonian - 2j)


@program((5, 5), tolerance=1e-3)
def matrix_exponential(a):
    return jsp.linalg.expm(a)


@program((9, 9), (9,))
def conjugate_gradients(root, b):
    return jsp.sparse.linalg.cg(positive_definite(root / 3), b, tol=1e-6)[0]


@program((4,))
def metropolis(start):
    def step(x, key):
        move, accept = random.split(key)
        proposal = x + random.laplace(move, x.shape)
        return (
            lax.cond(jnp.log(random.uniform(accept)) < x @ x - proposal @ proposal, lambda: proposal, lambda: x),
        ) * 2

    return lax.scan(step, start, random.split(random.key(7), 12))[1]


@program((3, 5))
def hardware_generators(x):
    state = jnp.array([1, 2, 0xFFFFFFFE, 0xFFFFFFFF], jnp.uint32)
    algorithms = lax.RandomAlgorithm.RNG_THREE_FRY, lax.RandomAlgorithm.RNG_PHILOX
    bits = [lax.rng_bit_generator(state, shape, "uint32", a) for a in algorithms for shape in [(3, 5), (3, 4, 2)]]
    return bits, random.categorical(random.key(3, impl="rbg"), x)


@program((30,))
def distributions(x):
    p, size = jax.nn.sigmoid(x), jnp.abs(x) + 0.5
    special = jsp.special
    return special.erfinv(2 * p - 1), special.polygamma(1, size), special.i1e(x * 9), jsp.stats.beta.logpdf(p, size, 2)


@program((8, 4), (4, 4))
def viterbi(emissions, transitions):
    def forward(scores, emission):
        paths = scores[:, None] + transitions
        return paths.max(0) + emission, paths.argmax(0)

    scores, back = lax.scan(forward, emissions[0], emissions[1:])
    return lax.scan(lambda state, row: (row[state], state), scores.argmax(), back, reverse=True)


@program((41,), (5, 6))
def order_statistics(x, image):
    warped = jsp.ndimage.map_coordinates(image, [x[:9] + 2, x[9:18] + 3], 1, "reflect")
    quantiles = jnp.quantile(x, jnp.array([0.1, 0.5]))
    return warped, jnp.histogram(x, 6), jnp.interp(quantiles, jnp.sort(x), x), jnp.unique(x.round(), size=5)


@program((7, 3), symbolic=["n, 3"])
def running_sums_of_any_length(x):
    noise = random.uniform(random.key(0, impl="rbg"), x.shape)
    return jnp.cumsum(x, 0) + noise, lax.top_k(x.T, x.shape[0])


@program((2, 4, 4), (2, 4), symbolic=["b, n, n", "b, n"])
def systems_of_any_size(root, y):
    a = positive_definite(root)
    return jnp.linalg.solve(a, y[..., None]), jnp.linalg.cholesky(a), jnp.linalg.svdvals(root), jnp.linalg.eigvalsh(a)


@pytest.mark.parametrize(("function", "shapes", "symbolic", "tolerance"), PROGRAMS)
def test_agrees_with_xla(function, shapes, symbolic, tolerance):
    inputs, jitted = [normal(shape, seed=seed) for seed, shape in enumerate(shapes)], jax.jit(function)
    if symbolic:
        source = jax.export.export(jitted)(*jax.export.symbolic_args_specs(inputs, symbolic)).mlir_module()
    else:
        source = jitted.lower(*inputs).as_text(debug_info=True)
    executable = pyre.compile(source, cache=False)
    results = executable.run("main", inputs[: len(executable.functions["main"].inputs)])
    xla = jitted.lower(*inputs).compile({"xla_backend_optimization_level": 0})
    for got, want in zip(results, map(np.asarray, jax.tree.leaves(xla(*inputs))), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        slack = tolerance * (want.dtype.kind in "fc")
        np.testing.assert_allclose(got, want, slack, slack * np.abs(want).max() / 10)
