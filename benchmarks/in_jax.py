"""Three of the workloads as a JAX user would write them, on the same data.

Each step gives the results of its namesake in `workloads`, and the race checks that.
"""

import functools
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.workloads import Step


def _stepper(update: Callable[..., tuple[Any, Any]], state: Any, *data: jax.Array) -> Step:
    """`update(state, *data)` gives the next state and the results."""
    compiled = jax.jit(update, donate_argnums=0)

    def step() -> Any:
        nonlocal state
        state, results = compiled(state, *data)
        return results

    return step


def _weight(rng: np.random.Generator, *shape: int) -> jax.Array:
    return jnp.asarray(rng.normal(size=shape) / np.sqrt(shape[0]), jnp.float32)


def mlp_sgd(data: int = 1) -> Step:
    rng = np.random.default_rng(0)
    batches, batch_size, sizes = 8, 128 * data, [256, 256, 128, 10]
    features = rng.normal(size=(batches, batch_size, sizes[0])).astype("float32")
    labels = (features @ rng.normal(size=(sizes[0], sizes[-1]))).argmax(-1)
    layers = [(_weight(rng, *shape), jnp.zeros(shape[1])) for shape in pairwise(sizes)]

    def loss_of(layers: Any, x: jax.Array, y: jax.Array) -> jax.Array:
        *hidden, (w_out, b_out) = layers
        for w, b in hidden:
            x = jax.nn.relu(x @ w + b)
        chosen = jnp.take_along_axis(jax.nn.log_softmax(x @ w_out + b_out), y[:, None], axis=1)
        return -chosen.mean() + 1e-4 * sum(jnp.sum(w**2) for w, _ in layers)

    def update(state: Any, features: jax.Array, labels: jax.Array) -> tuple[Any, jax.Array]:
        layers, counter = state
        index = counter % batches
        loss, grads = jax.value_and_grad(loss_of)(layers, features[index], labels[index])
        return (jax.tree.map(lambda p, g: p - 0.05 * g, layers, grads), counter + 1), loss

    return _stepper(update, (layers, jnp.int32(0)), jnp.asarray(features), jnp.asarray(labels))


def lstm_cell() -> Step:
    rng = np.random.default_rng(0)
    batch_size, steps, channels, hidden = 32, 20, 8, 64
    phase = rng.uniform(0, 2 * np.pi, size=(batch_size, 1, channels))
    waves = np.sin(phase + 0.3 * np.arange(steps + 1)[None, :, None])
    kernel = _weight(rng, channels + hidden, 4 * hidden)
    params = kernel, jnp.zeros(4 * hidden), _weight(rng, hidden, channels)

    def cell(params: Any, carry: Any, x: jax.Array) -> tuple[Any, jax.Array]:
        (kernel, bias, readout), (h, c) = params, carry
        i, f, g, o = jnp.split(jnp.concatenate([x, h], axis=1) @ kernel + bias, 4, axis=1)
        c = jax.nn.sigmoid(f + 1.0) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h @ readout

    def loss_of(params: Any, series: jax.Array) -> jax.Array:
        zeros = jnp.zeros((batch_size, hidden))
        _, outputs = jax.lax.scan(functools.partial(cell, params), (zeros, zeros), series[:-1])
        return jnp.mean((outputs - series[1:]) ** 2)

    def update(params: Any, series: jax.Array) -> tuple[Any, Any]:
        loss, grads = jax.value_and_grad(loss_of)(params, series)
        norm = jnp.sqrt(sum(jnp.sum(grad**2) for grad in grads))
        rate = 0.1 / jnp.maximum(norm, 1.0)
        return jax.tree.map(lambda p, g: p - rate * g, params, grads), (loss, norm)

    return _stepper(update, params, jnp.asarray(waves.swapaxes(0, 1), jnp.float32))


def heat_stencil(data: int = 1) -> Step:
    rng = np.random.default_rng(0)
    size, sub_steps, alpha = round(512 * data**0.5), 10, 0.2
    axis = np.linspace(-1, 1, size)
    bump = np.exp(-20 * (axis[:, None] ** 2 + axis[None, :] ** 2))

    def diffuse(_: int, u: jax.Array) -> jax.Array:
        centre = u[1:-1, 1:-1]
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * centre
        return jnp.pad(centre + alpha * laplacian, 1)

    def update(plate: jax.Array) -> tuple[jax.Array, Any]:
        u = jax.lax.fori_loop(0, sub_steps, diffuse, plate)
        return u, (u.mean(), u.max())

    return _stepper(update, jnp.asarray(bump + 0.1 * rng.random((size, size)), jnp.float32))


BUILDS = {build.__name__: build for build in (heat_stencil, lstm_cell, mlp_sgd)}
