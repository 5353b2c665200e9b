"""Generators, iterators, and the modules built on them."""

import bisect
import contextlib
import functools
import heapq
import itertools
import math
import operator

import pytest
from support import Programs, agrees

import letrec

programs = Programs()


def squares(limit):
    for i in range(limit):
        if i == 4:
            return
        yield i
        yield i * 0.5
    yield from (None, -1)


@programs(0, 2, 9)
def generators(n):
    taken = []
    for value in squares(n):
        if value == 3:
            break
        taken.append(value)
    return taken, list(squares(n)), next((i for i in range(n) if i > 3), "none")


@programs(([3, 1, 2], [0.5, 1.5]), ([], [1.0]))
def iterator_builtins(a, b):
    pairs = [(i, x, y) for i, (x, y) in enumerate(zip(a, b, strict=False), start=2)]
    mapped = list(map(lambda x, y: x * y, a, b))
    extremes = min(a, default=None), max(b, key=lambda y: -y), max(1, 2.5, 2)
    return pairs, mapped, extremes, list(filter(None, reversed(a))), any(a), all(x > 1 for x in a)


@programs(([1, 2], [3, 4]), ([1], [3, 4]), ([1, 2], [3]))
def strict_zip(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


@programs([0, 1])
def list_grows_under_its_loop(queue):
    for item in queue:
        if item < 4:
            queue.append(item + 2)
    return len(queue)


@programs(2)
def a_generator_does_not_catch_for_its_consumer(n):
    def guarded():
        try:
            yield n
        except ZeroDivisionError:
            yield -1

    return [1 / (x - 2) for x in guarded()]


def noisy(log, limit):
    """Yields from every kind of statement, and shows in `log` how far it has run."""
    log.append(-1)
    total = 0
    for i in range(limit):
        if i % 3 == 0:
            yield i
            log.append(i)
        elif i == 4:
            continue
        else:
            while total < i:
                total += 2
                yield total / 2
            else:
                log.append(-2)
        match i:
            case 1:
                yield None
                yield -1
            case 5:
                break
    else:
        return
    try:
        yield 1 // (total - 6)
    except ZeroDivisionError:
        log.append(-3)
    yield from (10, 20)


@programs(*[([], limit, taken) for limit, taken in [(0, 1), (3, 2), (3, 9), (9, 9), (9, 20)]])
def a_generator_runs_only_as_far_as_it_is_asked(log, limit, taken):
    source = noisy(log, limit)
    log.append(-4)
    return [next(source, "end") for _ in range(taken)]


@programs(5)
def a_generator_is_consumed_once(n):
    squares = (i * i for i in range(n))
    for first in squares:
        if first > 0:
            break
    return first, list(squares), sum(squares)


@programs(3)
def generator_expressions_bind_late_but_for_their_source(n):
    made = [(i * k for i in range(k)) for k in range(1, n + 1)]
    return [list(generator) for generator in made]


def flatten(tree):
    if isinstance(tree, list):
        for part in tree:
            yield from flatten(part)
    else:
        yield tree


@programs([1.0, [2.0, [], [[3.0], 4.0]]])
def recursive_generator(tree):
    return list(flatten(tree))


def evens(limit):
    return (2 * i for i in range(limit))


@programs(0, 1, 5)
def iterators_as_values(n):
    numbers = iter(range(n))
    pairs = list(zip(numbers, numbers, strict=False))
    chosen = evens(n) if n else map(abs, [-1])
    spent = next(numbers) if n == 1 else next(numbers, "end")
    return pairs, list(zip(evens(n), itertools.count(1), chosen, strict=False)), spent


def recovering(xs):
    for x in xs:
        try:
            yield 1 / x
        except ZeroDivisionError:
            yield math.inf
            if len(xs) > 2:
                raise


@programs([0.0, 2.0], [1.0, 0.0, 2.0])
def pauses_in_a_handler(xs):
    return list(zip(range(9), recovering(xs), strict=False))


def smoother(rate):
    level = yield
    while True:
        sample = yield level
        level += rate * (sample - level)


@contextlib.contextmanager
def scaled(settings, factor):
    settings[0] *= factor
    try:
        yield settings[0]
    except KeyError:
        settings.append(-1.0)
    finally:
        settings[0] /= factor


@programs(([1.0], 0), ([1.0], 1), ([1.0], 2))
def sends_and_manages(settings, n):
    filtered = smoother(0.5)
    next(filtered)
    levels = [filtered.send(x) for x in (1.0, 3.0, 7.0)]
    with scaled(settings, 4.0) as now:
        levels.append(now / {0: 2.0, 1: 0.0}[n])
    return levels


class Countdown:
    def __init__(self, start):
        self.left = start

    def __iter__(self):
        return self

    def __next__(self):
        if self.left == 0:
            raise StopIteration
        self.left -= 1
        return self.left


@programs(3)
def iterator_protocol(n):
    return list(Countdown(n)), list(zip("abcd", Countdown(n), strict=False)), next(Countdown(0), -1)


@programs([3, 1, 2], [])
def combinatorics(xs):
    return (
        list(itertools.product(xs, (0.5, 1.5))),
        list(itertools.product(range(2), repeat=2)),
        list(itertools.combinations(xs, 2)),
        list(itertools.combinations_with_replacement(xs, 2)),
        list(itertools.permutations(xs)),
        list(itertools.permutations(xs, 2)),
    )


@programs([3, 1, 2, 5], [])
def streams(xs):
    return (
        list(itertools.accumulate(xs)),
        list(itertools.accumulate(xs, operator.mul, initial=0.5)),
        list(itertools.islice(itertools.cycle(xs), 1, 9, 3)),
        list(itertools.chain(xs, itertools.repeat(0, 2))),
        list(itertools.chain.from_iterable([xs, xs])),
        list(itertools.takewhile(lambda x: x != 2, xs)),
        list(itertools.dropwhile(lambda x: x > 2, xs)),
        list(itertools.starmap(pow, itertools.pairwise(xs))),
        list(itertools.zip_longest(xs, range(2), fillvalue=-1)),
        functools.reduce(max, xs, 0),
    )


@programs([5, 1, 4, 1, 5, 9, 2, 6, 5, 3])
def heaps_and_bisection(xs):
    heapq.heapify(xs)
    heapq.heappush(xs, 0)
    taken = heapq.heappop(xs), heapq.heappushpop(xs, 7), heapq.heapreplace(xs, 8)
    ordered = heapq.nsmallest(6, xs)
    bisect.insort(ordered, 5)
    places = bisect.bisect_left(ordered, 5), bisect.bisect(ordered, 5)
    return taken, ordered, places, max(enumerate(xs), key=operator.itemgetter(1))


@functools.cache
def paths(rows, columns):
    return 1 if min(rows, columns) == 0 else paths(rows - 1, columns) + paths(rows, columns - 1)


@programs(30)
def caching_makes_exponential_recursion_finish(n):
    @functools.lru_cache(maxsize=None)  # noqa: UP033
    def fib(k):
        return k if k < 2 else fib(k - 1) + fib(k=k - 2)

    return fib(2 * n), paths(n, n)


def averager(count):
    total = 0.0
    for _ in range(count):
        term = yield total
        total += term
    return total / count if count else None


def delegator(count):
    first = yield from averager(count)
    yield from [first] * (count - 1)
    return (yield from averager(1))


def passes_on(count):
    yield from averager(count)


@programs((0, 1.5), (1, 1.5), (2, 2.5))
def sends_and_results_pass_through_yield_from(count, x):
    log = []
    for source in (delegator(count), passes_on(count), averager(count)):
        for step in range(6):
            try:
                log.append(source.send(x * step) if step else next(source))
            except StopIteration as stop:
                log.append((stop.value, len(stop.args)))
            except AttributeError:
                log.append("a list cannot be sent anything")
    return log


@programs(0, 1)
def a_generator_that_is_consumed_at_once_keeps_its_result(count):
    def numbers():
        yield from range(count)
        return "done"

    try:
        return next(numbers())
    except StopIteration as stop:
        return stop.value, sum(numbers())


def forgiving(log):
    try:
        yield
    except KeyError:
        log.append("forgiven")


@contextlib.contextmanager
def through_a_delegate(log):
    yield from forgiving(log)


@programs((0, []), (1, []))
def an_exception_is_passed_on_by_yield_from(key, log):
    with through_a_delegate(log):
        log.append({0: "found"}[key])


class Halving:
    def __init__(self, x):
        self.x = x

    def __iter__(self):
        return self

    def __next__(self):
        self.x /= 2
        if self.x < 0.1:
            raise StopIteration(self.x)
        return self.x


@programs(1.3)
def yield_from_takes_the_result_of_any_iterator(x):
    def halves():
        last = yield from Halving(x)
        yield -last

    return list(halves())


@programs(*[(taken, []) for taken in range(5)])
def a_generator_can_be_closed_at_any_point(taken, log):
    def steps():
        log.append("started")
        try:
            yield 1
        except Exception:
            log.append("the wrong handler")
        try:
            yield 2
        except GeneratorExit:
            log.append("closing")
            raise
        yield from [3]

    source = steps()
    for _ in range(taken):
        next(source, None)
    source.close()
    return list(source)


def first_above(limit, items):
    return next(item for item in items if item > limit)


@programs(([1, 2],), ([1, 9],), ([8, 1],))
def stop_iteration_ends_a_map_and_breaks_a_generator(limits):
    mapped = list(map(lambda limit: first_above(limit, [3, 4]), limits))  # noqa: C417
    kept = list(filter(lambda limit: first_above(limit, [3, 4]), limits))
    return mapped, kept, sum(first_above(limit, [3, 9]) for limit in limits)


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)


def test_a_cache_keyed_by_a_differentiated_float_is_refused(target):
    def total(x, y):
        square = functools.cache(lambda v: v * v)
        return square(x) + 3 * square(2.0) * y

    assert letrec.jit(letrec.grad(total, 1), target=target)(2.0, 1.0) == 12.0
    with pytest.raises(
        letrec.CompileError, match=r"`functools\.cache by a float` has no derivative"
    ):
        letrec.jit(letrec.grad(total), target=target)(2.0, 1.0)
