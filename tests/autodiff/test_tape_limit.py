"""Under `tape_limit` a loop recomputes from checkpoints, and the gradient is the same."""

import math
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from support import assert_same

import letrec
from letrec.host import memory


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


@pytest.mark.parametrize("rate", [0.7, np.float32(0.7), (0.7, 2)])
def test_the_slope_of_a_float_has_the_same_bits_wherever_segments_end(rate):
    def step(rate, x):
        if isinstance(rate, tuple):
            return step(rate[0], x) if x < 9e9 else step(rate, x / rate[1])
        return x + np.sin(rate * x) * rate

    def summed(rate):
        x, total = 0.3, 0.0
        for turn in range(30_000):
            x = math.cos(step(rate, x) + turn) / 4
            total += x
        return total

    slope = letrec.grad(summed, allow_int=True)
    wanted = repr(slope(rate))
    for size in (1, 100_000):
        letrec.tape_limit(size)
        assert repr(slope(rate)) == wanted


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


class Board:
    def __init__(self):
        self.stop, self.mode, self.trips, self.name, self.picks = False, 1, 0, "a", [0]


def switch(board):
    board.mode, board.name = board.mode % 3 + 1, board.name[::-1] + "b"
    board.picks = [board.mode] * board.mode
    board.trips += 2


def switched(u, board):
    for step in range(200):
        u = u + np.sin(u * board.mode + u[board.picks[-1]]) / (100 + len(board.name))
        board.trips += 1
        u = u * (1 - board.trips % 5 / 1000)
        if step % 7 == 0:
            letrec.callback(switch, board)
    return u.sum()


def test_a_segment_runs_again_with_what_a_callback_had_set():
    u, slope = np.linspace(0.1, 1, 1000), letrec.grad(switched)
    letrec.tape_limit(1)
    found = slope(u, board := Board())
    wanted = (switched(u + u * 1e-6, Board()) - switched(u - u * 1e-6, plain := Board())) / 2e-6
    assert found @ u == pytest.approx(wanted, rel=1e-7)
    assert vars(board) == vars(plain) and "runs in segments" in slope.explain(u, board)


def until_told(x, board):
    trips, total = 0, 0.0
    while not board.stop:
        total, trips = total + math.sin(x), trips + 1
    return total, trips


def until_interrupted(x, board):
    trips, total = 0, 0.0
    try:
        while True:
            total, trips = total + math.sin(x), trips + 1
    except KeyboardInterrupt:
        return 2 * total, 2 * trips


@pytest.mark.parametrize("function", [until_told, until_interrupted])
def test_a_loop_that_is_stopped_from_outside_runs_in_segments(function):
    def stop():
        board.stop = True
        if function is until_interrupted:
            signal.raise_signal(signal.SIGINT)

    def call(seconds):
        board.stop = False
        threading.Timer(seconds, stop).start()
        return slope(0.5, board)

    board, slope = Board(), letrec.grad(function, has_aux=True)
    letrec.tape_limit(2**16)  # under a smaller one, checkpoints would spare nothing
    assert "runs in segments" in slope.explain(0.5, board)
    with pytest.raises(ValueError, match="domain"):  # which compiles it
        slope(math.inf, board)
    found, trips = call(0.2)
    assert trips > 100 and found == pytest.approx(trips * math.cos(0.5), rel=1e-9)


SHAPES = """
import math, resource, numpy as np, letrec

def run(u, steps):
    for _ in range(steps):
        u = u + 0.01 * np.sin(u) * u[::-1]
    return u

def nested(u, steps):
    for _ in range(len(u) // 5000):
        u = run(u * 0.9, steps)
    return u.sum()

def tail(u, steps):
    return tail(run(u, 1), steps - 1) if steps else u.sum()

u = np.linspace(0, 1e-2, 10_000)
letrec.tape_limit(16 << 20)
for f in nested, tail:
    slope = letrec.grad(f)
    slope(u, 1), slope(u, 1)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    found = slope(u, 2000) @ u
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    assert math.isclose(found, letrec.jvp(f, (u, 2000), (u, None))[1], rel_tol=1e-9)
"""


@pytest.mark.slow
def test_inner_loops_and_tail_recursions_keep_to_the_limit(tmp_path):
    (script := tmp_path / "shapes.py").write_text(SHAPES)
    rises = subprocess.check_output([sys.executable, script]).split()
    assert len(rises) == 2 and max(map(int, rises)) < 60_000  # KB, of 300 MB


def field(u, steps):
    for _ in range(steps):
        u = u + 0.01 * np.sin(u)
    return u.sum()


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 150 << 20)


def test_a_tape_that_cannot_fit_is_an_error_with_the_line_of_its_loop(little_memory):
    def history(u, steps):
        states = [u]
        for _ in range(steps):
            states.append(np.sin(states[-1]))
        return states[-1].sum()

    line = history.__code__.co_firstlineno + 2
    with pytest.raises(MemoryError, match=f"test_tape_limit.py:{line} needs more.*checkpoint"):
        letrec.grad(history)(np.ones(100_000), 10**6)
    assert letrec.grad(history)(np.zeros(3), 2).tolist() == [1, 1, 1]


@pytest.mark.slow
def test_a_loop_recomputes_rather_than_run_out_of_memory(little_memory):
    letrec.tape_limit(1 << 50)
    found = letrec.grad(field)(np.zeros(10_000), 5000)  # the whole tape is 400 MB
    np.testing.assert_allclose(found, 1.01**5000)


def test_the_memory_that_is_left_is_that_of_the_machine_or_of_a_control_group(
    tmp_path, monkeypatch
):
    assert memory.available() > 1 << 20
    (tmp_path / "meminfo").write_text("MemFree: 0 kB\nMemAvailable: 1 kB")
    (tmp_path / "self").mkdir()
    (tmp_path / "self" / "cgroup").write_text("0::/job/step")
    monkeypatch.setattr(memory, "_PROC", tmp_path)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.available() == 1024
    for name, text in ("max", "900"), ("current", "700"), ("stat", "anon 1\ninactive_file 50"):
        (tmp_path / f"memory.{name}").write_text(text)
    assert memory.available() == 250


@pytest.mark.slow
def test_effects_that_follow_all_loops_need_no_segments_and_happen_once(capsys, little_memory):
    def step(u, steps, board):
        slope = letrec.grad(field)(u, steps)
        print("stepped")
        board.trips += 1
        u -= slope

    compiled, u, board = letrec.jit(step), np.zeros(10_000), Board()
    assert "runs in segments" not in compiled.explain(u, 1, board)
    compiled(u, 5000, board)
    np.testing.assert_allclose(u, -(1.01**5000))
    assert (capsys.readouterr().out, board.trips) == ("stepped\n", 1)
