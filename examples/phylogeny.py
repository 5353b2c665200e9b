"""Estimate the branch lengths of an evolutionary tree from DNA, by maximum likelihood.

The likelihood is Felsenstein's recursion, under the model of Jukes and Cantor. The lengths are
floats in the tree's own nodes, so the gradient is a tree too.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import fitting
import numpy as np
from scipy import optimize

import letrec


@dataclass(frozen=True)
class Clade:
    name: str
    length: float
    """The expected substitutions at a site, on the branch that leads here."""
    children: list[Clade] = field(default_factory=list)


# The lengths are made up. The model cannot place a root, so three branches meet at the top.
HOMININI = Clade("Hominini", 0.02, [Clade("human", 0.04), Clade("chimpanzee", 0.05)])
TRUTH = [
    Clade("Homininae", 0.05, [HOMININI, Clade("gorilla", 0.06)]),
    Clade("orangutan", 0.10),
    Clade("monkeys", 0.12, [Clade("macaque", 0.08), Clade("marmoset", 0.25)]),
]


def likelihoods(clades: list[Clade], dna: dict[str, np.ndarray]) -> np.ndarray:
    """For each site and each base in the ancestor of these clades, the chance of their DNA."""
    product = 1.0
    for clade in clades:
        below = likelihoods(clade.children, dna) if clade.children else dna[clade.name]
        kept = np.exp(-4 / 3 * clade.length)
        product = product * (kept * below + (1 - kept) * below.mean(axis=1, keepdims=True))
    return product


def fit(tree: list[Clade], sequences: dict[str, np.ndarray]) -> list[Clade]:
    """The likeliest tree of this shape. Its lengths are not used."""
    patterns, counts = np.unique(list(sequences.values()), axis=1, return_counts=True)
    dna = dict(zip(sequences, np.eye(4)[patterns], strict=True))
    start, unravel = letrec.ravel(letrec.tree_map(lambda _: 0.1, tree))

    def surprise(lengths: np.ndarray) -> float:
        return -np.sum(counts * np.log(likelihoods(unravel(lengths), dna).mean(axis=1)))

    bounds = optimize.Bounds(1e-6, 10)
    return unravel(
        optimize.minimize(letrec.value_and_grad(surprise), start, jac=True, bounds=bounds).x
    )


def evolve(
    clades: list[Clade], bases: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The sequences of an ancestor's living descendants, one substitution at a time."""
    sequences = {}
    for clade in clades:
        own = bases.copy()
        for site in rng.integers(len(own), size=rng.poisson(clade.length * len(own))):
            own[site] = (own[site] + rng.integers(1, 4)) % 4
        sequences |= evolve(clade.children, own, rng) if clade.children else {clade.name: own}
    return sequences


def names(clades: list[Clade]) -> Iterator[str]:
    for clade in clades:
        yield clade.name
        yield from names(clade.children)


def draw(axes: Any, clades: list[Clade], x: float, rows: Iterator[int]) -> float:
    """Draws the branches that start at `x`, and gives the height of their fork."""
    heights = []
    for clade in clades:
        end = x + clade.length
        heights.append(y := draw(axes, clade.children, end, rows) if clade.children else next(rows))
        axes.plot([x, end], [y, y], "C0")
        if not clade.children:
            axes.text(end, y, f" {clade.name}", va="center")
    axes.plot([x, x], [heights[0], heights[-1]], "C0")
    return sum(heights) / len(heights)


def main(argv: list[str] | None = None) -> None:
    args = fitting.parse(__doc__, argv, sites=20_000)
    rng = np.random.default_rng(args.seed)
    found = fit(TRUTH, evolve(TRUTH, rng.integers(4, size=args.sites), rng))
    fitting.tabulate(names(TRUTH), letrec.ravel(TRUTH)[0], letrec.ravel(found)[0])
    if args.plot:
        with fitting.figure(args.plot, columns=2) as panels:
            for axes, title, tree in zip(panels, ("true", "found"), (TRUTH, found), strict=True):
                draw(axes, tree, 0.0, iter(range(100, 0, -1)))
                axes.set(title=title, xlabel="substitutions per site", xlim=(-0.01, 0.5), yticks=[])


if __name__ == "__main__":
    main()
