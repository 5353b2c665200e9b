"""Dynamic programming."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from kernels import Kernel


def time_warping(a: Any, b: Any) -> Any:
    """The cost of the best alignment of two series."""
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(len(a)):
        for j in range(len(b)):
            best = min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
            cost[i + 1, j + 1] = (a[i] - b[j]) ** 2 + best
    return cost[-1, -1]


def time_warping_in_jax(a: Any, b: Any) -> Any:
    def cell(left: Any, known: Any) -> Any:
        return (known[0] + jnp.minimum(known[1], left),) * 2

    def row(above: Any, value: Any) -> Any:
        _, cost = lax.scan(cell, jnp.inf, ((value - b) ** 2, jnp.minimum(above[:-1], above[1:])))
        return jnp.append(jnp.inf, cost), None

    return lax.scan(row, jnp.full(len(b) + 1, jnp.inf).at[0].set(0), a)[0][-1]


def two_series(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    return rng.standard_normal(n).cumsum(), rng.standard_normal(n).cumsum()


def knapsack(values: Any, weights: Any, capacity: int) -> Any:
    """The best value for each capacity."""
    best = np.zeros((len(values) + 1, capacity + 1))
    for i in range(len(values)):
        for room in range(capacity + 1):
            if weights[i] <= room:
                best[i + 1, room] = max(best[i, room], best[i, room - weights[i]] + values[i])
            else:
                best[i + 1, room] = best[i, room]
    return best[-1]


def knapsack_on_arrays(values: Any, weights: Any, capacity: int) -> Any:
    best = np.zeros(capacity + 1)
    for value, weight in zip(values, weights, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    return best


def knapsack_in_jax(values: Any, weights: Any, capacity: int) -> Any:
    def step(best: Any, item: Any) -> Any:
        value, weight = item
        padded = jnp.pad(best, (capacity, 0), constant_values=-jnp.inf)
        shifted = lax.dynamic_slice_in_dim(padded, capacity - weight, capacity + 1)
        return jnp.maximum(best, shifted + value), None

    return lax.scan(step, jnp.zeros(capacity + 1), (values, weights))[0]


def items(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    return rng.random(n), rng.integers(1, 20, n), 4 * n


def shortest_paths(lengths: Any) -> Any:
    """Between all pairs, by Floyd and Warshall's method."""
    d = lengths
    for k in range(len(d)):
        d = np.minimum(d, d[:, k, None] + d[None, k, :])
    return d


def shortest_paths_in_loops(lengths: Any) -> Any:
    d = lengths.copy()
    for k in range(len(d)):
        onward = d[k].copy()
        for i in range(len(d)):
            first = d[i, k]
            for j in range(len(d)):
                d[i, j] = min(d[i, j], first + onward[j])
    return d


def shortest_paths_in_jax(lengths: Any) -> Any:
    return lax.fori_loop(
        0, len(lengths), lambda k, d: jnp.minimum(d, d[:, k, None] + d[k]), lengths
    )


def roads(rng: np.random.Generator, n: int) -> tuple[Any]:
    return (0.01 + rng.random((n, n)),)


def hidden_markov(transition: Any, emission: Any, seen: Any) -> Any:
    """The log-likelihood of each sequence, by the scaled forward algorithm."""
    alpha = np.full((seen.shape[1], len(transition)), 1 / len(transition))
    total = np.zeros(seen.shape[1])
    for symbols in seen:
        alpha = (alpha @ transition) * emission[symbols]
        scale = alpha.sum(axis=1)
        alpha /= scale[:, None]
        total += np.log(scale)
    return total


def hidden_markov_in_loops(transition: Any, emission: Any, seen: Any) -> Any:
    alpha = np.full((seen.shape[1], len(transition)), 1 / len(transition))
    total = np.zeros(seen.shape[1])
    for t in range(len(seen)):
        alpha = alpha @ transition
        for i in range(len(alpha)):
            scale, symbol = 0.0, seen[t, i]
            for k in range(len(transition)):
                alpha[i, k] *= emission[symbol, k]
                scale += alpha[i, k]
            for k in range(len(transition)):
                alpha[i, k] /= scale
            total[i] += np.log(scale)
    return total


def hidden_markov_in_jax(transition: Any, emission: Any, seen: Any) -> Any:
    def step(alpha: Any, symbols: Any) -> Any:
        alpha = (alpha @ transition) * emission[symbols]
        scale = alpha.sum(axis=1)
        return alpha / scale[:, None], jnp.log(scale)

    start = jnp.full((seen.shape[1], len(transition)), 1 / len(transition))
    return lax.scan(step, start, seen)[1].sum(axis=0)


def sequences(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    transition, emission = rng.dirichlet(np.ones(12), 12), rng.dirichlet(np.ones(20), 12)
    return transition, emission.T.copy(), rng.integers(0, 20, (50, n))


KERNELS = [
    Kernel(time_warping, None, time_warping, time_warping_in_jax, two_series, (200, 2000)),
    Kernel(knapsack, knapsack_on_arrays, knapsack, knapsack_in_jax, items, (150, 1200)),
    Kernel(
        shortest_paths,
        shortest_paths,
        shortest_paths_in_loops,
        shortest_paths_in_jax,
        roads,
        (60, 360),
    ),
    Kernel(
        hidden_markov,
        hidden_markov,
        hidden_markov_in_loops,
        hidden_markov_in_jax,
        sequences,
        (100, 20_000),
    ),
]
