"""Quick code for a first call, and optimised code from then on."""

import ctypes
import gc
import logging
import math
import os
import random
import subprocess
import sys
import threading
import warnings
from types import BuiltinFunctionType

import numpy as np
import pytest
from random_programs import fuzz
from scripts import TESTS
from support import outcome
from workloads import programs
from workloads.programs import adaptive_ode, expr_fit, mlp, ray_trace, soft_dtw, tree_rnn

import letrec
from letrec.driver import tiers as serving
from letrec.driver.pools import Pool
from letrec.native.jit import linker, tiers


@pytest.fixture(autouse=True)
def quick_first(monkeypatch):
    """Every program starts in quick code, however small or well known, and has time to finish."""
    monkeypatch.setenv("LETREC_TIERS", "1")
    monkeypatch.setattr(tiers, "_LEAST_SAVING", 0)
    monkeypatch.setattr(linker, "is_kept", lambda *args: False)
    monkeypatch.setattr(serving, "_PATIENCE", 1e9)
    monkeypatch.setattr(serving, "_LONGEST_WAIT", 1e3)
    monkeypatch.setattr("letrec.driver.dispatch.pool_of", Pool)
    monkeypatch.setattr("letrec.driver.stored.variants", lambda *args: [])
    monkeypatch.setattr("letrec.driver.stored.store", lambda *args: None)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(serving, "_LONGEST_WAIT", 0)


def is_optimised(function):
    """Only optimised code is reached without Python."""
    return isinstance(function.__call__, BuiltinFunctionType)


def bits(value):
    return value if isinstance(value, type) else letrec.ravel(value)[0].tobytes()


def assert_tiers_agree(function, *args):
    first = bits(function(*args))
    assert not is_optimised(function)
    assert bits(function(*args)) == first
    assert is_optimised(function)


def series(x, n):
    total = 0.0
    for i in range(n):
        total = math.sin(total + x * i)
    return total


@pytest.mark.parametrize(
    "program",
    [adaptive_ode, soft_dtw, mlp]
    + [pytest.param(each, marks=pytest.mark.slow) for each in (expr_fit, ray_trace, tree_rnn)],
    ids=lambda program: program.__name__.rpartition(".")[2],
)
def test_a_workload_has_the_same_bits_in_both_tiers(program):
    assert_tiers_agree(letrec.value_and_grad(program.loss), *program.inputs(0, programs.USUAL_SIZE))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 5])
def test_a_random_program_has_the_same_bits_in_both_tiers(seed, tmp_path):
    module = fuzz._loaded(seed, tmp_path, small=True)
    gradient = letrec.value_and_grad(module.main, (0, 1, 2, 3))

    def all_cases(points):
        found = []
        for case, x in enumerate(points):
            box = module.Box(x[8], [x[9], x[10]], module.Box(x[11], [0.5, 0.25]))
            try:
                found.append(gradient(x[0], [x[1], x[2], x[3]], x[4:8].copy(), box, case))
            except (ArithmeticError, LookupError, ValueError):
                continue
        return found

    points = np.random.default_rng(seed).uniform(-1, 1, (len(fuzz.CASES), fuzz.FLOATS))
    assert_tiers_agree(letrec.jit(all_cases), points)


def test_what_the_optimiser_works_out_has_the_bits_of_what_is_run():
    def formulas(x, out):
        for i in range(len(x)):
            out[i] = math.exp(0.3) * math.tanh(x[i]) + math.pow(2.0, x[i]) + math.log(1.3)
        return out

    def f(x):
        total = 0.0
        for value in formulas(x, np.empty_like(x)):
            total += value
        return total, np.exp(x) ** 0.5, np.sin(x.astype(np.float32)).sum()

    assert_tiers_agree(letrec.jit(f), np.random.default_rng(0).normal(size=101))


def test_tail_calls_are_jumps_in_quick_code():
    def ping(n, a, b, c, d, e, f, g):
        return (a, g, 0.5) if n == 0 else pong(n - 1, b, c, d, e, f, g, a, 1.5)

    def pong(n, a, b, c, d, e, f, g, x):
        return (a, g, x) if n == 0 else ping(n - 1, a, b, c, d, e, f, g)

    compiled, limit = letrec.jit(ping), letrec.stack_limit(1 << 16)
    try:
        assert compiled(14 * 100_000 + 5, *range(7)) == ping(5, *range(7))
    finally:
        letrec.stack_limit(limit)
    assert not is_optimised(compiled)


def test_a_long_first_call_starts_again_in_optimised_code(impatient):
    compiled = letrec.jit(series)
    assert compiled(0.5, 200_000) == series(0.5, 200_000)
    assert is_optimised(compiled)


@pytest.mark.parametrize("count", [1, 3])
def test_it_does_so_from_among_workers(impatient, count):
    def f(x):
        return np.array([series(each, 20_000) for each in x]).sum() + np.sin(np.ones(10**6)).sum()

    x, previous, compiled = np.linspace(0, 1, 24), letrec.threads(count), letrec.jit(f)
    try:
        assert compiled(x) == pytest.approx(f(x))
    finally:
        letrec.threads(previous)
    assert is_optimised(compiled)


def test_a_recursion_that_only_fits_in_optimised_frames_gets_them():
    def deep(x, n):
        if n == 0:
            return x
        for _ in range(3):
            x = (x * x + 0.1) / (1.0 + x) if x < 2 else math.sqrt(x) - abs(x) * 0.1
        return math.sin(deep(x, n - 1))

    def deepest(function):
        return next(n for n in range(4000, 0, -50) if outcome(function, (0.5, n))[0] == "returned")

    limit = letrec.stack_limit(1 << 16)
    try:
        depth, compiled = deepest(letrec.jit(deep)), letrec.jit(deep)
        assert compiled(0.5, depth) == pytest.approx(deep(0.5, min(depth, 500)), abs=0.1)
    finally:
        letrec.stack_limit(limit)
    assert is_optimised(compiled)


SEEN = []
RAND = ctypes.CDLL(None).rand


def note():
    SEEN.append(None)


def fills(a, log, rng, twister):
    a[0] += 1


def appends(a, log, rng, twister):
    log.append(1.0)


def prints(a, log, rng, twister):
    print("once")


def draws(a, log, rng, twister):
    rng.normal()


def twists(a, log, rng, twister):
    twister.random()


def draws_globally(a, log, rng, twister):
    np.random.rand()


def calls_back(a, log, rng, twister):
    letrec.callback(note)


def calls_c(a, log, rng, twister):
    RAND()


@pytest.mark.parametrize(
    "effect", [fills, appends, prints, draws, twists, draws_globally, calls_back, calls_c]
)
def test_an_effect_happens_once(effect, impatient, capsys):
    def f(*args):
        effect(*args)
        return series(0.5, 100_000)

    def observed(function):
        SEEN.clear()
        np.random.seed(0)
        ctypes.CDLL(None).srand(1)
        a, log = np.zeros(1), [0.0]
        rng = np.random.default_rng(0) if effect is draws else None
        twister = random.Random(0) if effect is twists else None
        value = function(a, log, rng, twister)
        later = [each.random() for each in (rng, twister, np.random) if each]
        return value, a[0], log, later, len(SEEN), RAND(), capsys.readouterr().out

    assert observed(letrec.jit(f)) == observed(f)


def counts(x, tally):
    tally[0] += 1
    return np.sin(x).sum()


def swaps(x, first, second, depth):
    if depth:
        return letrec.checkpoint(swaps)(x, second, first, depth - 1)
    return counts(x, first)


with_rule = letrec.custom_vjp(lambda x, tally: np.sin(x).sum())
with_rule.defvjp(lambda x, tally: (counts(x, tally), x), lambda x, g: (g * np.cos(x), None))


@pytest.mark.parametrize(
    "derivative",
    [
        letrec.jacfwd(counts),
        letrec.hessian(counts),
        letrec.grad(lambda x, tally: swaps(x, np.zeros(1, int), tally, len(x) - 1)),
        letrec.grad(lambda x, tally: with_rule(x, tally)),
    ],
    ids=["jacfwd", "hessian", "checkpoint", "rule"],
)
def test_a_write_under_a_derivative_happens_once(derivative, impatient):
    tally = np.zeros(1, int)
    letrec.jit(lambda x, tally: (derivative(x, tally), series(0.5, 100_000)))(np.ones(2), tally)
    assert tally == 1


def test_rules_and_lapack_do_not_count_as_writes():
    def f(a):
        return np.linalg.solve(a + np.eye(3), a[0]).sum()

    assert_tiers_agree(letrec.jacfwd(f), np.arange(9.0).reshape(3, 3))


def test_a_warning_is_left_to_optimised_code(impatient):
    def f(x, n):
        if x < 0:
            warnings.warn("negative", stacklevel=1)
        return series(x, n)

    quiet, loud = letrec.jit(f), letrec.jit(f)
    assert quiet(0.5, 3) == f(0.5, 3) and not is_optimised(quiet)
    with pytest.warns(UserWarning) as caught:
        assert loud(-0.5, 100_000) == series(-0.5, 100_000)
    assert len(caught) == 1


def test_a_call_that_may_catch_ctrl_c_never_starts_again():
    def f(n):
        try:
            return series(0.5, n)
        except KeyboardInterrupt:
            return -1.0

    compiled = letrec.jit(f)
    assert compiled(3) == f(3) and is_optimised(compiled)


def test_straight_code_with_effects_starts_quick_and_is_never_run_twice(impatient):
    def f(a, log):
        a += 1
        log.append(a.sum())

    compiled, a, log = letrec.jit(f), np.zeros(10**6), [0.0]
    for calls in (1, 2, 3):
        compiled(a, log)
        assert is_optimised(compiled) == (calls > 1)
    assert log == [0, 1e6, 2e6, 3e6]


def test_a_call_with_other_types_optimises_nothing(caplog):
    caplog.set_level(logging.INFO, "letrec")
    compiled = letrec.jit(series)
    assert [compiled(x, 3) for x in (0.5, 2)] == [series(x, 3) for x in (0.5, 2)]
    assert "optimised" not in caplog.text
    assert compiled(2, 4) == series(2, 4)
    assert caplog.text.count("optimised") == 1


def test_an_error_comes_from_either_tier_alone():
    compiled = letrec.jit(lambda x: 1 / x)
    for _ in range(3):
        with pytest.raises(ZeroDivisionError) as caught:
            compiled(0.0)
        assert caught.value.__context__ is None


def test_ctrl_c_while_optimising_leaves_the_function_whole(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    compiled = letrec.jit(series)
    compiled(0.5, 3)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(linker, "compile_parts", interrupt)
        compiled(0.5, 3)
    assert compiled(0.5, 3) == series(0.5, 3) and is_optimised(compiled)


def test_threads_optimise_once(caplog):
    caplog.set_level(logging.INFO, "letrec")
    compiled, found = letrec.jit(series), []
    threads = [
        threading.Thread(target=lambda: found.append(compiled(0.5, 50_000))) for _ in range(6)
    ]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert found == [series(0.5, 50_000)] * 6
    assert caplog.text.count("optimised") == 1 and is_optimised(compiled)


SCRIPT = """
import logging, sys, threading, letrec
from letrec.driver import tiers
from workloads.programs import adaptive_ode as program
tiers._PATIENCE = tiers._LONGEST_WAIT = 1e3  # for a busy machine
logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message)s")
function = letrec.value_and_grad(program.loss)
for _ in range(int(sys.argv[1])):
    print(letrec.ravel(function(*program.inputs(0, 1)))[0].tobytes().hex(), file=sys.stderr)
    print("call")
assert threading.active_count() == 1
print("compiler" if "letrec.infer.solve" in sys.modules else "")
"""


@pytest.mark.slow
def test_the_cache_holds_quick_code_until_some_process_optimises_it(tmp_path):
    def run(calls, folder, **settings):
        env = {k: v for k, v in os.environ.items() if k not in ("LETREC_TIERS", "LETREC_VERIFY")}
        env |= {"LETREC_CACHE_DIR": str(tmp_path / folder), **settings}
        command = [sys.executable, "-c", SCRIPT, str(calls)]
        done = subprocess.run(command, cwd=TESTS, env=env, capture_output=True, text=True)
        results.update(done.stderr.splitlines())
        return " ".join(line.split()[0] for line in done.stdout.splitlines() if line)

    results = set()
    assert run(1, "a") == "compiling compiled call compiler"
    assert run(3, "a") == "loaded call optimised call call"
    assert run(2, "a") == "loaded call call"
    assert run(2, "b", LETREC_TIERS="0") == "compiling compiled call call compiler"
    assert len(results) == 1


def test_at_a_prompt_the_second_call_finds_its_code_optimised(monkeypatch, caplog):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    caplog.set_level(logging.INFO, "letrec")
    function = letrec.jit(lambda n: sum(i * i for i in range(n)))
    assert function(4) == 14
    (timer,) = (each for each in threading.enumerate() if isinstance(each, threading.Timer))
    timer.join()
    assert "optimised" in caplog.text
    assert function(5) == 30
    assert is_optimised(function)


def test_optimising_between_prompts_keeps_what_the_next_one_sets(monkeypatch):
    begun, go_on, assemble = threading.Event(), threading.Event(), tiers.Deferred.assemble

    def slowly(deferred):
        begun.set()
        go_on.wait(60)
        return assemble(deferred)

    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    monkeypatch.setattr(tiers.Deferred, "assemble", slowly)
    limit = sys.getrecursionlimit()
    assert letrec.jit(series)(0.5, 3) == series(0.5, 3)
    (timer,) = (each for each in threading.enumerate() if isinstance(each, threading.Timer))
    try:
        assert begun.wait(60)
        seen = sys.getrecursionlimit(), gc.isenabled()
        sys.setrecursionlimit(limit + 1)
        go_on.set()
        timer.join()
        assert (*seen, sys.getrecursionlimit()) == (limit, True, limit + 1)
    finally:
        go_on.set()
        sys.setrecursionlimit(limit)


@pytest.mark.slow
def test_lanes_that_test_for_overflow_compile_as_quick_code():
    """The library's implicit solver has such a loop, at which LLVM could abort."""
    from scipy.integrate import solve_ivp

    def decay(rate):
        def slopes(t, y):
            return [-rate * y[0], y[0] - 500.0 * y[1]]

        return solve_ivp(slopes, (0, 1), [2.0, 0.0], method="BDF", rtol=1e-9, atol=1e-12).y[0, -1]

    assert letrec.jit(decay)(0.3) == pytest.approx(2 * math.exp(-0.3), rel=1e-6)
    assert letrec.grad(decay)(0.3) == pytest.approx(-2 * math.exp(-0.3), rel=1e-5)
