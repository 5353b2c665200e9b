"""Random labelled binary trees, shaped like parsed sentences."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

CLASSES = 5


@dataclass(frozen=True)
class Leaf:
    label: int
    word: int


@dataclass(frozen=True)
class Node:
    label: int
    left: Tree
    right: Tree


Tree = Leaf | Node


def random_tree(rng: np.random.RandomState, leaves: int, words: int) -> Tree:
    label = rng.randint(CLASSES)
    if leaves == 1:
        return Leaf(label, rng.randint(words))
    left = 1 + int((leaves - 1) * rng.rand() ** 3)  # English branches to the right
    return Node(label, random_tree(rng, left, words), random_tree(rng, leaves - left, words))


def random_trees(rng: np.random.RandomState, count: int, limit: int, words: int) -> list[Tree]:
    """Trees with fewer than `limit` leaves, whose sizes are spread evenly."""
    sizes = 1 + (np.arange(count) + 0.5) * (limit - 1) // count
    return [random_tree(rng, int(leaves), words) for leaves in rng.permutation(sizes)]
