"""Alias classes, held against the memory that random programs really use."""

import itertools
import random
import runpy

import numpy as np
import pytest
from support import assert_same

import letrec
from letrec import pipeline
from letrec.analysis.aliases import Aliases
from letrec.primitives.array import STORE

HEADER = """
import numpy as np

class Box:
    def __init__(self, item):
        self.item = item

def pick(a, b, n):
    return pick(b, a, n - 1) if n > 0 else a

def poke(a, n, at):
    if n > 0:
        poke(a, n - 1, at)
    a[at] += 1

def program(x0, x1, n):
"""


def stores(rng, count):
    return [f"x{count}[n] = {count}"]


def reads_around_a_write(rng, count):
    """Value numbering would reuse the first read, or fusion delay it, if the write missed it."""
    a, b = (f"x{rng.choice([count, rng.randrange(count)])}" for _ in range(2))
    i, j = (rng.choice(["n", "n", "n + 1", "1", "-2 - n"]) for _ in range(2))
    write = rng.choice([f"{b}[{j}] += 1", f"{b}[{j}:] += 1", f"poke({b}, n, {j})"])
    if rng.random() < 0.7:
        return f"first = {a}[{i}]", write, f"x0[-1] += ({a}[{i}] - first) * {count}"
    return f"part = {a}[:{i}] * {count}", write, "x0[-1] += part.sum()"


def program_text(rng, uses=stores):
    lines = []
    for count in range(2, 12):
        a, b = (f"x{rng.randrange(count)}" for _ in range(2))
        fresh = "np.zeros(12 + n)", f"{a} + 1", f"{a}.copy()"
        shared = f"{a}[::-1]", f"{a} if n > 1 else {b}", f"pick({a}, {b}, n)", f"[{a}, {b}][n % 2]"
        value = rng.choice([*fresh, *shared, f"Box(({a}, {b})).item[1]"])
        lines += f"x{count} = {value}", *uses(rng, count)
    result = f"return {', '.join(f'x{count}' for count in range(12))}"
    return HEADER + "".join(f"    {line}\n" for line in (*lines, result))


@pytest.mark.parametrize("seed", range(6))
def test_arrays_that_share_memory_are_of_one_class(seed, tmp_path, monkeypatch):
    (path := tmp_path / "program.py").write_text(program_text(random.Random(seed)))
    found, targets = [], []
    monkeypatch.setitem(pipeline.PASSES, "aliases", lambda entry: found.append(Aliases(entry)))
    compiled = letrec.jit(runpy.run_path(str(path))["program"], target="interpret")

    def store(node, array, *rest, meaning=STORE.meaning):
        targets.append((node.args[0], array))
        meaning(node, array, *rest)

    monkeypatch.setitem(vars(STORE), "meaning", store)
    for n in range(4):
        memory = np.zeros(40)
        compiled(memory[:20], memory[10:], n)
    (aliases,) = found
    pairs = [(a, b, np.shares_memory(x, y)) for a, x in targets for b, y in targets]
    assert all(aliases.may_overlap(a, b) for a, b, shares in pairs if shares)
    assert not all(aliases.may_overlap(a, b) for a, b, _ in pairs)


@pytest.mark.parametrize("seeds", [range(5), pytest.param(range(5, 30), marks=pytest.mark.slow)])
def test_a_write_is_seen_under_every_other_name(seeds, tmp_path):
    for seed in seeds:
        path = tmp_path / f"program{seed}.py"
        path.write_text(program_text(random.Random(seed), reads_around_a_write))
        program = runpy.run_path(str(path))["program"]
        compiled = letrec.jit(program, target="interpret")
        for n, offset in itertools.product(range(4), range(2)):
            ours, theirs = np.arange(40.0), np.arange(40.0)
            found = compiled(ours[:20], ours[offset:], n)
            assert_same((found, ours), (program(theirs[:20], theirs[offset:], n), theirs))


def test_an_added_pass_runs_in_a_call_that_the_disk_cache_could_serve(tmp_path, monkeypatch):
    (path := tmp_path / "program.py").write_text("def f(x):\n    return x + 1\n")
    assert letrec.jit(runpy.run_path(str(path))["f"])(1) == 2
    entries = []
    monkeypatch.setitem(pipeline.PASSES, "note", entries.append)
    assert letrec.jit(runpy.run_path(str(path))["f"])(1) == 2
    assert len(entries) == 1
