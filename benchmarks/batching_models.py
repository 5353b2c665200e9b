"""Three models of different shapes, each written for one example, and data for them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp

WORDS, CLASSES = 1000, 5
Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Tree:
    word: int
    children: list[Tree]


def cross_entropy(logits: np.ndarray, label: int) -> float:
    return logsumexp(logits) - logits[label]


def tree_state(p: Weights, tree: Tree) -> np.ndarray:
    """A GRU over the sum of the children's states, with a reset gate for each child."""
    update, reset, candidate = np.split(p["input"] @ p["embed"][tree.word] + p["bias"], 3)
    total, kept = np.zeros_like(update), np.zeros_like(update)
    for child in tree.children:
        h = tree_state(p, child)
        total += h
        kept += expit(reset + p["reset"] @ h) * h
    z = expit(update + p["update"] @ total)
    return z * total + (1 - z) * np.tanh(candidate + p["candidate"] @ kept)


def tree_gru(p: Weights, examples: list[tuple[Tree, int]]) -> float:
    return sum(cross_entropy(p["output"] @ tree_state(p, tree), label) for tree, label in examples)


def lstm_tagger(p: Weights, sentences: list[list[tuple[int, int]]]) -> float:
    """An LSTM that predicts a tag at each word of sentences of different lengths."""
    n, total = p["embed"].shape[1], 0.0
    for sentence in sentences:
        h, c = np.zeros(n, np.float32), np.zeros(n, np.float32)
        for word, tag in sentence:
            z = p["gates"] @ np.concatenate([p["embed"][word], h]) + p["bias"]
            c = expit(z[:n]) * c + expit(z[n : 2 * n]) * np.tanh(z[2 * n : 3 * n])
            h = expit(z[3 * n :]) * np.tanh(c)
            total += cross_entropy(p["output"] @ h, tag)
    return total


def dag_messages(p: Weights, words: list[int], sources: list[list[int]]) -> float:
    """Each node of a graph hears from its sources, whose states are computed once."""
    states: dict[int, np.ndarray] = {}

    def state(node: int) -> np.ndarray:
        if node not in states:
            heard = sum(np.tanh(state(source) @ p["message"]) for source in sources[node])
            states[node] = np.tanh(p["embed"][words[node]] @ p["input"] + heard)
        return states[node]

    return sum((state(node) @ p["output"]) ** 2 for node in range(len(words)))


def _weights(rng: np.random.Generator, hidden: int, **shapes: tuple[int, ...]) -> Weights:
    shapes["embed"] = (WORDS, hidden)
    return {k: rng.standard_normal(shape, np.float32) / hidden**0.5 for k, shape in shapes.items()}


def _random_tree(rng: np.random.Generator, nodes: int, is_chain: bool) -> Tree:
    children, left = [], nodes - 1
    while left:
        size = left if is_chain else int(rng.integers(1, left + 1))
        children.append(_random_tree(rng, size, is_chain))
        left -= size
    return Tree(int(rng.integers(WORDS)), children)


def forest(hidden: int, sizes: list[int], chains: bool = False) -> tuple[Any, ...]:
    rng, square = np.random.default_rng(0), (hidden, hidden)
    p = _weights(
        rng,
        hidden,
        input=(3 * hidden, hidden),
        bias=(3 * hidden,),
        output=(CLASSES, hidden),
        **dict.fromkeys(["reset", "update", "candidate"], square),
    )
    return p, [(_random_tree(rng, size, chains), int(rng.integers(CLASSES))) for size in sizes]


def sentences(hidden: int, lengths: list[int]) -> tuple[Any, ...]:
    rng, gates = np.random.default_rng(0), 4 * hidden
    p = _weights(rng, hidden, gates=(gates, 2 * hidden), bias=(gates,), output=(CLASSES, hidden))
    tagged = (rng.integers([WORDS, CLASSES], size=(n, 2)).tolist() for n in lengths)
    return p, [list(map(tuple, sentence)) for sentence in tagged]


def graph(hidden: int, nodes: int) -> tuple[Any, ...]:
    """Each node but the first has one to three earlier sources."""
    rng, square = np.random.default_rng(0), (hidden, hidden)
    p = _weights(rng, hidden, input=square, message=square, output=(hidden,))
    sources = [rng.integers(n, size=rng.integers(1, 4)).tolist() for n in range(1, nodes)]
    return p, rng.integers(WORDS, size=nodes).tolist(), [[], *sources]
