"""Filters and resampling of images."""

from typing import Any

import numpy as np

from kernels import Kernel, on_jax


def sobel(image: Any) -> Any:
    """The strength of the edges in a colour image."""
    grey = 0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]
    down, across = grey[2:] - grey[:-2], grey[:, 2:] - grey[:, :-2]
    gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    gx = across[:-2] + 2 * across[1:-1] + across[2:]
    return np.sqrt(gx**2 + gy**2 + 1e-6)


def sobel_in_loops(image: Any) -> Any:
    height, width, _ = image.shape
    red, green, blue = np.float32(0.299), np.float32(0.587), np.float32(0.114)
    two, floor = np.float32(2), np.float32(1e-6)
    g, edges = np.empty((height, width), np.float32), np.empty((height - 2, width - 2), np.float32)
    for i in range(height):
        for j in range(width):
            g[i, j] = red * image[i, j, 0] + green * image[i, j, 1] + blue * image[i, j, 2]
    for i in range(height - 2):
        for j in range(width - 2):
            falling, rising = g[i + 2, j + 2] - g[i, j], g[i, j + 2] - g[i + 2, j]
            gy = falling - rising + two * (g[i + 2, j + 1] - g[i, j + 1])
            gx = falling + rising + two * (g[i + 1, j + 2] - g[i + 1, j])
            edges[i, j] = np.sqrt(gx * gx + gy * gy + floor)
    return edges


def photograph(rng: np.random.Generator, n: int) -> tuple[Any]:
    return (rng.random((n, n, 3), np.float32),)


def box_blur(image: Any, w: int) -> Any:
    """The mean of each square of width `w`, from a summed-area table."""
    table = np.pad(image.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    return (table[w:, w:] - table[:-w, w:] - table[w:, :-w] + table[:-w, :-w]) / w**2


def box_blur_in_loops(image: Any, w: int) -> Any:
    height, width = image.shape
    table, mean = np.zeros((height + 1, width + 1)), np.empty((height - w + 1, width - w + 1))
    for i in range(height):
        run = 0.0
        for j in range(width):
            run += image[i, j]
            table[i + 1, j + 1] = table[i, j + 1] + run
    for i in range(height - w + 1):
        top, bottom, right_top, right_bottom = (
            table[i],
            table[i + w],
            table[i, w:],
            table[i + w, w:],
        )
        for j in range(width - w + 1):
            mean[i, j] = (right_bottom[j] - right_top[j] - bottom[j] + top[j]) / w**2
    return mean


def picture_and_width(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return rng.random((n, n)), 9


def bilateral(image: Any, spread: float) -> Any:
    """Smooths over five by five pixels, but not across edges."""
    height, width = image.shape
    smooth = np.empty((height - 4, width - 4))
    for i in range(2, height - 2):
        for j in range(2, width - 2):
            total = weights = 0.0
            for di in range(-2, 3):
                for dj in range(-2, 3):
                    value = image[i + di, j + dj]
                    weight = np.exp(-(di * di + dj * dj) / 4 - (value - image[i, j]) ** 2 / spread)
                    total += weight * value
                    weights += weight
            smooth[i - 2, j - 2] = total / weights
    return smooth


def bilateral_on_arrays(image: Any, spread: float) -> Any:
    height, width = image.shape
    total = weights = 0.0
    for di in range(-2, 3):
        for dj in range(-2, 3):
            value = image[2 + di : height - 2 + di, 2 + dj : width - 2 + dj]
            weight = np.exp(-(di * di + dj * dj) / 4 - (value - image[2:-2, 2:-2]) ** 2 / spread)
            total += weight * value
            weights += weight
    return total / weights


def picture_and_spread(rng: np.random.Generator, n: int) -> tuple[Any, float]:
    return rng.random((n, n)), 0.1


def warp(flow: Any, image: Any) -> Any:
    """Samples the image bilinearly where the optical flow points."""
    height, width = image.shape
    moved = np.empty((height, width))
    for i in range(height):
        for j in range(width):
            y = min(max(i + flow[0, i, j], 0.0), height - 1.001)
            x = min(max(j + flow[1, i, j], 0.0), width - 1.001)
            row, column = int(y), int(x)
            fy, fx = y - row, x - column
            top = (1 - fx) * image[row, column] + fx * image[row, column + 1]
            bottom = (1 - fx) * image[row + 1, column] + fx * image[row + 1, column + 1]
            moved[i, j] = (1 - fy) * top + fy * bottom
    return moved


def warp_on_arrays(flow: Any, image: Any) -> Any:
    height, width = image.shape
    y = np.clip(np.arange(height)[:, None] + flow[0], 0, height - 1.001)
    x = np.clip(np.arange(width) + flow[1], 0, width - 1.001)
    row, column = y.astype(int), x.astype(int)
    fy, fx = y - row, x - column
    top = (1 - fx) * image[row, column] + fx * image[row, column + 1]
    bottom = (1 - fx) * image[row + 1, column] + fx * image[row + 1, column + 1]
    return (1 - fy) * top + fy * bottom


def flow_and_picture(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    return rng.normal(0, 3, (2, n, n)), rng.random((n, n))


KERNELS = [
    Kernel(sobel, sobel, sobel_in_loops, on_jax(sobel), photograph, (200, 2000)),
    Kernel(box_blur, box_blur, box_blur_in_loops, on_jax(box_blur), picture_and_width, (200, 2000)),
    Kernel(
        bilateral,
        bilateral_on_arrays,
        bilateral,
        on_jax(bilateral_on_arrays),
        picture_and_spread,
        (48, 1000),
    ),
    Kernel(warp, warp_on_arrays, warp, on_jax(warp_on_arrays), flow_and_picture, (128, 1400)),
]
