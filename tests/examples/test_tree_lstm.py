"""examples/tree_lstm.py as a user runs it, and the two sources of its trees."""

import codecs
import random
import re
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(EXAMPLES)
    corpus, syntax_trees, tree_lstm, treebank = map(
        import_module, ["corpus", "syntax_trees", "tree_lstm", "treebank"]
    )

CLEAN = "(3 (2 It) (4 (2 rates) (3 8\xa01/2)))\n(1 Café)\n"
PHRASES = [(3, (2, "it"), (4, (2, "rates"), (3, "8\xa01/2"))), (1, "café")]


def run(*args, cwd):
    command = [sys.executable, EXAMPLES / "tree_lstm.py", *args]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", check=False)


def sentence(rng, words):
    """A tree and its label, which is that of its last word: only order decides it."""
    if words == 1:
        label = rng.randrange(5)
        return f"({label} word{label})", label
    first = rng.randrange(1, words)
    (left, _), (right, label) = sentence(rng, first), sentence(rng, words - first)
    return f"({label} {left} {right})", label


def write_treebank(directory):
    """Gives the labels of the test set, which is written last."""
    rng = random.Random(0)
    for split, count in ("train", 500), ("dev", 40), ("test", 100):
        lines, labels = zip(*(sentence(rng, rng.randint(3, 8)) for _ in range(count)), strict=True)
        (directory / f"{split}.txt").write_text("\n".join(lines))
    return labels


def leaves(tree):
    return [tree.word] if isinstance(tree, corpus.Leaf) else leaves(tree.left) + leaves(tree.right)


def test_the_script_learns_a_treebank(tmp_path):
    majority = max(Counter(write_treebank(tmp_path)).values())
    done = run("--trees", ".", "--hidden", "16", "--epochs", "4", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "500 training, 40 dev and 100 test trees" in done.stdout
    assert re.search(r"epoch 4: +\d+%\|", done.stderr)
    dev = [float(x) for x in re.findall(r"dev accuracy (.+)%, [\d,]+ trees/s", done.stdout)]
    assert len(dev) == 4
    assert f"keeping epoch {dev.index(max(dev)) + 1}" in done.stdout
    scores = re.search(r"test accuracy (.+)%, majority class (.+)%", done.stdout)
    assert float(scores[1]) > 90
    assert float(scores[2]) == majority


def test_compiled_accuracy_is_that_of_cpython(tmp_path):
    write_treebank(tmp_path)
    data = treebank.load(tmp_path)
    model = tree_lstm.random_model(data, 8, np.random.default_rng(0))
    expected = tree_lstm.accuracy.__wrapped__(model, data.test)
    assert 0 < expected < 1
    assert tree_lstm.accuracy(model, data.test) == expected


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--trees", "nowhere"], "nowhere/train.txt: No such file or directory"),
        (["--trees", "."], "train.txt:2: expected a label from 0 to 4, found '7'"),
        (["--epochs", "0"], "--epochs: must be at least 1, not 0"),
        (["--hidden", "many"], "--hidden: invalid integer value: 'many'"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(tmp_path, args, message):
    (tmp_path / "train.txt").write_text("(1 fine)\n(7 wrong)\n")
    done = run(*args, cwd=tmp_path)
    assert done.returncode != 0
    assert done.stderr.endswith(f"{message}\n")
    assert "Traceback" not in done.stderr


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
