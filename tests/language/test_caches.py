"""`functools.cache` remembers what CPython's would, wherever that can be seen."""

import functools
import random
from dataclasses import dataclass

import pytest
from support import agrees

import letrec

SCALE, RUNS = 1.0, 0


@functools.cache
def embedding(word, salt=0):
    global RUNS
    RUNS += 1
    return random.random() + salt


@functools.cache
def scaled(n):
    return SCALE * n


@functools.lru_cache(maxsize=None, typed=True)
def bucket(kind):
    return [0]


def look_up(word, n):
    bucket(n).append(n)
    return embedding(word), embedding(n, salt=1), scaled(n), len(bucket(n)), len(bucket(n * 1.0))


def test_a_draw_is_remembered(target):
    embedding.cache_clear()
    compiled = letrec.jit(lambda word: embedding(word), target=target)
    assert compiled(1) == compiled(1) == embedding(1) != embedding(2) == compiled(2)


@pytest.mark.slow
def test_results_pass_between_calls_and_to_and_from_cpython(monkeypatch):
    def outcome(function):
        random.seed(1)
        for cached in (embedding, scaled, bucket):
            cached.cache_clear()
        monkeypatch.setitem(globals(), "RUNS", 0)
        seen = [look_up("a", 1)]
        for step, word in enumerate("abab"):
            monkeypatch.setitem(globals(), "SCALE", step + 2.0)
            seen += [function(word, step % 3), look_up(word, step % 3)]
            if step == 2:
                embedding.cache_clear()
        monkeypatch.setitem(globals(), "SCALE", 1.0)
        return seen, RUNS

    assert outcome(letrec.jit(look_up)) == outcome(look_up)


@functools.cache
def ways(n):
    return 1 if n < 2 else ways(n - 1) + ways(n - 2)


def test_a_pure_function_keeps_a_table_of_its_own():
    assert "[turn]" not in letrec.jit(lambda n: ways(n)).ir(80)


def evicts(keys, size):
    runs = []

    @functools.lru_cache(size)
    def square(key):
        runs.append(key)
        return key * key

    return [square(key) for key in keys], runs


def test_a_bound_evicts_what_was_used_least_recently():
    keys = random.Random(0).choices(range(6), k=60)
    agrees(evicts, "interpret", *((keys, size) for size in (0, 1, 3, 10)))


def test_a_bounded_cache_with_effects_is_refused():
    noise = functools.lru_cache(8)(lambda n: random.random())
    with pytest.raises(letrec.CompileError, match="has effects, and compiled code cannot keep"):
        letrec.jit(lambda n: noise(n))(1)


@dataclass(eq=False)
class Model:
    weight: float


@functools.cache
def energy(model):
    return model.weight**2


def test_an_earlier_result_does_not_hide_a_slope():
    model = Model(3.0)
    energy(model)
    slope = letrec.jit(letrec.grad(lambda model: energy(model) + energy(model)), target="interpret")
    assert [slope(model).weight for _ in range(2)] == [12.0] * 2
