"""Dense classifier: the control case, with no dynamic structure."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class Layer:
    w: np.ndarray
    b: np.ndarray


def loss(layers: list[Layer], images: np.ndarray, labels: np.ndarray) -> float:
    x = images
    for layer in layers[:-1]:
        x = np.maximum(x @ layer.w + layer.b, 0)
    logits = x @ layers[-1].w + layers[-1].b
    shifted = logits - np.max(logits, axis=1, keepdims=True)
    log_norm = np.log(np.sum(np.exp(shifted), axis=1))
    return np.mean(log_norm - shifted[np.arange(len(labels)), labels])


def inputs(seed: int, size: int, work: int = 1) -> tuple[list[Layer], np.ndarray, np.ndarray]:
    rng = np.random.RandomState(seed)
    pixels, hidden, batch = 78 * size + 4, 25 * size + 6, (12 * size + 8) * work
    layers = [
        Layer(
            w=(rng.randn(n, m) * np.sqrt(2 / n)).astype(np.float32),
            b=(0.1 * rng.randn(m)).astype(np.float32),
        )
        for n, m in pairwise([pixels, *[hidden] * (1 + size % 3), 10])
    ]
    return (
        layers,
        rng.rand(batch, pixels).astype(np.float32),
        rng.randint(10, size=batch, dtype=np.int64),
    )
