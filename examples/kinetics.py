"""Find the rate constants of Robertson's stiff reactions from a table of noisy concentrations."""

import fitting
import numpy as np
from scipy import integrate, optimize

import letrec

RATES, NOISE = np.array([0.04, 3e7, 1e4]), 0.02


def reactions(t: float, y: np.ndarray, k: np.ndarray) -> list[float]:
    first, second = k[0] * y[0] - k[2] * y[1] * y[2], k[1] * y[1] ** 2
    return [-first, first - second, second]


def simulate(k: np.ndarray, times: np.ndarray) -> np.ndarray:
    span, start = (0, times[-1]), [1, 0, 0]
    path = integrate.solve_ivp(
        reactions, span, start, "BDF", times, args=(k,), rtol=1e-7, atol=1e-12
    )
    return path.y.T


def misfit(logarithms: np.ndarray, times: np.ndarray, table: np.ndarray) -> float:
    return np.mean(np.log(simulate(np.exp(logarithms), times) / table) ** 2)


def main(argv: list[str] | None = None) -> None:
    args = fitting.parse(__doc__, argv, rows=30)
    times, rng = np.geomspace(1e-2, 1e5, args.rows), np.random.default_rng(args.seed)
    table = simulate(RATES, times) * rng.lognormal(0, NOISE, (args.rows, 3))

    objective, guess = letrec.value_and_grad(misfit), np.log([0.1, 1e7, 1e3])
    found = np.exp(optimize.minimize(objective, guess, (times, table), "L-BFGS-B", jac=True).x)
    units = np.array([1, 1e7, 1e4])
    fitting.tabulate(["k1", "k2 / 1e7", "k3 / 1e4"], RATES / units, found / units)
    if args.plot:
        dense = np.geomspace(times[0], times[-1], 200)
        with fitting.figure(args.plot) as axes:
            lines = axes.loglog(dense, simulate(found, dense), label=["A", "B", "C"])
            for line, column in zip(lines, table.T, strict=True):
                axes.plot(times, column, ".", color=line.get_color())
            axes.set(xlabel="time", ylabel="concentration", title="The table, and the fit")
            axes.legend()


if __name__ == "__main__":
    main()
