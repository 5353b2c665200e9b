"""Random loops, most of which threads can share, against CPython and finite differences.

cd tests && python -m parallel.random_loops 0 100
"""

import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from parallel.sharing import bits, outcome, shared
from scripts import load
from support import assert_same

import letrec

TRIPS = 720
_NEXT_LINE = "\n        "
PRELUDE = """
import math
from dataclasses import dataclass
import numpy as np

@dataclass(eq=False)
class Model:
    rate: float
    weights: np.ndarray
    extras: list

@dataclass(eq=False)
class Cell:
    value: float
    row: np.ndarray
    rest: object

def fork(x, depth):
    if depth == 0:
        return math.sqrt(1 + x * x)
    return fork(x / 2, depth - 1) - fork(x + 1, depth - 1) / 3

def chain(x, row, length):
    return Cell(x, row, chain(x * 0.5, row, length - 1) if length else None)

def unchain(cell):
    return 0.0 if cell is None else cell.value * cell.row[1] + unchain(cell.rest)

def relax(row, x):
    row = row.copy()
    for k in range(1, len(row)):
        row[k] = 0.5 * row[k] + 0.1 * x * row[k - 1]
    return row

def halve(x, count):
    while count > 1:
        x, count = x * 0.9 + 0.1 / (1 + x * x), count - 1
    return x
"""
_TERMS = [
    "fork({x}, {i} % 4 + 5)",
    "halve({x}, {i} % 90 + 60)",
    "unchain(chain({x}, model.weights, {i} % 40))",
    "unchain(chain(model.rate, table[{i}], 30)) * {x}",
    "relax(model.weights, {x}).sum()",
    "float(relax(table[{i}], {x}) @ model.weights)",
    "sum([extra * fork({x}, 4) for extra in model.extras])",
]
_ADDS = ["total += {v}", "total = total - {v} * model.rate", "total += {v} if {i} % 3 else 0.25"]
_COUNTS = ["count += {i} % 3", "count += table[{i}, 0] > 0"]
_IN_ORDER = [
    "other += {v} * {v}",
    "other = 0.5 * other + {v}",
    "if {v} < least: least, where = {v}, {i}",
    "least = min(least, {v})",
    "kept.append({v})",
    "cells.append(chain({v}, table[{i}], 2))",
    "bins[{i} % 5] += {v}",
    "row_sum += relax(table[{i}], {v})",
    "if other > 3: continue",
    "slots[{i} % 7] = {v}",
]
_OWN_ROWS = [
    "out[{i}, 0] += {v}",
    "out[{i}] = relax(out[{i}], {v})",
    "out[{i}, 1:3] *= {v}",
    "local[1, {i}] = {v}",
]
_WITH_SLOPES = [
    *(text for text in _IN_ORDER if "cells" not in text),
    "local[1, {i}] = {v} * local[1, {i}] + {v}",
    "local[0, {i}] -= {v}",
    "row_sum[{i} % 3 :] -= model.weights[{i} % 3 :] * {v}",
    "pairs.append(({v}, relax(table[{i}], {v})))",
]
_FAILURES = ["if abs({i} - fault) < 9: raise KeyError({i})", "v += 1 / ({i} - fault)"]
_OBSTACLES = [
    "out[{i}, 2] = out[{i} - 1, 2] + {v}",
    "v += bins[{i} % 4]; bins[{i} % 5] = {v}",
    "table[{i} // 2, 0] += 0.01 * {v}",
    "v += len(kept); kept.append({v})",
    "model.weights[0] += 0.001 * {v}",
    "model.rate = 0.1 + 0.001 * {v}",
    "r = relax(table[{i}], {v}); row_sum += r; r[0] = 9.0; v += r.sum()",
    "if {i} > 200: break",
]
_HEADS = [
    ("for i in range(len(xs)):", "xs[i]"),
    ("for i, x in enumerate(xs):", "x"),
    ("for i in range(len(xs) - 1, 2, -1):", "xs[i - 1]"),
    ("for i, (x, row) in enumerate(zip(xs, table)):", "x * row[2]"),
    ("for i in range(fault % 3, len(xs), 2):", "xs[i] * model.rate"),
]


def program(seed):
    """`main` leaves all manner of things, `loss` a sum, and `mixed` whatever has slopes.

    The `main` of every fourth has an obstacle, and the loop of every other `mixed` is in another.
    """
    rng, has_obstacle = random.Random(seed), seed % 4 == 3

    def loop(kinds, *certain):
        head, x = rng.choice(_HEADS)

        def statements(depth, texts):
            lines = [f"v = {rng.choice(_TERMS)}"]
            for text in texts:
                shape = rng.randrange(6) if depth < 2 else 5
                if shape < 2:
                    opening = ("if {i} % 5 != 1:", "for j in range({i} % 3):")[shape]
                    lines += [opening, *(f"    {line}" for line in statements(depth + 1, [text]))]
                else:
                    lines += [*["if {i} % 11 == 4: continue"] * (shape == 2), text]
            return lines

        texts = [*certain, *(rng.choice(rng.choice(kinds)) for _ in range(rng.randint(1, 4)))]
        rng.shuffle(texts)
        body = [f"v = {_TERMS[0]}", "total += v", *statements(0, texts)]
        return _NEXT_LINE.join([head, *(line.format(x=x, i="i", v="v") for line in body)])

    obstacles = [rng.choice(_OBSTACLES)] * has_obstacle
    kinds = [_ADDS, _COUNTS, _IN_ORDER, _IN_ORDER, _OWN_ROWS]
    return f"""{PRELUDE}
def main(xs, table, model, out, fault):
    total, other, least, where, count = {rng.choice(["0", "0.5"])}, 0.0, 9.0, -1, 0
    bins, row_sum, local = np.zeros(5), np.zeros(12), np.zeros((2, len(xs)))
    kept, cells, slots = [], [], [0.0] * 7
    {loop(kinds, rng.choice(_FAILURES), *obstacles)}
    lists = kept, list(map(unchain, cells)), slots
    return total, other, least, where, count, lists, bins, row_sum, local

def loss(xs, table, model, fault):
    total, count = {rng.choice(["0", "0.5", "xs[0] * model.rate"])}, 1
    {loop([_ADDS, _ADDS, _COUNTS])}
    return math.atan(total / 100 / count) + model.rate * xs[1]

def mixed(xs, table, model, fault):
    total, other, least, where, count, kept, pairs = 0.0, 0.0, 9.0, -1, 1, [], []
    bins, row_sum, local, slots = np.zeros(5), np.zeros(12), np.ones((2, len(xs))), [0.0] * 7
    for step in {"range(2)" if seed % 2 else "(0,)"}:
        {loop([_ADDS, _COUNTS, *[_WITH_SLOPES] * 6]).replace(_NEXT_LINE, _NEXT_LINE + "    ")}
        xs = xs * math.cos(total / 1e3) + 0.01 * np.sin(local[1])
        model = Model(0.9 * model.rate, model.weights + 0.01 * np.tanh(row_sum / 1e3), model.extras)
    lists = sum([v * v for v in kept + slots]) + sum([v * row[2] ** 2 for v, row in pairs])
    arrays = np.sum(bins**2) / 1e3 + np.sum(local**2) + xs @ xs + model.weights.sum()
    return (total + other + lists + arrays) / 1e3 + least * where / count
"""


def arguments(module, point):
    xs, table, weights, rest = np.split(point.copy(), np.cumsum([TRIPS, 12 * TRIPS, 12]))
    return xs, table.reshape(TRIPS, 12), module.Model(float(rest[0]), weights, rest[1:].tolist())


def _on_any_threads(compiled, args):
    """The outcome, and whether threads shared the loop, which they must if `explain` says so."""
    function = compiled.__wrapped__
    line = function.__code__.co_firstlineno + (2 if function.__name__ == "loss" else 4)
    verdicts = [part for part in compiled.explain(*args).split("\n\n") if f".py:{line}\n" in part]
    is_parallel = "runs in parallel" in verdicts[0]
    return shared(compiled, *args, counts=(2, 7) * is_parallel), is_parallel


def check(seed, directory):
    """Gives whether threads shared the loop of the value, and those of the gradients."""
    (path := Path(directory, f"loop_{seed}.py")).write_text(program(seed))
    module, rng = load(path), np.random.default_rng(seed)
    point, direction = rng.uniform(-1, 1, (2, 13 * TRIPS + 16))
    compiled = letrec.jit(module.main)
    for fault in (10**6, TRIPS // 2):
        args = *arguments(module, point), rng.random((TRIPS, 12)), fault
        got, has_parallel_value = _on_any_threads(compiled, args)
        wanted = outcome(module.main, args)
        assert_same(
            *(
                [x, after] if not isinstance(x, type) else [x.__name__, after]
                for x, after in (got, wanted)
            )
        )

    losses = module.loss, module.mixed
    return has_parallel_value, *(_check_slope(module, f, point, direction) for f in losses)


def _check_slope(module, loss, point, direction):
    slope, args = letrec.value_and_grad(loss, (0, 1, 2)), (*arguments(module, point), 1)
    ((value, slopes), _), has_parallel_gradient = _on_any_threads(slope, args)
    below, above = (loss(*arguments(module, point + h * direction), 1) for h in (-1e-7, 1e-7))
    np.testing.assert_allclose(value, loss(*args), rtol=1e-12)
    xs, table, model = slopes
    flat = np.concatenate([xs, table.ravel(), model.weights, [model.rate], model.extras])
    np.testing.assert_allclose(flat @ direction, (above - below) / 2e-7, rtol=1e-5, atol=1e-8)
    limit = letrec.tape_limit(1000)
    try:
        assert_same(limited := slope(*args), (value, slopes))
        if has_parallel_gradient and loss is module.loss:
            assert bits(limited) == bits((value, slopes))
        for size, count in ((1000, 7), (200_000, 2), (3_000_000, 1)):
            letrec.tape_limit(size)
            letrec.threads(count)
            assert bits(slope(*args)) == bits(limited)
    finally:
        letrec.tape_limit(limit)
    return has_parallel_gradient


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(*map(int, sys.argv[1:])):
            print(seed, end=" ", flush=True)
            print("agrees; parallel value and gradients:", *check(seed, scratch))
