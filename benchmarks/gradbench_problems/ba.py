"""Bundle adjustment: how far each camera's picture of a point is from where it was seen."""

import math
from typing import Any

import numpy as np

import letrec


def rotate(r: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Rodrigues' formula, for a rotation about `r` by its length."""
    squared = r @ r
    if squared == 0:
        return v + np.cross(r, v)
    angle = math.sqrt(squared)
    axis, cosine = r / angle, math.cos(angle)
    return v * cosine + np.cross(axis, v) * math.sin(angle) + axis * (axis @ v * (1 - cosine))


def residual(camera: np.ndarray, point: np.ndarray, weight: float, seen: np.ndarray) -> np.ndarray:
    y = rotate(camera[:3], point[:3] - camera[3:6])
    u = y[:2] / y[2]
    s = u @ u
    distortion = 1 + camera[9] * s + camera[10] * s * s
    return weight * (u * (distortion * camera[6]) + camera[7:9] - seen[:2])


def weight_residual(weight: float) -> float:
    return 1 - weight * weight


def residuals(
    cameras: np.ndarray, points: np.ndarray, weights: np.ndarray, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    errors, weight_errors = np.empty((len(weights), 2)), np.empty(len(weights))
    for i, weight in enumerate(weights):
        errors[i] = residual(cameras[i % len(cameras)], points[i % len(points)], weight, seen[i])
        weight_errors[i] = weight_residual(weight)
    return errors, weight_errors


def jacobian(
    cameras: np.ndarray, points: np.ndarray, weights: np.ndarray, seen: np.ndarray
) -> dict[str, np.ndarray]:
    """In compressed sparse rows: two rows of 15 for each observation, and then one of one."""
    n, m, p = len(cameras), len(points), len(weights)
    values, columns = np.empty(31 * p), np.empty(31 * p, np.int32)
    blocks, places = values[: 30 * p].reshape(p, 2, 15), columns[: 30 * p].reshape(p, 2, 15)
    for i, weight in enumerate(weights):
        c, x = i % n, i % m
        by = letrec.jacrev(residual, argnums=(0, 1, 2))(cameras[c], points[x], weight, seen[i])
        blocks[i, :, :11], blocks[i, :, 11:14], blocks[i, :, 14] = by
        values[30 * p + i] = letrec.grad(weight_residual)(weight)
        places[i, :, :11] = 11 * c + np.arange(11)
        places[i, :, 11:14] = 11 * n + 3 * x + np.arange(3)
        places[i, :, 14] = columns[30 * p + i] = 11 * n + 3 * m + i
    rows = np.concatenate([np.arange(0, 30 * p, 15), np.arange(30 * p, 31 * p + 1)])
    return {"rows": rows, "cols": columns, "vals": values}


FUNCTIONS = {"objective": letrec.jit(residuals), "jacobian": letrec.jit(jacobian)}


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    """The input holds one of each, to be repeated."""
    counts = {"cam": "n", "x": "m", "w": "p", "feat": "p"}
    return tuple(np.array([given[name]] * given[count], float) for name, count in counts.items())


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
