"""Holds forward mode against reverse mode, and second derivatives against finite differences."""

import numpy as np
from library.harness import define, outcome, random_like, weighted_sum

import letrec


def _dot(a, b):
    return sum(np.sum(np.conj(x) * y).real for x, y in zip(a, b, strict=True))


def _derivatives(case, loss):
    """A function that gives the slope and Hessian product along a direction, each in two ways.

    They are of the squared loss, whose second derivative shows even what a linear case does.
    """
    count = len(case.floats)
    points, others = (
        "".join(f"{name}, " for name in part) for part in (case.floats, case.parameters[count:])
    )
    along = " + ".join(f"np.sum(np.conj(g[{at}]) * direction[{at}]).real" for at in range(count))
    lines = [
        f"squared = lambda {points}: loss({points}{others}weights) ** 2",
        f"gradient = letrec.grad(squared, {tuple(range(count))})",
        f"slope = letrec.jvp(squared, ({points}), direction)[1]",
        f"first, forward = letrec.jvp(gradient, ({points}), direction)",
        f"along = lambda g: {along}",
        f"second = letrec.grad(lambda {points}: along(gradient({points})), {tuple(range(count))})",
        f"return slope, first, forward, second({points})",
    ]
    function = define("derivatives", [*case.parameters, "weights", "direction"], lines)
    function.__globals__.update(letrec=letrec, loss=loss)
    return function


def check_higher_derivatives(case, target):
    loss, weights = weighted_sum(case)
    random, count = np.random.default_rng(2), len(case.floats)

    def like(value):
        made = np.asarray(random_like(random, value))
        return made if isinstance(value, np.ndarray) else made[()]

    u, v = (tuple(map(like, case.arguments()[:count])) for _ in range(2))
    compiled = letrec.jit(_derivatives(case, loss), target=target)
    slope, gradient, forward, reverse = compiled(*case.arguments(), weights, u)

    def squared(a, b):
        args = case.arguments()
        for at in range(count):
            moved = np.asarray(args[at] + a * u[at] + b * v[at])
            args[at] = moved if isinstance(args[at], np.ndarray) else moved[()]
        return outcome(loss, [*args, weights]) ** 2

    def mixed(h):
        return (squared(h, h) - squared(h, -h) - squared(-h, h) + squared(-h, -h)) / (4 * h * h)

    scale = max(1, squared(0, 0), *(np.max(abs(part), initial=0) for part in forward))
    np.testing.assert_allclose(slope, _dot(gradient, u), 1e-10, 1e-12 * scale, err_msg="forward")
    for ours, theirs in zip(forward, reverse, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-11 * scale, err_msg="the two orders")
    extrapolated = (4 * mixed(1e-4) - mixed(2e-4)) / 3
    np.testing.assert_allclose(_dot(forward, v), extrapolated, 1e-5, 1e-6 * scale, err_msg="second")
