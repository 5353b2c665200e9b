"""Signals, threads and other processes."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scripts import TESTS

import letrec


def spin(n, log):
    log.append(1)
    x = 1
    while n != 0:
        x, n = x * 3 % 1001, n - 1
    return x


def tail(n):
    return 0 if n == 0 else tail(n - 1)


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def length(n):
    return 0 if n == 0 else 1 + length(n - 1)


def lengths(n):
    """Each call is too shallow to check the stack."""
    total = 0
    for i in range(n):
        total += length(200 + i % 2)
    return total


def sines(x):
    return np.sin(x).sum()


def distances(x):
    return np.abs(x[:, None] - x[None, :]).sum()


def dot(x):
    return x @ x


def wipe(n):
    found = 0.0
    for i in range(n):
        found += np.zeros(10**6)[i % 10**6]
    return found


def ones(n):
    return np.broadcast_to(1.0, n)


ENDLESS = {
    "loop": (spin, (1, []), (-1, [])),
    "tail recursion": (tail, (1,), (-1,)),
    "recursion": (fib, (5,), (90,)),
    "short sums": (lengths, (5,), (10**15,)),
    "one long row": (sines, (ones(3),), (ones(10**15),)),
    "many rows": (distances, (ones(3),), (ones(10**7),)),
    "product": (dot, (ones(3),), (ones(10**15),)),
    "allocation": (wipe, (1,), (10**15,)),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_an_interrupt_stops_compiled_code_within_a_fifth_of_a_second(name):
    function, short, endless = ENDLESS[name]
    run = letrec.jit(function)
    assert run(*short) == pytest.approx(function(*short))
    # By CPU time, which other processes do not stretch.
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    started = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, 0.02)
    with pytest.raises(KeyboardInterrupt):
        run(*endless)
    assert time.process_time() - started < 0.02 + 0.2
    assert run(*short) == pytest.approx(function(*short))


@letrec.custom_vjp
def slow_in_reverse(x, n):
    return x


slow_in_reverse.defvjp(lambda x, n: (x, n), lambda n, cotangent: (cotangent * spin(n, [0]), None))


def test_an_interrupt_stops_a_reverse_sweep_and_frees_its_tape():
    slope = letrec.grad(lambda x, n: slow_in_reverse(np.sin(x) * x, n).sum())
    want = slope(np.ones(100), 1)
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    started = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, 0.02)
    with pytest.raises(KeyboardInterrupt):
        slope(np.ones(100), -1)
    assert time.process_time() - started < 0.02 + 0.2
    np.testing.assert_array_equal(slope(np.ones(100), 1), want)


def wait_for(flags, log):
    log.append("began")
    flags[0] = 1
    while flags.sum() > 0:
        pass


def test_other_threads_run_during_a_call_and_ctrl_c_keeps_its_writes():
    flags, log = np.zeros(1), []

    def interrupt():
        while not flags[0]:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        letrec.jit(wait_for)(flags, log)
    assert log == ["began"]


def test_long_products_are_right_in_parts():
    run, rng = letrec.jit(lambda a, b: a @ b), np.random.default_rng(0)
    for m, k, n in [(1, 4_200_001, 1), (2101, 2003, 1), (1, 2003, 2101), (3, 1, 1_400_001)]:
        a, b = rng.random((m, k)), rng.random((k, n))
        np.testing.assert_allclose(run(a, b), a @ b, rtol=1e-10)


def polynomial(coefficients):
    def at(x):
        result = 0.0 * x
        for _ in range(300):
            for c in coefficients:
                result = result * x + c
        return result

    return at


def test_threads_compile_and_call_at_once_and_share_closures():
    make, start = letrec.jit(polynomial), threading.Barrier(12)
    coefficients = [float(i) for i in range(300)]
    shared = []

    def work(x):
        start.wait()
        shared.append(make(coefficients))
        return [closure(x) for closure in shared[:3] * 5]

    sys.setswitchinterval(1e-5)
    points = [i / 20 for i in range(12)]
    with ThreadPoolExecutor(12) as pool:
        for x, found in zip(points, pool.map(work, points), strict=True):
            assert found == [pytest.approx(polynomial(coefficients)(x))] * len(found)
    assert len(make.specializations) == 1


@letrec.jit
def cube(x):
    return x**3


def weigh(data, x):
    return sum(data) * x


def test_fork_works_while_other_threads_compile_and_run():
    flags = np.zeros(1)
    running = threading.Thread(target=letrec.jit(wait_for), args=(flags, []))
    compiling = threading.Thread(target=letrec.grad(distances), args=(np.ones(3),))
    running.start()
    while not flags[0]:
        time.sleep(0.001)
    compiling.start()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(cube, [1, 2.0]) == [1, 8.0]
    flags[0] = 0
    running.join(), compiling.join()


def test_spawn_takes_functions_gradients_and_snapshots():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(cube, 2.0).result() == 8
        assert pool.submit(letrec.grad(weigh, 1), letrec.put([1.0, 2.0]), 5.0).result() == 3


def nest(n):
    return 0 if n == 0 else letrec.callback(reenter, n - 1, result_like=0) + 1


def reenter(n):
    return compiled_nest(n)


compiled_nest = letrec.jit(nest)


def test_calls_nest_through_callbacks_until_python_says_stop():
    assert compiled_nest(50) == 50
    with pytest.raises(RecursionError):
        compiled_nest(-1)
    assert compiled_nest(3) == 3


def test_the_process_exits_cleanly_while_a_daemon_thread_runs_compiled_code():
    script = """if True:
        import threading, time, numpy, letrec
        from robustness.test_process import wait_for
        flags = numpy.zeros(1)
        threading.Thread(target=letrec.jit(wait_for), args=(flags, []), daemon=True).start()
        while not flags[0]:
            time.sleep(0.001)
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        slow = Slow()
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=TESTS, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
