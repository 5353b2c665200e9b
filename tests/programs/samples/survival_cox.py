"""The partial likelihood of Cox's proportional hazards."""

import math
from collections import namedtuple

import numpy as np

Patient = namedtuple("Patient", "time died covariates")


def main(beta, patients):
    at_risk = loglik = 0
    for p in sorted(patients, key=lambda p: p.time, reverse=True):
        score = np.dot(beta, p.covariates)
        at_risk += math.exp(score)
        if p.died:
            loglik += score - math.log(at_risk)
    return -loglik


def inputs():
    rng = np.random.default_rng(0)
    patients = [Patient(int(rng.integers(99)), i % 3 > 0, rng.normal(size=2)) for i in range(7)]
    return [(np.array([0.3, -0.2]), patients)]


WRT = (0,)
