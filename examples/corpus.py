"""Binary trees with a label at every node and a numbered word at every leaf."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass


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

# A tree before its words have numbers: (label, word) or (label, left, right).
Phrase = tuple[int, str] | tuple[int, "Phrase", "Phrase"]


class CorpusError(Exception):
    """The data cannot be read. The message says where and why."""


@dataclass(frozen=True)
class Corpus:
    title: str
    classes: int
    words: int
    train: list[Tree]
    dev: list[Tree]
    test: list[Tree]

    def __str__(self) -> str:
        return (
            f"{self.title}: {len(self.train):,} training, {len(self.dev):,} dev and "
            f"{len(self.test):,} test trees, {self.words:,} words"
        )


def words_of(phrase: Phrase) -> Iterator[str]:
    if len(phrase) == 2:
        yield phrase[1]
    else:
        yield from words_of(phrase[1])
        yield from words_of(phrase[2])


def number_words(
    title: str, classes: int, train: list[Phrase], dev: list[Phrase], test: list[Phrase], rare: int
) -> Corpus:
    """Words seen at most `rare` times in training share number 0, which so learns "unknown"."""
    counts = Counter(word for phrase in train for word in words_of(phrase))
    common = sorted(word for word, count in counts.items() if count > rare)
    numbers = {word: number for number, word in enumerate(common, 1)}

    def tree(phrase: Phrase) -> Tree:
        if len(phrase) == 2:
            return Leaf(phrase[0], numbers.get(phrase[1], 0))
        return Node(phrase[0], tree(phrase[1]), tree(phrase[2]))

    splits = ([tree(phrase) for phrase in split] for split in (train, dev, test))
    return Corpus(title, classes, len(numbers) + 1, *splits)
