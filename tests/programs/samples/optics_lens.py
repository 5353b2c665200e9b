"""The focal length of a lens, from ray transfer matrices."""

from functools import reduce

import numpy as np


class Surface:
    def __init__(self, radius, before, after):
        self.radius, self.before, self.after = radius, before, after

    @property
    def matrix(self):
        power = (self.before - self.after) / (self.radius * self.after)
        return np.array([[1, 0], [power, self.before / self.after]])


class Gap:
    def __init__(self, length):
        self.length = length

    @property
    def matrix(self):
        return np.array([[1, self.length], [0, 1]])


def main(radii, glass):
    system = [Surface(radii[0], 1, glass), Gap(4), Surface(radii[1], glass, 1), Gap(2.5)]
    (_, _), (c, _) = reduce(np.matmul, [part.matrix for part in reversed(system)])
    return -1 / c


def inputs():
    return [([50.0, -80.0], 1.52)]


WRT = (0, 1)
