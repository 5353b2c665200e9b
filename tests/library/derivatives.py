"""Holds the derivatives of a case against finite differences, and its two modes together."""

import numpy as np
from library.harness import define, outcome

import letrec


def _float_paths(value, path):
    if isinstance(value, tuple | list):
        return [p for at, item in enumerate(value) for p in _float_paths(item, f"{path}[{at}]")]
    is_number = isinstance(value, np.ndarray | np.generic | float | complex)
    is_double = is_number and np.result_type(value) in (np.float64, np.complex128)
    return [(path, value)] if is_double else []


def random_like(random, value):
    made = random.normal(size=np.shape(value))
    return made + 1j * random.normal(size=np.shape(value)) if np.iscomplexobj(value) else made


def weighted_sum(case, dtype=np.float64):
    """The case as a scalar function of its inputs and weights, and random weights; or None."""
    paths = _float_paths(outcome(case.function, case.arguments(dtype=dtype)), "result")
    if not paths or not case.floats or "gradient" in case.without:
        return None
    *statements, last = case.text.split("; ")
    terms = [f"np.sum(weights[{at}] * {path}).real" for at, (path, _) in enumerate(paths)]
    lines = [*statements, f"result = {last}", f"return {' + '.join(terms)}"]
    random = np.random.default_rng(1)
    weights = tuple(np.asarray(random_like(random, value)) for _, value in paths)
    return define("loss", [*case.parameters, "weights"], lines), weights


def check_gradient(case, target, dtype=np.float64):
    """Compare the value with NumPy's, and the gradient with its central differences."""
    loss, weights = weighted_sum(case, dtype)
    count = len(case.floats)
    compiled = letrec.jit(letrec.value_and_grad(loss, tuple(range(count))), target=target)

    def nudged(at, index, step):
        args = case.arguments(dtype=dtype)
        moved = np.array(args[at])
        moved[index] += step
        args[at] = moved if isinstance(args[at], np.ndarray) else moved[()]
        return outcome(loss, [*args, weights])

    expected = [np.zeros_like(value) for value in case.arguments(dtype=dtype)[:count]]
    for at, slopes in enumerate(expected):
        for unit in (1, 1j) if np.iscomplexobj(slopes) else (1,):
            for index in np.ndindex(slopes.shape):
                rise = nudged(at, index, 1e-6 * unit) - nudged(at, index, -1e-6 * unit)
                slopes[index] += unit * rise / 2e-6
    scale = max(1, abs(nudged(0, ..., 0)))
    assert np.isfinite(scale), "the case must be finite on its plain inputs"
    for variant in ("plain", "strided"):
        value, actual = compiled(*case.arguments(variant, dtype), weights)
        np.testing.assert_allclose(value, nudged(0, ..., 0), 0, 1e-12 * scale)
        for name, ours, theirs in zip(case.floats, actual, expected, strict=True):
            assert np.result_type(ours) == theirs.dtype
            np.testing.assert_allclose(
                ours, theirs, 1e-5, 1e-8 * scale, err_msg=f"{name} {variant}"
            )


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
    return define("derivatives", [*case.parameters, "weights", "direction"], lines, loss=loss)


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


def _sparse_derivatives(case, is_second):
    """A function that gives a sparse matrix, and its product with a vector by the dense modes."""
    count, paths = (
        len(case.floats),
        _float_paths(outcome(case.function, case.arguments()), "result"),
    )
    points, argnums = "".join(f"{name}, " for name in case.floats), tuple(range(count))
    *statements, last = case.text.split("; ")
    flat = f"letrec.ravel(({''.join(f'{path}, ' for path, _ in paths)}))[0]"
    floats = define("floats", case.parameters, [*statements, f"result = {last}", f"return {flat}"])
    given = ", ".join(case.parameters)
    lines = [
        f"flat = lambda {points}: floats({given})",
        "weighted = lambda y: np.sum(y * np.cos(np.arange(len(y))))",
        f"loss = lambda {points}: weighted(flat({points}){' ** 2' * is_second})",
    ]
    if is_second:
        lines += [
            f"slopes = lambda {points}: letrec.ravel(letrec.grad(loss, {argnums})({points}))[0]",
            f"outer = lambda {points}: weighted(slopes({points}))",
            f"matrix = letrec.sparse_hessian(loss, {argnums})({points})",
        ]
    else:
        lines += ["outer = loss", f"matrix = letrec.sparse_jacobian(flat, {argnums})({points})"]
    lines.append(f"return matrix, letrec.ravel(letrec.grad(outer, {argnums})({points}))[0]")
    return define("derivatives", case.parameters, lines, floats=floats)


def check_sparse(case, target, is_second=False):
    """One compiled function, at points that take other branches and then at the first again."""
    compiled, count = (
        letrec.jit(_sparse_derivatives(case, is_second), target=target),
        len(case.floats),
    )
    compared = 0
    for variant, factor in [("plain", 1), ("plain", 1.01), ("strided", -1), ("plain", 1)]:
        args, copies = case.arguments(variant), case.arguments(variant)
        for at in range(count):
            for each in (args, copies):
                each[at] *= factor
        want = outcome(case.function, copies)
        parts = [] if isinstance(want, Exception) else _float_paths(want, "")
        if parts and all(np.isfinite(value).all() for _, value in parts):
            matrix, dense = compiled(*args)
            matrix.check_format()
            assert matrix.has_canonical_format
            product = np.cos(np.arange(matrix.shape[0])) @ matrix
            scale = max(1, np.max(abs(matrix.data), initial=0))
            np.testing.assert_allclose(product, dense, 1e-9, 1e-10 * scale, err_msg=str(factor))
            compared += 1
    assert compared >= 2


def _moved(value, by):
    return value + by if isinstance(value, np.ndarray) else type(value)(value + by)


def check_mapped(case, target):
    """Holds `vmap` against the loop in NumPy, with the first input mapped and then all of them."""
    loss, weights = weighted_sum(case)
    args, count = case.arguments(), len(case.floats)
    for mapped in dict.fromkeys((1, count)):
        items = [
            [_moved(x, 1e-3 * k) if at < mapped else x for at, x in enumerate(case.arguments())]
            for k in range(5)
        ]
        stacks = [np.stack(column) for column in list(zip(*items, strict=True))[:mapped]]
        axes = (0,) * mapped + (None,) * (len(args) - mapped + 1)
        shared, expected = case.arguments()[mapped:], []
        for k in range(5):  # it may write to what the items share
            expected.append(outcome(loss, [*items[k][:mapped], *shared, weights]))
        if any(isinstance(value, Exception) for value in expected):
            continue  # the move has left its domain
        compiled = letrec.vmap(letrec.jit(loss, target=target), axes)
        actual = compiled(*stacks, *case.arguments()[mapped:], weights)
        np.testing.assert_allclose(actual, expected, 1e-9, 1e-11)


def check_blocks(case, target):
    """Holds both Jacobians by the first input against single directions."""
    loss, weights = weighted_sum(case)
    first, others = case.floats[0], "".join(f"{name}, " for name in case.parameters[1:])
    lines = [
        f"f = lambda x: np.sin(loss(x, {others}weights) * np.array([1.0, 0.5]))",
        f"if mode == 0: return letrec.jvp(f, ({first},), (direction,))[1]",
        f"return letrec.jacfwd(f)({first}) if mode == 1 else letrec.jacrev(f)({first})",
    ]
    either = define("blocks", [*case.parameters, "weights", "direction", "mode"], lines, loss=loss)
    point, compiled = case.arguments()[0], letrec.jit(either, target=target)
    direction = _moved(point * 0, random_like(np.random.default_rng(3), point))
    along, *jacobians = (compiled(*case.arguments(), weights, direction, mode) for mode in range(3))
    for jacobian in jacobians:
        found = np.tensordot(jacobian, direction, np.ndim(direction))
        np.testing.assert_allclose(found, along, 1e-8, 1e-10)
