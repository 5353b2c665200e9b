"""Random loops over rows, which mix independent array work with writes, aliases and failures."""

import copy
import random

import numpy as np
import pytest
from scripts import load

import letrec

WORK = [
    "{a} = np.tanh(w @ {b})",
    "{a} = w.T @ {b} / 2",
    "{a} = np.sin({b}) * np.sum({c} ** 2) / 9",
    "{a} = layers({b}, w, depth)",
    "{a} = {b} / (1 + np.abs({c}).max())",
    "{a} = w @ {b} * table[labels[i]]",
    "{a} = table[labels[i]]",
    "{a} = {b}[::-1]",
    "{a} = {b}",
    "{a} = {b} if {c}[0] > 0 else {c} * 2",
    "{a}, s = pair(w, {b})",
    "s = np.tanh({b} @ {c})",
    "s = math.sqrt({b}[0] + 3.3)",
]
REST = [
    "total += s * {b}[1]",
    "total += max(0, {b}[0])",
    "count += {b}[2] > s",
    "kept.append({b})",
    "if s > 0.3: kept.append({b})",
    "out[i] = {b}",
    "new[i] = {b} * 2",
    "new[i, 0] = s",
    "new[i - 1] += {b}",
    "mean += {b} / 50",
    "{a} += 0.5",
    "{a}[0] = total / 99",
    "{a} = {b} + mean",
    "{a} = np.tanh(new[i - 1] + {b})",
    "previous = {b}",
    "previous *= 0.5",
    "{a} = np.cos(previous)",
    "table[0] = np.tanh({b})",
    "if s > 0.9: continue",
    "if total > 40: break",
    "if {b}[0] > 2.5: return kept, total, 0, new, mean, b",
]
HEADS = [
    "for i in range(len(xs)):\n        a = xs[i]",
    "for i, a in enumerate(xs):",
    "for i, a in zip(range(2, len(xs)), xs):",
    "for i in range(len(xs) - 1, 0, -2):\n        a = xs[i]",
]
SOURCE = """import math
import numpy as np

def layers(h, w, depth):
    for _ in range(depth):
        h = np.tanh(w @ h)
    return h

def pair(w, x):
    h = np.tanh(w @ x)
    return h, h.sum()

def loop(w, xs, table, labels, out, depth):
    total, count, kept, previous = 0.0, 0, [], np.ones(len(w))
    new, mean = np.zeros(xs.shape), np.zeros(len(w))
    {head}
        b, c, s = np.tanh(w @ a), xs[i - 1], a[0]
        {body}
    for row in kept:
        row[1] += 1
    return kept, total, count, new, mean, previous

def loss(w, xs, table, labels, depth):
    out = np.zeros(xs.shape)
    kept, total, _, new, mean, previous = loop(w, xs * 1, table * 1, labels, out, depth)
    return total + np.sum(np.sin(new + out)) + mean @ previous + sum(x[0] * x[1] for x in kept)
"""


def numbers(value):
    if isinstance(value, tuple | list):
        return [len(value), *(x for part in value for x in numbers(part))]
    return list(np.ravel(value))


def outcome(function, args):
    w, xs, table, labels, place, depth = args = copy.deepcopy(args)
    out = {"apart": np.zeros_like(xs), "same": xs, "reversed": xs[::-1]}[place]
    try:
        result, error = function(w, xs, table, labels, out, depth), None
    except (IndexError, ValueError) as raised:
        result, error = (), type(raised)
    return error, numbers([result, w, xs, table, out])


def random_module(seed, folder):
    rng = random.Random(seed)
    lines = rng.choices(WORK, k=rng.randint(1, 3)) + rng.choices(REST, k=rng.randint(1, 3))
    lines = rng.sample(lines, len(lines)) if seed % 2 else lines
    body = (line.format_map({x: rng.choice("abbc") for x in "abc"}) for line in lines)
    path = folder / f"rows_{seed}.py"
    path.write_text(SOURCE.format(head=rng.choice(HEADS), body="\n        ".join(body)))
    return load(path)


def check(seed, folder, target):
    """Gives whether the loop ran in blocks."""
    loop, data = random_module(seed, folder).loop, np.random.default_rng(seed)
    compiled = letrec.jit(loop, target=target)
    for count, place, depth in [
        (9, "apart", 0),
        (70, "apart", 1),
        (20, "reversed", 2),
        (9, "same", 1),
    ]:
        w, xs, table = (data.normal(size=(rows, 11)) for rows in (11, count, 5))
        labels = data.integers(-5, 5, count)
        labels[-2] = 5 if depth == 2 else 0
        args = w / 3, xs, table, labels, place, depth
        (ours, got), (theirs, want) = outcome(compiled, args), outcome(loop, args)
        assert ours is theirs
        np.testing.assert_allclose(got, want, 1e-7, 1e-9)
    return "run in blocks of items" in compiled.explain(w, xs, table, labels, xs, 1)


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 20), marks=pytest.mark.slow)])
def test_blocks_change_neither_results_nor_effects(seeds, tmp_path):
    assert sum(check(seed, tmp_path, "interpret") for seed in seeds) >= len(seeds) / 4


def check_gradient(seed, folder):
    loss, data = random_module(seed, folder).loss, np.random.default_rng(seed)
    gradient = letrec.value_and_grad(loss, (0, 1, 2))
    blocks, alone = (letrec.jit(gradient, batch=batch) for batch in (True, False))
    for count, depth in [(9, 0), (70, 2), (3000, 1)]:
        w, xs, table = (data.uniform(-1, 1, (rows, 11)) for rows in (11, count, 5))
        args = w / 3, xs, table, data.integers(-5, 5, count), depth
        got, want = (letrec.ravel(f(*args))[0] for f in (blocks, alone))
        np.testing.assert_allclose(got, want, 1e-6, 1e-8)
    return "run in blocks of items" in blocks.explain(*args)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [5, 9])
def test_blocks_do_not_change_gradients(seed, tmp_path):
    assert check_gradient(seed, tmp_path)
