"""Forces between particles, and particles on meshes."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from kernels import Kernel, on_jax


def gravity(position: Any, mass: Any) -> Any:
    """The softened acceleration of each body by all others."""
    apart = position[None, :, :] - position[:, None, :]
    square = np.sum(apart**2, axis=-1) + 0.01
    return np.einsum("ij,ijk->ik", mass / (square * np.sqrt(square)), apart)


def gravity_in_loops(position: Any, mass: Any) -> Any:
    acceleration = np.empty_like(position)
    for i in range(len(mass)):
        x, y, z = position[i]
        ax = ay = az = 0.0
        for j in range(len(mass)):
            dx, dy, dz = position[j, 0] - x, position[j, 1] - y, position[j, 2] - z
            square = dx * dx + dy * dy + dz * dz + 0.01
            pull = mass[j] / (square * np.sqrt(square))
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        acceleration[i] = ax, ay, az
    return acceleration


def bodies(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    return rng.standard_normal((n, 3)), rng.random(n)


def lennard_jones(position: Any, neighbours: Any, box: float) -> Any:
    """The energy of each atom in a periodic box, from its neighbour list and with a cutoff."""
    energy = np.zeros(len(position))
    for i in range(len(position)):
        for j in neighbours[i]:
            square = 0.0
            for axis in range(3):
                apart = position[i, axis] - position[j, axis]
                apart -= box * np.rint(apart / box)
                square += apart * apart
            if square < 3.5:
                sixth = 1 / square**3
                energy[i] += 2 * sixth * (sixth - 1)
    return energy


def lennard_jones_on_arrays(position: Any, neighbours: Any, box: float) -> Any:
    apart = position[:, None] - position[neighbours]
    apart -= box * np.rint(apart / box)
    square = np.einsum("ijk,ijk->ij", apart, apart)
    sixth = 1 / (square * square * square)
    return np.where(square < 3.5, 2 * sixth * (sixth - 1), 0).sum(axis=1)


def crystal(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    sites = np.indices((n, n, n)).reshape(3, -1)
    offsets = np.delete(np.indices((3, 3, 3)).reshape(3, -1) - 1, 13, axis=1)
    neighbours = np.ravel_multi_index(sites[:, :, None] + offsets[:, None], (n, n, n), "wrap")
    return rng.normal(1.1 * sites.T, 0.04), neighbours, 1.1 * n


def cloud_in_cell(position: Any, charge: Any, cells: int) -> Any:
    """Spreads each charge over the four nearest nodes of a periodic mesh."""
    density = np.zeros((cells, cells))
    for p in range(len(charge)):
        x, y = position[p, 0] * cells, position[p, 1] * cells
        i, j = int(x), int(y)
        fx, fy = x - i, y - j
        density[i, j] += charge[p] * (1 - fx) * (1 - fy)
        density[(i + 1) % cells, j] += charge[p] * fx * (1 - fy)
        density[i, (j + 1) % cells] += charge[p] * (1 - fx) * fy
        density[(i + 1) % cells, (j + 1) % cells] += charge[p] * fx * fy
    return density


def corners(position: Any, charge: Any, cells: int) -> Any:
    x, y = position.T * cells
    i, j = x.astype(int), y.astype(int)
    rows = (i, 1 - (x - i)), ((i + 1) % cells, x - i)
    columns = (j, 1 - (y - j)), ((j + 1) % cells, y - j)
    return ((i * cells + j, charge * wx * wy) for i, wx in rows for j, wy in columns)


def cloud_in_cell_on_arrays(position: Any, charge: Any, cells: int) -> Any:
    parts = (np.bincount(*corner, cells**2) for corner in corners(position, charge, cells))
    return sum(parts).reshape(cells, cells)


def cloud_in_cell_in_jax(position: Any, charge: Any, cells: int) -> Any:
    density = jnp.zeros(cells**2)
    for nodes, shares in corners(position, charge, cells):
        density = density.at[nodes].add(shares)
    return density.reshape(cells, cells)


def plasma(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    return rng.random((4 * n * n, 2)), rng.standard_normal(4 * n * n), n


def springs(position: Any, first: Any, second: Any, steps: int) -> Any:
    """Symplectic Euler steps of masses joined by springs of unit length."""
    x, v = position.copy(), np.zeros_like(position)
    for _ in range(steps):
        apart = x[second] - x[first]
        length = np.linalg.norm(apart, axis=1, keepdims=True)
        kick = 0.1 * (1 - 1 / length) * apart
        np.add.at(v, first, kick)
        np.add.at(v, second, -kick)
        x += 0.1 * v
    return x - position


def springs_in_loops(position: Any, first: Any, second: Any, steps: int) -> Any:
    x, v = position.copy(), np.zeros_like(position)
    for _ in range(steps):
        for k in range(len(first)):
            i, j = first[k], second[k]
            dx, dy = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1]
            pull = 0.1 * (1 - 1 / np.sqrt(dx * dx + dy * dy))
            v[i, 0] += pull * dx
            v[i, 1] += pull * dy
            v[j, 0] -= pull * dx
            v[j, 1] -= pull * dy
        for i in range(len(x)):
            x[i, 0] += 0.1 * v[i, 0]
            x[i, 1] += 0.1 * v[i, 1]
    return x - position


def springs_in_jax(position: Any, first: Any, second: Any, steps: int) -> Any:
    def step(_: Any, state: Any) -> Any:
        x, v = state
        apart = x[second] - x[first]
        kick = 0.1 * (1 - 1 / jnp.linalg.norm(apart, axis=1, keepdims=True)) * apart
        v = v.at[first].add(kick).at[second].add(-kick)
        return x + 0.1 * v, v

    return lax.fori_loop(0, steps, step, (position, jnp.zeros_like(position)))[0] - position


def net(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    knots = np.arange(n * n).reshape(n, n)
    first, second = np.append(knots[:-1], knots[:, :-1]), np.append(knots[1:], knots[:, 1:])
    return rng.normal(np.indices((n, n)).reshape(2, -1).T, 0.1), first, second, 5


KERNELS = [
    Kernel(gravity, gravity, gravity_in_loops, on_jax(gravity), bodies, (160, 1500)),
    Kernel(
        lennard_jones,
        lennard_jones_on_arrays,
        lennard_jones,
        on_jax(lennard_jones_on_arrays),
        crystal,
        (10, 44),
    ),
    Kernel(
        cloud_in_cell,
        cloud_in_cell_on_arrays,
        cloud_in_cell,
        cloud_in_cell_in_jax,
        plasma,
        (64, 600),
    ),
    Kernel(springs, springs, springs_in_loops, springs_in_jax, net, (40, 420)),
]
