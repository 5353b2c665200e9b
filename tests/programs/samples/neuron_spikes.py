"""A small network of leaky integrate-and-fire neurons with delayed synapses."""

from collections import defaultdict

import numpy as np


def main(weights, drive):
    v = np.zeros(len(drive))
    arriving = defaultdict(list)
    trace = 0
    for t in range(25):
        v += 0.1 * (drive - v)
        for source in arriving.pop(t, []):
            v += weights[source]
        for i in np.flatnonzero(v > 1):
            arriving[t + 2].append(i)
            v[i] = 0
        trace += v.mean()
    return trace


def inputs():
    return [(np.array([[0, 0.2, 0.1], [-0.1, 0, 0.3], [0.1, 0.1, 0]]), np.array([2.1, 1.6, 0.9]))]


WRT = (0, 1)
