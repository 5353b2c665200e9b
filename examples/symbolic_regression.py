"""Find the formula behind noisy measurements: try each small one, and fit its constants.

A formula is data for a small interpreter, so one compiled gradient serves every candidate.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations_with_replacement

import fitting
import numpy as np
from scipy import optimize

import letrec


@dataclass(frozen=True)
class Apply:
    operator: str
    operands: list[Formula]


Formula = Apply | float | str  # a constant, or "x"


def binary(operator: str, left: Formula, right: Formula) -> Apply:
    return Apply(operator, [left, right])


def evaluate(formula: Formula, x: float) -> float:
    match formula:
        case Apply("+", [left, right]):
            return evaluate(left, x) + evaluate(right, x)
        case Apply("*", [left, right]):
            return evaluate(left, x) * evaluate(right, x)
        case Apply("sin", [operand]):
            return math.sin(evaluate(operand, x))
        case Apply("exp", [operand]):
            return math.exp(evaluate(operand, x))
        case float():
            return formula
    return x


def show(formula: Formula) -> str:
    match formula:
        case Apply(operator, [left, right]):
            return f"{show(left)} {operator} {show(right)}"
        case Apply(function, [operand]):
            return f"{function}({show(operand)})"
    return formula if isinstance(formula, str) else f"{formula:.3f}"


def candidates() -> Iterator[Formula]:
    """Each sum of two terms, which are a constant times at most two factors."""
    factors = ["x", *(Apply(function, [binary("*", 1.0, "x")]) for function in ("exp", "sin"))]
    products = (p for count in (0, 1, 2) for p in combinations_with_replacement(factors, count))
    terms = [reduce(partial(binary, "*"), product, 1.0) for product in products]
    return (binary("+", *pair) for pair in combinations_with_replacement(terms, 2))


@letrec.value_and_grad
def log_error(
    constants: np.ndarray, unravel: Callable[[np.ndarray], Formula], xs: np.ndarray, ys: np.ndarray
) -> float:
    formula = unravel(constants)
    return math.log(sum((evaluate(formula, x) - y) ** 2 for x, y in zip(xs, ys, strict=True)))


def fit(
    formula: Formula, xs: np.ndarray, ys: np.ndarray, starts: int, rng: np.random.Generator
) -> tuple[float, Formula]:
    """The formula with its best constants, after a score of its misfit and its length."""
    constants, unravel = letrec.ravel(formula)
    descend = partial(optimize.minimize, jac=True, bounds=optimize.Bounds(-5, 5), tol=1e-4)
    # There are many local minima, so descent starts from the best of many more guesses.
    draws = rng.uniform(-3, 3, (100 * starts, len(constants)))
    guesses = sorted(draws, key=lambda x: log_error(x, unravel, xs, ys)[0])[:starts]
    best = min((descend(log_error, x, (unravel, xs, ys)) for x in guesses), key=lambda r: r.fun)
    # Among this many candidates, a price on constants alone would let some fit the noise.
    symbols = len(show(formula).split())
    return len(xs) * best.fun + symbols * math.log(len(xs)), unravel(best.x)


def main(argv: list[str] | None = None) -> None:
    args = fitting.parse(__doc__, argv, points=100, starts=5)
    rng = np.random.default_rng(args.seed)
    xs = np.linspace(0, 6, args.points)
    ys = 0.5 + 3 * np.exp(-0.4 * xs) * np.sin(2 * xs) + rng.normal(0, 0.05, len(xs))

    ranked = sorted((fit(f, xs, ys, args.starts, rng) for f in candidates()), key=lambda r: r[0])
    print(f"the best of {len(ranked)} formulas, for 0.5 + 3 * exp(-0.4 * x) * sin(2 * x):")
    for score, formula in ranked[:5]:
        print(f"{score:8.1f}  {show(formula)}")
    if args.plot:
        best, dense = ranked[0][1], np.linspace(0, 6, 300)
        with fitting.figure(args.plot) as axes:
            axes.plot(xs, ys, ".", dense, [evaluate(best, x) for x in dense])
            axes.set(title=show(best), xlabel="x")


if __name__ == "__main__":
    main()
