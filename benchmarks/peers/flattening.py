"""Trees and scenes as the arrays that the rewrites need."""

from collections.abc import Iterable
from typing import Any, get_args

import numpy as np
from workloads.programs.expr_fit import Const, Expr
from workloads.programs.trees import Leaf, Tree

import letrec

LABEL, WORD, LEFT, RIGHT, HEIGHT = range(5)
CHILDREN = slice(LEFT, RIGHT + 1)
FAR = 1e30
"""Stands for infinity, which would put NaN in masked lanes."""


def with_leaves(params: Any, leaves: Iterable[Any]) -> Any:
    leaves = iter(leaves)
    return letrec.tree_map(lambda _: next(leaves), params)


def postorder(trees: list[Tree]) -> np.ndarray:
    """A row for each node, children first, with -1 for what it lacks."""
    rows: list[tuple[int, ...]] = []

    def visit(tree: Tree) -> int:
        if isinstance(tree, Leaf):
            rows.append((tree.label, tree.word, -1, -1, 0))
        else:
            a, b = visit(tree.left), visit(tree.right)
            rows.append((tree.label, -1, a, b, 1 + max(rows[a][HEIGHT], rows[b][HEIGHT])))
        return len(rows) - 1

    for tree in trees:
        visit(tree)
    return np.array(rows)


def by_level(trees: list[Tree]) -> tuple[np.ndarray, np.ndarray]:
    """The same rows sorted by height, and where each level starts and the last ends."""
    rows = postorder(trees)
    order = np.argsort(rows[:, HEIGHT], kind="stable")
    rows = rows[order]
    rows[:, CHILDREN] = np.where(rows[:, CHILDREN] < 0, -1, np.argsort(order)[rows[:, CHILDREN]])
    return rows, np.searchsorted(rows[:, HEIGHT], np.arange(rows[-1, HEIGHT] + 2))


def instructions(expr: Expr) -> np.ndarray:
    """Rows of an opcode and three operands, children first. Opcodes follow the order of `Expr`."""
    rows: list[list[int]] = []

    def visit(e: Expr) -> int:
        operands = [e.index] if isinstance(e, Const) else map(visit, vars(e).values())
        rows.append([get_args(Expr).index(type(e)), *operands, 0, 0, 0][:4])
        return len(rows) - 1

    visit(expr)
    return np.array(rows)


def camera_rays(height: int, width: int) -> np.ndarray:
    i, j = np.mgrid[:height, :width].reshape(2, -1)
    rays = np.stack([(j + 0.5) / width - 0.5, 0.5 - (i + 0.5) / height, np.ones(i.size)], 1)
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)
