"""Searches for a minimum, without derivatives of their own.

Each gives the point, the value, the status as SciPy numbers it, the iterations and the calls.
"""

from typing import Any

import numpy as np

from letrec.library.numpy.linalg import lapack
from letrec.library.registry import outlined
from letrec.library.scipy.implicit import Dense

_GOLDEN = (3 - 5**0.5) / 2


@outlined
def times_inverse(history: Any, free: Any, v: Any) -> Any:
    """The product with the inverse Hessian of L-BFGS, among the variables where `free` is one."""
    v, shares, scale = v * free, np.zeros(len(history)), np.float64(0)
    curvatures = [(step * free) @ change for step, change in history]
    for k in range(len(history) - 1, -1, -1):
        step, change = history[k]
        if curvatures[k] > 0:
            shares[k] = step @ v / curvatures[k]
            v -= shares[k] * change * free
            scale = scale or curvatures[k] / ((change * free) @ change)
    v *= scale or 1.0
    for k, (step, change) in enumerate(history):
        if curvatures[k] > 0:
            v += (shares[k] - change @ v / curvatures[k]) * step * free
    return v


@outlined
def _along(f: Any, box: Any, x: Any, value: Any, gradient: Any, direction: Any, size: Any) -> Any:
    """A point that meets Wolfe's conditions on the path that the box bends, and the calls."""
    low, high, best = np.float64(0), np.float64(np.inf), (x, value, gradient)
    for calls in range(1, 61):
        trial = np.minimum(np.maximum(x + size * direction, box[0]), box[1])
        there, slopes = f(trial)
        move = trial - x
        fall, slope = gradient @ move, slopes @ move
        # Near a minimum the values drown in rounding before the slopes do.
        is_level = there <= value + 1e-13 * abs(value) and abs(slope) < -0.9 * fall
        if fall < 0 and np.isfinite(slope) and (there <= value + 1e-4 * fall or is_level):
            best = trial, there, slopes
            if slope >= 0.9 * fall or np.any(trial != x + size * direction):
                return best, calls
            low = size
            size = 4 * size if high == np.inf else (low + high) / 2
        else:
            high, share = size, -fall / (2 * (there - value - fall))
            size = low + (high - low) * (min(max(0.1, share), 0.5) if low == 0 else 0.5)
    return best, 60


@outlined
def quasi_newton(f: Any, hessian: Any, x: Any, box: Any, settings: Any) -> Any:
    """L-BFGS in a box. `f` gives the gradient too, which ends the result, with the history."""
    (gtol, ftol, maxiter, most_calls, memory), (value, gradient) = settings, f(x)
    history, calls, count, status = [(x, x)][:0], 1, 0, -1
    while status < 0:
        is_held = x == np.where(gradient > 0, box[0], box[1])
        free = np.where(is_held, 0.0, 1.0)
        steepest = np.max(abs(gradient * free))
        if not np.isfinite(value + steepest):
            status = 3
        elif steepest <= gtol or count >= maxiter or calls >= most_calls:
            status = 0 if steepest <= gtol else 1
        else:
            direction = -times_inverse(history, free, gradient)
            size = np.float64(1) if history else min(1.0, 1 / np.sqrt(direction @ direction))
            if hessian is not None:
                matrix = hessian(x) * np.outer(free, free) + np.diag(1 - free)
                newton = -Dense(lapack.lu(matrix)[0]).solve(gradient * free, False)
                if -np.inf < newton @ gradient < 0:
                    direction, size = newton, np.float64(1)
            direction = np.where(x == np.where(direction < 0, box[0], box[1]), 0.0, direction)
            (new, lower, slopes), spent = _along(f, box, x, value, gradient, direction, size)
            step, calls, count = new - x, calls + spent, count + 1
            if not np.any(step):
                status = -1 if history else 2
                history.clear()
            elif (slopes - gradient) @ step > 0:
                history.append((step, slopes - gradient))
                if len(history) > memory:
                    history.pop(0)
                # One short step may only be the search's own fault.
                promised = -(gradient @ step) + slopes @ times_inverse(history, free, slopes)
                if ftol > 0 and promised <= ftol * max(abs(value), 1.0):
                    status = 0
            x, value, gradient = new, lower, slopes
    return x, value, status, count, calls, gradient, history


@outlined
def simplex(f: Any, x: Any, box: Any, settings: Any) -> Any:
    """Nelder and Mead's method."""
    (xatol, fatol, maxiter, most_calls, adaptive), n = settings, len(x)
    size = n if adaptive else 2
    expansion, contraction, shrinking = 1 + 2 / size, 0.75 - 0.5 / size, 1 - 1 / size
    points, values, calls, count = np.zeros((n + 1, n)) + x, np.zeros(n + 1), 0, 1

    def visit(point: Any) -> Any:
        nonlocal calls
        inside, calls = np.minimum(np.maximum(point, box[0]), box[1]), calls + 1
        return inside, f(inside)

    for i in range(n + 1):
        if i > 0:
            moved = 1.05 * x[i - 1] or 0.00025
            points[i, i - 1] = min(moved, 2 * box[1][i - 1] - moved)
        points[i], values[i] = visit(points[i])
    while True:
        order = np.argsort(values, kind="stable")
        points, values = points[order], values[order]
        is_small = np.max(abs(points - points[0])) <= xatol and values[n] - values[0] <= fatol
        if is_small or calls >= most_calls or count >= maxiter:
            status = 0 if is_small else 1 if calls >= most_calls else 2
            return points[0].copy(), values[0], status, count, calls
        centre, count = np.sum(points[:n], 0) / n, count + 1
        away = centre - points[n]
        point, value = visit(centre + away)
        if not values[0] <= value < values[n - 1]:
            expands, is_outside = value < values[0], value < values[n]
            reach = expansion if expands else contraction if is_outside else -contraction
            other, there = visit(centre + reach * away)
            if there < value if expands else there <= value if is_outside else there < values[n]:
                point, value = other, there
            elif not expands:
                for i in range(1, n + 1):
                    points[i], values[i] = visit(points[0] + shrinking * (points[i] - points[0]))
                continue
        points[n], values[n] = point, value


@outlined
def downhill(f: Any, a: Any, b: Any) -> Any:
    """Three points, of which the middle one is the lowest, and the calls. NaN if there are none."""
    fa, fb = f(a), f(b)
    if fa < fb:
        a, b, fb = b, a, fa
    for calls in range(3, 1000):
        c = b + (b - a) / (1 - _GOLDEN)
        fc = f(c)
        if not fc < fb:
            return a, b if fc >= fb else np.nan, c, calls
        a, b, fb = b, c, fc
    return a, np.nan, b, 1000


@outlined
def in_interval(f: Any, low: Any, x: Any, high: Any, tolerances: Any, maxiter: int) -> Any:
    """Brent's method. `w` is the second lowest point, and `v` the one that was so before."""
    fx, step, earlier = f(x), np.float64(0), np.float64(0)
    w, fw, v, fv = x, fx, x, fx
    for count in range(maxiter):
        least, middle = tolerances[0] * abs(x) + tolerances[1], (low + high) / 2
        if fx != fx or abs(x - middle) <= 2 * least - (high - low) / 2:
            return x, fx, 2 if fx != fx else 0, count, count + 1
        r, q = (x - w) * (fx - fv), (x - v) * (fx - fw)
        vertex = ((x - w) * r - (x - v) * q) / (2 * (q - r))
        if abs(earlier) > least and abs(vertex) < abs(earlier) / 2 and low < x + vertex < high:
            earlier, step = step, vertex
            if min(x + step - low, high - x - step) < 2 * least:
                step = least if middle >= x else -least
        else:
            earlier = (low if x >= middle else high) - x
            step = _GOLDEN * earlier
        u = x + (step if abs(step) >= least else least if step >= 0 else -least)
        fu = f(u)
        if fu <= fx:
            low, high = (x, high) if u >= x else (low, x)
            v, fv, w, fw, x, fx = w, fw, x, fx, u, fu
        else:
            low, high = (u, high) if u < x else (low, u)
            if fu <= fw or w == x:
                v, fv, w, fw = w, fw, u, fu
            elif fu <= fv or v in (x, w):
                v, fv = u, fu
    return x, fx, 1, maxiter, maxiter + 1
