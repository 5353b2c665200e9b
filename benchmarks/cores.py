"""What one call gains from every core, for its value and for its gradient. It needs idle cores."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import harness  # before NumPy
import numpy as np
from checks import require_close

import letrec

ROUNDS = 20


def long_formula(spot: Any, strike: Any, time: Any) -> Any:
    d = (np.log(spot / strike) + 0.05 * time) / np.sqrt(time)
    return np.sum(spot * np.tanh(d) - strike * np.exp(-0.02 * time) * np.tanh(d - 0.2))


def all_pairs(x: Any) -> Any:
    return np.sum(np.exp(-((x[:, None] - x) ** 2)))


def stencil(u: Any) -> Any:
    for _ in range(10):
        v = u.copy()
        v[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        u = v
    return np.sum(u * u)


def logistic_regression(weights: Any, data: Any) -> Any:
    return np.sum(np.logaddexp(0, data @ weights))


def narrow_layer(weights: Any, data: Any) -> Any:
    return np.sum(np.tanh(data @ weights) ** 2)


def small_steps(x: Any) -> Any:
    for _ in range(1000):
        x = x * 0.5 + np.sum(x) * 1e-3
    return x.sum()


SHAPES: dict[Callable[..., Any], list[Any]] = {
    long_formula: [1_000_000] * 3,
    all_pairs: [2000],
    stencil: [(500, 500)],
    logistic_regression: [300, (20_000, 300)],
    narrow_layer: [(60, 32), (20_000, 60)],
    small_steps: [20],
}


def call_on(threads: int, function: Callable[..., Any], args: list[Any]) -> Any:
    letrec.threads(threads)
    return function(*args)


def rows(cores: int) -> Iterator[list[str]]:
    for program, shapes in SHAPES.items():
        args = list(map(partial(np.random.default_rng(0).uniform, 0.01, 0.1), shapes))
        name, cells = program.__name__.replace("_", " ").capitalize(), []
        require_close(name, letrec.jit(program)(*args), program(*args))
        for function in (letrec.jit(program), letrec.grad(program)):
            calls = {count: partial(call_on, count, function, args) for count in (1, cores)}
            if not np.array_equal(calls[1](), calls[cores]()):
                sys.exit(f"{name}: the result depends on the number of threads")
            times = harness.best_milliseconds(calls, ROUNDS)
            cells += [harness.figure(times[1]), f"{times[1] / times[cores]:.2f}x"]
        yield [name, *cells]


def main() -> None:
    options, cores = harness.parser(__doc__).parse_args(), os.cpu_count() or 1
    gain = f"Gain from {cores} threads"
    head = ["Program", "Value, ms", gain, "Gradient, ms", gain]
    harness.publish({"cores": harness.table(head, rows(cores))}, options.write)


if __name__ == "__main__":
    main()
