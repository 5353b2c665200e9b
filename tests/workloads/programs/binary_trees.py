"""Allocate complete binary trees and fold them. No gradient."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Node:
    value: int
    left: Node | None
    right: Node | None


def build(depth: int, value: int) -> Node:
    if depth == 0:
        return Node(value, None, None)
    return Node(value, build(depth - 1, 2 * value), build(depth - 1, 2 * value + 1))


def fold(tree: Node | None) -> int:
    if tree is None:
        return 0
    return tree.value + fold(tree.left) + fold(tree.right)


def run(depth: int, count: int, start: int) -> int:
    """One tree stays alive while `count` others are built and dropped."""
    kept = build(depth, start)
    total = 0
    for i in range(count):
        total += fold(build(depth, start + i))
    return total + fold(kept)


def inputs(seed: int, size: int, work: int = 1) -> tuple[int, int, int]:
    return 4 + size, (6 + size) * work - 1, seed + 1
