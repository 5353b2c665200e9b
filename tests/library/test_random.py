"""Draws from a `Generator` against NumPy's: the values, the errors, and the state afterwards."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from library.harness import assert_same, define, outcome
from numpy.random import Generator

import letrec
from letrec.infer.implementations import implementation_of

SMOOTH = """
rng.uniform(), rng.uniform(-x, x), rng.uniform(v, 9, (2, 3)), rng.normal(), rng.normal(x, x, ())
rng.normal(v, x), rng.normal(1, [[x], [2]], (2, 3)), rng.exponential(x), rng.exponential(v)
rng.lognormal(x, v), rng.rayleigh(x, 2), rng.pareto(v), rng.power(x), rng.gamma(0.5, v)
rng.weibull(v), rng.laplace(x, v), rng.gumbel(1, x), rng.logistic(v), rng.triangular(0, x, 9, 5)
rng.permutation(v), rng.choice(v, 5), rng.permuted(v * v[:, None], axis=0)
""".strip().splitlines()
OTHERS = """
rng.random(), rng.random(k), rng.random((1, k), np.float32), rng.standard_normal(dtype="f4")
rng.standard_normal(out=v), rng.standard_exponential(2), rng.standard_exponential(method="inv")
rng.random(out=np.zeros((2, 3), order="F")), k > 9 and rng.standard_gamma(x, out=np.eye(2).T)
rng.standard_gamma(x), rng.standard_gamma(v, dtype=np.float32), rng.gamma(x, 2), rng.beta(v, x)
rng.chisquare(x, 2), rng.f(x, 2), rng.standard_t(v), rng.standard_cauchy(), rng.vonmises(1, x)
rng.wald(x, 2), rng.noncentral_f(1, 2, x), rng.noncentral_chisquare(2, v), rng.weibull([0, x, 0])
rng.binomial(k, x), rng.binomial([5, 500, 500], x), rng.poisson(v * 20), rng.poisson(x, k)
rng.geometric(x), rng.zipf(1 + v), rng.logseries(x), rng.negative_binomial(k, x, 2)
rng.hypergeometric(20, [3, 40], k), rng.multinomial(k, [x, 0.1, 0]), rng.multinomial([k, 9], v / 9)
rng.integers(k), rng.integers(-k, k, 4, endpoint=True), rng.integers(0, 2**62 + k, dtype=int)
rng.integers([1, 2], k), rng.integers(-k, 100, 7, np.int8), rng.integers(2, size=k, dtype=bool)
rng.integers(-9, [[k], [300]], (2, 3), np.int16), rng.integers(k * 50, dtype=np.uint8)
rng.integers(-(2**62) * 2, 2**62, k), rng.integers(np.uint64(k) << 61, dtype=np.uint64)
rng.choice(k), rng.choice(v), rng.choice([3, 4, k], (2, 2)), rng.choice(np.eye(3), 2, axis=1)
rng.choice(3, p=v / v.sum()), rng.choice(v, k, p=[x, 0, 0.6]), rng.choice(v, k, False, v / v.sum())
rng.choice(9, k, False), rng.choice(10_001, 400, False), rng.choice(10**12, 2, False, shuffle=False)
rng.permutation(k), rng.permutation(np.eye(k), 1), rng.permuted(v), rng.shuffle(v), v
rng.dirichlet(v, k), rng.dirichlet(v / 100), rng.dirichlet([0.01, x / 100, 0, 0], 2)
rng.multivariate_normal(v, v * v[:, None] + np.diag(v), k, "raise")
rng.multivariate_normal([0, 1], [[2, x], [x, 1]], method="cholesky")
rng.multivariate_normal([0, 1], [[2, x], [x, 1]], (2, 1), "raise", method="eigh")
""".strip().splitlines()
GOOD = 0.4, 3, np.array([0.5, 1.5, 2.5])
BAD = [(-1.0, -1, -GOOD[2]), (0.0, 0, GOOD[2] * 0), (7.0, 12, GOOD[2][:2]), (np.nan, 1, np.ones(0))]


def function_of(text):
    return define("draws", ["rng", "x", "k", "v"], [f"return {text}"])


def check(function, compiled, inputs, bits=np.random.PCG64):
    """Gives what NumPy made of it."""
    outcomes, following = [], []
    for f in (compiled, function):
        rng = Generator(bits(7))
        outcomes.append(outcome(f, [rng, *inputs[:2], inputs[2].copy()]))
        following.append([rng.integers(2**32), rng.random()])  # the first uses what is buffered
    assert_same(*outcomes, 1e-13)
    assert following[0] == following[1]
    return outcomes[1]


@pytest.mark.parametrize("text", SMOOTH + OTHERS)
def test_the_stream_and_the_errors_are_numpys(text):
    function = function_of(text)
    compiled = letrec.jit(function, target="interpret")
    assert not isinstance(check(function, compiled, GOOD), Exception)
    for inputs in BAD:
        check(function, compiled, inputs)


@pytest.mark.parametrize("text", [SMOOTH[0], OTHERS[0], OTHERS[3], OTHERS[6], *OTHERS[10:12]])
def test_native_code_draws_from_every_bit_generator(text):
    function = function_of(text)
    compiled = letrec.jit(function)
    for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"):
        check(function, compiled, GOOD, getattr(np.random, name))
    check(function, compiled, BAD[0])


def test_every_method_has_a_case():
    methods = [name for name, method in vars(Generator).items() if implementation_of(method)]
    untested = [name for name in methods if f"rng.{name}(" not in "".join(SMOOTH + OTHERS)]
    assert len(methods) > 40 and untested == ["spawn"]


@pytest.mark.parametrize("text", SMOOTH)
def test_gradients_pass_through_draws_that_are_made_once(text):
    lines = [f"return sum(np.sum(np.sin(drawn)) for drawn in ({text}))"]
    loss, (x, _, v) = define("loss", ["x", "v", "rng"], lines), GOOD
    ours, theirs = np.random.default_rng(3), np.random.default_rng(3)
    value, (by_x, by_v) = letrec.jit(letrec.value_and_grad(loss, (0, 1)), target="interpret")(
        x, v, ours
    )
    assert value == pytest.approx(loss(x, v, theirs)) and ours.random() == theirs.random()
    along = np.array([0.3, -1.0, 0.6])
    above, below = (loss(x + h, v + h * along, np.random.default_rng(3)) for h in (1e-6, -1e-6))
    assert by_x + by_v @ along == pytest.approx((above - below) / 2e-6, 1e-6)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("rng.gamma(x)", "gamma"),
        ("rng.beta(1, [x, x]).sum()", "beta"),
        ("x * rng.poisson(x)", "poisson"),
        ("x * rng.choice(2, p=[x, 1 - x])", "choice"),
        ("x * rng.multinomial(2, [0.1, x, 0])[0]", "multinomial"),
        ("rng.dirichlet([x, 1])[0]", "dirichlet"),
    ],
)
def test_other_draws_refuse_an_active_parameter(text, name):
    gradient = letrec.grad(define("loss", ["x", "rng"], [f"return {text}"]))
    with pytest.raises(letrec.CompileError, match=f"`Generator.{name}` has no derivative"):
        gradient(0.5, np.random.default_rng(0))


LEGACY = """
rng.rand(), rng.randn(k, 2), rng.uniform(-x, v), rng.normal(x, x), rng.lognormal(x, size=2)
rng.exponential(v), rng.random(k), rng.gamma(x), rng.poisson(lam=v), rng.binomial(k, x, (1, 2))
rng.randint(k), rng.randint(1, k, 2, np.int8), rng.choice(v, 2, False), rng.choice(k, p=v / v.sum())
rng.permutation(v), rng.shuffle(v), v, rng.seed(k), rng.randn(), np.random.RandomState(k).rand()
""".strip().splitlines()


@pytest.mark.parametrize("text", LEGACY)
def test_a_random_state_gives_numpys_stream(text):
    function = function_of(text)
    compiled = letrec.jit(function, target="interpret")
    for x, k, v in (GOOD, BAD[0]):
        states = np.random.RandomState(1), np.random.RandomState(1)
        pairs = zip((compiled, function), states, strict=True)
        assert_same(*(outcome(f, [state, x, k, v.copy()]) for f, state in pairs), 1e-13)
        assert states[0].randn() == states[1].randn()


def test_the_global_state_moves_on_once_under_a_derivative():
    def noisy(x):
        return np.random.normal(x, x) + np.random.rand() * x

    def seeded(function):
        np.random.seed(0)
        return function(2.0), np.random.randn()

    value, following = seeded(noisy)
    assert seeded(letrec.grad(noisy)) == (pytest.approx(value / 2), following)
    assert seeded(lambda x: letrec.vjp(noisy, x)[1](2.0)) == (pytest.approx((value,)), following)
    replayed = seeded(lambda x: letrec.vjp(lambda x: (noisy(x),), x)[1]((2.0,)))
    assert replayed == (pytest.approx((value,)), following)


@dataclass
class Walker:
    position: float
    rng: Generator


WEATHER = np.random.default_rng(0)


def wander(walker, seed, names):
    own = np.random.default_rng(seed)
    # More streams than a call keeps locked at once, and some that die on the way.
    streams = [*own.spawn(9), Generator(np.random.Philox(key=seed)), WEATHER, walker.rng]
    for step in range(3):
        for rng in streams:
            walker.position += rng.normal() + np.random.default_rng([seed, step]).random()
    assert np.random.default_rng(own) is own and own is not walker.rng
    own.shuffle(names)
    return str(own.choice(names)), own


def test_generators_come_from_fields_globals_and_seeds(target, monkeypatch):
    seen = []
    for function in (wander, letrec.jit(wander, target=target)):
        monkeypatch.setitem(globals(), "WEATHER", np.random.default_rng(1))
        walker, names = Walker(0.0, np.random.default_rng(2)), list("abcdef")
        name, own = function(walker, 5, names)
        following = [rng.random() for rng in (own, walker.rng, WEATHER)]
        seen.append([name, names, walker.position, following])
    assert seen[0] == seen[1]


def test_an_indefinite_covariance_warns(target):
    compiled = letrec.jit(function_of("rng.multivariate_normal(v, -np.diag(v))"), target=target)
    with pytest.warns(RuntimeWarning, match="positive-semidefinite"):
        compiled(np.random.default_rng(0), *GOOD)


def interleave(first, second, count):
    drawn = np.empty((2, count))
    for at in range(count):
        drawn[0, at], drawn[1, at] = first.random(), second.random()
    return drawn


def test_threads_that_share_generators_neither_lose_nor_repeat_a_draw():
    a, b, count, drawn = np.random.default_rng(0), np.random.default_rng(1), 300_000, []
    compiled = letrec.jit(interleave)
    compiled(a, b, 0)
    jobs = [
        lambda: drawn.append(compiled(a, b, count)[0]),
        lambda: drawn.append(compiled(b, a, count)[1]),
        lambda: drawn.extend(a.random(count // 100) for _ in range(100)),
    ]
    threads = [threading.Thread(target=job, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(30)
    expected = np.random.default_rng(0).random(3 * count)
    np.testing.assert_array_equal(np.sort(np.concatenate(drawn)), np.sort(expected))


def is_free(rng):
    """Asked from another thread, since a thread may take its own lock again."""
    lock = rng.bit_generator.lock
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: lock.acquire(False) and not lock.release()).result()


def test_a_call_waits_for_the_lock_and_gives_it_back():
    def draw_and_ask(rng, scale):
        rng.random()
        return letrec.callback(is_free, rng, result_like=True), rng.random() + rng.normal(0, scale)

    rng, compiled = np.random.default_rng(0), letrec.jit(draw_and_ask)
    assert compiled(rng, 1.0)[0] and is_free(rng)
    with pytest.raises(ValueError, match="scale < 0"):
        compiled(rng, -1.0)
    assert is_free(rng)
    with rng.bit_generator.lock:
        before = rng.bit_generator.state
        (thread := threading.Thread(target=compiled, args=(rng, 1.0), daemon=True)).start()
        thread.join(0.05)
        assert thread.is_alive() and rng.bit_generator.state == before
    thread.join(30)
    assert rng.bit_generator.state != before
