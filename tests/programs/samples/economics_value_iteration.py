"""Optimal growth, solved by value iteration on a grid."""

import numpy as np


def main(alpha, beta):
    grid = np.linspace(0.05, 0.5, 8)
    consumption = grid[:, None] ** alpha - grid[None, :]
    utility = np.where(consumption > 0, np.log(np.maximum(consumption, 1e-9)), -np.inf)
    V = np.zeros(grid.size)
    for _ in range(200):
        new = (utility + beta * V).max(axis=1)
        if np.allclose(new, V, atol=1e-12, rtol=0):
            break
        V = new
    else:
        raise RuntimeError(f"no convergence with beta={beta:.2f}")
    return np.interp(0.2, grid, V)


def inputs():
    return [(0.3, 0.5), (0.3, 0.999)]


WRT = (0, 1)
