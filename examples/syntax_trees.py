"""Statements of Python's standard library, each as written and with two expressions swapped.

`n = len(self.items)` has label 0, and `n = self.items(len)` has label 1. The two trees have the
same leaves under the same kind of statement, so only their structure tells them apart.
"""

import ast
import random
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from corpus import Corpus, CorpusError, Phrase, number_words

STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
STATEMENTS = (ast.Assert, ast.Assign, ast.AugAssign, ast.Expr, ast.Raise, ast.Return)
MAX_SYNTAX_NODES = 24


def is_short_statement(node: ast.AST) -> bool:
    return isinstance(node, STATEMENTS) and len(list(ast.walk(node))) <= MAX_SYNTAX_NODES


def word(node: ast.AST) -> str:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(attr=name):
            return f".{name}"
        case ast.Constant(value=value):
            return f"<{type(value).__name__}>"
    return f"<{type(node).__name__}>"


def binarize(node: ast.AST, swaps: dict[ast.AST, ast.AST]) -> Phrase:
    """`f(x)` becomes `((<Call> f) x)`. A subtree has label 1 if a swap took place inside it."""
    phrase: Phrase = (0, word(node))
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr_context):
            right = binarize(swaps.get(child, child), swaps)
            phrase = (phrase[0] | right[0] | (child in swaps), phrase, right)
    return phrase


def swapped(statement: ast.AST, rng: random.Random) -> Phrase | None:
    """The statement with two different expressions exchanged, if it has two that lie apart."""
    expressions = [node for node in ast.walk(statement) if isinstance(node, ast.expr)]
    rng.shuffle(expressions)
    for i, a in enumerate(expressions):
        for b in expressions[:i]:
            if a not in ast.walk(b) and b not in ast.walk(a) and binarize(a, {}) != binarize(b, {}):
                return binarize(statement, {a: b, b: a})
    return None


def pairs(files: list[Path], seen: set[Phrase], rng: random.Random) -> Iterator[Phrase]:
    """Each short statement that is not in `seen`, followed by its swapped copy."""
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes(), file)):
            if is_short_statement(node) and (written := binarize(node, {})) not in seen:
                seen.add(written)
                if other := swapped(node, rng):
                    yield from (written, other)


def load(directory: Path = STANDARD_LIBRARY) -> Corpus:
    """Of every ten modules, one is for the dev set and one for the test set."""
    rng = random.Random(0)
    files = sorted(directory.glob("[a-z]*.py"))
    train_files = [file for i, file in enumerate(files) if i % 10 > 1]
    seen: set[Phrase] = set()
    train, dev, test = (list(pairs(f, seen, rng)) for f in (train_files, files[::10], files[1::10]))
    if not (train and dev and test):
        raise CorpusError(f"{directory}: too few Python source files to train on")
    return number_words("Python statements", 2, train, dev, test, rare=6)
