"""An age-structured SEIR epidemic with a lockdown that starts when hospitals fill."""

import numpy as np


def main(beta, contacts, population):
    S, E = population.copy(), np.zeros_like(population)
    sick, R = np.zeros(len(population)), np.zeros(len(population))
    sick[0] = 10
    S -= sick
    lockdown, peak = False, 0
    for _day in range(30):
        force = beta * (0.4 if lockdown else 1) * contacts.dot(sick / population)
        exposed, onset, recovered = force * S, E / 3, sick / 5
        S -= exposed
        E += exposed - onset
        sick += onset - recovered
        R += recovered
        peak = max(peak, sick.sum())
        lockdown = lockdown or sick.sum() > 60
    return peak + R.sum() / population.sum()


def inputs():
    return [(0.21, np.array([[3.0, 1.0], [1.0, 2.0]]), np.array([1000.0, 800.0]))]


WRT = (0, 1, 2)
