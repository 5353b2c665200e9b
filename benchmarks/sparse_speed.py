"""Time sparse Jacobians and Hessians on one thread, beside CasADi if it is installed."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import cycle
from typing import Any

import harness  # before NumPy
import numpy as np
from checks import require_close
from scipy.sparse import csc_array

import letrec

ROUNDS = 10
LINKS = np.array([(i, (i + jump) % 1000) for i in range(1000) for jump in (1, 2 + i * i % 37)])


def grid(y: Any) -> Any:
    u, v = y.reshape(2, 40, -1)
    around = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)
    return np.concatenate([around - 4 * u + u * v * v, 1 - v - u * v * v]).ravel()


def bordered(x: Any) -> Any:
    out = x * x[:1] + np.roll(x, 1) ** 2
    out[-1] = np.sum(x * x)
    return out


def time_steps(x: Any) -> Any:
    u = x.copy()
    for _ in range(10):
        u[1:-1] = u[1:-1] + 0.1 * (u[2:] + u[:-2] - 2 * u[1:-1] ** 3)
    return u


def springs(x: Any) -> Any:
    total = 0.0
    for i, j in LINKS:
        dx, dy = x[2 * i] - x[2 * j], x[2 * i + 1] - x[2 * j + 1]
        total += (dx * dx + dy * dy - 1) ** 2
    return total


def valley(x: Any) -> Any:
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


JACOBIANS, HESSIANS = (grid, bordered, time_steps), (springs, valley)


def in_casadi(function: Any, x: Any) -> Callable[[], Any]:
    """The same function on CasADi's symbols, with buffers that it fills in place."""
    import casadi

    symbols = casadi.SX.sym("x", len(x))
    result = function(np.array(casadi.vertsplit(symbols), object))
    if function in HESSIANS:
        matrix = casadi.hessian(result, symbols)[0]
    else:
        matrix = casadi.jacobian(casadi.vertcat(*result), symbols)
    starts, rows = map(np.array, matrix.sparsity().get_ccs())
    (buffer, run), data = casadi.Function("f", [symbols], [matrix]).buffer(), np.empty(len(rows))
    buffer.set_arg(0, memoryview(x))
    buffer.set_res(0, memoryview(data))  # type: ignore[arg-type]

    def call(buffer: Any = buffer) -> Any:
        run()
        return csc_array((data, rows, starts), matrix.shape)

    return call


def row(function: Any) -> list[str]:
    name, is_hessian = function.__name__, function in HESSIANS
    longer, direction = np.random.default_rng(0).uniform(0.1, 1, (2, 2080))
    x, direction = longer[:2000], direction[:2000]
    ours = (letrec.sparse_hessian if is_hessian else letrec.sparse_jacobian)(function)
    dense = letrec.grad(function) if is_hessian else letrec.jit(function)
    require_close(name, ours(x) @ direction, letrec.jvp(dense, (x,), (direction,))[1])
    sizes = cycle([longer, x])
    calls = {"dense": partial(dense, x), "same": partial(ours, x)}
    if find_spec("casadi"):
        calls["casadi"] = in_casadi(function, x)
        require_close(name, calls["casadi"]() @ direction, ours(x) @ direction)
    times = harness.best_milliseconds(calls, ROUNDS)
    times |= harness.best_milliseconds({"new": lambda: ours(next(sizes))}, ROUNDS)
    found = [times.get(key) for key in ("dense", "same", "new", "casadi")]
    cells = [harness.figure(time and 1e3 * time) for time in found]
    return [f"`{name}`", "Hessian" if is_hessian else "Jacobian", f"{ours(x).nnz:,}", *cells]


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    harness.use_one_core()
    head = ["Function", "Matrix", "Entries", "Value or gradient", "Same pattern", "New pattern"]
    table = harness.table([*head, "CasADi"], map(row, (*JACOBIANS, *HESSIANS)))
    harness.publish({"sparse": table}, options.write)


if __name__ == "__main__":
    main()
