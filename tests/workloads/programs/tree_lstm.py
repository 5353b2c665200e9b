"""Binary constituency Tree-LSTM (Tai et al. 2015) with a loss at every node."""

from dataclasses import dataclass

import numpy as np

from .trees import CLASSES, Leaf, Tree, random_trees


@dataclass(frozen=True)
class Params:
    embed: np.ndarray
    w_leaf: np.ndarray
    b_leaf: np.ndarray
    w_node: np.ndarray
    b_node: np.ndarray
    w_out: np.ndarray
    b_out: np.ndarray


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def cross_entropy(logits: np.ndarray, label: int) -> float:
    shifted = logits - np.max(logits)
    return np.log(np.sum(np.exp(shifted))) - shifted[label]


def encode(p: Params, tree: Tree) -> tuple[np.ndarray, np.ndarray, float]:
    """Hidden state, cell state and summed loss of a subtree."""
    if isinstance(tree, Leaf):
        i, o, u = np.split(p.w_leaf @ p.embed[tree.word] + p.b_leaf, 3)
        c = sigmoid(i) * np.tanh(u)
        below = 0.0
    else:
        hl, cl, loss_l = encode(p, tree.left)
        hr, cr, loss_r = encode(p, tree.right)
        i, o, u, fl, fr = np.split(p.w_node @ np.concatenate([hl, hr]) + p.b_node, 5)
        c = sigmoid(i) * np.tanh(u) + sigmoid(fl) * cl + sigmoid(fr) * cr
        below = loss_l + loss_r
    h = sigmoid(o) * np.tanh(c)
    return h, c, below + cross_entropy(p.w_out @ h + p.b_out, tree.label)


def loss(params: Params, trees: list[Tree]) -> float:
    return sum(encode(params, tree)[2] for tree in trees) / len(trees)


def inputs(seed: int, size: int, work: int = 1) -> tuple[Params, list[Tree]]:
    rng = np.random.RandomState(seed)
    words, width, hidden = 18 * size**3, 30 * size, 15 * size

    def normal(scale: float, *shape: int) -> np.ndarray:
        return (scale * rng.randn(*shape)).astype(np.float32)

    params = Params(
        embed=normal(0.5, words, width),
        w_leaf=normal(0.06, 3 * hidden, width),
        b_leaf=normal(0.1, 3 * hidden),
        w_node=normal(0.06, 5 * hidden, 2 * hidden),
        b_node=normal(0.1, 5 * hidden),
        w_out=normal(0.1, CLASSES, hidden),
        b_out=normal(0.1, CLASSES),
    )
    return params, random_trees(rng, 5 * size // 2 * work, 20 + 2 * size, words)
