"""Alias classes, held against the memory that random programs really use."""

import random
import runpy

import numpy as np
import pytest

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

def program(x0, x1, n):
"""


def program_text(rng):
    lines = []
    for count in range(2, 12):
        a, b = (f"x{rng.randrange(count)}" for _ in range(2))
        fresh = "np.zeros(12 + n)", f"{a} + 1", f"{a}.copy()"
        shared = f"{a}[::-1]", f"{a} if n > 1 else {b}", f"pick({a}, {b}, n)", f"[{a}, {b}][n % 2]"
        value = rng.choice([*fresh, *shared, f"Box(({a}, {b})).item[1]"])
        lines += f"x{count} = {value}", f"x{count}[n] = {count}"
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


def test_an_added_pass_runs_in_a_call_that_the_disk_cache_could_serve(tmp_path, monkeypatch):
    (path := tmp_path / "program.py").write_text("def f(x):\n    return x + 1\n")
    assert letrec.jit(runpy.run_path(str(path))["f"])(1) == 2
    entries = []
    monkeypatch.setitem(pipeline.PASSES, "note", entries.append)
    assert letrec.jit(runpy.run_path(str(path))["f"])(1) == 2
    assert len(entries) == 1
