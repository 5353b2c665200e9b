"""Claims reserves from a run-off triangle."""

import math


def main(triangle):
    n = len(triangle)
    factors = []
    for j in range(n - 1):
        rows = [row for row in triangle if len(row) > j + 1]
        factors.append(sum(row[j + 1] for row in rows) / sum(row[j] for row in rows))
    reserves = {
        2020 + i: row[-1] * (math.prod(factors[len(row) - 1 :]) - 1)
        for i, row in enumerate(triangle)
    }
    worst = max(reserves, key=reserves.get)
    return math.fsum(reserves.values()) + 0.1 * reserves[worst]


def inputs():
    return [([[10.0, 15.0, 17.0, 17.5], [11.0, 17.0, 19.0], [12.0, 19.0], [14.0]],)]


WRT = (0,)
