"""Finite differences on grids."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from kernels import Kernel, on_jax


def heat(u: Any, steps: int) -> Any:
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.2 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
    return u


def heat_in_loops(u: Any, steps: int) -> Any:
    u, v = u.copy(), u.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                around = u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1]
                v[i, j] = u[i, j] + 0.2 * (around - 4 * u[i, j])
        u, v = v, u
    return u


def heat_in_jax(u: Any, steps: int) -> Any:
    def step(_: Any, u: Any) -> Any:
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        return u.at[1:-1, 1:-1].add(0.2 * (around - 4 * u[1:-1, 1:-1]))

    return lax.fori_loop(0, steps, step, u)


def grid(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return rng.random((n, n)), 10


def acoustic_wave(speed: Any, pulse: Any, steps: int) -> Any:
    """Leapfrog steps through a three-dimensional medium."""
    courant = (0.3 * speed[1:-1, 1:-1, 1:-1]) ** 2
    old, p = pulse.copy(), pulse.copy()
    for _ in range(steps):
        centre = p[1:-1, 1:-1, 1:-1]
        around = p[2:, 1:-1, 1:-1] + p[:-2, 1:-1, 1:-1] + p[1:-1, 2:, 1:-1] + p[1:-1, :-2, 1:-1]
        around += p[1:-1, 1:-1, 2:] + p[1:-1, 1:-1, :-2]
        old[1:-1, 1:-1, 1:-1] = 2 * centre - old[1:-1, 1:-1, 1:-1] + courant * (around - 6 * centre)
        old, p = p, old
    return p


def acoustic_wave_in_loops(speed: Any, pulse: Any, steps: int) -> Any:
    old, p = pulse.copy(), pulse.copy()
    two, six, dt = np.float32(2), np.float32(6), np.float32(0.3)
    for _ in range(steps):
        for i in range(1, p.shape[0] - 1):
            for j in range(1, p.shape[1] - 1):
                for k in range(1, p.shape[2] - 1):
                    around = p[i + 1, j, k] + p[i - 1, j, k] + p[i, j + 1, k] + p[i, j - 1, k]
                    around += p[i, j, k + 1] + p[i, j, k - 1]
                    push = (dt * speed[i, j, k]) ** 2 * (around - six * p[i, j, k])
                    old[i, j, k] = two * p[i, j, k] - old[i, j, k] + push
        old, p = p, old
    return p


def acoustic_wave_in_jax(speed: Any, pulse: Any, steps: int) -> Any:
    courant = (0.3 * speed[1:-1, 1:-1, 1:-1]) ** 2

    def step(_: Any, state: Any) -> Any:
        old, p = state
        centre = p[1:-1, 1:-1, 1:-1]
        around = p[2:, 1:-1, 1:-1] + p[:-2, 1:-1, 1:-1] + p[1:-1, 2:, 1:-1] + p[1:-1, :-2, 1:-1]
        around += p[1:-1, 1:-1, 2:] + p[1:-1, 1:-1, :-2]
        return p, 2 * p - old + jnp.pad(courant * (around - 6 * centre), 1)

    return lax.fori_loop(0, steps, step, (pulse, pulse))[1]


def medium(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    return 0.5 + rng.random((n, n, n), np.float32), rng.standard_normal((n, n, n), np.float32), 8


def burgers(u: Any, steps: int) -> Any:
    """Upwind steps of the viscous equation on a ring."""
    for _ in range(steps):
        left, right = np.roll(u, 1), np.roll(u, -1)
        slope = np.where(u > 0, u - left, right - u)
        u = u - 0.2 * u * slope + 0.1 * (left - 2 * u + right)
    return u


def burgers_in_loops(u: Any, steps: int) -> Any:
    n = len(u)
    v, new = np.empty(n + 2), np.empty(n + 2)
    v[1:-1] = u
    for _ in range(steps):
        v[0], v[n + 1] = v[n], v[1]
        for i in range(n):
            left, here, right = v[i], v[i + 1], v[i + 2]
            slope = here - left if here > 0 else right - here
            new[i + 1] = here - 0.2 * here * slope + 0.1 * (left - 2 * here + right)
        v, new = new, v
    return v[1:-1]


def burgers_in_jax(u: Any, steps: int) -> Any:
    return lax.fori_loop(0, steps, lambda _, u: on_jax(burgers)(u, 1), u)


def ring(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return np.sin(np.linspace(0, 20 * np.pi, n)) + 0.1 * rng.standard_normal(n), 10


def gauss_seidel(source: Any, sweeps: int) -> Any:
    """Relaxes Poisson's equation in place, from zero."""
    u = np.zeros_like(source)
    for _ in range(sweeps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j + 1] + u[i, j - 1]
                u[i, j] = 0.25 * (source[i, j] + around)
    return u


def gauss_seidel_in_jax(source: Any, sweeps: int) -> Any:
    def cell(left: Any, known: Any) -> Any:
        return (0.25 * (known + left),) * 2

    def row(above: Any, known: Any) -> Any:
        return (lax.scan(cell, 0.0, known + above)[1],) * 2

    def sweep(_: Any, u: Any) -> Any:
        known = source[1:-1, 1:-1] + u[2:, 1:-1] + u[1:-1, 2:]
        return jnp.pad(lax.scan(row, u[0, 1:-1], known)[1], 1)

    return lax.fori_loop(0, sweeps, sweep, jnp.zeros_like(source))


def charges(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return rng.standard_normal((n, n)), 5


def shallow_water(depth: Any, steps: int) -> Any:
    """Finite volumes in a channel, with Rusanov's flux."""
    n = len(depth)
    h, q = depth.copy(), np.zeros(n)
    mass, momentum = np.empty(n - 1), np.empty(n - 1)
    for _ in range(steps):
        for i in range(n - 1):
            ul, ur = q[i] / h[i], q[i + 1] / h[i + 1]
            fastest = max(abs(ul) + np.sqrt(9.81 * h[i]), abs(ur) + np.sqrt(9.81 * h[i + 1]))
            flux = q[i] * ul + q[i + 1] * ur + 4.905 * (h[i] ** 2 + h[i + 1] ** 2)
            mass[i] = 0.5 * (q[i] + q[i + 1] - fastest * (h[i + 1] - h[i]))
            momentum[i] = 0.5 * (flux - fastest * (q[i + 1] - q[i]))
        for i in range(1, n - 1):
            h[i] -= 0.1 * (mass[i] - mass[i - 1])
            q[i] -= 0.1 * (momentum[i] - momentum[i - 1])
    return h


def rusanov_step(h: Any, q: Any) -> Any:
    u = q / h
    speed, flux = np.abs(u) + np.sqrt(9.81 * h), q * u + 4.905 * h**2
    fastest = np.maximum(speed[:-1], speed[1:])
    mass = 0.5 * (q[:-1] + q[1:] - fastest * np.diff(h))
    momentum = 0.5 * (flux[:-1] + flux[1:] - fastest * np.diff(q))
    return h - 0.1 * np.pad(np.diff(mass), 1), q - 0.1 * np.pad(np.diff(momentum), 1)


def shallow_water_on_arrays(depth: Any, steps: int) -> Any:
    state = depth, np.zeros_like(depth)
    for _ in range(steps):
        state = rusanov_step(*state)
    return state[0]


def shallow_water_in_jax(depth: Any, steps: int) -> Any:
    start = depth, jnp.zeros_like(depth)
    return lax.fori_loop(0, steps, lambda _, state: on_jax(rusanov_step)(*state), start)[0]


def channel(rng: np.random.Generator, n: int) -> tuple[Any, int]:
    return 1 + 0.5 * rng.random(n), 6


KERNELS = [
    Kernel(heat, heat, heat_in_loops, heat_in_jax, grid, (100, 2000)),
    Kernel(
        acoustic_wave,
        acoustic_wave,
        acoustic_wave_in_loops,
        acoustic_wave_in_jax,
        medium,
        (28, 150),
    ),
    Kernel(burgers, burgers, burgers_in_loops, burgers_in_jax, ring, (8000, 1_200_000)),
    Kernel(gauss_seidel, None, gauss_seidel, gauss_seidel_in_jax, charges, (100, 1400)),
    Kernel(
        shallow_water,
        shallow_water_on_arrays,
        shallow_water,
        shallow_water_in_jax,
        channel,
        (4000, 1_000_000),
    ),
]
