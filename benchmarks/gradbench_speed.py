"""Time GradBench's problems at a middle size, on one thread.

Jitted JAX is checked and timed too on three of them, if it is installed.
"""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import harness  # before NumPy
import numpy as np
from gradbench_problems import NAMES, load

import letrec

IN_JAX = ("llsq", "lse", "gmm")


def milliseconds(calls: list[Callable[[], object]]) -> list[float]:
    return [1e3 * seconds for seconds in harness.best_mean_seconds(calls)]


def jax_calls(name: str, args: tuple[Any, ...], results: list[Any]) -> list[Callable[[], object]]:
    from gradbench_jax import calls

    theirs = calls(name, args)
    for call, result in zip(theirs, results, strict=True):
        letrec.tree_map(partial(np.testing.assert_allclose, rtol=1e-8), result, call())
    return theirs


def row(name: str, with_jax: bool) -> list[str]:
    problem = load(name)
    args = problem.read(problem.example(np.random.default_rng(0)))
    calls = [partial(function, *args) for function in problem.FUNCTIONS.values()]
    results = [call() for call in calls]
    if len(calls) > 2:  # an optimiser, in each pair of modes
        times = zip(problem.FUNCTIONS, milliseconds(calls), strict=True)
        return ["", ", ".join(f"{mode} {time:.3g}" for mode, time in times), "", "", ""]
    value, derivative, *jax = milliseconds(
        calls + (jax_calls(name, args, results) if with_jax and name in IN_JAX else [])
    )
    cells = [f"{figure:.3g}" for figure in (value, derivative, derivative / value, *jax)]
    return cells + [""] * (5 - len(cells))


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("problems", nargs="*", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument("--no-jax", action="store_true", help="leave out JAX")
    options = parser.parse_args()
    if unknown := set(options.problems) - set(NAMES):
        parser.error(f"there is no problem {unknown.pop()!r}")
    harness.use_one_core()
    with_jax = not options.no_jax and find_spec("jax") is not None
    head = ["Problem", "Value, ms", "Derivative, ms", "Ratio", "JAX value", "JAX derivative"]
    rows = ([f"`{name}`", *row(name, with_jax)] for name in options.problems or NAMES)
    harness.publish({"gradbench": harness.table(head, rows)}, options.write)


if __name__ == "__main__":
    main()
