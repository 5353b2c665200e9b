"""Programs that one call can share among threads, each with a form for JAX.

letrec and Numba compile the same source, in which `prange` is `range` to letrec.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np
from kernels import Function, on_jax
from numba import prange

import letrec

STEPS = 200


def long_formula(spot: Any, strike: Any, time: Any) -> Any:
    d = (np.log(spot / strike) + 0.05 * time) / np.sqrt(time)
    return np.sum(spot * np.tanh(d) - strike * np.exp(-0.02 * time) * np.tanh(d - 0.2))


def all_pairs(x: Any) -> Any:
    return np.sum(np.exp(-((x.reshape(-1, 1) - x) ** 2)))


def logistic_regression(weights: Any, data: Any) -> Any:
    return np.sum(np.logaddexp(0, data @ weights))


def narrow_layer(weights: Any, data: Any) -> Any:
    return np.sum(np.tanh(data @ weights) ** 2)


def stencil(u: Any) -> Any:
    for _ in range(10):
        v = u.copy()
        v[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        u = v
    return np.sum(u * u)


def stencil_in_jax(u: Any) -> Any:
    for _ in range(10):
        u = u.at[1:-1, 1:-1].set(0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]))
    return jnp.sum(u * u)


def small_steps(x: Any) -> Any:
    for _ in range(1000):
        x = x * 0.98 + np.sum(x) * 1e-3
    return x.sum()


def monte_carlo(market: Any, shocks: Any) -> Any:
    total = 0.0
    for path in prange(len(shocks)):
        spot = 1.0
        for shock in shocks[path]:
            spot *= math.exp(market[0] + market[1] * shock / math.sqrt(spot))
        total += max(spot - 1.0, 0.0)
    return total / len(shocks)


def monte_carlo_in_jax(market: Any, shocks: Any) -> Any:
    def step(spot: Any, shock: Any) -> Any:
        return spot * jnp.exp(market[0] + market[1] * shock / jnp.sqrt(spot)), None

    return jnp.maximum(jax.lax.scan(step, jnp.ones(len(shocks)), shocks.T)[0] - 1, 0).mean()


def pendulums(constants: Any, starts: Any) -> Any:
    ends = np.empty(len(starts))
    for i in prange(len(starts)):
        angle, speed = starts[i], 0.0
        for _ in range(STEPS):
            speed -= constants[0] * math.sin(angle) + constants[1] * speed
            angle += 0.1 * speed
        ends[i] = angle
    return np.var(ends)


def pendulums_in_jax(constants: Any, starts: Any) -> Any:
    def step(_: int, state: Any) -> Any:
        speed = state[1] - (constants[0] * jnp.sin(state[0]) + constants[1] * state[1])
        return state[0] + 0.1 * speed, speed

    return jnp.var(jax.lax.fori_loop(0, STEPS, step, (starts, jnp.zeros_like(starts)))[0])


def pair_energy(x: Any, y: Any) -> Any:
    total = 0.0
    for i in prange(1, len(x)):
        total += np.sum(np.exp(-np.sqrt((x[:i] - x[i]) ** 2 + (y[:i] - y[i]) ** 2)))
    return total


def pair_energy_in_jax(x: Any, y: Any) -> Any:
    below = jnp.tri(len(x), k=-1, dtype=bool)
    squares = jnp.where(below, (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2, 1.0)
    return jnp.sum(jnp.where(below, jnp.exp(-jnp.sqrt(squares)), 0.0))


def time_steps(x: Any) -> Any:
    for _ in range(4):
        forces = np.empty(len(x))
        for i in prange(len(x)):
            force = 0.0
            for j in range(len(x)):
                gap = x[j] - x[i]
                force += gap / math.sqrt(gap * gap + 0.01)
            forces[i] = force
        x = x + 1e-5 * forces
    return np.sum(x * x)


def time_steps_in_jax(x: Any) -> Any:
    for _ in range(4):
        gaps = x - x[:, None]
        x = x + 1e-5 * jnp.sum(gaps / jnp.sqrt(gaps * gaps + 0.01), axis=1)
    return jnp.sum(x * x)


def mixture(means: Any, data: Any) -> Any:
    total = 0.0
    for i in prange(len(data)):
        total += math.log(np.sum(np.exp(-np.sum((means - data[i]) ** 2, axis=1))))
    return total


def mixture_in_jax(means: Any, data: Any) -> Any:
    return jnp.sum(jnp.log(jnp.exp(-((means - data[:, None]) ** 2).sum(2)).sum(1)))


@numba.njit
def refine(rate: float, a: float, b: float, at_a: float, at_b: float) -> float:
    middle = 0.5 * (a + b)
    value = math.cos(rate * middle * middle)
    if b - a < 0.25 and abs(at_a + at_b - 2 * value) < 1e-4:
        return (b - a) * (at_a + 4 * value + at_b) / 6
    return refine(rate, a, middle, at_a, value) + refine(rate, middle, b, value, at_b)  # type: ignore[no-any-return]


def adaptive_integrals(scale: Any, rates: Any) -> Any:
    total = 0.0
    for i in prange(len(rates)):
        rate = 1000 * scale[0] * rates[i]
        total += refine(rate, 0.0, 2.0, 1.0, math.cos(4 * rate))
    return total


@dataclass
class Branch:
    length: float
    twigs: list["Branch"]


def sprout(length: float, ratio: float) -> Branch:
    twigs = [sprout(length * ratio, ratio), sprout(length * 0.6, ratio)] if length > 1e-3 else []
    return Branch(length, twigs)


def mass(branch: Branch) -> float:
    return branch.length**2 + sum(map(mass, branch.twigs))


def forest(shape: Any, trunks: Any) -> Any:
    return sum(mass(sprout(trunk, 0.6 + shape[0])) for trunk in trunks)


def relaxed(weights: Any, row: Any) -> Any:
    for _ in range(20):
        row = np.tanh(row * weights + row.mean())
    return row.sum()


def mapped(weights: Any, rows: Any) -> Any:
    return letrec.vmap(relaxed, (None, 0))(weights, rows).sum()


def mapped_in_jax(weights: Any, rows: Any) -> Any:
    return jax.vmap(on_jax(relaxed), (None, 0))(weights, rows).sum()


@dataclass(frozen=True)
class Program:
    """The gradient is by the first argument. A rival that cannot express it has no form."""

    written: Function
    shapes: list[Any]
    jax: Callable[..., Any] | None
    suits_numba: bool = True


PROGRAMS = [
    Program(long_formula, [1_000_000] * 3, on_jax(long_formula)),
    Program(all_pairs, [2000], on_jax(all_pairs)),
    Program(logistic_regression, [300, (20_000, 300)], on_jax(logistic_regression)),
    Program(narrow_layer, [(60, 32), (20_000, 60)], on_jax(narrow_layer)),
    Program(stencil, [(500, 500)], stencil_in_jax),
    Program(small_steps, [20], None, suits_numba=False),
    Program(monte_carlo, [2, (20_000, 50)], monte_carlo_in_jax),
    Program(pendulums, [2, 10_000], pendulums_in_jax),
    Program(pair_energy, [2000, 2000], pair_energy_in_jax),
    Program(time_steps, [1000], time_steps_in_jax),
    Program(mixture, [(32, 16), (10_000, 16)], mixture_in_jax),
    Program(adaptive_integrals, [1, 400], None),
    Program(forest, [1, 400], None, suits_numba=False),
    Program(mapped, [200, (1000, 200)], mapped_in_jax, suits_numba=False),
]
