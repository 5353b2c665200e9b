"""Levenberg and Marquardt's method in a trust region, for roots and for least squares in a box.

Nothing here has a derivative.
"""

from typing import Any, NamedTuple

import numpy as np

from letrec.library.numpy.linalg import lapack
from letrec.library.registry import outlined
from letrec.library.scipy.implicit import Dense
from letrec.library.scipy.problems import EPSILON

LOSSES = "linear", "huber", "soft_l1", "cauchy", "arctan"
EXHAUSTED, FLAT, NO_GAIN, NO_MOVE, STUCK = 0, 1, 2, 3, -1
"""How a search ends. All but the last are the statuses of `least_squares`."""


class Search(NamedTuple):
    is_for_root: bool
    xtol: Any
    ftol: Any
    gtol: Any
    most_calls: int
    scales: Any
    """Those of the variables. If it is empty, they follow the Jacobian."""
    reach: Any
    """The first radius, over the size of the first point."""


class Found(NamedTuple):
    x: Any
    residuals: Any
    jacobian: Any
    gradient: Any
    cost: Any
    status: int
    calls: int
    jacobians: int


@outlined
def cost(loss: Any, residuals: Any) -> Any:
    """`loss` is None, or its place among `LOSSES` and the scale of the residuals."""
    if loss is None:
        return residuals @ residuals / 2
    kind, z = loss[0], (residuals / loss[1]) ** 2
    if kind == 1:
        rho = np.where(z <= 1, z, 2 * np.sqrt(z) - 1)
    elif kind == 2:
        rho = 2 * z / (np.sqrt(1 + z) + 1)
    else:
        rho = np.log1p(z) if kind == 3 else np.arctan(z)
    return loss[1] ** 2 * np.sum(rho) / 2


@outlined
def _weighted(loss: Any, residuals: Any, jacobian: Any) -> Any:
    """Plain least squares that has the gradient and about the curvature of the loss."""
    if loss is None:
        return residuals, jacobian
    kind, first, second = loss[0], np.empty(len(residuals)), np.empty(len(residuals))
    for i in range(len(residuals)):
        z = (residuals[i] / loss[1]) ** 2
        if kind == 1:
            slope, bend = (1.0, 1.0) if z <= 1 else (1 / np.sqrt(z), 0.0)
        elif kind == 2:
            slope, bend = 1 / np.sqrt(1 + z), 1 / np.sqrt(1 + z) / (1 + z)
        elif kind == 3:
            slope, bend = 1 / (1 + z), (1 - z) / (1 + z) ** 2
        else:
            slope, bend = 1 / (1 + z * z), (1 - 3 * z * z) / (1 + z * z) ** 2
        first[i], second[i] = slope, np.sqrt(max(bend, EPSILON))
    return residuals * first / second, jacobian * second[:, None]


def differences(f: Any, box: Any, least: float, x: Any, value: Any) -> Any:
    columns = np.empty((len(x), len(value)))
    for j in range(len(x)):
        moved, step = x.copy(), 1.49e-8 * (max(abs(x[j]), least) or 1.0)
        moved[j] += step if x[j] + step <= box[1][j] else -step
        step = moved[j] - x[j]
        columns[j] = (f(moved) - value) / step
    return columns.T


@outlined
def _length(v: Any) -> Any:
    return np.sqrt(v @ v)


@outlined
def _step(jacobian: Any, residuals: Any, gradient: Any, radius: Any) -> Any:
    """The best within about the radius, by Moré's iteration, and whether it is undamped."""
    if len(residuals) == len(gradient):
        step = -Dense(lapack.lu(jacobian)[0]).solve(residuals, False)
        if _length(step) <= radius:
            return step, True
    normal, step = jacobian.T @ jacobian, gradient * 0
    damping, low, high = np.float64(0), np.float64(0), _length(gradient) / radius
    for _ in range(20 if high > 0 else 0):
        damped = normal.copy()
        for i in range(len(step)):
            damped[i, i] = damped[i, i] * (1 + EPSILON) + damping or 1.0
        factors = Dense(lapack.lu(damped)[0])
        step = -factors.solve(gradient, False)
        length = _length(step)
        if length <= 1.1 * radius and (damping == 0 or length >= 0.9 * radius):
            break
        low, high = (low, damping) if length < radius else (damping, high)
        damping += (length / radius - 1) * length**2 / (step @ factors.solve(step, False))
        if not low < damping < high:
            damping = max(np.sqrt(low * high), high / 1000)
    return step, bool(damping == 0) and len(residuals) != len(gradient)


@outlined
def descend(f: Any, derivative: Any, loss: Any, x: Any, box: Any, search: Any) -> Any:
    """`derivative` takes a point and the residuals there."""
    (lower, upper), value, n = box, f(x), len(x)
    height, calls, jacobians, status = cost(loss, value), 1, 0, EXHAUSTED
    weights, radius = np.zeros(n) if len(search.scales) == 0 else 1 / search.scales, np.float64(0)
    while True:
        residuals, jacobian = _weighted(loss, value, derivative(x, value))
        if jacobian.shape != (len(value), n):
            raise ValueError(f"the Jacobian has shape {jacobian.shape}, not {(len(value), n)}")
        gradient, jacobians, shares = residuals @ jacobian, jacobians + 1, np.empty(n)
        if len(search.scales) == 0:
            weights = np.maximum(weights, np.sqrt(np.sum(jacobian * jacobian, 0)))
        steepest = np.float64(0)
        for j in range(n):
            weights[j] = weights[j] or 1.0
            is_held = x[j] == (lower[j] if gradient[j] > 0 else upper[j])
            shares[j] = 0.0 if is_held else 1 / weights[j]
            steepest = steepest if is_held else max(steepest, abs(gradient[j]))
        if status == EXHAUSTED and not np.isfinite(height + gradient @ gradient):
            status = STUCK
        elif status == EXHAUSTED and (height == 0 or steepest <= search.gtol):
            status = STUCK if search.is_for_root and height > 0 else FLAT
        if status != EXHAUSTED or calls >= search.most_calls:
            return Found(x, value, jacobian, gradient, height, status, calls, jacobians)
        radius, gain = radius or search.reach * (_length(weights * x) or 1.0), np.float64(0)
        while not gain > 0 and status == EXHAUSTED and calls < search.most_calls:
            step, is_whole = _step(jacobian * shares, residuals, gradient * shares, radius)
            trial = np.minimum(np.maximum(x + step * shares, lower), upper)
            there, move, calls = f(trial), trial - x, calls + 1
            if len(there) != len(value):
                raise ValueError("the number of residuals has changed")
            change, gain = jacobian @ move, height - cost(loss, there)
            promised = -(gradient @ move) - change @ change / 2
            is_good = promised > 0 and gain > 0.25 * promised
            radius = (
                max(radius, 2 * _length(step)) if is_good and gain > 0.75 * promised else radius
            )
            radius = radius if is_good else min(radius, _length(step)) / 4
            if _length(step) <= search.xtol * _length(weights * (abs(x) + search.xtol)):
                is_root = is_whole or _length(step) > 1e6 * _length(residuals)
                status = NO_MOVE if is_root or not search.is_for_root else STUCK
            elif is_good and gain < search.ftol * height and radius > 1.2 * _length(step):
                status = NO_GAIN
            if gain > 0:
                x, value, height = trial, there, cost(loss, there)
