"""The two sources of trees for examples/tree_lstm.py."""

import codecs
import random

import pytest
from scripts import example

corpus, syntax_trees, treebank = map(example, ["corpus", "syntax_trees", "treebank"])

CLEAN = "(3 (2 It) (4 (2 rates) (3 8\xa01/2)))\n(1 Café)\n"
PHRASES = [(3, (2, "it"), (4, (2, "rates"), (3, "8\xa01/2"))), (1, "café")]


def leaves(tree):
    return [tree.word] if isinstance(tree, corpus.Leaf) else leaves(tree.left) + leaves(tree.right)


def read(tmp_path, content):
    (tmp_path / "trees.txt").write_bytes(content)
    return treebank.read(tmp_path / "trees.txt")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.rstrip().encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        ("\n" + CLEAN.replace("\n", "\n \t\n\n")).encode(),
        CLEAN.replace(" ", " \t ").replace("(", " ( ").replace(")", " ) ").encode(),
        CLEAN.replace(" (", "(").encode(),
    ],
    ids=["clean", "unended", "bom", "crlf", "cr", "blank lines", "spaced", "packed"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == PHRASES


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"a sentence", "expected '(' to open a subtree, found 'a'"),
        (b"(NP word)", "expected a label from 0 to 4, found 'NP'"),
        (b"(2)", "expected a word or two subtrees, found ')'"),
        (b"(2 two words)", "expected ')' after one word, found 'words'"),
        (b"(2 (2 a))", "expected '(' to open a subtree, found ')'"),
        (b"(2 (2 a) (2 b) (2 c))", "expected ')' after two subtrees, found '('"),
        (b"(2 (2 a) (2 b)", "expected ')' after two subtrees, found the end of the line"),
        (b"(2 a) (2 b)", "expected one tree on the line, found '('"),
        (b"(2 " * 5000, "the tree is more than 200 levels deep"),
        ("(2 café)".encode("latin-1"), "the text is not UTF-8"),
    ],
    ids=range(10),
)
def test_a_malformed_line_is_named_with_its_cause(tmp_path, line, cause):
    with pytest.raises(corpus.CorpusError) as error:
        read(tmp_path, b"(2 fine)\r\n\r\n" + line + b"\r\n(2 fine)")
    assert str(error.value) == f"{tmp_path / 'trees.txt'}:3: {cause}"


def test_an_empty_file_is_refused(tmp_path):
    with pytest.raises(corpus.CorpusError, match="holds no trees"):
        read(tmp_path, b"\n\n")


def test_only_words_common_in_training_get_numbers_of_their_own():
    train = [(0, (0, "common"), (0, "rare")), (0, "common")]
    held_out = [(1, (0, "new"), (1, "common"))] * 3
    data = corpus.number_words("", 2, train, held_out, held_out, rare=1)
    assert data.words == 2
    assert [leaves(tree) for tree in (data.train[0], data.test[0])] == [[1, 0], [0, 1]]


def test_neither_the_leaves_nor_the_kind_of_statement_give_the_label_away():
    files = [syntax_trees.STANDARD_LIBRARY / "argparse.py"]
    phrases = list(syntax_trees.pairs(files, set(), random.Random(0)))
    assert len(phrases) > 200
    for written, swapped in zip(phrases[::2], phrases[1::2], strict=True):
        assert (written[0], swapped[0]) == (0, 1)
        a, b = (list(corpus.words_of(phrase)) for phrase in (written, swapped))
        assert a[0] == b[0]
        assert sorted(a) == sorted(b)


def test_modules_are_split_whole_and_a_repeated_statement_is_used_once(tmp_path):
    for i in range(10):
        (tmp_path / f"m{i}.py").write_text(f"everywhere = f(x)\na{i} = f(x)\nb{i} = f(x)\n")
    data = syntax_trees.load(tmp_path)
    assert (len(data.train), len(data.dev), len(data.test)) == (2 * (1 + 8 * 2), 2 * 2, 2 * 2)


def test_a_library_without_sources_is_refused(tmp_path):
    with pytest.raises(corpus.CorpusError, match="too few Python source files"):
        syntax_trees.load(tmp_path)
