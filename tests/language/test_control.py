"""Statements, closures, generators and exceptions."""

import functools
import math

import numpy as np
import pytest
from support import Programs, agrees

program = Programs()


@program(0, 3, 20)
def loops_with_else(n):
    found = []
    for i in range(n):
        if i % 2:
            continue
        j = 0
        while j < i:
            j += 1
            if j == 5:
                break
        else:
            found.append(j)
            continue
        if i > 8:
            break
    else:
        found.append(-1)
    return found


@program((0, 1.5), (2, 0.0), (3, 2.5))
def boolean_operators_give_their_operands(a, b):
    return a and b, a or b, not a, a < 3 > b, 0 < a <= 2 != b, (a and None) or "none"


@program(0, 1, 2)
def maybe_unbound(n):
    if n == 1:
        x = 1.0
    for _ in range(n):
        y = 2
    return y + x


@program(0, 4)
def loop_variable_outlives_the_loop(n):
    for i in range(n, 0, -2):  # noqa: B007
        pass
    return i


@program(0, 1, 5)
def type_changes_in_a_loop(n):
    total = 0
    for i in range(n):
        total = total + 0.5 if i < 2 else total * np.ones(2)
    return total


@program(1, -1)
def deleted(n):
    x = n
    if n > 0:
        del x
    return x


@program([1, 2, 3], [1], [1, 2, 3, 4, 5], [])
def unpacking(items):
    first, *rest = items
    *init, last = items
    (a, b), [c, *_, d] = (first, last), items
    a, b = b, a
    return rest, init, a, b, c, d


@program([1.0, 5.0, 3.0])
def walrus_and_comprehensions(xs):
    x = "outer"
    pairs = [(x, y) for x in xs if (big := x * 2) > 3 for y in range(int(x)) if y != 1]
    return pairs, big, x, [[i * j for i in range(j)] for j in range(3)]


def keywords(a, b=2, /, c=3, *rest, d, e=5.0, **more):
    return a, b, c, rest, d, e, len(more), more.get("z", -1)


@program(1)
def every_kind_of_argument(x):
    options = {"d": 4, "z": x}
    return keywords(x, d=0), keywords(*(x, 1, 2, 3, 4), **options), keywords(x, c=None, d="d")


def affine(x, scale, shift=0.0):
    return x * scale + shift


@program(*[([2.0, 3.0, 4.0][:n], [(1, 0.5), (2, 1.5)][:n]) for n in range(4)])
def starred_lists(values, pairs):
    counts, weights = zip(*pairs, strict=True)
    return counts, weights, list(zip(*[values, values[1:]])), affine(5, *values)  # noqa: B905


@program(3)
def late_binding_and_defaults(n):
    late = [lambda: i for i in range(n)]  # noqa: B023
    early = [lambda i=i: i for i in range(n)]
    return [f() for f in late], [f() for f in early], early[0](7)


@program(2.0)
def rebinding_after_capture(x):
    def read():
        return x

    before = read()
    x = x + 1
    return before, read()


@program(5)
def counters_share_a_cell(n):
    def make():
        count = 0

        def bump(by=1):
            nonlocal count
            count += by

        return bump, lambda: count

    (bump, peek), (_, other) = make(), make()
    for i in range(n):
        bump(i)
    bump()
    return peek(), other()


@program((7, 2), (10, 3))
def mutual_recursion(n, step):
    def even(k):
        return k <= 0 or odd(k - step)

    def odd(k):
        return k > 0 and (lambda: even(k - step))()

    return even(n), odd(n)


@program(4)
def forward_reference_across_a_statement(n):
    def first(k):
        return 0 if k == 0 else second(k - 1) + offset

    offset = n * 10

    def second(k):
        return first(k) + 1

    return first(n)


def twice(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        return f(f(*args, **kwargs))

    return wrapper


@twice
def shifted(x, by=1):
    return x + by


@program(1.0)
def decorators_and_partial(x):
    def scale(k):
        return lambda f: lambda v: k * f(v)

    @scale(3)
    @scale(x)
    def same(v):
        return v

    return shifted(x, by=5), same(2), functools.partial(shifted, by=x)(0)


@program(0, 1, 6)
def function_chosen_at_run_time(n):
    f = abs
    for i in range(n):
        f = math.sin if i == 2 else (lambda g, k: lambda x: g(x) + k)(f, i)
    return f(-0.5)


def squares(limit):
    for i in range(limit):
        if i == 4:
            return
        yield i
        yield i * 0.5
    yield from (None, -1)


@program(0, 2, 9)
def generators(n):
    taken = []
    for value in squares(n):
        if value == 3:
            break
        taken.append(value)
    return taken, list(squares(n)), next((i for i in range(n) if i > 3), "none")


@program(([3, 1, 2], [0.5, 1.5]), ([], [1.0]))
def iterator_builtins(a, b):
    pairs = [(i, x, y) for i, (x, y) in enumerate(zip(a, b, strict=False), start=2)]
    mapped = list(map(lambda x, y: x * y, a, b))
    extremes = min(a, default=None), max(b, key=lambda y: -y), max(1, 2.5, 2)
    return pairs, mapped, extremes, list(filter(None, reversed(a))), any(a), all(x > 1 for x in a)


@program(([1, 2], [3, 4]), ([1], [3, 4]), ([1, 2], [3]))
def strict_zip(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


@program([0, 1])
def list_grows_under_its_loop(queue):
    for item in queue:
        if item < 4:
            queue.append(item + 2)
    return len(queue)


class Refused(ValueError):
    pass


def risky(log, x):
    log.append(x)
    if x == 1:
        raise Refused(f"{x} is refused")
    if x == 2:
        raise KeyError
    return 12 // (x - 3) + [10, 20][x % 5]


@program(*range(6))
def handlers(x):
    log, stage = [], "start"
    try:
        try:
            stage = 1
            stage = risky(log, x)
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


@program(([], 0), ([], 1), ([], 2), ([], 3))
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


@program(3, 0)
def exception_through_recursion(n):
    def descend(k):
        assert k != 1, "hit one"
        return 0 if k == 0 else 1 + descend(k - 1)

    try:
        return descend(n)
    except AssertionError:
        return None


@program(2)
def a_generator_does_not_catch_for_its_consumer(n):
    def guarded():
        try:
            yield n
        except ZeroDivisionError:
            yield -1

    return [1 / (x - 2) for x in guarded()]


@program(0, 2.5, "a", None, [1, 2], [1, 2, 3], ((7, 8),), True)
def patterns(value):
    match value:
        case True | None:
            return "singleton"
        case 0 | "a":
            return "literal"
        case float(x) if x > 1:
            return x
        case [1, y]:
            return y
        case [x, *rest] as whole:
            return x, rest, len(whole)
    return "other"


@program(2, 3)
def a_pattern_that_fails_binds_nothing(n):
    a = 0
    match (1, n):
        case (a, 3) | (3, a):
            pass
    return a


@program(0, 1)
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


@program([1, 2])
def displays_evaluate_in_order(xs):
    return [0, *xs, xs.pop(), *xs], (0, *xs, 2.5, *range(2)), f"{xs}{xs.pop()}"


@program(10**12, 3)
def membership_of_a_range_takes_no_time(n):
    return n - 1 in range(n), n in range(n, 0, -2), 1 in range(0, n, 2), range(n, 1) == range(0)


@pytest.mark.parametrize(("function", "calls"), program)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)
