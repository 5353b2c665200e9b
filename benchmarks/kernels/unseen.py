"""Kernels from other fields, written after the tuning of the optimiser was finished."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from kernels import Kernel, on_jax


def sinkhorn(cost: Any, steps: int) -> Any:
    """The cost of each source in a smoothed optimal transport between equal masses."""
    kernel, v = np.exp(-5 * cost), np.ones(cost.shape[1])
    u = 1 / (kernel @ v)
    for _ in range(steps):
        v = 1 / (u @ kernel)
        u = 1 / (kernel @ v)
    return np.sum(u[:, None] * kernel * v * cost, axis=1)


def sinkhorn_in_loops(cost: Any, steps: int) -> Any:
    kernel, v, total = np.exp(-5 * cost), np.ones(cost.shape[1]), np.empty(len(cost))
    u = 1 / (kernel @ v)
    for _ in range(steps):
        v = 1 / (u @ kernel)
        u = 1 / (kernel @ v)
    for i in range(len(cost)):
        row = 0.0
        for j in range(len(v)):
            row += kernel[i, j] * v[j] * cost[i, j]
        total[i] = u[i] * row
    return total


def distances(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return rng.random((n, n)), 5


def rotations(quaternions: Any, points: Any) -> Any:
    """The heights of points, each turned by a quaternion of any length."""
    unit = quaternions / np.sqrt(np.sum(quaternions**2, axis=1, keepdims=True))
    twice = 2 * np.cross(unit[:, 1:], points)
    return (points + unit[:, :1] * twice + np.cross(unit[:, 1:], twice))[:, 2]


def rotations_in_loops(quaternions: Any, points: Any) -> Any:
    heights = np.empty(len(points))
    for i in range(len(points)):
        w, x, y, z = quaternions[i, 0], quaternions[i, 1], quaternions[i, 2], quaternions[i, 3]
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        tx, ty, tz = y * c - z * b, z * a - x * c, x * b - y * a
        heights[i] = c + 2 * (w * tz + x * ty - y * tx) / (w * w + x * x + y * y + z * z)
    return heights


def poses(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    return rng.standard_normal((n, 4)), rng.standard_normal((n, 3))


def total_variation(noisy: Any, steps: int) -> Any:
    """Denoises a signal by descent on its smoothed total variation."""
    u = noisy
    for _ in range(steps):
        jump = np.diff(u)
        flux = np.pad(jump / np.sqrt(jump**2 + 0.01), 1)
        u = u + 0.02 * (np.diff(flux) + noisy - u)
    return u


def total_variation_in_loops(noisy: Any, steps: int) -> Any:
    u, flux = noisy.copy(), np.zeros(len(noisy) + 1)
    for _ in range(steps):
        for i in range(len(u) - 1):
            jump = u[i + 1] - u[i]
            flux[i + 1] = jump / np.sqrt(jump**2 + 0.01)
        for i in range(len(u)):
            u[i] += 0.02 * (flux[i + 1] - flux[i] + noisy[i] - u[i])
    return u


def noisy_steps(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return np.sign(np.sin(np.arange(n) / 50)) + rng.normal(0, 0.3, n), 6


def local_means(values: Any, sites: Any, places: Any) -> Any:
    """Nadaraya and Watson's regression, with a Gaussian window."""
    weights = np.exp(-8 * (places[:, None] - sites) ** 2)
    return (weights * values).sum(axis=1) / weights.sum(axis=1)


def local_means_in_loops(values: Any, sites: Any, places: Any) -> Any:
    means = np.empty(len(places))
    for i in range(len(places)):
        total = mass = 0.0
        for j in range(len(sites)):
            weight = math.exp(-8 * (places[i] - sites[j]) ** 2)
            total, mass = total + weight * values[j], mass + weight
        means[i] = total / mass
    return means


def observations(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    return rng.standard_normal(n), rng.random(n), np.linspace(0, 1, n)


def wavelet_energy(signals: Any, levels: int) -> Any:
    """What is left of each signal's Haar details after soft thresholding."""
    coarse, energy = signals, np.zeros(len(signals))
    for _ in range(levels):
        detail = (coarse[:, ::2] - coarse[:, 1::2]) * 0.5**0.5
        coarse = (coarse[:, ::2] + coarse[:, 1::2]) * 0.5**0.5
        energy = energy + np.sum(np.maximum(np.abs(detail) - 0.3, 0) ** 2, axis=1)
    return energy


def wavelet_energy_in_loops(signals: Any, levels: int) -> Any:
    energy = np.zeros(len(signals))
    for i in range(len(signals)):
        coarse, count, total = signals[i].copy(), signals.shape[1], 0.0
        for _ in range(levels):
            count //= 2
            for k in range(count):
                even, odd = coarse[2 * k], coarse[2 * k + 1]
                coarse[k] = (even + odd) * 0.5**0.5
                total += max(abs(even - odd) * 0.5**0.5 - 0.3, 0.0) ** 2
        energy[i] = total
    return energy


def recordings(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return rng.standard_normal((n, 512)), 4


def american_puts(strikes: Any, steps: int) -> Any:
    """On a binomial tree of a year, for a share worth one."""
    up, discount = math.exp(0.3 / math.sqrt(steps)), math.exp(-0.04 / steps)
    chance = (1 / discount - 1 / up) / (up - 1 / up)
    shares = up ** np.arange(-steps, steps + 1.0)
    prices, value = np.empty(len(strikes)), np.empty(steps + 1)
    for k in range(len(strikes)):
        for j in range(steps + 1):
            value[j] = max(strikes[k] - shares[2 * j], 0.0)
        for back in range(1, steps + 1):
            for j in range(steps + 1 - back):
                held = discount * (chance * value[j + 1] + (1 - chance) * value[j])
                value[j] = max(held, strikes[k] - shares[back + 2 * j])
        prices[k] = value[0]
    return prices


def tree(steps: int) -> tuple[Any, float, float]:
    up, discount = math.exp(0.3 / math.sqrt(steps)), math.exp(-0.04 / steps)
    chance = (1 / discount - 1 / up) / (up - 1 / up)
    return up ** np.arange(-steps, steps + 1.0), discount * chance, discount * (1 - chance)


def american_puts_on_arrays(strikes: Any, steps: int) -> Any:
    shares, rise, fall = tree(steps)
    value = np.maximum(strikes - shares[::2, None], 0)
    for back in range(1, steps + 1):
        held = rise * value[1:] + fall * value[:-1]
        value = np.maximum(held, strikes - shares[back:-back:2, None])
    return value[0]


def american_puts_in_jax(strikes: Any, steps: int) -> Any:
    shares, rise, fall = tree(steps)
    rows = np.array([np.roll(shares, -back)[::2, None] for back in range(1, steps + 1)])

    def step(value: Any, row: Any) -> Any:
        return jnp.maximum(rise * jnp.roll(value, -1, 0) + fall * value, strikes - row), None

    return lax.scan(step, jnp.maximum(strikes - shares[::2, None], 0), rows)[0][0]


def contracts(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return rng.uniform(0.8, 1.1, n), 60


def variogram(field: Any, lags: int) -> Any:
    """Half the mean square of the differences along a transect, for each lag."""
    gamma = np.empty(lags)
    for lag in range(1, lags + 1):
        total = 0.0
        for i in range(len(field) - lags):
            total += (field[i + lag] - field[i]) ** 2
        gamma[lag - 1] = total / (2 * (len(field) - lags))
    return gamma


def variogram_on_arrays(field: Any, lags: int) -> Any:
    count = len(field) - lags
    pairs = (field[lag : lag + count] - field[:count] for lag in range(1, lags + 1))
    return np.stack([gap @ gap for gap in pairs]) / (2 * count)


def transect(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return rng.standard_normal(n).cumsum(), 20


def epidemic(contacts: Any, days: int) -> Any:
    """The share of each age group that an outbreak has reached."""
    n = len(contacts)
    healthy, ill, force = np.full(n, 0.99), np.full(n, 0.01), np.empty(n)
    for _ in range(days):
        for i in range(n):
            force[i] = 0.0
            for j in range(n):
                force[i] += contacts[i, j] * ill[j]
        for i in range(n):
            new = healthy[i] * (1 - math.exp(-force[i]))
            healthy[i] -= new
            ill[i] += new - 0.2 * ill[i]
    return 1 - healthy


def epidemic_on_arrays(contacts: Any, days: int) -> Any:
    healthy, ill = np.full(len(contacts), 0.99), np.full(len(contacts), 0.01)
    for _ in range(days):
        new = healthy * (1 - np.exp(-(contacts @ ill)))
        healthy, ill = healthy - new, 0.8 * ill + new
    return 1 - healthy


def mixing(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return rng.random((n, n)) / n, 12


def back_projection(sinogram: Any, size: int) -> Any:
    """Smears each view of a tomogram back over the image."""
    views, bins = sinogram.shape
    image, middle = np.zeros((size, size)), (size - 1) / 2
    for view in range(views):
        c, s = math.cos(math.pi * view / views), math.sin(math.pi * view / views)
        for i in range(size):
            for j in range(size):
                place = (i - middle) * c + (j - middle) * s + bins / 2
                k = int(place)
                share = place - k
                image[i, j] += (1 - share) * sinogram[view, k] + share * sinogram[view, k + 1]
    return image


def back_projection_on_arrays(sinogram: Any, size: int) -> Any:
    views, bins = sinogram.shape
    image, axis = np.zeros((size, size)), np.arange(size) - (size - 1) / 2
    for view in range(views):
        c, s = math.cos(math.pi * view / views), math.sin(math.pi * view / views)
        place = axis[:, None] * c + axis * s + bins / 2
        k = place.astype(int)
        share = place - k
        image = image + (1 - share) * sinogram[view][k] + share * sinogram[view][k + 1]
    return image


def projections(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return rng.random((6, 2 * n)), n


def lumped_areas(nodes: Any, triangles: Any) -> Any:
    """The diagonal mass matrix of linear finite elements on a surface."""
    areas = np.zeros(len(nodes))
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        uu = uv = vv = 0.0
        for d in range(nodes.shape[1]):
            u, v = nodes[b, d] - nodes[a, d], nodes[c, d] - nodes[a, d]
            uu, uv, vv = uu + u * u, uv + u * v, vv + v * v
        third = math.sqrt(uu * vv - uv * uv) / 6
        areas[a] += third
        areas[b] += third
        areas[c] += third
    return areas


def thirds(nodes: Any, triangles: Any) -> Any:
    first = nodes[triangles[:, 0]]
    u, v = nodes[triangles[:, 1]] - first, nodes[triangles[:, 2]] - first
    uu, uv, vv = (np.einsum("td,td->t", *pair) for pair in ((u, u), (u, v), (v, v)))
    return np.repeat(np.sqrt(uu * vv - uv * uv) / 6, 3)


def lumped_areas_on_arrays(nodes: Any, triangles: Any) -> Any:
    return np.bincount(triangles.ravel(), thirds(nodes, triangles), len(nodes))


def lumped_areas_in_jax(nodes: Any, triangles: Any) -> Any:
    return jnp.zeros(len(nodes)).at[triangles.ravel()].add(on_jax(thirds)(nodes, triangles))


def membrane(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    corners = np.arange(n * n).reshape(n, n)[:-1, :-1].reshape(-1, 1, 1)
    triangles = corners + np.array([[0, 1, n], [1, n + 1, n]])
    flat = np.indices((n, n, 1)).reshape(3, -1).T
    return np.ascontiguousarray(rng.normal(flat, 0.1)), triangles.reshape(-1, 3)


def whole(function: Any, in_loops: Any, inputs: Any, sizes: tuple[int, int]) -> Kernel:
    return Kernel(function, function, in_loops, on_jax(function), inputs, sizes)


def looped(
    function: Any, on_arrays: Any, inputs: Any, sizes: tuple[int, int], in_jax: Any = None
) -> Kernel:
    return Kernel(function, on_arrays, function, in_jax or on_jax(on_arrays), inputs, sizes)


KERNELS = [
    whole(sinkhorn, sinkhorn_in_loops, distances, (150, 1500)),
    whole(rotations, rotations_in_loops, poses, (4000, 500_000)),
    whole(total_variation, total_variation_in_loops, noisy_steps, (8000, 1_000_000)),
    whole(local_means, local_means_in_loops, observations, (200, 2500)),
    whole(wavelet_energy, wavelet_energy_in_loops, recordings, (64, 8000)),
    looped(american_puts, american_puts_on_arrays, contracts, (64, 6000), american_puts_in_jax),
    looped(variogram, variogram_on_arrays, transect, (8000, 1_000_000)),
    looped(epidemic, epidemic_on_arrays, mixing, (150, 1500)),
    looped(back_projection, back_projection_on_arrays, projections, (100, 800)),
    looped(lumped_areas, lumped_areas_on_arrays, membrane, (60, 600), lumped_areas_in_jax),
]
