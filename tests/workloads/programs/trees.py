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
    left = rng.randint(1, leaves)
    return Node(label, random_tree(rng, left, words), random_tree(rng, leaves - left, words))


def random_trees(rng: np.random.RandomState, count: int, words: int) -> list[Tree]:
    return [random_tree(rng, rng.randint(1, 20), words) for _ in range(count)]
