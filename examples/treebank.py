"""Read the Stanford Sentiment Treebank (Socher et al., 2013).

A line holds one tree: `(label word)` or `(label left right)`, with labels from 0 to 4.
"""

import re
from pathlib import Path

from corpus import Corpus, CorpusError, Phrase, number_words

LABELS = ("0", "1", "2", "3", "4")
MAX_DEPTH = 200

# Only ASCII white space separates: some words hold a no-break space.
TOKEN = re.compile(r"[()]|[^()\s]+", re.ASCII)
END = ""


def parse(line: str) -> Phrase:
    """The tree on a line, in lower case. A ValueError says what is wrong with it."""
    tokens = [END, *reversed(TOKEN.findall(line))]

    def take(wanted: str, is_there: bool) -> str:
        token = tokens.pop()
        if not is_there:
            found = repr(token[:40]) if token else "the end of the line"
            raise ValueError(f"expected {wanted}, found {found}")
        return token

    def phrase(depth: int) -> Phrase:
        if depth > MAX_DEPTH:
            raise ValueError(f"the tree is more than {MAX_DEPTH} levels deep")
        take("'(' to open a subtree", tokens[-1] == "(")
        label = int(take("a label from 0 to 4", tokens[-1] in LABELS))
        if tokens[-1] == "(":
            left, right = phrase(depth + 1), phrase(depth + 1)
            take("')' after two subtrees", tokens[-1] == ")")
            return label, left, right
        word = take("a word or two subtrees", tokens[-1] not in (")", END))
        take("')' after one word", tokens[-1] == ")")
        return label, word.lower()

    tree = phrase(1)
    take("one tree on the line", tokens[-1] == END)
    return tree


def read(path: Path) -> list[Phrase]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CorpusError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise CorpusError(f"{path}:{number}: the text is not UTF-8") from None
    phrases = []
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.strip():
            try:
                phrases.append(parse(line))
            except ValueError as error:
                raise CorpusError(f"{path}:{number}: {error}") from None
    if not phrases:
        raise CorpusError(f"{path}: the file holds no trees")
    return phrases


def load(directory: Path) -> Corpus:
    train, dev, test = (read(directory / f"{split}.txt") for split in ("train", "dev", "test"))
    return number_words("Sentiment treebank", len(LABELS), train, dev, test, rare=1)
