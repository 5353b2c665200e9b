"""The parts of the rewrites that JAX and PyTorch share. `xp` is the one's or the other's NumPy."""

from typing import Any

import numpy as np
from workloads.programs.expr_fit import Add, Const, Expr, IfPositive, Mul, Sin, Var

from peers.flattening import FAR

BOOLE_WEIGHTS = np.array([7, 32, 12, 32, 7]) / 90
"""Simpson's rule on two halves, with its correction."""


def signal(xp: Any, p: Any, x: Any) -> Any:
    wave = p.amplitude * xp.exp(-p.decay * x) * xp.sin(p.frequency * x)
    return wave + p.width / ((x - p.center) ** 2 + p.width**2)


def simpson_mesh(p: Any, lo: float, hi: float, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """Five points and weights for each accepted interval, refined breadth first in NumPy."""
    starts, width, points, weights = np.array([lo]), hi - lo, [], []
    while starts.size:
        x = starts[:, None] + width * np.array([0, 0.25, 0.5, 0.75, 1])
        done = np.abs(signal(np, p, x) @ (width / 12 * np.array([-1, 4, -6, 4, -1]))) <= 15 * tol
        points.append(x[done])
        weights.append(np.full((done.sum(), 5), width * BOOLE_WEIGHTS))
        starts, width, tol = x[~done][:, [0, 2]].ravel(), width / 2, tol / 2
    return np.concatenate(points), np.concatenate(weights)


def anti_diagonals(n: int, m: int) -> tuple[np.ndarray, np.ndarray]:
    """For each anti-diagonal and row of a table: the column, and a penalty if it is outside."""
    j = np.arange(n + m - 1)[:, None] - np.arange(n)
    return np.clip(j, 0, m - 1), np.where((j >= 0) & (j < m), 0.0, FAR)


def expr_fit(xp: Any, constants: Any, expr: Expr, xs: Any, ys: Any) -> Any:
    """All points at once, through both branches."""

    def evaluate(e: Expr) -> Any:
        match e:
            case Var():
                return xs
            case Const(index):
                return constants[index]
            case Add(a, b):
                return evaluate(a) + evaluate(b)
            case Mul(a, b):
                return evaluate(a) * evaluate(b)
            case Sin(a):
                return xp.sin(evaluate(a))
            case IfPositive(test, a, b):
                return xp.where(evaluate(test) > 0, evaluate(a), evaluate(b))

    return xp.mean((evaluate(expr) - ys) ** 2)
