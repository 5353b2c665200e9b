"""Bundle adjustment: how far each camera's picture of a point is from where it was seen."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import letrec

Array = np.ndarray
CHUNK = 256
"""So many observations are differentiated together, and stay in the cache."""


def rotate(r: Array, v: Array) -> Array:
    """Rodrigues' formula, for a rotation about `r` by its length."""
    squared = r @ r
    if squared == 0:
        return v + np.cross(r, v)
    angle = math.sqrt(squared)
    axis, cosine = r / angle, math.cos(angle)
    return v * cosine + np.cross(axis, v) * math.sin(angle) + axis * (axis @ v * (1 - cosine))


def residual(
    rotation: Array, centre: Array, lens: Array, point: Array, weight: float, seen: Array
) -> Array:
    y = rotate(rotation, point - centre)
    u = y[:2] / y[2]
    s = u @ u
    distortion = 1 + lens[3] * s + lens[4] * s * s
    return weight * (u * (distortion * lens[0]) + lens[1:3] - seen)


def weight_residual(weight: float) -> float:
    return 1 - weight * weight


@dataclass
class Scene:
    """The first three arrays have a row for each camera."""

    rotations: Array
    centres: Array
    lenses: Array
    points: Array
    weights: Array
    seen: Array

    def observation(self, i: int | Array) -> tuple[Any, ...]:
        c, x = i % len(self.lenses), i % len(self.points)
        camera = self.rotations[c], self.centres[c], self.lenses[c]
        return *camera, self.points[x], self.weights[i], self.seen[i]


def residuals(scene: Scene) -> tuple[Array, Array]:
    errors = np.empty_like(scene.seen)
    for i in range(len(errors)):
        errors[i] = residual(*scene.observation(i))
    return errors, weight_residual(scene.weights)


def total(axis: int, *observations: Any) -> float:
    """Each observation has copies of what it uses, so the gradient keeps their slopes apart."""
    return letrec.vmap(residual, -1, -1)(*observations)[axis].sum()


def jacobian(scene: Scene) -> dict[str, Array]:
    """In compressed sparse rows: two rows of 15 for each observation, and then one of one."""
    n, m, p = len(scene.lenses), len(scene.points), len(scene.weights)
    values, columns = np.empty(31 * p), np.empty(31 * p, np.int32)
    slopes, places = values[: 30 * p].reshape(p, 2, 15), columns[: 30 * p].reshape(p, 2, 15)
    for start in range(0, p, CHUNK):
        chosen = scene.observation(np.arange(start, min(start + CHUNK, p)))
        observations = letrec.tree_map(lambda x: x.T.copy(), chosen)  # in rows, for the lanes
        for axis in range(2):
            by = letrec.grad(total, (1, 2, 3, 4, 5))(axis, *observations)
            each = zip(*letrec.tree_map(np.transpose, by), strict=True)
            for i, (rotation, centre, lens, point, weight) in enumerate(each, start):
                row = slopes[i, axis]
                row[:3], row[3:6], row[6:11], row[11:14] = rotation, centre, lens, point
                row[14] = weight
    for i in range(p):
        c, x = 11 * (i % n), 11 * n + 3 * (i % m)
        for j in range(11):
            places[i, 0, j] = places[i, 1, j] = c + j
        for j in range(3):
            places[i, 0, 11 + j] = places[i, 1, 11 + j] = x + j
        places[i, :, 14] = 11 * n + 3 * m + i
    values[30 * p :] = letrec.vmap(letrec.grad(weight_residual))(scene.weights)
    columns[30 * p :] = 11 * n + 3 * m + np.arange(p)
    rows = np.concatenate([np.arange(0, 30 * p, 15), np.arange(30 * p, 31 * p + 1)])
    return {"rows": rows, "cols": columns, "vals": values}


FUNCTIONS = {"objective": letrec.jit(residuals), "jacobian": letrec.jit(jacobian)}


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    """The input holds one of each, to be repeated."""
    counts = {"cam": "n", "x": "m", "w": "p", "feat": "p"}
    cameras, *rest = (np.array([given[name]] * given[n], float) for name, n in counts.items())
    return (Scene(*np.hsplit(cameras, [3, 6]), *rest),)


def write(name: str, result: Any) -> Any:
    if name == "jacobian":
        return {key: np.append(entries[:30], entries[-1]) for key, entries in result.items()}
    errors, weight_errors = result
    return {
        "reproj_error": {"elements": errors[0], "repeated": len(errors)},
        "w_err": {"element": weight_errors[0], "repeated": len(weight_errors)},
    }


def example(rng: np.random.Generator, size: int = 30_000) -> dict[str, Any]:
    counts = {"n": 50, "m": size // 4, "p": size}
    return counts | {"cam": rng.random(11), "x": rng.random(3) + 2, "w": 0.5, "feat": rng.random(2)}
