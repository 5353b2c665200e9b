"""Growth and thinning of a mixed stand."""

import math
from dataclasses import dataclass, fields, replace
from itertools import groupby
from operator import attrgetter


@dataclass(frozen=True, slots=True)
class Tree:
    species: str
    dbh: float

    @property
    def basal_area(self):
        return math.pi * (self.dbh / 200) ** 2


@dataclass
class Rates:
    oak: float
    pine: float


def grow(stand, rates):
    larger = 0
    for tree in sorted(stand, key=attrgetter("dbh"), reverse=True):
        yield replace(tree, dbh=tree.dbh + getattr(rates, tree.species) * math.exp(-3 * larger))
        larger += tree.basal_area


def main(rates, stand, years):
    assert all(getattr(rates, f.name) > 0 for f in fields(rates))
    for year in range(1, years + 1):
        stand = list(grow(stand, rates))
        if year % 5 == 0:
            stand.remove(min(stand, key=lambda t: t.dbh))
    by_species = attrgetter("species")
    areas = [
        sum(t.basal_area for t in trees)
        for _, trees in groupby(sorted(stand, key=by_species), by_species)
    ]
    return -sum(a / sum(areas) * math.log(a / sum(areas)) for a in areas)


def inputs():
    return [
        (
            Rates(0.4, 0.7),
            [
                Tree(s, d)
                for s, d in zip(
                    ["oak", "pine"] * 3, [31.0, 22.0, 18.0, 27.5, 12.0, 15.0], strict=True
                )
            ],
            11,
        )
    ]


WRT = (0, 1)
