"""Small recursive net (Socher et al. 2011) with a loss at every node."""

from dataclasses import dataclass

import numpy as np

from .trees import CLASSES, Leaf, Node, Tree, random_trees


@dataclass(frozen=True)
class Params:
    embed: np.ndarray
    w_node: np.ndarray
    b_node: np.ndarray
    w_out: np.ndarray
    b_out: np.ndarray


def cross_entropy(logits: np.ndarray, label: int) -> float:
    shifted = logits - np.max(logits)
    return np.log(np.sum(np.exp(shifted))) - shifted[label]


def encode(p: Params, tree: Tree) -> tuple[np.ndarray, float]:
    """Vector and summed loss of a subtree."""
    match tree:
        case Leaf(_, word):
            h = p.embed[word]
            below = 0.0
        case Node(_, left, right):
            hl, loss_l = encode(p, left)
            hr, loss_r = encode(p, right)
            h = np.tanh(p.w_node @ np.concatenate([hl, hr]) + p.b_node)
            below = loss_l + loss_r
    return h, below + cross_entropy(p.w_out @ h + p.b_out, tree.label)


def loss(params: Params, trees: list[Tree]) -> float:
    total = 0.0
    for tree in trees:
        total += encode(params, tree)[1]
    return total / len(trees)


def inputs(seed: int, size: int, work: int = 1) -> tuple[Params, list[Tree]]:
    rng = np.random.RandomState(seed)
    words, hidden = 18 * size**3, 3 * size + 2

    def normal(scale: float, *shape: int) -> np.ndarray:
        return (scale * rng.randn(*shape)).astype(np.float32)

    params = Params(
        embed=normal(0.5, words, hidden),
        w_node=normal(0.125, hidden, 2 * hidden),
        b_node=normal(0.1, hidden),
        w_out=normal(0.2, CLASSES, hidden),
        b_out=normal(0.1, CLASSES),
    )
    return params, random_trees(rng, 5 * size // 2 * work, 20 + 2 * size, words)
