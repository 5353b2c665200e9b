"""Batching changes no effect, exception or derivative, and says what it did."""

import math

import numpy as np
import pytest
from batching import models
from batching.models import Leaf, Pair
from support import agrees, assert_same

import letrec
from letrec.batching import planning

RNG = np.random.default_rng(0)
P = models.parameters(RNG)
ROWS = RNG.normal(size=(30, models.H))


def test_effects_happen_once_and_in_order(products, capsys):
    def classify(w, rows, seen):
        states = []
        for index, row in enumerate(rows):
            states.append(np.tanh(w @ row))
            if states[-1][0] > 0.5:
                seen.append(index)
                print(index)
        return states

    agrees(classify, "interpret", (P["a"], ROWS, [-1]))
    printed = capsys.readouterr().out.split()
    assert printed
    assert printed[: len(printed) // 2] == printed[len(printed) // 2 :]
    assert len(products) == 1


def test_the_first_failure_in_program_order_is_raised(target):
    def total(w, rows, picks):
        result = 0.0
        for pick in picks:
            result += math.log(np.sum((w @ rows[pick]) ** 2))
        return result

    rows, fine = np.vstack([ROWS, np.zeros(models.H)]), list(range(30))
    picks = [fine, [*fine, 30, 99], [*fine, 99, 30], [*fine, 30]]
    agrees(total, target, *((P["a"], rows, each) for each in picks), (P["a"][:, 1:], rows, fine))


def test_a_test_that_waits_for_a_product_still_guards_what_follows_it():
    def reports_the_total(w, rows):
        total = 0.0
        for index in range(40):
            if not index < len(rows):
                raise ValueError(total)
            total += np.sum(w @ rows[index])

    def tests_both(w, rows):
        total = 0.0
        for row in rows:
            if total > 1e9 or row is None:
                raise ValueError("bad row")
            total += np.sum(w @ row)

    def tests_the_exponent(w, rows):
        total = 0.0
        for row in rows:
            exponent = np.sum(w @ row > 0) - 100
            if exponent < 0:
                raise KeyError(exponent)
            total += np.sum(w @ (row * np.int64(2) ** exponent))

    for function in (reports_the_total, tests_the_exponent):
        agrees(function, "interpret", (P["a"], list(ROWS)))
    agrees(tests_both, "interpret", (P["a"], [*ROWS, None]))


def test_an_exception_may_be_all_that_ends_a_loop_or_a_recursion(monkeypatch):
    def diverging(w, rows):
        total = sum(np.sum((w @ row) ** 2) for row in rows)
        while True:
            total *= 2
            if total > 1e9:
                raise OverflowError("diverged")

    def walk(w, rows, children, is_open, node):
        if is_open[node]:
            raise ValueError("a cycle")
        is_open[node], h = True, rows[node]
        for child in children[node]:
            h = h + w @ walk(w, rows, children, is_open, child)
        is_open[node] = False
        return h

    monkeypatch.setattr(planning, "MOST_SKIPPED", 1000)
    agrees(diverging, "interpret", (P["a"], ROWS))
    monkeypatch.undo()
    monkeypatch.setattr(planning, "MOST_DEPTH", 100)
    agrees(walk, "interpret", (P["a"], ROWS, [[1], [0]], [False, False], 0))


def test_a_set_of_new_objects_gives_each_its_own_result():
    class Item:
        def __init__(self, index):
            self.index = index

    def weighted(w, rows):
        items = [Item(index) for index in range(len(rows))]
        return sum(item.index * (w @ rows[item.index]) for item in set(items)), len(items)

    agrees(weighted, "interpret", (P["a"], ROWS))


def test_flags_and_counts_are_taken_from_batched_products(products):
    def fold(w, rows):
        if len(rows) == 1:
            h = w @ rows[0]
            return h, h[0] > 0
        (a, p), (b, q) = fold(w, rows[:1]), fold(w, rows[1:])
        return a + b, p ^ q

    def count(w, rows):
        return sum(3 * int((w @ row)[0] > 0) + 1 for row in rows)

    for function in (fold, count):
        products.clear()
        agrees(function, "interpret", (P["a"], ROWS))
        assert len(products) == 1


def test_arrays_without_axes_meet_batched_products(products):
    def scaled(w, rows, scale):
        return [w @ np.append((w @ row)[1:] * scale[None], 1.0) for row in rows]

    agrees(scaled, "interpret", (P["a"], ROWS, np.array(2.0)))
    assert len(products) == 2


def test_views_of_one_result_still_share_it():
    def prefixes(w, rows):
        found = []
        for row in rows:
            h = w @ row
            for start in range(len(rows) // 15):
                found.append(h[start:])
        return found

    first, second, *_ = letrec.jit(prefixes, target="interpret")(P["a"], ROWS)
    assert np.shares_memory(first, second)


def test_what_a_callback_writes_to_an_array_is_seen_from_then_on(target):
    def grow():
        w[0] += 1

    def run(w, rows):
        total = 0.0
        for row in rows:
            before = 2 * w[0]
            letrec.callback(grow)
            total += np.sum(w @ row) + np.sum(before * w[0])
        return total

    w = P["a"].copy()
    want = run(w, ROWS)
    w[:] = P["a"]
    assert letrec.jit(run, target=target)(w, ROWS) == pytest.approx(want)


def test_a_buffer_that_is_used_again_keeps_each_of_its_values(products):
    def reuse(w, rows):
        scratch, total = np.zeros(w.shape[1]), 0.0
        for row in rows:
            scratch[:] = row
            first = w @ scratch
            scratch[0] += 1
            total += first @ np.tanh(w @ scratch)
        return total

    def own_buffer(w, rows):
        total = 0.0
        for row in rows:
            x = row * 2
            first = w @ x
            x[1:] = np.tanh(first[1:])
            total += np.sum(first * (w @ x))
        return total

    agrees(reuse, "interpret", (P["a"], ROWS))
    products.clear()
    agrees(own_buffer, "interpret", (P["a"], ROWS))
    assert len(products) == 2


def test_weights_that_the_loop_changes_are_not_batched():
    def learn(w, rows):
        for row in rows:
            w -= 0.01 * np.outer(w @ row, row)
        return w

    compiled = agrees(learn, "interpret", (P["a"].copy(), ROWS))
    assert "not batched: it uses an array that the program writes" in compiled.explain(P["a"], ROWS)


@pytest.mark.slow
def test_each_occurrence_of_tied_weights_gets_its_own_derivative(target, products):
    def loss(layers, rows):
        total = 0.0
        for index, row in enumerate(rows):
            total += (1 + index % 2) * np.sum(np.tanh(layers[index % 2] @ row))
        return total

    tied = [P["a"], P["a"]]
    want = [(1 + k) * (1 - np.tanh(ROWS[k::2] @ P["a"].T) ** 2).T @ ROWS[k::2] for k in (0, 1)]
    np.testing.assert_allclose(letrec.jit(letrec.grad(loss), target=target)(tied, ROWS), want)

    def forward(layers, tangents):
        return letrec.jvp(lambda each: loss(each, ROWS), (layers,), (tangents,))[1]

    got = letrec.jit(forward, target=target)(tied, [P["b"], P["c"]])
    assert got == pytest.approx(np.vdot(want[0], P["b"]) + np.vdot(want[1], P["c"]))
    assert len(products) == (4 if target == "interpret" else 0)


@pytest.mark.slow
def test_a_gradient_uses_rows_of_a_table_as_they_were_when_they_were_read(target):
    def score(w, table, words):
        return sum(np.sum(np.tanh(w @ table[word])) for word in words)

    def loss(w, table, words):
        own = table.copy()
        first = score(w, own, words)
        own *= 3.0
        return first + score(w, own, words)

    words = RNG.integers(len(ROWS), size=300).tolist()
    used = np.concatenate([ROWS[words], 3 * ROWS[words]])
    want = (1 - np.tanh(used @ P["a"].T) ** 2).T @ used
    got = letrec.jit(letrec.grad(loss), target=target)(P["a"], ROWS, words)
    np.testing.assert_allclose(got, want)


@pytest.mark.slow
def test_second_derivatives_are_those_of_finite_differences(products):
    forest = models.binary_forest(RNG, 12)

    def loss(scale, p):
        return models.methods({**p, "wide": scale * p["wide"]}, forest)

    def curvatures(scale, p):
        slope = letrec.grad(lambda s: loss(s, p))
        return letrec.grad(slope)(scale), letrec.jvp(slope, (scale,), (1.0,))[1]

    want = np.diff([loss(1 + k * 1e-4, P) for k in (-1, 0, 1)], 2)[0] / 1e-8
    got = letrec.jit(curvatures, target="interpret")(1.0, P)
    np.testing.assert_allclose(got, want, rtol=1e-4)
    assert max(a[0] for a, _ in products) > 20


def test_a_constant_result_of_a_product_may_go_where_no_derivative_can():
    def weighted(w, rows):
        total = 0.0
        for row in rows:
            error = np.sum(w @ row)
            total += error * round(letrec.stop_gradient(error), 1)
        return total

    want = np.round((ROWS @ P["a"].T).sum(axis=1), 1) @ ROWS
    got = letrec.jit(letrec.grad(weighted), target="interpret")(P["a"], ROWS)
    np.testing.assert_allclose(got, np.broadcast_to(want, got.shape))


@pytest.mark.slow
def test_a_chain_ten_thousand_deep_beside_small_trees():
    def encode(p, tree):
        if isinstance(tree, Leaf):
            return p["embed"][tree.word]
        return np.tanh(p["a"] @ (encode(p, tree.left) + encode(p, tree.right)))

    def loss(p, forest):
        return sum(encode(p, tree)[0] for tree in forest)

    chain = Leaf(0)
    for word in range(10_000):
        chain = Pair(chain, Leaf(word % 7))
    batched, plain = (letrec.jit(letrec.value_and_grad(loss), batch=b) for b in (True, False))
    for forest in ([chain] * 12 + models.binary_forest(RNG, 9), [chain], [Leaf(1)]):
        assert_same(batched(P, forest), plain(P, forest))


def test_few_tasks_and_too_many_shapes_take_the_plain_path(products):
    def ragged(w, rows):
        return [w[:, : len(row)] @ row for row in rows]

    wide = RNG.normal(size=(12, 100))
    compiled = agrees(ragged, "interpret", (wide, [wide[0, :n] for n in range(11, 100)] * 5))
    assert len(products) == 89 * 5
    products.clear()
    compiled(wide, [wide[0, :20]] * 2)
    assert len(products) == 2
    products.clear()
    agrees(ragged, "interpret", (wide, [wide[0, :20], wide[1, :30]] * 20))
    assert len(products) == 2


def test_batch_false_turns_it_off_under_a_gradient_too(products):
    def loss(w, rows):
        return sum(np.sum((w @ row) ** 2) for row in rows)

    plain = letrec.grad(letrec.jit(loss, target="interpret", batch=False))
    np.testing.assert_allclose(plain(P["a"], ROWS), 2 * P["a"] @ ROWS.T @ ROWS)
    assert len(products) == len(ROWS)
    assert "batch=False" in plain.explain(P["a"], ROWS)


def test_explain_names_what_was_batched_and_the_line_that_prevents_it():
    def halting(p, rows):
        total = 0.0
        for h in rows:
            while np.sum(h * h) > 0.1:
                h = 0.5 * np.tanh(p["a"] @ h)
            total += h[0]
        return total

    def chain(p, h):
        for _ in range(50):
            h = np.tanh(p["a"] @ h)
        return h

    text = letrec.jit(halting).explain(P, ROWS)
    assert text.index('p["a"] @ h') < text.index("a branch needs") < text.index("while np.sum")
    assert "waits for the one before" in letrec.jit(chain).explain(P, ROWS[0])
    assert "Nothing to batch" in letrec.jit(models.sigmoid).explain(ROWS)
    text = letrec.jit(models.ragged).explain(P, [[1, 2]])
    for verdict in ("one group at the start", "level by level", "one group at the end"):
        assert text.count(verdict) == 1
