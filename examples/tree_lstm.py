"""Train a Tree-LSTM (Tai, Socher and Manning, 2015) that is a plain recursive function.

With no arguments it learns to tell statements of Python's standard library from copies in which
two expressions have changed places. With --trees it learns the Stanford Sentiment Treebank.
"""

import argparse
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import syntax_trees
import treebank
from corpus import Corpus, CorpusError, Leaf, Tree
from fitting import at_least
from tqdm import tqdm

import letrec

LEARNING_RATE = 0.1
BATCH_SIZE = 25


@dataclass(frozen=True)
class Dense:
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.weights @ x + self.bias


@dataclass(frozen=True)
class Model:
    embeddings: np.ndarray
    leaf_gates: Dense
    node_gates: Dense
    classify: Dense


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def cross_entropy(logits: np.ndarray, label: int) -> float:
    shifted = logits - np.max(logits)
    return np.log(np.sum(np.exp(shifted))) - shifted[label]


def encode(model: Model, tree: Tree) -> tuple[np.ndarray, np.ndarray, float]:
    """The hidden state and memory cell of a tree, and the loss summed over its nodes."""
    if isinstance(tree, Leaf):
        i, o, u = np.split(model.leaf_gates(model.embeddings[tree.word]), 3)
        c = sigmoid(i) * np.tanh(u)
        loss_below = 0.0
    else:
        h_left, c_left, loss_left = encode(model, tree.left)
        h_right, c_right, loss_right = encode(model, tree.right)
        i, o, u, f_left, f_right = np.split(model.node_gates(np.concatenate([h_left, h_right])), 5)
        c = sigmoid(i) * np.tanh(u) + sigmoid(f_left) * c_left + sigmoid(f_right) * c_right
        loss_below = loss_left + loss_right
    h = sigmoid(o) * np.tanh(c)
    return h, c, loss_below + cross_entropy(model.classify(h), tree.label)


def loss(model: Model, trees: list[Tree]) -> float:
    return sum(encode(model, tree)[2] for tree in trees) / len(trees)


@letrec.jit
def adagrad(model: Model, squares: Model, gradient: Model) -> tuple[Model, Model]:
    """A better model, and the running sum of squared gradients."""
    squares = letrec.tree_map(lambda s, g: s + g * g, squares, gradient)
    model = letrec.tree_map(
        lambda w, g, s: w - LEARNING_RATE * g / np.sqrt(s + 1e-8), model, gradient, squares
    )
    return model, squares


@letrec.jit
def adagrad_step(model: Model, squares: Model, trees: list[Tree]) -> tuple[float, Model, Model]:
    value, gradient = letrec.value_and_grad(loss)(model, trees)
    return value, *adagrad(model, squares, gradient)


@letrec.jit
def accuracy(model: Model, trees: list[Tree]) -> float:
    """The share of trees whose root gets the right label."""
    right = sum(np.argmax(model.classify(encode(model, t)[0])) == t.label for t in trees)
    return right / len(trees)


def random_model(corpus: Corpus, hidden: int, rng: np.random.Generator) -> Model:
    def normal(rows: int, columns: int) -> np.ndarray:
        return rng.normal(0, columns**-0.5, (rows, columns)).astype(np.float32)

    def dense(outputs: int, inputs: int) -> Dense:
        return Dense(normal(outputs, inputs), np.zeros(outputs, np.float32))

    return Model(
        embeddings=normal(corpus.words, hidden),
        leaf_gates=dense(3 * hidden, hidden),
        node_gates=dense(5 * hidden, 2 * hidden),
        classify=dense(corpus.classes, hidden),
    )


def train(model: Model, corpus: Corpus, epochs: int, rng: np.random.Generator) -> Model:
    """The model as it was after the epoch that did best on the dev set."""
    squares = letrec.tree_map(np.zeros_like, model)
    trees = list(corpus.train)

    start = time.perf_counter()
    for _ in range(2):  # One call compiles, for trees of every shape, and the next optimises.
        adagrad_step(model, squares, trees[:1])
    print(f"compiled the training step in {time.perf_counter() - start:.1f} s")

    best, best_epoch, best_score = model, 0, -1.0
    for epoch in range(1, epochs + 1):
        rng.shuffle(trees)
        total, start = 0.0, time.perf_counter()
        for at in tqdm(range(0, len(trees), BATCH_SIZE), f"epoch {epoch}", leave=False):
            batch = trees[at : at + BATCH_SIZE]
            value, model, squares = adagrad_step(model, squares, batch)
            total += value * len(batch)
        speed = len(trees) / (time.perf_counter() - start)
        score = accuracy(model, corpus.dev)
        print(
            f"epoch {epoch}: loss {total / len(trees):.2f}, dev accuracy {score:.1%}, "
            f"{speed:,.0f} trees/s"
        )
        if score > best_score:
            best, best_epoch, best_score = model, epoch, score
    print(f"keeping epoch {best_epoch}")
    return best


def command_line(about: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=about)
    option = parser.add_argument
    option("--trees", type=Path, metavar="DIR", help="holds train.txt, dev.txt and test.txt")
    option("--epochs", type=at_least(1), default=3, help="default: %(default)s")
    option("--hidden", type=at_least(1), default=48, help="size of a state, default: %(default)s")
    option("--seed", type=at_least(0), default=0, help="default: %(default)s")
    return parser


def load(directory: Path | None, program: str) -> Corpus:
    try:
        return treebank.load(directory) if directory else syntax_trees.load()
    except CorpusError as error:
        sys.exit(f"{program}: error: {error}")


def main() -> None:
    args = (parser := command_line(__doc__)).parse_args()
    print(corpus := load(args.trees, parser.prog))

    rng = np.random.default_rng(args.seed)
    model = train(random_model(corpus, args.hidden, rng), corpus, args.epochs, rng)
    majority = max(Counter(tree.label for tree in corpus.test).values()) / len(corpus.test)
    print(f"test accuracy {accuracy(model, corpus.test):.1%}, majority class {majority:.1%}")


if __name__ == "__main__":
    main()
