"""Edge-preserving diffusion of an image."""

import numpy as np


def main(image, kappa):
    u = image.astype(float) / 255
    for _ in range(3):
        padded = np.pad(u, 1, mode="edge")
        neighbours = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
        u = u + 0.2 * sum(np.exp(-(((n - u) / kappa) ** 2)) * (n - u) for n in neighbours)
    return np.abs(np.diff(u, axis=0)).sum() + np.clip(u, 0.2, 0.8).std()


def inputs():
    return [(np.random.default_rng(1).integers(0, 256, (4, 5), dtype=np.uint8), 0.3)]


WRT = (1,)
