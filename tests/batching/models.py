"""Models of several shapes, written for one example at a time."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

H = 10


@dataclass(frozen=True)
class Leaf:
    word: int

    def encode(self, p):
        return State(np.tanh(p["a"] @ p["embed"][self.word]), np.zeros(len(p["bias"])))


@dataclass(frozen=True)
class Pair:
    left: "Leaf | Pair"
    right: "Leaf | Pair"

    def encode(self, p):
        left, right = self.left.encode(p), self.right.encode(p)
        gate, new = np.split(p["wide"] @ np.concatenate([left.h, right.h]), 2)
        c = sigmoid(gate) * (left.c + right.c) + np.tanh(new)
        return State(np.tanh(c) + p["bias"], c)


@dataclass(frozen=True)
class State:
    h: np.ndarray
    c: np.ndarray


class Tree(NamedTuple):
    word: int
    children: list["Tree"]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cross_entropy(p, h, label):
    logits = p["b"] @ h
    return math.log(np.sum(np.exp(logits - logits.max()))) - logits[label] + logits.max()


def methods(p, trees):
    return sum(cross_entropy(p, tree.encode(p).h, 1) for tree in trees) + 0.0


def cell(p, tree):
    """Both arms end in the same work, and the state is a matrix."""
    if isinstance(tree, Leaf):
        gate = c = p["a"] @ p["embed"][tree.word]
    else:
        left, right = cell(p, tree.left), cell(p, tree.right)
        gate, new = np.split(p["wide"] @ np.concatenate([left[0], right[1]]), 2)
        c = np.tanh(new) + left[1]
    h = sigmoid(gate) * np.tanh(c)
    return np.stack([h, h * h + c])


def joined(p, trees):
    return sum(np.sum(cell(p, tree)) for tree in trees) + 0.0


def child_sum_state(p, tree):
    x, states = p["embed"][tree.word], [child_sum_state(p, child) for child in tree.children]
    total, kept = np.zeros(len(x)), np.zeros(len(x))
    for h in states:
        total += h
        kept += sigmoid(p["b"] @ h + p["a"] @ x) * h
    z = sigmoid(x @ p["a"] + p["c"] @ total)
    return z * total + (1 - z) * np.tanh(kept + p["bias"])


def child_sum(p, trees):
    return sum(np.sum(child_sum_state(p, tree) ** 2) for tree in trees) + 0.0


def even_level(p, tree):
    below = [odd_level(p, child) for child in tree.children]
    x = np.mean(np.stack(below), axis=0) if below else p["embed"][tree.word]
    return np.tanh(p["a"] @ x)


def odd_level(p, tree):
    return np.sin(p["c"] @ sum((even_level(p, child) for child in tree.children), p["bias"]))


def mutual(p, trees):
    total = 0.0
    for tree in trees:
        total += even_level(p, tree) @ p["bias"]
    return total


def attention_state(p, tree):
    states = [p["embed"][tree.word], *(attention_state(p, child) for child in tree.children)]
    scores = [np.exp(np.tanh(p["c"] @ h) @ p["bias"]) for h in states]
    return np.tanh(p["a"] @ (sum(s * h for s, h in zip(scores, states, strict=True)) / sum(scores)))


def attention(p, trees):
    return sum(attention_state(p, tree)[0] for tree in trees) + 0.0


def ragged(p, sequences):
    def step(h, word):
        return np.tanh(p["a"] @ p["embed"][word] + p["c"] @ h + p["bias"])

    total = 0.0
    for words in sequences:
        h = np.zeros(len(p["bias"]))
        for position, word in enumerate(words):
            total += cross_entropy(p, h, position % 3)
            h = step(h, word)
    return total


def layered(p, sequences):
    layers, total = [p["a"], p["b"], p["a"]], 0.0
    for words in sequences:
        for word in words:
            h = p["embed"][word]
            for depth, weights in enumerate(layers):
                h = np.tanh(weights @ h) * (1 + depth)
            total += h.sum() if h[0] > 0 else h[1]
    return total


def messages(p, parents):
    """Each node of a graph hears from earlier ones."""
    states = []
    for node, sources in enumerate(parents):
        heard = p["embed"][node % len(p["embed"])]
        for source in sources:
            heard = heard + p["c"] @ states[source]
        states.append(np.tanh(p["a"] @ heard))
    return sum(state[2] for state in states) + 0.0


def state_table(p, parents):
    states = np.zeros((len(parents), len(p["bias"])))
    for node, sources in enumerate(parents):
        heard = p["bias"] * 1.0
        for source in sources:
            heard += np.einsum("ij,j->i", p["c"], states[source])
        states[node] = np.tanh(p["a"] @ heard)
        if node % 16 == 15:
            states[sources[0] if sources else 0] *= 0.5
    return np.sum(states**2)


def parameters(rng, size=H):
    shapes = {"embed": (7, size), "wide": (2 * size, 2 * size), "bias": (size,)}
    shapes |= dict.fromkeys("abc", (size, size))
    return {name: rng.normal(size=shape) / math.sqrt(size) for name, shape in shapes.items()}


def binary_tree(rng, leaves):
    if leaves == 1:
        return Leaf(int(rng.integers(7)))
    left = int(rng.integers(1, leaves))
    if 2 * left == leaves:
        return Pair(shared := binary_tree(rng, left), shared)
    return Pair(binary_tree(rng, left), binary_tree(rng, leaves - left))


def rose_tree(rng, depth):
    count = rng.integers(4) if depth else 0
    return Tree(int(rng.integers(7)), [rose_tree(rng, depth - 1) for _ in range(count)])


def binary_forest(rng, count):
    return [binary_tree(rng, int(rng.integers(1, 8))) for _ in range(count)]


def rose_forest(rng, count):
    return [rose_tree(rng, 2) for _ in range(count)]


def sentences(rng, count):
    return [rng.integers(7, size=rng.integers(6)).tolist() for _ in range(count)]


def graph(rng, count):
    return [
        rng.integers(n // 4 + 1, size=rng.integers(3) * (n > 0)).tolist() for n in range(4 * count)
    ]


MODELS = [
    (methods, binary_forest),
    (joined, binary_forest),
    (child_sum, rose_forest),
    (mutual, rose_forest),
    (attention, rose_forest),
    (ragged, sentences),
    (layered, sentences),
    (messages, graph),
    (state_table, graph),
]
