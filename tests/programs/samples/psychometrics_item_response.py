"""The marginal likelihood of test answers under a two-parameter logistic model."""

import numpy as np
from scipy.special import expit, logsumexp

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


def main(items, answers):
    a, b = items.T
    p = expit(a * (NODES[:, np.newaxis] - b))
    loglik = answers @ np.log(p).T + (1 - answers) @ np.log(1 - p).T
    return -logsumexp(loglik + np.log(WEIGHTS / WEIGHTS.sum()), axis=1).sum()


def inputs():
    items = np.array([[1.0, -0.5], [0.7, 0.2], [1.4, 1.0]])
    return [(items, np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1], [0, 1, 0]]))]


WRT = (0,)
