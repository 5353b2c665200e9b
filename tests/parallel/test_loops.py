"""The trips of a loop are shared among threads, with CPython's results, exceptions and writes."""

import math
import multiprocessing
import os
import signal
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from parallel.sharing import bits, outcome, shared
from scripts import in_fresh_process
from support import assert_same

import letrec
from letrec.native.runtime.workers import pieces_assisted

rng = np.random.default_rng(0)


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def summaries(xs):
    total, least, where, kept, hits = 0.0, math.inf, -1, [], np.zeros(4)
    for i, x in enumerate(xs):
        term = fib(i % 21) * x
        if i % 7 == 0:
            continue
        if term < least:
            least, where = term, i
        for j in range(i % 3):
            total += term / fib(j + 12)
        hits[i % 4] += term
        if x > 0:
            kept.append((i, term))
    return total, least, where, kept, hits


def test_sums_minima_and_appends_have_cpythons_bits():
    compiled = letrec.jit(summaries)
    assert bits(shared(compiled, xs := rng.normal(size=500))) == bits(outcome(summaries, (xs,)))
    for count in (0, 1, 2, 17):
        assert bits(compiled(xs[:count])) == bits(summaries(xs[:count]))


@dataclass(eq=False)
class Node:
    weights: object
    children: list
    parent: object = None


def grow(depth, weights):
    node = Node(weights[depth % 2 :], [grow(depth - 1, weights) for _ in range(2 * (depth > 0))])
    for child in node.children:
        child.parent = node
    return node


def weigh(node):
    return node.weights[0] * (node.parent is not None) + sum(map(weigh, node.children))


def forest(count, weights):
    trees = [(grow(i % 7, weights), weights * weigh(grow(4, weights))) for i in range(count)]
    return [weigh(tree) + scaled[0] for tree, scaled in trees]


def test_trips_build_cyclic_objects_that_outlive_them_and_hold_older_ones():
    weights = rng.normal(size=700)
    assert_same(shared(compiled := letrec.jit(forest), 150, weights)[0], forest(150, weights))
    assert compiled.explain(150, weights).count("runs in parallel") == 2


def spread(table, out, start, bad):
    for i in range(start, len(table)):
        for j in range(table.shape[1]):
            out[i, j] += math.sqrt(table[i, j]) + fib(j % 12)
            if i * 1000 + j in bad:
                raise KeyError(i)


SPREAD = letrec.jit(spread)


def test_the_first_failure_counts_with_exactly_the_writes_before_it():
    table, out = rng.random((400, 50)), rng.random((400, 50))
    broken = table.copy()
    broken[[250, 251, 399], 20] = -1
    for args in [
        (table, out, 0, [-1]),
        (broken, out, 0, [-1]),
        (broken, out[::-1], 3, [300_000, 249_049]),
        (broken, out, 3, [250_021]),
    ]:
        assert bits(shared(SPREAD, *args)) == bits(outcome(spread, args))
    with pytest.raises(ValueError) as raised:
        SPREAD(broken, out, 0, [-1])
    names = [frame.name for frame in traceback.extract_tb(raised.tb)]
    assert names.count("spread") == 1


def flatten(out, sizes, width, shift):
    for i in range(len(sizes)):
        for j in range(width):
            out[(i + shift) * width + j] += orbit(sizes[i] + j) // sizes[i]


def spill(out, sizes, width, shift):
    for i in range(len(sizes)):
        for j in range(width + 1):
            out[i * width + j] = orbit(sizes[i] + j + shift)


def orbit(n):
    return 0 if n <= 1 else 1 + orbit(3 * n + 1 if n % 2 else n // 2)


def test_flat_indices():
    compiled, sizes = letrec.jit(flatten), list(range(1, 601))
    failing = [*sizes[:400], 0, *sizes[401:]]
    for out, given in ((np.ones(3000), sizes), (np.ones(6000)[::-2], failing)):
        assert_same(shared(compiled, out, given, 5, 0), outcome(flatten, (out, given, 5, 0)))
    for length, width, shift in ((1500, 5, -300), (2998, 5, 0), (9, 0, 0), (9, -1, 0)):
        args = np.ones(length), sizes, width, shift
        assert_same(outcome(compiled, args), outcome(flatten, args))
    assert "write to the same array" in letrec.jit(spill).explain(np.ones(3001), sizes, 5, 0)


def test_an_int_that_overflows_leaves_exactly_the_writes_before_it():
    def weigh(out, scale):
        total = 0
        for i in range(len(out)):
            out[i, 0] = steps = orbit(i + 1000)
            total += steps * scale
            out[i, 1] = 1

    def count(out):
        total, odd = 0, 0
        for i in range(len(out)):
            out[i] = steps = orbit(i + 1000)
            total, odd = total + steps, odd + steps % 2
        return total, odd

    letrec.threads(3)
    weigh(wanted := np.zeros((3000, 2), int), 1)
    last = np.searchsorted(wanted[:, 0].cumsum(), 2**16)
    wanted[last, 1] = wanted[last + 1 :] = 0
    assert_same(outcome(letrec.jit(weigh), (0 * wanted, 2**47))[1][0], wanted)
    assert_same(shared(letrec.jit(count), out := np.zeros(3000, int)), outcome(count, (out,)))


def test_rows_that_meet_are_made_in_order():
    letrec.threads(3)

    def cases():
        both = np.random.default_rng(1).random((401, 50))
        yield both[:-1], both[1:], 0
        yield both[:-1], np.lib.stride_tricks.as_strided(both[-1].copy(), (400, 50), (0, 8)), 0
        yield both[:-1], both[1:].copy(), -300
        yield both[:-1], np.asfortranarray(both[1:]), 0
        yield both, both[1:].copy(), 0

    before = pieces_assisted()
    for ours, theirs in zip(cases(), cases(), strict=True):
        for function, args in ((SPREAD, ours), (spread, theirs)):
            try:
                function(*args, [-1])
            except IndexError:
                args[1][0, 0] = 0
        assert bits(ours) == bits(theirs)
    assert pieces_assisted() == before


@dataclass
class Grid:
    old: np.ndarray
    new: np.ndarray

    def smooth(self):
        for i in range(1, len(self.old)):
            for j in range(self.old.shape[1]):
                self.new[i, j] = self.old[i - 1, j] / (1 + fib(j % 12))


def test_arrays_in_the_fields_of_an_object():
    compiled, old = letrec.jit(Grid.smooth), rng.random((400, 50))
    args = (Grid(old, np.zeros_like(old)),)
    assert bits(shared(compiled, *args)) == bits(outcome(Grid.smooth, args))
    before, args = pieces_assisted(), (Grid(old, old),)
    assert bits(outcome(compiled, args)) == bits(outcome(Grid.smooth, args))
    assert pieces_assisted() == before


def test_a_row_that_is_read_ahead_of_the_loops_test_stays_in_order():
    def clear(out, count):
        i = 0
        while True:
            step = 1 // int(out[i])
            if i < count:
                out[i], i = fib(10 + step) * 0, i + 1
            else:
                break

    compiled, out = letrec.jit(clear), np.ones(4001)
    assert "runs in parallel" not in compiled.explain(out, 4000)
    compiled(out, 4000)
    assert out.tolist() == [0] * 4000 + [1]


def waves(xs):
    out = np.empty(len(xs))
    for i, x in enumerate(xs):
        out[i] = math.exp(math.sin(x)) * math.cos(x)
    return out


def test_pieces_run_across_lanes():
    compiled, xs = letrec.jit(waves), rng.normal(size=200_003)
    np.testing.assert_allclose(shared(compiled, xs)[0], waves(xs), rtol=1e-14)
    assert "vectorised across 16 lanes\n  runs in parallel" in compiled.explain(xs)


def settle(row):
    while row.sum() > 1:
        row = row * 0.9
    return row


def test_strips_that_give_up_do_so_wherever_a_piece_starts():
    def settle(xs, places):
        out = np.zeros(len(places))
        for i in range(len(places)):
            s = xs[places[i]] + xs[i - 100]  # lanes leave an index from the end to the scalar loop
            for _ in range(40):
                s = math.cos(s) + 0.1 * s
            out[i] = s
        return out

    rng = np.random.default_rng(0)
    args = rng.random(6007), np.where(rng.random(6007) < 0.02, -3, 5)
    compiled = letrec.jit(settle)
    assert "vectorised across" in compiled.explain(*args)
    np.testing.assert_allclose(shared(compiled, *args)[0], settle(*args), rtol=1e-14)


def test_vmap():
    rows = rng.random((300, 600))
    got, _ = shared(letrec.jit(lambda rows: letrec.vmap(settle)(rows)), rows)
    np.testing.assert_allclose(got, list(map(settle, rows)))


def mix(x):
    for _ in range(20):
        x = np.sin(x) + 0.1 * x[::-1]
    return x


def test_a_loss_over_the_rows_of_a_table():
    def loss(weights, table):
        total = 0.0
        for row in table:
            total += np.sum(np.log1p(np.exp(-weights * row)))
        return total

    args = rng.random(40), rng.random((5000, 40))
    assert shared(letrec.jit(loss), *args)[0] == pytest.approx(loss(*args), rel=1e-13)


def test_arrays_are_added_up_in_order():
    def total(rows):
        found = np.zeros(rows.shape[1])
        for row in rows:
            found += mix(row)
        return found

    rows = rng.random((300, 200))
    assert_same(shared(letrec.jit(total), rows)[0], total(rows))


@pytest.mark.parametrize(
    "mode", [letrec.jacfwd, pytest.param(letrec.jacrev, marks=pytest.mark.slow)]
)
def test_the_blocks_of_a_jacobian(mode):
    x, direction = rng.random((2, 301))
    wanted = (mix(x + 1e-6 * direction) - mix(x - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(shared(mode(mix), x)[0] @ direction, wanted, atol=1e-8)


def depth(n):
    return 0.5 if n == 0 else math.sqrt(depth(n - 1) + 1)


@letrec.jit
def depths(counts):
    return [depth(count) for count in counts]


def test_a_worker_recurses_as_deeply_as_the_caller():
    assert shared(depths, [300_000] * 8, counts=[2])[0] == [depths([300_000])[0]] * 8
    previous = letrec.stack_limit(1 << 20)
    try:
        assert shared(depths, [*[5000] * 60, -1, 5000], counts=[2])[0] is RecursionError
    finally:
        letrec.stack_limit(previous)


def spin(x):
    while x != 1:
        x = fib(x % 5) + 3
    return x


@letrec.jit
def spins(xs):
    return [fib(20) // x + spin(x) for x in xs]


def test_a_failure_stops_later_trips_that_would_never_end():
    assert shared(spins, [*[1] * 60, 0, *[2] * 60])[0] is ZeroDivisionError


def test_ctrl_c_stops_every_thread():
    letrec.threads(3)
    wanted = spins([1] * 50)
    for xs in ([2] * 50, [*[1] * 49, 2]):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            spins(xs)
        assert spins([1] * 50) == wanted


def test_small_work_wakes_no_worker():
    letrec.threads(4)
    before = pieces_assisted()
    assert depths([3] * 10) == [depth(3)] * 10 and pieces_assisted() == before


def test_a_hot_loop_with_few_trips_is_not_handed_over():
    def iterate(matrix, x, most):
        for _ in range(100):
            y = np.empty(len(x))
            if len(x) > most:
                return x
            for i in range(len(x)):
                total = 0.0
                for j in range(len(x)):
                    total += matrix[i, j] * x[j]
                y[i] = total
            x = y
        return x

    few, many = (
        letrec.jit(lambda m, x: iterate(m, x, 12)),
        letrec.jit(lambda m, x: iterate(m, x, 99)),
    )
    args = np.eye(8), np.ones(8)
    assert "runs in parallel" not in few.explain(*args)
    assert "runs in parallel" in many.explain(*args)


def test_callers_in_many_threads():
    letrec.threads(3)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(spins, [[1] * 30] * 40)) == [[6766] * 30] * 40


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_workers_of_its_own():
    wanted = shared(spins, [1] * 90)

    def child():
        os._exit(7 * (shared(spins, [1] * 90) == wanted))

    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join(60)
    assert process.exitcode == 7


@pytest.mark.slow
def test_a_worker_has_the_caller_load_blas(tmp_path):
    (script := tmp_path / "products.py").write_text("""
import numpy as np, letrec
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)
def traces(a, sizes):
    return [fib(25) + (a[:n].T @ a[:n]).sum() for n in sizes]
letrec.threads(4)
args = np.ones((400, 400)), [1] * 40 + [400] * 24
print(letrec.jit(traces)(*args) == traces(*args))
""")
    assert in_fresh_process(f"import runpy; runpy.run_path({str(script)!r})") == "True\n"


def recurrence(xs, log):
    total = 0
    for x in xs:
        total = fib(total % 9 + x)
    return total


def logs(xs, log):
    for x in xs:
        log.append(fib(x))


def prints(xs, log):
    for x in xs:
        print(fib(x))


def searches(xs, log):
    for x in xs:
        if fib(x) > 4:
            return x


def reads_back(xs, log):
    out = np.ones(len(xs), int)
    for i in range(len(xs)):
        out[i] = fib(out[i - 1])
    return out


@pytest.mark.parametrize(
    ("function", "reason", "offset"),
    [
        (recurrence, "each trip waits for the one before", 3),
        (logs, "Python may see or change its objects", 1),
        (prints, "a trip goes back to CPython", 2),
        (searches, "a trip may leave the loop", 3),
        (reads_back, "each trip waits for the one before", 3),
    ],
)
def test_explain_names_the_line_that_keeps_a_loop_in_order(function, reason, offset):
    text = letrec.jit(function).explain([1, 2], [0])
    (verdict,) = (line for line in text.splitlines() if "parallel:" in line)
    assert verdict.startswith(f"  not parallel: {reason}")
    assert verdict.endswith(f"(line {function.__code__.co_firstlineno + offset})")
