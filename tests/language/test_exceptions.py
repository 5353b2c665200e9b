"""Handlers, exceptions as values, context managers, and tracebacks."""

import contextlib
import math
import traceback
from dataclasses import dataclass

import numpy as np
import pytest
from support import Programs, agrees

import letrec

programs = Programs()


class Refused(ValueError):
    pass


def fails_in_some_way(log, x):
    log.append(x)
    if x == 1:
        raise Refused(f"{x} is refused")
    if x == 2:
        raise KeyError
    return 12 // (x - 3) + [10, 20][x % 5]


@programs(*range(6))
def handlers(x):
    log, stage = [], "start"
    try:
        try:
            stage = 1
            stage = fails_in_some_way(log, x)
        except ValueError:
            log.append(-1)
        except (ZeroDivisionError, OverflowError) as error:
            log.append(-2)
            raise error
        else:
            log.append(-3)
        finally:
            log.append(-4)
    except ArithmeticError:
        log.append(-5)
    return log, stage


@programs(([], 0), ([], 1), ([], 2), ([], 3))
def finally_on_every_way_out(log, way):
    for i in range(2):
        try:
            if way == 0:
                continue
            if way == 1:
                break
            if way == 2:
                return i
            raise TypeError
        finally:
            log.append(i)
    return -1


@programs(3, 0)
def exception_through_recursion(n):
    def descend(k):
        assert k != 1, "hit one"
        return 0 if k == 0 else 1 + descend(k - 1)

    try:
        return descend(n)
    except AssertionError:
        return None


@programs(0, 1)
def what_finally_interrupts_goes_on(n):
    try:
        return 1 // n
    except Exception as error:
        return isinstance(error, int | ArithmeticError), isinstance(error, KeyError)
    finally:
        for _ in range(1):
            try:
                return 2  # noqa: B012
            finally:
                break  # noqa: B012


class Stalled(ArithmeticError):
    def advice(self):
        return len(self.args)


class Diverged(RuntimeError):
    def __init__(self, step, state, log):
        super().__init__(f"diverged at step {step}")
        self.step, self.state = step, state
        log.append(step)


@dataclass
class Found(Exception):
    value: float


def risky(x, log):
    if x > 3:
        raise Diverged(int(x), np.full(2, x), log)
    if x > 2:
        raise Stalled(f"slow at {x:.1f}", x * x)
    if x > 1:
        raise Found(x**3)
    return math.sqrt(x) + {0.25: 1.0}[x]


@programs(*[(x, []) for x in (4.5, 2.5, 1.5, 0.5, 0.25, -1.0)])
def reads_what_it_catches(x, log):
    try:
        return risky(x, log)
    except Diverged as error:
        return error.step, error.state, error.args, str(error)
    except Stalled as error:
        return error.args, error.advice(), repr(error)
    except Exception as error:
        if isinstance(error, Found):
            return error.value
        if isinstance(error, ValueError):  # whose words depend on the version of Python
            return f"{error}" == error.args[0] != ""
        return type(error).__name__, f"{error}", error.args[0]


class Timer:
    def __init__(self, log, swallow):
        self.log, self.swallow = log, swallow

    def __enter__(self):
        self.log.append("in")
        return self

    def __exit__(self, cls, error, trace):
        self.log.append("out" if cls is None else cls.__name__)
        return self.swallow and issubclass(cls or int, ZeroDivisionError)


@programs(*[(n, [], swallow) for n, swallow in [(0, True), (0, False), (1, True), (2, True)]])
def manages_contexts(n, log, swallow):
    import operator
    from math import floor as down

    for _ in range(2):
        with Timer(log, swallow) as timer, np.errstate(divide="ignore"):
            if n == 1:
                break
            with contextlib.suppress(KeyError, IndexError):
                timer.log.append(["a"][n])
            return operator.neg(down(5 / n))
    return None


@programs((1, 0), (1.0, 0))
def quotes_a_division_by_zero(a, b):
    try:
        return a % b
    except ZeroDivisionError as error:
        return str(error)


@programs(1, 2)
def stops_inside_a_generator(n):
    source = iter([1.0] * n)
    try:
        return [x for x in (next(source) for _ in range(2))]  # noqa: C416
    except StopIteration:
        return "the wrong handler"


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)


def test_what_reaches_python_keeps_its_attributes_and_cause(target):
    def wraps(x):
        try:
            return risky(x, [])
        except Stalled as error:
            raise ValueError("gave up", [x]) from error
        except KeyError:
            raise Diverged(0, np.zeros(1), []) from None

    compiled = letrec.jit(wraps, target=target)
    with pytest.raises(Diverged, match="diverged at step 4") as caught:
        compiled(4.0)
    assert (caught.value.step, caught.value.state.tolist()) == (4, [4.0, 4.0])
    assert traceback.extract_tb(caught.tb)[-1].name == "risky"
    with pytest.raises(ValueError) as caught:
        compiled(2.5)
    assert caught.value.args == ("gave up", [2.5])
    assert repr(caught.value.__cause__) == "Stalled('slow at 2.5', 6.25)"
    with pytest.raises(Diverged) as caught:
        compiled(0.5)
    assert caught.value.__suppress_context__


def test_a_gradient_passes_through_an_exception(target):
    def recovers(x):
        try:
            return risky(x, [])
        except Diverged as error:
            return error.state.sum()
        except Stalled as error:
            return error.args[1]
        except Found as error:
            return error.value

    slope = letrec.jit(letrec.grad(recovers), target=target)
    assert [slope(x) for x in (4.0, 2.5, 1.5)] == [2.0, 5.0, 6.75]


def test_a_gradient_inside_try_hands_its_exception_to_the_handler(target):
    def newton_step(x):
        try:
            return letrec.grad(lambda y: y / (y - 1))(x)
        except ZeroDivisionError as error:
            return type(error).__name__

    compiled = letrec.jit(newton_step, target=target)
    assert (compiled(3.0), compiled(1.0)) == (-0.25, "ZeroDivisionError")


def test_what_a_callback_raises_can_be_caught(target):
    def lookup(n):
        return [1.0, 0.0][n] ** -1

    def guarded(n):
        try:
            return letrec.callback(lookup, n, result_like=0.0)
        except LookupError as error:
            return str(error)

    agrees(guarded, target, (0,), (1,), (2,))


def test_a_run_time_exception_has_its_message_and_the_users_line(target):
    def picky(a, x):
        if x > 1:
            raise ValueError(f"{x:.2f} is too much for {a.shape} {{cells}}", 3)
        return a[5]

    compiled = letrec.jit(picky, target=target)
    with pytest.raises(ValueError) as caught:
        compiled(np.ones(2), 1.5)
    assert caught.value.args == ("1.50 is too much for (2,) {cells}", 3)
    with pytest.raises(IndexError, match="index 5 is out of bounds") as caught:
        compiled(np.ones(2), 0.5)
    assert traceback.extract_tb(caught.tb)[-1].line == "return a[5]"


def test_a_traceback_has_the_frames_that_cpythons_has(target):
    def items(a, n):
        for i in range(n):
            yield a[i]

    def descend(depth, text):
        return float(text) if depth == 0 else 1 + descend(depth - 1, text)

    def invert(x):
        return 1 / x

    def model(a, n, text):
        total = invert(n - 1)
        total += invert(n - 2)
        for x in items(a, n):
            total += x
        return total + descend(n, text)

    def frames(function, *args):
        with pytest.raises((ArithmeticError, IndexError, ValueError)) as caught:
            function(*args)
        found = [f for f in traceback.extract_tb(caught.tb) if f.filename == __file__]
        return [(f.name, f.lineno, f.line) for f in found]

    compiled = letrec.jit(model, target=target)
    for args in [(np.ones(3), n, "x") for n in (1, 2, 4, 0)]:
        assert frames(compiled, *args) == frames(model, *args)


def test_the_name_of_a_caught_exception_ends_with_its_clause(target):
    def f(x, leave):
        error = 1
        for _ in range(2):
            try:
                x = 1 / x
            except ZeroDivisionError as error:  # noqa: F841
                if leave:
                    break
        return error

    agrees(f, target, (2.0, False), (0.0, False), (0.0, True))


def outlives_a_raise(how, log):
    try:
        try:
            raise KeyError(how)
        except KeyError as error:  # noqa: F841
            if how == 0:
                return log[5]
            if how == 1:
                raise
            return 1
    except IndexError:
        log.append("index")
        return error.args  # noqa: F821
    finally:
        try:
            log.append(error.args)
        except NameError:
            log.append("unbound")


def outlives_in_a_cell(how, log):
    error = KeyError(7)

    def fail():
        nonlocal error
        try:
            raise KeyError(how)
        except KeyError as error:  # noqa: F841
            return 1 / how

    with contextlib.suppress(ZeroDivisionError):
        log.append(fail())
    return error.args


def outlives_in_a_stored_generator(how, log):
    def steps():
        error = KeyError(7)
        try:
            try:
                log.append([1, 2][how] // how)
            except ZeroDivisionError as error:
                yield len(error.args)
                yield len(error.args)
                error = None
                raise
            except IndexError as error:  # noqa: F841
                pass
        except ArithmeticError:
            yield -1
        yield len(error.args)

    for item in [steps()].pop():
        log.append(item)


@pytest.mark.parametrize(
    "function", [outlives_a_raise, outlives_in_a_cell, outlives_in_a_stored_generator]
)
def test_the_name_ends_however_the_clause_is_left(function, target):
    agrees(function, target, (0, []), (1, []), (2, []))
