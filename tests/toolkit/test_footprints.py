"""Which writes can reach a read, held against runs of random programs that slice and store."""

import random
import runpy

import numpy as np
import pytest

import letrec
from letrec import pipeline
from letrec.analysis.buffers import Buffers
from letrec.analysis.footprints import narrow_writers
from letrec.interpreter.machine import Machine
from letrec.ir import Role
from letrec.ir.traversal import functions
from letrec.primitives.array import LOAD, STORE, written_arrays

HEADER = """
import numpy as np

def program(x, n):
    a, other, total = np.outer(x, x), np.sin(np.outer(x, x)), 0.0
    b, j = {}, 0
    for i in {}:
        for j in {}:
"""
X = np.linspace(0.2, 0.9, 7)


def program_text(rng):
    def index():
        return rng.choice(["i", "i", "i", "j", "j", "i - 1", "i + 1", "j + 1", "n - i", "0", "-1"])

    def axis():
        k = index()
        parts = f":{k}", f":{k}", f"{k}:", f"{k}::-1", f"1:{k}:2", f"{k}::n", f"j:{k}", ":"
        return rng.choice([*parts, *[k] * 8])

    def part():
        array = rng.choice(["a", "a", "a", "a", "a.T", "a[::-1]", "a[1:]", "b"])
        return f"{array}[{axis()}, {axis()}]"

    def statement():
        read, element = part(), f"a[{index()}, {index()}]"
        row, other = f"a[{index()}]", f"a[{index()}]"
        return rng.choice(
            [
                f"{part()} = np.sin(np.sum({read} ** 2))",
                f"{element} = np.sin(np.sum({read} ** 2))",
                f"{element} = np.sin(a[{index()}, {index()}] * total)",
                f"total += {element} ** 2; {part()} = np.cos(total); total += {element}",
                f"t = np.sin({read}); {part()} = np.cos(total); total += np.sum(t * t)",
                f"{row} = np.sin({other}[::-1] * {other})",
            ]
        )

    alias = rng.choice(["other", "other", "a", "a if n > 4 else other", "a.reshape(7, 7)"])
    outer = rng.choice(["range(n)", "range(1, n)", "range(n - 1, -1, -1)", "range(0, n, 2)"])
    inner = rng.choice(["range(i)", "range(i + 1, n)", "range(i, 0, -1)", "range(n)"])
    lines = [f"{' ' * indent}{statement()}" for indent in (12, 8)[: rng.randint(1, 2)]]
    result = "\n    return total + np.sum(a * other)\n"
    return HEADER.format(alias, outer, inner) + "\n".join(lines) + result


def touched(node, values, array):
    elements = values[node.args.index(array)]
    if node.op in (LOAD, STORE):
        return elements[(*values[1 : 1 + elements.ndim], ...)]
    return elements


class Watch:
    """Remembers each read that the analysis has spared some writers, and tests each such write."""

    def __init__(self):
        self.reads, self.claims, self.spared = [], 0, {}

    def analyse(self, entry):
        coarse, close = (Buffers(functions(entry)) for _ in range(2))
        narrow_writers(close, functions(entry))
        for use, writers in close.narrowed.items():
            self.spared[use] = set(coarse.writers_after(*use)).difference(writers)
        self.entry = entry

    def __call__(self, node, values, depth):
        for array in node.operands(Role.READ):
            if spared := self.spared.get((array, node)):
                self.reads.append((touched(node, values, array), spared))
        for target in written_arrays(node):
            for elements, spared in self.reads:
                if node in spared:
                    assert not np.shares_memory(elements, touched(node, values, target))
                    self.claims += 1


def programs(seeds, folder):
    for seed in seeds:
        (path := folder / f"program{seed}.py").write_text(program_text(random.Random(seed)))
        yield runpy.run_path(str(path))["program"]


@pytest.mark.parametrize("seeds", [range(15), pytest.param(range(15, 70), marks=pytest.mark.slow)])
def test_a_write_that_is_said_to_miss_a_read_does(seeds, tmp_path, monkeypatch):
    watch = Watch()
    monkeypatch.setitem(pipeline.PASSES, "prevectorize", watch.analyse)
    monkeypatch.setitem(pipeline.PASSES, "vectorize", lambda entry: None)
    for program in programs(seeds, tmp_path):
        watch.reads.clear()
        assert letrec.jit(program, target="interpret")(X, 5) == pytest.approx(program(X, 5))
        *hidden, _, _ = watch.entry.parameters
        Machine(watcher=watch).run(watch.entry, [*[None] * len(hidden), X, np.int64(5)])
    assert watch.claims > 10 * len(seeds)


@pytest.mark.parametrize(
    "seeds", [range(100, 106), pytest.param(range(106, 130), marks=pytest.mark.slow)]
)
def test_gradients_are_those_of_a_complex_step(seeds, tmp_path):
    for program in programs(seeds, tmp_path):
        expected = [program(X + h, 4).imag / 1e-20 for h in 1e-20j * np.eye(len(X))]
        found = letrec.jit(letrec.grad(program), target="interpret")(X, 4)
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def cholesky(x):
    a = np.outer(x, x) + np.eye(len(x))
    factor = np.zeros(a.shape)
    for j in range(len(x)):
        factor[j, j] = np.sqrt(a[j, j] - factor[j, :j] @ factor[j, :j])
        factor[j + 1 :, j] = (a[j + 1 :, j] - factor[j + 1 :, :j] @ factor[j, :j]) / factor[j, j]
    return factor.sum()


def history(x):
    states = np.ones((len(x), len(x)))
    for i in range(1, len(x)):
        states[i] = np.tanh(x[:i] @ states[:i])
    return states.sum()


@pytest.mark.parametrize("f", [cholesky, history])
def test_a_slice_that_later_trips_leave_alone_is_not_copied(f):
    x = np.linspace(0.1, 0.9, 100)
    assert sum(line.tape for line in letrec.grad(f).profile(x).lines) < 8 * 8 * len(x) ** 2


def stores(a):
    b, i = np.sin(a), len(a) // 2
    b[i] = a[0]
    b[i + 1] = a[0] * 2
    return b[i] + a[0], b


def swapped(x, n):
    a, b, total = np.sin(x), np.cos(x), 0.0
    kept = np.tanh(x)
    for i in range(n):
        total += kept[i]
        a[i] = total
        total *= kept[i]
        a, b = b, a
    return total, a


@pytest.mark.parametrize("f, args, loads", [(stores, (X,), 1), (swapped, (X, 3), 1)])
def test_an_element_is_not_read_again_after_a_write_elsewhere(f, args, loads):
    compiled = letrec.jit(f, target="interpret")
    np.testing.assert_allclose(np.hstack(compiled(*args)), np.hstack(f(*args)))
    assert compiled.ir(*args, stage="optimize").count("array.load") == loads
