"""The standard library against itself, and the order of sets against CPython's."""

import cmath
import functools
import heapq
import itertools
import math
import operator
import random
import statistics
from collections import Counter, OrderedDict, deque

import pytest
from support import Programs, agrees

import letrec

programs = Programs()
_random = random.Random(0)
KEYS = [_random.randrange(-40, 200) * _random.choice([1, 1, 64, 2**55]) for _ in range(300)]
WORN = set(KEYS[:60]) - set(KEYS[:9])


@programs((WORN, KEYS[:70]), (set(), KEYS[:130]))
def edits_a_set(members, keys):
    orders = []
    for step, key in enumerate(keys):
        members.add(key)
        members.discard(keys[step // 2])
        if step % 23 == 22:
            other = set(keys[step - 15 : step + 15])
            for made in (members | other, members & other, members - other, members ^ other):
                orders += made
            orders.append(members.pop())
            members -= set(keys[:step:3])
    return orders, list(members), list({35, 1, 18, 7, 4})


@programs((KEYS[:9], 0.1, "naïve"), ([-1], -2.5e300, ""))
def hashes(keys, x, text):
    frozen = frozenset(keys)
    nested = {frozenset([frozen, frozenset([1])]): 1}
    return [hash(key) for key in (x, 1 / x, text, (text, keys[0]), frozen, complex(x, 1))], nested


@programs(("abracadabra", "bard"))
def counts_and_orders(text, other):
    a, b = Counter(text), Counter(other, z=2)
    a -= b
    recent = OrderedDict()
    for letter in text:
        recent[letter] = 1
        recent.move_to_end(letter, letter != "c")
        if len(recent) > 3:
            recent.popitem(last=letter == "d")
    ring = deque(text)
    ring.rotate(-3)
    ring.remove("c")
    return a + b, a | b, a & b, list(a.elements()), recent, list(a.keys() - b.keys()), ring


@programs(([3, 1, 1, 4, 6, 5], 2), ([], 0))
def iterates(xs, n):
    runs = [(odd, list(run)) for odd, run in itertools.groupby(xs, lambda x: x % 2)]
    first, second = itertools.tee(xs)
    next(second, None)
    pairs = list(zip(first, second, strict=False))
    many = list(itertools.combinations(xs, n)), list(itertools.product(*[xs[:2]] * n))
    return runs, pairs, many, list(heapq.merge(xs[:2], xs[2:]))


@programs("abracadabra")
def grows_a_tree_of_tuples(text):
    heap = sorted((n, i, letter) for i, (letter, n) in enumerate(Counter(text).items()))
    while len(heap) > 1:
        (m, i, a), (n, _, b) = heapq.heappop(heap), heapq.heappop(heap)
        heapq.heappush(heap, (m + n, i, (a, b)))
    return heap


class Job:
    def __init__(self, size):
        self.size = size

    def doubled(self):
        return 2 * self.size


@programs((6, 1), (6, 9))
def queues_tasks_that_have_no_order(count, ties):
    jobs, notes, events = [], [], []
    for i in range(count):
        heapq.heappush(jobs, (i * 5 % 3, i // ties, Job(i)))
        heapq.heappush(notes, (i * 5 % 3, i, {"size": i}, 1j * i))
        actions = lambda size=i: size, Job(i).doubled, functools.partial(abs, -i)
        heapq.heappush(events, (i * 5 % 3, i, actions[i % 3]))
    taken = [heapq.heappop(events)[2]() for _ in range(count)]
    return heapq.heappop(jobs)[2].size, max(notes), taken


@functools.total_ordering
class Grade:
    def __init__(self, mark):
        self.mark = mark

    def __le__(self, other):
        return self.mark <= other.mark

    def __eq__(self, other):
        return self.mark == other.mark


@programs((1, 2), (2, 2), (3, 2))
def compares(m, n):
    a, b = Grade(m), Grade(n)
    ranked = sorted([m, n, 0], key=functools.cmp_to_key(lambda x, y: y - x))
    return a < b, a > b, a >= b, ranked, operator.methodcaller("index", n)(ranked)


@programs(*[(x, 3) for x in (0.0, -7.5, 1.5, 4.5, 5e-324, math.nextafter(8, 0), 1e308)])
def takes_floats_apart(x, n):
    fraction, exponent = math.frexp(x)
    exact = math.ldexp(fraction, exponent) == x, exponent, math.frexp(math.ulp(x))
    return exact, math.modf(x), math.remainder(x, n), pow(n, -(2**40), 2**61 - 1)


@programs(0.3 + 0.4j, -2 - 1j, complex(2, -0.0))
def inverts_complex_functions(z):
    return cmath.asin(z), cmath.acos(z), cmath.atan(z), cmath.acosh(z), cmath.atanh(z), cmath.tan(z)


@programs([0.1, 0.7, 0.1, 2.5], [1.0])
def summarises(xs):
    centres = statistics.mean(xs), statistics.median(xs), statistics.mode(xs)
    spreads = statistics.variance(xs), statistics.pstdev(xs), statistics.quantiles(xs)
    bell = statistics.NormalDist(xs[0], 2)
    spreads += bell.pdf(1), bell.cdf(1), bell.inv_cdf(0.9), bell.inv_cdf(1e-30), bell
    return centres, spreads, statistics.linear_regression(range(len(xs)), xs)


@programs(("a1 é€𝄞Z", "é"), ("", "ab"), ("", ""))
def reads_strings(text, part):
    facts = [(c, hash(c), ord(c), c.isdigit(), c.isalpha(), c < part, c in "aé") for c in text]
    return facts, part in text, text[-1] if text or not part else None


@programs((7, 0.5), (2**40, 2.0))
def draws(seed, scale):
    rng, deck = random.Random(seed), list(range(30))
    rng.shuffle(deck)
    reals = [rng.gauss(0, scale) for _ in range(3)], rng.normalvariate(), rng.expovariate(scale)
    picks = rng.sample(deck, 3), rng.sample(deck, 9), rng.choices("ab", [1, scale], k=4)
    return reals, picks, rng.randint(1, 2**50)


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls):
    agrees(function, "interpret", *calls)


@pytest.mark.parametrize(("function", "calls"), [p for p in programs if p.id == "reads_strings"])
def test_what_reads_pythons_memory_agrees_natively(function, calls):
    agrees(function, "native", *calls)


def test_statistics_have_derivatives():
    slope = letrec.jit(letrec.grad(statistics.variance), target="interpret")
    assert slope([1.0, 2.0, 6.0]) == pytest.approx([-2.0, -1.0, 3.0])


def test_draws_from_the_modules_own_stream_advance_it(target):
    def draw():
        return random.random(), random.uniform(1, 2)

    random.seed(3)
    wanted = [draw(), draw()]
    random.seed(3)
    assert [letrec.jit(draw, target=target)(), draw()] == wanted
