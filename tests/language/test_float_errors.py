"""`np.errstate` and `np.seterr`, of the caller and within a call, against NumPy."""

import contextlib
import traceback

import numpy as np
import pytest

import letrec

CASES = 14
VALUES = [1.0, 0.0, -1.0, 1e308, 1e-200, -800.0, np.inf, np.nan]


def operation(case, a):
    x, whole = a[0], np.int8(a[0] > 0) * np.int8(127)
    match case:
        case 0:
            return np.exp(a)
        case 1:
            return 1 / a
        case 2:
            return np.log(x)
        case 3:
            a *= a
        case 4:
            return a.sum()
        case 5:
            return np.linalg.norm(a) + a @ a
        case 6:
            return a.astype(np.int64)
        case 7:
            np.zeros(2, np.float32)[0] = x
        case 8:
            return np.arange(2) // whole
        case 9:
            return whole + whole
        case 10:
            return sum([a, -a, a, a])
        case 11:
            return np.sqrt(a, out=a, where=a != -1)
        case 12:
            return float(x) * 1e308, np.maximum(a, 0), a[::-1] > 0, np.logaddexp(0, a[:0])
        case 13:
            return (x if x < 1 else 1e308) * 1e308
    return None


def seen(function, case, value, **treatments):
    a, calls = np.full(2, value), []
    with np.errstate(call=lambda kind, flag: calls.append(kind), **treatments):
        try:
            function(case, a)
        except FloatingPointError as error:
            calls.append(str(error))
    return calls, repr(a)


def test_the_callers_treatments_hold(target):
    compiled = letrec.jit(operation, target=target)
    for treatments in ({"all": "raise"}, {"all": "call", "under": "ignore"}):
        for case in range(CASES):
            for value in VALUES:
                want, got = (seen(f, case, value, **treatments) for f in (operation, compiled))
                assert got == want, (case, value)
    assert len(compiled.specializations) == 1


def ratio(a):
    return a / a


def test_an_error_has_the_users_line_and_quiet_code_has_no_tests(target):
    compiled, a = letrec.jit(ratio, target=target), np.zeros(2)
    for _ in range(2):
        assert np.isnan(compiled(a)).all()
        with np.errstate(invalid="raise"), pytest.raises(FloatingPointError) as caught:
            compiled(a)
        assert "return a / a" in [frame.line for frame in traceback.extract_tb(caught.tb)]
    assert compiled.ir(a, stage="optimize").count("kernel") == 1


@contextlib.contextmanager
def strict(treatment):
    with np.errstate(all=treatment):
        yield


def raises(a):
    try:
        ratio(a)
    except FloatingPointError:
        return True
    return False


def blocks(a):
    found = [raises(a)]
    with strict("raise"):
        found += [raises(a), letrec.callback(raises, a, result_like=True)]
        with np.errstate(invalid="ignore"):
            found.append(raises(a))
            np.seterr(divide="ignore")
        found.append(np.geterr()["divide"] == "raise")
    old = np.seterr(invalid="raise")
    return [*found, raises(a)], old


@pytest.mark.slow
def test_blocks_and_settings_within_a_call(target):
    def run(function):
        with np.errstate(all="ignore"):
            return function(np.zeros(2)), np.geterr()

    assert run(letrec.jit(blocks, target=target)) == run(blocks)


def test_a_gradient_goes_through_a_watched_call():
    def guarded(x):
        try:
            with np.errstate(over="raise"):
                return np.exp(x).sum()
        except FloatingPointError:
            return x.sum()

    slopes = letrec.grad(guarded)
    assert slopes(np.array([0.0, 1.0])) == pytest.approx([1, np.e])
    assert slopes(np.array([0.0, 1000.0])) == pytest.approx([1, 1])


def silenced(a, restored=None):
    old = np.seterr(invalid="ignore")
    ratio = a / a + 1
    np.seterr(**old | ({"over": restored} if restored else {}))
    return ratio


def test_a_program_that_only_silences_errors_is_not_watched():
    compiled, a, before = letrec.jit(silenced, target="interpret"), np.zeros(20), np.geterr()
    assert np.isnan(compiled(a)).all() and np.geterr() == before
    assert compiled.ir(a, stage="optimize").count("kernel") == 1
    with pytest.raises(NotImplementedError, match="as constants"):
        compiled(a, "raise")
