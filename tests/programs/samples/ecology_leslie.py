"""The long-run growth rate and diversity of an age-structured population."""

import numpy as np


def leslie(fertility, survival):
    L = np.zeros((len(fertility),) * 2)
    L[0] = fertility
    L[np.arange(1, len(L)), np.arange(len(survival))] = survival
    return L


def main(fertility, survival):
    L = leslie(fertility, survival)
    n = np.linalg.matrix_power(L, 20) @ np.ones(L.shape[0])
    n /= np.linalg.norm(n, 1)
    shannon = -sum(p * np.log2(p) for p in n if p)
    return (L @ n).sum() + shannon + np.cumprod(survival)[-1]


def inputs():
    return [([0.1, 1.2, 1.9], (0.6, 0.4))]


WRT = (0, 1)
