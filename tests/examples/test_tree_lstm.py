"""examples/tree_lstm.py as a user runs it."""

import random
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scripts import EXAMPLES, example

tree_lstm, treebank = map(example, ["tree_lstm", "treebank"])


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


@pytest.mark.slow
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


@pytest.mark.slow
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
