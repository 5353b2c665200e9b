"""Small neural networks and their layers."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from kernels import Kernel, on_jax


def perceptron(w1: Any, b1: Any, w2: Any, b2: Any, x: Any, labels: Any) -> Any:
    """The cross-entropy of a classifier with one hidden layer."""
    logits = np.maximum(x @ w1 + b1, 0) @ w2 + b2
    logits = logits - logits.max(axis=1, keepdims=True)
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(x)), labels])


def perceptron_in_loops(w1: Any, b1: Any, w2: Any, b2: Any, x: Any, labels: Any) -> Any:
    hidden = x @ w1
    for i in range(len(x)):
        for k in range(len(b1)):
            hidden[i, k] = max(hidden[i, k] + b1[k], np.float32(0))
    logits, loss = hidden @ w2, 0.0
    for i in range(len(x)):
        top, total = np.float32(-np.inf), np.float32(0)
        for k in range(len(b2)):
            logits[i, k] += b2[k]
            top = max(top, logits[i, k])
        for k in range(len(b2)):
            total += np.exp(logits[i, k] - top)
        loss += np.log(total) + top - logits[i, labels[i]]
    return np.float32(loss / len(x))


def labelled(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    shapes = (64, 128), 128, (128, 10), 10
    weights = (0.1 * rng.standard_normal(shape, np.float32) for shape in shapes)
    return *weights, rng.standard_normal((n, 64), np.float32), rng.integers(0, 10, n)


def attention(q: Any, k: Any, v: Any) -> Any:
    """Causal, with the heads on the first axis."""
    _, length, depth = q.shape
    scores = np.einsum("hid,hjd->hij", q, k, optimize=True) / depth**0.5
    scores = np.where(np.arange(length)[:, None] >= np.arange(length), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True)) @ v


def attention_in_loops(q: Any, k: Any, v: Any) -> Any:
    heads, length, depth = q.shape
    mixed, scale = np.empty_like(v), np.float32(depth**-0.5)
    for h in range(heads):
        weights = q[h] @ k[h].T
        for i in range(length):
            row, top, total = weights[i], weights[i, 0], np.float32(0)
            for j in range(i + 1):
                top = max(top, row[j])
            for j in range(i + 1):
                row[j] = np.exp(scale * (row[j] - top))
                total += row[j]
            for j in range(i + 1):
                row[j] /= total
            row[i + 1 :] = 0
        np.dot(weights, v[h], mixed[h])
    return mixed


def tokens(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    return tuple(rng.standard_normal((8, n, 32), np.float32) for _ in range(3))


def gated_recurrence(u: Any, w: Any, series: Any) -> Any:
    """The last state of a gated recurrent unit, for a batch of series."""
    n = len(u)
    h = np.zeros((series.shape[1], n))
    for x in series:
        given, held = x @ w, h @ u
        gates = 1 / (1 + np.exp(-given[:, : 2 * n] - held[:, : 2 * n]))
        reset, update = gates[:, :n], gates[:, n:]
        h = update * h + (1 - update) * np.tanh(given[:, 2 * n :] + reset * held[:, 2 * n :])
    return h


def gated_recurrence_in_loops(u: Any, w: Any, series: Any) -> Any:
    n = len(u)
    h = np.zeros((series.shape[1], n))
    for t in range(len(series)):
        given, held = series[t] @ w, h @ u
        for i in range(len(h)):
            for k in range(n):
                reset = 1 / (1 + np.exp(-given[i, k] - held[i, k]))
                update = 1 / (1 + np.exp(-given[i, n + k] - held[i, n + k]))
                new = np.tanh(given[i, 2 * n + k] + reset * held[i, 2 * n + k])
                h[i, k] = update * h[i, k] + (1 - update) * new
    return h


def gated_recurrence_in_jax(u: Any, w: Any, series: Any) -> Any:
    def step(h: Any, x: Any) -> Any:
        given, held = jnp.split(x @ w, 3, axis=1), jnp.split(h @ u, 3, axis=1)
        reset, update = lax.logistic(given[0] + held[0]), lax.logistic(given[1] + held[1])
        return update * h + (1 - update) * jnp.tanh(given[2] + reset * held[2]), None

    return lax.scan(step, jnp.zeros((series.shape[1], len(u))), series)[0]


def batch_of_series(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    u, w = rng.normal(0, 0.2, (2, 32, 96))
    return u, w, rng.standard_normal((25, n, 32))


def convolution(filters: Any, images: Any) -> Any:
    """A rectified layer of three by three filters, with the channels last."""
    count, height, width, channels = images.shape
    features = np.zeros((count, height - 2, width - 2, filters.shape[3]))
    for n in range(count):
        for i in range(height - 2):
            for j in range(width - 2):
                for di in range(3):
                    for dj in range(3):
                        for c in range(channels):
                            pixel = images[n, i + di, j + dj, c]
                            for f in range(filters.shape[3]):
                                features[n, i, j, f] += pixel * filters[di, dj, c, f]
    return np.maximum(features, 0.0)


def convolution_on_arrays(filters: Any, images: Any) -> Any:
    patches = np.lib.stride_tricks.sliding_window_view(images, (3, 3), axis=(1, 2))
    return np.maximum(np.tensordot(patches, filters, ((4, 5, 3), (0, 1, 2))), 0)


def convolution_in_jax(filters: Any, images: Any) -> Any:
    axes = "NHWC", "HWIO", "NHWC"
    return jax.nn.relu(lax.conv_general_dilated(images, filters, (1, 1), "VALID", None, None, axes))


def filters_and_images(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    return rng.normal(0, 0.1, (3, 3, 8, 16)), rng.standard_normal((n, 14, 14, 8))


def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    rows, width = x.shape
    y = np.empty_like(x)
    for i in range(rows):
        mean = variance = 0.0
        for k in range(width):
            mean += x[i, k]
        mean /= width
        for k in range(width):
            variance += (x[i, k] - mean) ** 2
        scale = 1 / np.sqrt(variance / width + 1e-5)
        for k in range(width):
            y[i, k] = (x[i, k] - mean) * scale * gain[k] + bias[k]
    return y


def layer_norm_on_arrays(x: Any, gain: Any, bias: Any) -> Any:
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / np.sqrt(np.mean(centred**2, axis=1, keepdims=True) + 1e-5) * gain + bias


def activations(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    return rng.standard_normal((n, 256)), rng.normal(1, 0.2, 256), rng.normal(0, 0.2, 256)


KERNELS = [
    Kernel(
        perceptron, perceptron, perceptron_in_loops, on_jax(perceptron), labelled, (512, 50_000)
    ),
    Kernel(attention, attention, attention_in_loops, on_jax(attention), tokens, (64, 1024)),
    Kernel(
        gated_recurrence,
        gated_recurrence,
        gated_recurrence_in_loops,
        gated_recurrence_in_jax,
        batch_of_series,
        (12, 1500),
    ),
    Kernel(
        convolution,
        convolution_on_arrays,
        convolution,
        convolution_in_jax,
        filters_and_images,
        (4, 700),
    ),
    Kernel(
        layer_norm,
        layer_norm_on_arrays,
        layer_norm,
        on_jax(layer_norm_on_arrays),
        activations,
        (200, 16_000),
    ),
]
