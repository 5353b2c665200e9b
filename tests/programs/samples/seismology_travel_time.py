"""The first arrival of a wave through flat layers."""

import numpy as np


def main(thickness, velocity, offsets):
    assert np.all(np.diff(velocity) > 0), "velocity must grow with depth"
    times = [offsets / velocity[0]]
    for n, v in enumerate(velocity[1:], start=1):
        delay = 2 * np.sum(thickness[:n] * np.sqrt(velocity[:n] ** -2 - v**-2))
        times.append(offsets / v + delay)
    return np.trapezoid(np.min(times, axis=0), offsets)


def inputs():
    offsets = np.arange(5, 200, 25)
    return [
        (np.array([4.0, 11.0]), np.array([2.0, 4.5, 7.0]), offsets),
        (np.array([4.0, 11.0]), np.array([5.0, 4.5, 7.0]), offsets),
    ]


WRT = (0, 1)
