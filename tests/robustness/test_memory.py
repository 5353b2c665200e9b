"""What is freed, and when it goes back to the system."""

import gc
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from robustness.allocating import call_back, fragile, make_cycles, spell
from robustness.support import MB, Link, chain, limit_address_space, memory, total

import letrec


def test_what_python_returns_to_a_call_is_freed_during_it():
    texts, arrays = letrec.jit(spell), letrec.jit(call_back)
    texts(1), arrays(1)
    with memory() as growth:
        assert texts(5000) == spell(5000)
        assert arrays(300) == (301, 2)
    assert growth.peak < 32


@pytest.mark.slow
def test_an_exception_at_any_point_of_either_sweep_frees_everything():
    run, w, data = letrec.grad(fragile), np.ones(2000), chain(50)
    want, counts = run(w, data, 0), [sys.getrefcount(x) for x in (w, data, data.next)]
    with memory() as growth:
        for point in [*range(-50, 0), *range(1, 51)] * 3:
            with pytest.raises(ArithmeticError, match=f"at {point}" if point > 0 else "reverse"):
                run(w, data, point)
    gc.collect()
    assert growth.peak < 16
    assert [sys.getrefcount(x) for x in (w, data, data.next)] == counts
    np.testing.assert_array_equal(run(w, data, 0), want)


def missing(w):
    return w[len(w)]


def refused(w):
    raise ValueError("refused", len(w))


def unparsed(w):
    return float(f"{len(w)} items")


def singular(w):
    return np.linalg.inv(np.outer(w, w))


def passed_on(w):
    return letrec.callback(refused, w, result_like=0.0)


@pytest.mark.parametrize("target", ["native", "interpret"])
@pytest.mark.parametrize("function", [missing, refused, unparsed, singular, passed_on])
def test_a_caught_exception_frees_its_frames_without_the_collector(function, target):
    compiled = letrec.jit(function, target=target)

    def fail():
        w = np.ones(3)
        with suppress(IndexError, ValueError):
            compiled(w)
            pytest.fail("nothing was raised")
        return weakref.ref(w)

    fail()
    gc.disable()
    assert fail()() is None


def allocate(n, m):
    return np.zeros((n, m))


def repeat(n):
    return [0.0] * n if n > 0 else list(range(-n))


def grow_forever(x):
    links = None
    while True:
        links = Link(x, links)
        if links.value < 0:
            return links


def test_an_absurd_or_failed_allocation_is_a_memory_error():
    arrays, lists, endless = map(letrec.jit, (allocate, repeat, grow_forever))
    arrays(1, 1), lists(1), endless(-1.0)
    limit_address_space(200 * MB)
    with memory() as growth:
        for call in [(arrays, 10**6, 10**6), (arrays, 2**40, 2**40), (arrays, 2**31, 2**30)]:
            with pytest.raises(MemoryError):
                call[0](*call[1:])
        for n in (10**12, 2**61, -(10**12)):
            with pytest.raises(MemoryError):
                lists(n)
    assert growth.peak < 16
    with pytest.raises(MemoryError):
        endless(1.0)
    assert arrays(1000, 1000).sum() == 0 and lists(3) == [0.0] * 3


def build_up(links, arrays, size):
    kept = [np.ones(size) for _ in range(arrays)]
    return total(chain(links)) + sum(x[-1] for x in kept)


def test_memory_goes_back_after_a_large_call():
    run = letrec.jit(build_up)
    run(1, 1, 1)
    with memory() as growth:
        for args in [(5 * 10**6, 0, 0), (0, 30_000, 1000), (0, 2, 25 * 10**6), (5 * 10**6, 0, 0)]:
            assert run(*args) == args[0] * (args[0] - 1) / 2 + args[1]
    assert growth.peak > 250 and growth.stayed < 80


def iterate(x, steps):
    for _ in range(steps):
        x = x * x[0]
    return x.sum()


def test_a_long_tape_goes_back_after_every_call():
    slope = letrec.grad(iterate)
    slope(np.ones(20), 1)
    with memory() as growth:
        for size, steps in [(2000, 22_000), (2000, 22_000), (100_000, 440)]:
            assert slope(np.ones(size), steps)[1] == 1
    assert growth.peak > 200 and growth.stayed < 80


def scale(x, k):
    return x * k, (x * k)[1:]


def anonymous_code():
    """The bytes of executable memory that no file backs."""
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    spans = [row[0].split("-") for row in rows if "x" in row[1] and len(row) == 5]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


@pytest.mark.slow
def test_code_goes_with_its_function_and_results_stay_valid_in_any_thread():
    def function(x, k):
        return scale(x, k)

    gc.collect()  # the code of earlier tests
    before = anonymous_code()
    run = letrec.jit(function)
    results = [run(np.arange(float(size)), 2.0) for size in (5, 10**7)]
    assert anonymous_code() > before
    gone = weakref.ref(function)
    del run, function
    gc.collect()
    assert gone() is None and anonymous_code() == before
    for whole, tail in results:
        assert whole[-1] == tail[-1] == 2 * (len(whole) - 1)
    del whole, tail
    with memory() as growth:
        thread = threading.Thread(target=results.clear)
        thread.start()
        thread.join()
    assert growth.stayed < -70


@pytest.mark.slow
def test_a_gradient_of_a_method_goes_with_its_class():
    class Model:
        def __init__(self):
            self.scale = np.ones(2)

        def loss(self, x):
            return sum(y * x for y in self.scale)

    assert letrec.grad(Model().loss)(2.0) == 2
    gone = weakref.ref(Model.loss)
    del Model
    gc.collect()
    assert gone() is None


def tally(words, counts):
    for word in words:
        counts[word + "s"] = counts.get(word + "s", 0) + 1
    return {word: len(word) for word in words}


@pytest.mark.slow
def test_ever_new_strings_are_freed():
    count = letrec.jit(tally)
    count(["first", "other"], {1: 1})
    gc.collect()
    blocks = sys.getallocatedblocks()
    for i in range(10_000):
        count([f"word {i}", "other"], {1: 1})
    gc.collect()
    assert sys.getallocatedblocks() < blocks + 500


def adder(x):
    return lambda y: x + y


@pytest.mark.slow
def test_a_hundred_thousand_mixed_calls_leave_memory_flat():
    slope, w, data = letrec.value_and_grad(fragile), np.ones(600), chain(4)
    cycles, count, close, arrays = map(letrec.jit, (make_cycles, tally, adder, scale))
    snapshot = letrec.put(data)
    # While these live, CPython has no cause to rebuild its table of interned strings: a megabyte.
    words = [sys.intern(f"word {i}{end}") for i in range(100) for end in ("", "s")]

    def fail():
        with pytest.raises(ArithmeticError):
            slope(w, data, 2)

    def mix(rounds):
        for i in range(rounds):
            slope(w, data, 0), slope(w, snapshot, 0), fail()
            cycles(5, i % 3), cycles(1, 0)
            assert words[i % 100 * 2] in count([f"word {i % 100}", "other"], {1: 1})
            assert close(float(i))(1.0) == i + 1
            arrays(w, 2.0), arrays(w[:5], 2.0)

    mix(500)
    gc.collect()
    blocks = sys.getallocatedblocks()
    with memory() as growth:
        mix(10_000)
        gc.collect()
    assert growth.stayed < 1 and sys.getallocatedblocks() < blocks + 500
