"""The module `random`: the Mersenne Twister, drawn from as CPython does, for the same stream."""

import bisect
import itertools
import math
import random
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from letrec.host.atomic import do
from letrec.host.standins import StandIn
from letrec.library.intrinsics import abort, as_index, refuse, replace_item
from letrec.library.python.iteration import item_at
from letrec.library.registry import implements, outlined
from letrec.primitives.integers import TOO_BIG

_WORDS, _REACH, _MASK = 624, 397, 0xFFFFFFFF
_Generator: Any = random.Random.__base__
"""The part that is written in C."""


@dataclass(eq=False)
class Twister(StandIn):
    stands_for: ClassVar[type] = random.Random

    _words: Any
    _used: int = _WORDS
    gauss_next: Any = None

    @classmethod
    def read(cls, source: Any) -> Self:
        state = do(list, do(_Generator.getstate, source))
        return cls(state[:-1], state[-1], source.gauss_next)

    def write(self, target: Any) -> None:
        do(_Generator.setstate, target, do(tuple, self._words + [self._used]))  # noqa: RUF005
        do(setattr, target, "gauss_next", self.gauss_next)

    def copy(self) -> Any:
        return Twister(self._words.copy(), self._used, self.gauss_next)

    def random(self) -> float:
        return ((_word(self) >> 5) * 2**26 + (_word(self) >> 6)) / 2.0**53

    def getrandbits(self, k: Any, /) -> int:
        if k < 0:
            raise ValueError("number of bits must be non-negative")
        if k <= 32:
            return _word(self) >> 32 - k if k else 0
        if k > 63:
            abort(OverflowError, TOO_BIG)
        return _word(self) | _word(self) >> 64 - k << 32


@outlined
def _word(twister: Any) -> int:
    words = twister._words
    if twister._used == _WORDS:
        twister._used = 0
        for i in range(_WORDS):
            bits = item_at(words, i) & 0x80000000 | item_at(words, (i + 1) % _WORDS) & 0x7FFFFFFF
            far = item_at(words, (i + _REACH) % _WORDS)
            replace_item(words, i, far ^ bits >> 1 ^ 0x9908B0DF * (bits & 1))
    bits = item_at(words, twister._used)
    twister._used += 1
    bits ^= bits >> 11
    bits ^= bits * 2**7 & 0x9D2C5680
    bits ^= bits * 2**15 & 0xEFC60000
    return bits ^ bits >> 18


@outlined
def _seeded(seed: int) -> Any:
    key = [seed & _MASK, seed >> 32] if seed > _MASK else [seed]
    words, at = [19650218], 1
    for i in range(1, _WORDS):
        words.append(1812433253 * (words[-1] ^ words[-1] >> 30) + i & _MASK)
    for step in range(2 * _WORDS - 1):
        before = words[at - 1] ^ words[at - 1] >> 30
        if step < _WORDS:
            words[at] = (words[at] ^ before * 1664525) + key[step % len(key)] + step % len(key)
        else:
            words[at] = (words[at] ^ before * 1566083941) - at
        words[at] &= _MASK
        if (at := at + 1) == _WORDS:
            words[0], at = words[-1], 1
    words[0] = 0x80000000
    return words


def _words_for(seed: Any) -> Any:
    if not isinstance(seed, int):
        refuse("a seed that is not an int")
    return _seeded(abs(as_index(seed)))


@implements(random.Random)
def new_twister(x: Any = None) -> Any:
    return Twister(_words_for(x))


@implements(random.Random.seed)
def seed(self: Any, a: Any = None) -> None:
    self._words, self._used, self.gauss_next = _words_for(a), _WORDS, None


@outlined
def _below(twister: Any, bound: int) -> int:
    count = bound.bit_length()
    while (drawn := twister.getrandbits(count)) >= bound:
        pass
    return drawn


@implements(random.Random.randrange)
def randrange(self: Any, start: Any, stop: Any = None, step: Any = 1) -> int:
    values = range(start) if stop is None else range(start, stop, step)
    if len(values) == 0:
        raise ValueError("empty range for randrange()")
    return values[_below(self, len(values))]


@implements(random.Random.randint)
def randint(self: Any, a: Any, b: Any) -> int:
    return randrange(self, a, b + 1)


@implements(random.Random.choice)
def choice(self: Any, seq: Any) -> Any:
    if len(seq) == 0:
        raise IndexError("Cannot choose from an empty sequence")
    return seq[_below(self, len(seq))]


@implements(random.Random.shuffle)
def shuffle(self: Any, x: Any) -> None:
    for i in range(len(x) - 1, 0, -1):
        j = _below(self, i + 1)
        x[i], x[j] = x[j], x[i]


@implements(random.Random.sample)
def sample(self: Any, population: Any, k: Any) -> Any:
    count, chosen = len(population), []
    if not isinstance(population, (list, tuple, range, str)):
        raise TypeError("Population must be a sequence.")
    if not 0 <= k <= count:
        raise ValueError("Sample larger than population or is negative")
    # CPython goes by which would take less memory, a copy of the population or a set.
    if count <= 21 + (4.0 ** math.ceil(math.log(k * 3, 4)) if k > 5 else 0.0):
        pool = list(range(count))
        for left in range(count, count - k, -1):
            chosen.append(pool[at := _below(self, left)])
            pool[at] = pool[left - 1]
    else:
        seen: dict[int, None] = {}
        while len(seen) < k:
            seen[_below(self, count)] = None
        chosen.extend(seen)
    return [population[index] for index in chosen]


@implements(random.Random.choices)
def choices(
    self: Any, population: Any, weights: Any = None, *, cum_weights: Any = None, k: Any = 1
) -> Any:
    count = len(population)
    if weights is None and cum_weights is None:
        return [population[int(self.random() * count)] for _ in range(k)]
    if weights is not None and cum_weights is not None:
        raise TypeError("Cannot specify both weights and cumulative weights")
    sums = cum_weights if weights is None else list(itertools.accumulate(weights))
    if len(sums) != count or not 0 < (total := float(sums[-1])) < math.inf:
        raise ValueError("there must be a weight for each item, with a positive and finite total")
    return [population[bisect.bisect(sums, self.random() * total, 0, count - 1)] for _ in range(k)]


@implements(random.Random.uniform)
def uniform(self: Any, a: Any, b: Any) -> Any:
    return a + (b - a) * self.random()


@implements(random.Random.gauss)
def gauss(self: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    z, self.gauss_next = self.gauss_next, None
    if z is None:
        angle, radius = self.random() * math.tau, math.sqrt(-2 * math.log(1 - self.random()))
        z, self.gauss_next = math.cos(angle) * radius, math.sin(angle) * radius
    return mu + z * sigma


@implements(random.Random.normalvariate)
def normalvariate(self: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """Kinderman and Monahan's ratio of uniform deviates."""
    while True:
        u, v = self.random(), 1 - self.random()
        z = 4 * math.exp(-0.5) / math.sqrt(2) * (u - 0.5) / v
        if z * z / 4 <= -math.log(v):
            return mu + z * sigma


@implements(random.Random.lognormvariate)
def lognormvariate(self: Any, mu: Any, sigma: Any) -> float:
    return math.exp(normalvariate(self, mu, sigma))


@implements(random.Random.expovariate)
def expovariate(self: Any, lambd: Any = 1.0) -> Any:
    return -math.log(1 - self.random()) / lambd
