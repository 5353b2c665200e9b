"""Under `tape_limit` a loop recomputes from checkpoints, and the gradient is the same."""

import math
import subprocess
import sys

import numpy as np
import pytest
from support import assert_same

import letrec


@pytest.fixture(autouse=True)
def restored():
    size = letrec.tape_limit()
    yield
    letrec.tape_limit(size)


def in_place(u, rng, log):
    u, history = u.copy(), [0.0]
    for step in range(300):
        u[1:] += 0.01 * np.sin(u[:-1]) * rng.normal()
        if step % 50 == 0:
            history.append(u[3] * history[-1] + u[0])
            letrec.callback(list.append, log, step)
    return u.sum() + history[-1]


def leaves_early(u, rng, log):
    def settle(x):
        while True:
            x = np.tanh(x * u) + 0.01 * rng.random()
            for i in range(1, len(x), 100):
                x[i] = math.sin(x[i - 1]) * x[i]
            log.append(len(log))
            if len(log) > 200:
                return x
            if x[0] > 5:
                raise ValueError

    return settle(u)[::2].sum()


@pytest.mark.parametrize("function", [pytest.param(in_place, marks=pytest.mark.slow), leaves_early])
def test_effects_and_draws_happen_once_and_the_gradient_is_the_same(function):
    def run():
        rng, log = np.random.default_rng(0), []
        return slope(np.linspace(0.1, 1.0, 1000), rng, log), log, rng.random()

    slope = letrec.value_and_grad(function)
    wanted = run()
    for size in (1, 100_000):
        letrec.tape_limit(size)
        assert_same(run(), wanted)
    assert "checkpoint" in slope.ir(np.ones(9), np.random.default_rng(0), [0], stage="segment")
    assert "runs in segments" in slope.explain(np.ones(9), np.random.default_rng(0), [0])


def test_numpys_legacy_generator_is_put_back_too():
    def noisy(x, state):
        return np.sin(x * state.rand()) * state.randn()

    def run(f):
        state = np.random.RandomState(0)
        return letrec.grad(letrec.jit(f, target="interpret"))(0.5, state), state.randn()

    assert run(lambda x, state: letrec.checkpoint(noisy)(x, state) ** 2) == run(
        lambda x, state: noisy(x, state) ** 2
    )


SCRIPT = """
import resource, numpy as np, letrec

def field(u, steps):
    for _ in range(steps):
        u = u + 0.01 * np.sin(u) * np.roll(u, 1)
    return u.sum()

u, slope = np.linspace(0, 1e-3, 20_000), letrec.grad(field)
short = slope(u, 100)
letrec.tape_limit(16 << 20)
assert np.allclose(slope(u, 100), short, rtol=1e-13)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
assert np.all(np.isfinite(slope(u, 3000)))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before, len(slope.specializations))
"""


def test_a_tape_of_a_gigabyte_stays_small(tmp_path):
    (script := tmp_path / "field.py").write_text(SCRIPT)
    kilobytes, versions = map(int, subprocess.check_output([sys.executable, script]).split())
    assert kilobytes < 100_000 and versions == 1


@pytest.mark.slow
@pytest.mark.parametrize("first", ["slope", "slope.profile"])
def test_a_first_call_that_passes_the_default_limit_starts_again(tmp_path, monkeypatch, first):
    monkeypatch.setenv("LETREC_CACHE_MB", "0")
    start = SCRIPT[: SCRIPT.index("short =")]
    (script := tmp_path / "field.py").write_text(f"{start}{first}(u, 8000)\nprint(slope(u, 0)[0])")
    assert subprocess.check_output([sys.executable, script]).split() == [b"1.0"]


NOISY = """
import resource, numpy as np, letrec

def field(u, steps, rng, log):
    for step in range(steps):
        u = u + 0.01 * np.sin(u) * np.roll(u, 1) * rng.random()
        log[0] += 1
    return u.sum()

rng, log = np.random.default_rng(0), np.zeros(1)
assert np.all(np.isfinite(letrec.grad(field)(np.linspace(0, 1e-3, 20_000), 6000, rng, log)))
assert log[0] == 6000 and rng.random() == np.random.default_rng(0).random(6001)[-1]
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.slow
def test_the_default_limit_holds_for_a_call_that_cannot_start_again(tmp_path):
    (script := tmp_path / "field.py").write_text(NOISY)
    assert int(subprocess.check_output([sys.executable, script])) < 1_300_000  # KB, of 2.9 GB


def test_the_setting():
    assert letrec.tape_limit(5) == 2**30 and letrec.tape_limit() == 5
    with pytest.raises(ValueError, match="in bytes"):
        letrec.tape_limit(0)


def test_with_effects_only_loops_that_can_tape_much_are_ready_for_segments():
    def f(x, n, log):
        log.append(n)
        weights = [x] * n
        for i in range(5):
            weights[i] *= x
        for _ in range(n):
            x = x * 0.5 + weights[0]
        return x

    text = letrec.grad(f).explain(0.3, 8, [0])
    assert text.count("runs in segments") == 1
    assert "for _ in range(n)" in text.partition("runs in segments")[0].rpartition("\n\n")[2]
    assert letrec.grad(f)(0.3, 8, [0]) == pytest.approx(0.5**8 + 0.6 * (2 - 0.5**7))
