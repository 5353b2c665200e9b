"""Tail calls, deep recursion, and the limit on the stack."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from robustness.support import MB, limit_address_space, memory
from scripts import in_fresh_process

import letrec


def count(n, seen):
    return seen if n == 0 else count(n - 1, seen + 1)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def bounce(n):
    def ping(k, other, mine):
        return k if k == n else other(k + 1, mine, other)

    def pong(k, other, mine):
        return -k if k == n else other(k + 1, mine, other)

    return ping(0, pong, ping)


def tail_calls(n):
    return count(n, 0), is_even(n), bounce(n)


def test_tail_calls_run_in_constant_memory():
    run = letrec.jit(tail_calls)
    assert run(101) == tail_calls(101)
    letrec.stack_limit(1 << 16)
    with memory() as growth:
        assert run(10**8) == (10**8, True, 10**8)
    assert growth.peak < 8


def outside(codes, i, seen):
    if i == len(codes):
        return seen
    return inside(codes, i + 1, seen) if codes[i] == 1 else outside(codes, i + 1, seen)


def inside(codes, i, seen):
    return outside(codes, i + 1, seen + codes[i])


def scan(codes, is_inside):
    return inside(codes, 0, 0) if is_inside else outside(codes, 0, 0)


def test_a_state_machine_that_is_inlined_takes_no_stack():
    run, codes = letrec.jit(scan), [2, 1, 5, 0]
    assert [run(codes * 9, x) for x in (False, True)] == [scan(codes * 9, x) for x in (False, True)]
    before, after = (run.ir(codes, True, stage=stage) for stage in ("optimize", "recursion"))
    assert after.count("if(") > before.count("if(")
    letrec.stack_limit(1 << 16)
    assert run(codes * 10**6, True) == 2 + 5 * 10**6


def retry(n):
    try:
        return 1 // (n == 0)
    except ZeroDivisionError as error:
        return retry(n - len(error.args))


@pytest.mark.slow
def test_a_tail_call_from_an_except_clause_takes_no_stack():
    letrec.stack_limit(1 << 16)
    assert letrec.jit(retry)(10**5) == 1


def depth(n):
    return 0 if n == 0 else depth(n - 1) % 10**9 + 1


def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


def test_recursion_runs_ten_million_deep_and_gives_its_stack_back():
    run = letrec.jit(depth)
    run(1)
    with memory() as growth:
        assert run(10**7) == 10**7
    assert growth.peak > 100 and growth.stayed < 16


def test_a_gradient_runs_a_million_deep():
    x, n = 1 + 1e-6, 10**6
    assert letrec.grad(power)(x, n) == pytest.approx(n * x ** (n - 1))


def test_runaway_recursion_raises_soon_at_the_stated_limit():
    run = letrec.jit(depth)
    run(1)
    started = time.process_time()
    with memory() as growth, pytest.raises(RecursionError, match="stack_limit"):
        run(-1)
    assert time.process_time() - started < 10
    assert letrec.stack_limit() == 1024 * MB
    assert 1000 < growth.peak < 1040 and growth.stayed < 16
    assert run(1000) == 1000


def test_the_limit_can_be_set_and_holds_in_threads_and_gradients(target):
    run, slope = (letrec.jit(f, target=target) for f in (depth, letrec.grad(power)))
    deep = 10_000 if target == "native" else 200
    assert letrec.stack_limit(1 << 16) == 1024 * MB
    with ThreadPoolExecutor(1) as pool:
        for call in (lambda: run(deep), lambda: slope(1.0, -1)):
            with pytest.raises(RecursionError, match="stack_limit"):
                call()
            with pytest.raises(RecursionError):
                pool.submit(call).result()
        assert run(100) == 100
        assert letrec.stack_limit(8 * MB) == 1 << 16
        assert pool.submit(run, deep).result() == run(deep) == deep


def test_a_senseless_limit_is_refused():
    for size, error in [(1000, ValueError), (1 << 63, ValueError), (1e9, TypeError)]:
        with pytest.raises(error):
            letrec.stack_limit(size)
    assert letrec.stack_limit() == 1024 * MB


def depth_with_array(n, size):
    return depth(n) + int(np.ones(size).cumsum()[-1])


def test_under_a_limit_on_address_space_the_stack_leaves_room_for_the_heap():
    run = letrec.jit(depth_with_array)
    letrec.stack_limit(1 << 16)
    run(1, 1)
    letrec.stack_limit(1024 * MB)
    limit_address_space(300 * MB)
    with pytest.raises(RecursionError):
        run(-1, 1)
    assert run(10**6, 10**7) == 10**6 + 10**7


def meet_and_descend(barrier, n):
    letrec.callback(barrier)
    return depth(n)


def test_under_a_limit_on_address_space_many_threads_have_stacks_and_any_can_go_deep():
    barrier, lengths = threading.Barrier(1), [1000] * 39 + [10**7]

    def wait():
        barrier.wait(60)

    run = letrec.jit(meet_and_descend)
    run(wait, 1)
    barrier = threading.Barrier(len(lengths))
    threading.stack_size(MB)
    with ThreadPoolExecutor(len(lengths)) as pool:
        list(pool.map(lambda _: wait(), lengths))
        limit_address_space(1200 * MB)
        assert list(pool.map(run, [wait] * len(lengths), lengths)) == lengths


def solve_below(a, n):
    return np.linalg.solve(a, a[:, 0])[0] if n == 0 else solve_below(a, n - 1) % 2


@pytest.mark.slow
def test_threaded_lapack_has_room_at_the_end_of_the_stack(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    script = """if True:
        import letrec, numpy as np
        from robustness.test_recursion import solve_below
        letrec.stack_limit(1 << 16)
        a = np.random.default_rng(0).normal(size=(1200, 1200))
        print(round(letrec.jit(solve_below)(a, 10), 6))
    """
    assert in_fresh_process(script) == "1.0\n"
