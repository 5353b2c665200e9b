"""Sample the posterior of a robust regression, whose density is written with `scipy.stats`.

Hamiltonian Monte Carlo follows the gradient of the density. The whole chain is one compiled call.
"""

import fitting
import numpy as np
from scipy import stats

import letrec

TRUTH = {"intercept": 1.5, "slope": -0.8, "noise": 0.5, "degrees of freedom": 4.0}
NOISE_PRIOR, FREEDOM_PRIOR = stats.halfcauchy(scale=1), stats.gamma(2, scale=10)
LEAPS = 25


def log_posterior(point: np.ndarray, x: np.ndarray, y: np.ndarray) -> float:
    """The two positive parameters are sampled as logarithms, which adds those to the density."""
    noise, freedom = np.exp(point[2]), np.exp(point[3])
    prior = stats.norm.logpdf(point[:2], scale=10).sum()
    prior += NOISE_PRIOR.logpdf(noise) + FREEDOM_PRIOR.logpdf(freedom) + point[2] + point[3]
    return prior + stats.t.logpdf(y, freedom, point[0] + point[1] * x, noise).sum()


@letrec.jit
def sample(x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    density = letrec.value_and_grad(log_posterior)
    draws, point = np.empty((count, 4)), np.array([0.0, 0.0, 0.0, 2.0])
    height, slope = density(point, x, y)
    for index in range(count):
        step = rng.uniform(0.05, 0.3) / np.sqrt(len(x)) * np.array([1, 1, 1, 4])
        start = rng.standard_normal(4)
        moved, momentum, new_height, new_slope = point, start, height, slope
        for _ in range(LEAPS):
            momentum = momentum + step / 2 * new_slope
            moved = moved + step * momentum
            new_height, new_slope = density(moved, x, y)
            momentum = momentum + step / 2 * new_slope
        if np.log(rng.random()) < new_height - height + (start @ start - momentum @ momentum) / 2:
            point, height, slope = moved, new_height, new_slope
        draws[index] = point
    return draws


def main(argv: list[str] | None = None) -> None:
    options = fitting.parse(__doc__, argv, points=1000, draws=2000)
    rng, (intercept, slope, noise, freedom) = np.random.default_rng(options.seed), TRUTH.values()
    x = rng.normal(size=options.points)
    y = stats.t.rvs(freedom, intercept + slope * x, noise, random_state=rng)

    draws = sample(x, y, options.draws, rng)[options.draws // 4 :]
    draws[:, 2:] = np.exp(draws[:, 2:])
    fitting.tabulate(TRUTH, TRUTH.values(), np.median(draws, axis=0))
    if options.plot:
        with fitting.figure(options.plot, len(TRUTH), (11, 3)) as panels:
            for axes, (name, true), column in zip(panels, TRUTH.items(), draws.T, strict=True):
                axes.hist(column, bins=30, density=True)
                axes.axvline(true, color="black")
                axes.set(xlabel=name, yticks=[])


if __name__ == "__main__":
    main()
