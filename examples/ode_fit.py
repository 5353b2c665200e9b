"""Find the rates of a predator and its prey from noisy counts, through an adaptive solver.

The solver is a plain `while` loop that rejects steps, and takes the equations as a closure.
"""

from collections.abc import Callable
from dataclasses import astuple, dataclass, fields

import fitting
import numpy as np
from scipy import integrate, optimize

import letrec

YEARS, NOISE, TOLERANCE = 20.0, 0.05, 1e-6

Field = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Ecology:
    growth: float
    predation: float
    death: float
    conversion: float
    prey: float
    predators: float


TRUTH = Ecology(growth=0.55, predation=0.028, death=0.8, conversion=0.024, prey=33.0, predators=6.0)


def lotka_volterra(p: Ecology) -> Field:
    return lambda y: y * np.array([p.growth - p.predation * y[1], p.conversion * y[0] - p.death])


def solve(f: Field, y: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The states of y' = f(y) at these times, by the 3(2) pair of Bogacki and Shampine."""
    states = np.empty((len(times), len(y)))
    now, step, k1 = 0.0, 0.1, f(y)
    for index, until in enumerate(times):
        while now < until:
            h = min(step, until - now)
            k2 = f(y + h / 2 * k1)
            k3 = f(y + 3 * h / 4 * k2)
            proposal = y + h / 9 * (2 * k1 + 3 * k2 + 4 * k3)
            k4 = f(proposal)
            error = np.linalg.norm(h / 72 * (6 * k2 + 8 * k3 - 5 * k1 - 9 * k4) / y) / TOLERANCE
            if error <= 1:
                now, y, k1 = now + h, proposal, k4
            if error > 1 or h == step:
                # The choice of steps belongs to the method, not to the solution.
                step = letrec.stop_gradient(h * min(5.0, max(0.2, 0.9 / (error + 1e-9) ** (1 / 3))))
        states[index] = y
    return states


def simulate(p: Ecology, times: np.ndarray) -> np.ndarray:
    return solve(lotka_volterra(p), np.array([p.prey, p.predators]), times)


def fit(times: np.ndarray, counts: np.ndarray) -> Ecology:
    start, unravel = letrec.ravel(Ecology(1.0, 0.05, 1.0, 0.05, *counts[0]))

    def residuals(logarithms: np.ndarray, known: int) -> np.ndarray:
        predicted = simulate(unravel(np.exp(logarithms)), times[:known])
        return np.log(predicted / counts[:known]).ravel()

    # Over many cycles there are false minima, so the first cycle is fitted first.
    x, f, jacobian = np.log(start), letrec.jit(residuals), letrec.jacfwd(residuals)
    for known in (len(times) // 2, len(times)):
        x = optimize.least_squares(f, x, jacobian, (x - 3, x + 3), args=(known,)).x
    return unravel(np.exp(x))


def main(argv: list[str] | None = None) -> None:
    args = fitting.parse(__doc__, argv, counts=80)
    times, field = np.linspace(0, YEARS, args.counts), lotka_volterra(TRUTH)
    exact = integrate.odeint(lambda y, _: field(y), [TRUTH.prey, TRUTH.predators], times)
    counts = exact * np.random.default_rng(args.seed).lognormal(0, NOISE, exact.shape)

    found = fit(times, counts)
    fitting.tabulate((f.name for f in fields(Ecology)), astuple(TRUTH), astuple(found))
    if args.plot:
        dense = np.linspace(0, YEARS, 300)
        with fitting.figure(args.plot) as axes:
            lines = axes.plot(dense, simulate(found, dense), label=["prey", "predators"])
            for line, column in zip(lines, counts.T, strict=True):
                axes.plot(times, column, ".", color=line.get_color())
            axes.set(xlabel="year", ylabel="animals", title="Counts, and the fitted solution")
            axes.legend()


if __name__ == "__main__":
    main()
