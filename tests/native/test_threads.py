"""Large kernels and products are shared among threads, with NumPy's values and the same bits."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import letrec

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def restored():
    count = letrec.threads()
    yield
    letrec.threads(count)


def on_any_number_of_threads(compiled, *args):
    results = []
    for count in (1, 2, 7):
        letrec.threads(count)
        results.append(compiled(*args))
    assert len({letrec.ravel(result)[0].tobytes() for result in results}) == 1
    return results[0]


def sinks(a, row):
    b = np.exp(a * row)
    out = np.zeros_like(a)
    out[1:] = b[:-1] - a[1:]
    return b, out, b.sum(), b.max(), b.sum(0), b.sum(1), b.max(0), np.sum(a > 0) * 1.0


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_sink_in_every_layout(dtype):
    compiled, tolerance = letrec.jit(sinks), 300 * np.finfo(dtype).eps
    for shape in [(1001, 703), (3, 200_001), (200_001, 3)]:
        a, row = (rng.normal(size=size).astype(dtype) / 4 for size in (shape, shape[1]))
        for view in (a, np.asfortranarray(a), a[::-1, ::-1]):
            got = on_any_number_of_threads(compiled, view, row)
            for ours, theirs in zip(got, sinks(view.astype(float), row), strict=True):
                np.testing.assert_allclose(ours, theirs, tolerance, tolerance)


def test_a_gradient_that_sums_along_both_axes():
    def energy(x):
        return np.sum(np.exp(-((x[:, None] - x) ** 2)))

    x = rng.normal(size=1003)
    gaps = x[:, None] - x
    wanted = np.sum(-4 * gaps * np.exp(-(gaps**2)), axis=1)
    np.testing.assert_allclose(on_any_number_of_threads(letrec.grad(energy), x), wanted, atol=1e-10)


def test_a_gradient_whose_targets_overlap():
    def roughness(u, far):
        windows = np.lib.stride_tricks.sliding_window_view(u, 3)
        return np.sum(np.sin(u[far:] - u[:-far])) + np.sum(np.cos(windows))

    u, slope = rng.normal(size=400_001), letrec.grad(roughness)
    for far in (1, 2000, 150_000):
        wanted, inner = (
            -np.sin(u) * np.convolve(np.ones(len(u) - 2), np.ones(3)),
            u[far:] - u[:-far],
        )
        wanted[far:] += np.cos(inner)
        wanted[:-far] -= np.cos(inner)
        np.testing.assert_allclose(on_any_number_of_threads(slope, u, far), wanted, atol=1e-13)


def test_products():
    compiled = letrec.jit(lambda a, b: a @ b)
    long_sums = [(1, 600_001, 1), (1, 20_001, 60), (33, 9001, 17)]
    wide = [(5003, 301, 1), (1, 301, 5003), (4001, 33, 17), (9, 33, 4001), (900, 1, 2001)]
    for m, k, n in long_sums + wide:
        a, b = rng.normal(size=(m, k)), rng.normal(size=(k, n))
        for pair in [(a, b), (a.T.copy().T, b), (a, b.T.copy().T), (a[:, ::-1], b[::-1])]:
            np.testing.assert_allclose(on_any_number_of_threads(compiled, *pair), a @ b, atol=1e-10)


@letrec.jit
def total(x):
    return np.sum(np.tanh(x[:, None] * x))


def test_callers_in_many_threads_share_the_workers():
    letrec.threads(3)
    x = rng.normal(size=500)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(total, [x] * 100)) == {total(x)}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_workers_of_its_own():
    letrec.threads(2)
    wanted = total(x := rng.normal(size=500))

    def child():
        os._exit(total(x) == wanted and len(os.listdir("/proc/self/task")))

    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join(60)
    assert process.exitcode == 2


def test_ctrl_c_stops_every_thread():
    letrec.threads(3)
    wanted = total(x := rng.normal(size=500))
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        total(np.ones(10**7))
    assert total(x) == wanted


def test_the_setting():
    assert letrec.threads(5) >= 1 and letrec.threads() == 5
    with pytest.raises(ValueError, match="number of threads"):
        letrec.threads(0)
    script = "import letrec; print(letrec.threads())"
    for own, wanted in [("", "6"), (" 3", "3"), ("many", "")]:
        env = {**os.environ, "OMP_NUM_THREADS": "6,2", "LETREC_NUM_THREADS": own}
        done = subprocess.run(
            [sys.executable, "-c", script], env=env, capture_output=True, text=True
        )
        assert done.stdout.strip() == wanted and bool(wanted) != ("LETREC_NUM" in done.stderr)
