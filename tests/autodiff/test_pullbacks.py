"""A pullback reads the tape of its one forward sweep, any number of times."""

import gc
import math
import os
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from scripts import in_fresh_process

import letrec
from letrec import vjp

X = np.linspace(0.2, 1.3, 12)
ACTIVATION = np.tanh


@pytest.fixture
def no_replay(monkeypatch):
    """A replay is refused once a function that was compiled into it has been rebound."""
    return lambda: monkeypatch.setitem(globals(), "ACTIVATION", np.cos)


def layers(x):
    w = np.outer(x, x[::-1]) / 5
    for _ in range(3):
        x = ACTIVATION(w @ x)
    return x


def in_place(x):
    x[1:] *= ACTIVATION(x[:-1])
    x[0] = x[3] * x[0]
    return x


def recurrence(x):
    """Its reverse sweep takes the stores back."""
    history = ACTIVATION(x)
    for i in range(1, len(x)):
        history[i] = math.sin(history @ x)
    return history * 2


@dataclass
class Body:
    place: float
    trail: list
    other: "Body | None" = None


def objects(x):
    bodies = [Body(v, [x * v]) for v in x[:4]]
    for a, b in zip(bodies, bodies[1:] + bodies[:1], strict=True):
        a.other = b
    for body in bodies * 2:
        body.place *= body.other.place
        body.trail.append(ACTIVATION(body.other.trail.pop() * body.place))
        body.other.trail.append(x + body.place)
    return sum(body.trail[-1] * body.place for body in bodies)


def tree(x, depth=3):
    return ACTIVATION(tree(x * 0.9, depth - 1) * tree(x[::-1], depth - 1)) if depth else x


def checkpointed(x):
    for _ in range(2):
        x = letrec.checkpoint(objects)(x) / 9
    return x


@letrec.custom_vjp
def square(x):
    return x * x


def _spends_its_residual(twice, cotangent):
    twice *= cotangent
    return (twice,)


square.defvjp(lambda x: (x * x, 2 * x), _spends_its_residual)


def with_rules(x):
    return square(np.linalg.solve(np.outer(x, ACTIVATION(x)) + np.eye(len(x)), x))


def differences(f, x, cotangent):
    steps = np.eye(len(x)) * 1e-6
    return [(f(x + step) - f(x - step)) @ cotangent / 2e-6 for step in steps]


def slow(*functions):
    return [pytest.param(f, marks=pytest.mark.slow) for f in functions]


@pytest.mark.parametrize(
    "f", [layers, recurrence, objects, *slow(in_place, tree, checkpointed, with_rules)]
)
def test_from_python_it_outlives_writes_and_other_calls(f, no_replay):
    x, cotangents = X.copy(), [np.cos(X), np.zeros(12), X, np.cos(X)]
    wanted = [differences(f, X, cotangent) for cotangent in cotangents]
    value, pullback = vjp(f, x)
    np.testing.assert_allclose(value, f(X.copy()))
    vjp(f, 2 * X)[1](X)
    x[:] = value[:] = 0
    no_replay()
    found = [pullback(cotangent)[0] for cotangent in cotangents]
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-7)
    assert found[0].tolist() == found[3].tolist()


@pytest.mark.parametrize("f", [recurrence, *slow(objects)])
def test_in_compiled_code_too(compiled, f):
    def rows(x):
        value, pullback = vjp(f, x)
        x[:] = value[:] = 0
        return [pullback(X**power)[0] for power in range(3)]

    wanted = [differences(f, X, X**power) for power in range(3)]
    np.testing.assert_allclose(compiled(rows)(X.copy()), wanted, rtol=1e-5, atol=1e-7)


@pytest.mark.slow
def test_a_pullback_that_is_called_once_needs_no_backup(compiled):
    def pulled(x, clears):
        value, pullback = vjp(layers, x)
        if clears:
            x[:] = value[:] = 0
        return pullback(X)[0]

    for f in lambda x: pulled(x, False), lambda x: pulled(x, True):
        np.testing.assert_allclose(compiled(f)(X.copy()), differences(layers, X, X), rtol=1e-5)
    assert "tape.save" not in letrec.jit(pulled).ir(X, True)


def test_compiled_code_has_the_function_once():
    def twice(x):
        value, pullback = vjp(lambda x: np.exp(x), x)
        return value, pullback(x), pullback(value)

    assert letrec.jit(twice).ir(X).count("= exp(") == 1


def test_jacrev_through_lapack_factorises_once(compiled):
    def solved(x, calls):
        calls[0] += 1
        return {"y": np.linalg.solve(np.outer(x, X) + np.eye(len(x)), x), "sum": x.sum()}

    found = compiled(letrec.jacrev(solved))(X, calls := np.zeros(1))
    wanted = [differences(lambda x: solved(x, [0])["y"], X, row) for row in np.eye(len(X))]
    np.testing.assert_allclose(found["y"], wanted, atol=1e-8)
    assert (found["sum"].tolist(), calls[0]) == ([1] * len(X), 1)
    text = letrec.jacrev(solved).ir(X, calls, stage="infer")
    assert "= pull" in text and "replay" not in text


def test_a_cotangent_of_another_type_or_shape_does_not_cost_the_tape(monkeypatch, no_replay):
    _, pullback = vjp(lambda x, y: {"a": ACTIVATION(x), "b": (y * y, 3)}, np.zeros(2), 3.0)
    with pytest.raises(ValueError, match="a cotangent has shape"):
        pullback({"a": np.ones(3), "b": (1.0, 0)})
    no_replay()
    by_x, by_y = pullback({"a": np.ones(2, np.float32), "b": (1, None)})
    assert (by_x.tolist(), by_y) == ([1, 1], 6)


@pytest.mark.slow
def test_one_that_has_failed_half_way_still_gives_its_gradient():
    @letrec.custom_vjp
    def positive(x):
        return x

    def backward(_, cotangent):
        if cotangent[0] < 0:
            raise ArithmeticError
        return (cotangent,)

    positive.defvjp(lambda x: (x, None), backward)
    _, pullback = vjp(lambda x: np.exp(positive(x * x)), X)
    with pytest.raises(ArithmeticError):
        pullback(-X)
    np.testing.assert_allclose(pullback(X)[0], 2 * X * X * np.exp(X * X))


def test_draws_and_writes_happen_once_and_the_tape_is_kept(no_replay):
    def f(x, rng, log):
        if log is not None:
            log.append(x * 2)
        return ACTIVATION(x) * rng.random()

    rng, log, draws = np.random.default_rng(0), [], np.random.default_rng(0).random(3)
    pullbacks = [vjp(lambda x: f(x, rng, None), 0.0)[1], vjp(lambda x: f(x, rng, log), 0.0)[1]]
    no_replay()
    assert [pullback(1.0)[0] for pullback in pullbacks * 2] == [*draws[:2]] * 2
    assert (log, rng.random()) == ([0], draws[2])


def test_callbacks_and_prints_happen_once(capsys):
    calls = []

    def asked():
        calls.append(1)
        return 3.0

    def f(x):
        print("running")
        return x * x * letrec.callback(asked, result_like=1.0)

    _, pullback = vjp(f, 2.0)
    assert [pullback(1.0), pullback(2.0)] == [(12,), (24,)]
    assert (calls, capsys.readouterr().out) == ([1], "running\n")


def test_an_array_that_is_passed_through_stays_the_callers(compiled):
    def counted(x, counts):
        _, pullback, seen = vjp(lambda x: (x * counts[0], counts[1:]), x, has_aux=True)
        seen += 1
        counts[0] = 0
        return pullback(1.0) + pullback(2.0)

    counts = np.array([3.0, 5.0])
    assert compiled(counted)(2.0, counts) == (3, 6)
    assert counts.tolist() == [0, 6]


def test_compiled_code_may_return_many(no_replay):
    pullbacks = letrec.jit(lambda xs: [vjp(lambda x: ACTIVATION(x), x)[1] for x in xs])(X)
    no_replay()
    del pullbacks[0]
    np.testing.assert_allclose([each(1.0)[0] for each in pullbacks], 1 / np.cosh(X[1:]) ** 2)


def test_threads_share_one_and_many_may_wait(no_replay):
    x = np.linspace(0, 1, 300)
    pullbacks = [vjp(layers, x)[1] for _ in range(20)]  # more than keep their stacks
    (wanted,) = pullbacks[0](x)
    no_replay()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda i: pullbacks[-(i % 3)](x * 2**i)[0] / 2**i, range(40))
        assert all(np.array_equal(each, wanted) for each in found)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_both_sides_of_a_fork_have_it(no_replay):
    _, pullback = vjp(layers, X)
    (wanted,) = pullback(X)
    no_replay()
    if not (child := os.fork()):
        try:
            os._exit(int(not np.array_equal(pullback(X)[0], wanted)))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0 and np.array_equal(pullback(X)[0], wanted)


def test_its_copies_keep_the_order_in_memory():
    def f(a):
        b = a * 2
        b.reshape(-1)[0] = 0  # a write to a copy, unless `b` is in C order
        return b

    a = np.asfortranarray(np.outer(X, X[:5]))
    value, pullback = vjp(f, a)
    assert value.flags.f_contiguous and np.array_equal(value, 2 * a)
    np.testing.assert_array_equal(pullback(a)[0], 2 * a)


def test_an_argument_may_hold_its_own_pullback():
    body = Body(2.0, [])
    body.trail.append(vjp(lambda body: body.place**2, body)[1])
    assert body.trail[0](1.0)[0].place == 4
    alive = weakref.ref(body)
    del body
    gc.collect()
    assert alive() is None


def test_a_zero_that_is_not_the_tapes_is_left_alone():
    @dataclass(frozen=True)
    class Scale:
        factor: float
        counts: np.ndarray

    def f(x, n):
        scales = [Scale(2.0, np.zeros(n)) for _ in range(n)]
        _, pullback = vjp(lambda x: sum(x * scale.factor for scale in scales), x)
        for scale in scales:
            scale.counts[0] = pullback(1.0)[0]
        return [scale.counts[0] for scale in scales]

    assert letrec.jit(f)(1.0, 3) == [6, 6, 6]


FREED = """
import gc, resource, numpy as np, letrec

def field(u):
    for _ in range(300):
        u = u + 0.01 * np.sin(u)
    return u

gc.disable()
for _ in range(12):
    letrec.vjp(field, np.ones(20_000))[1](np.ones(20_000))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.slow
def test_the_tape_is_freed_with_the_pullback(tmp_path):
    (script := tmp_path / "field.py").write_text(FREED)
    peaks = in_fresh_process(f"import runpy; runpy.run_path({str(script)!r})").split()
    assert int(peaks[-1]) - int(peaks[1]) < 100_000  # KB, where the tapes take 480 MB
