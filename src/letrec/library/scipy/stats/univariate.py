"""The methods of distributions: a law at a location and scale, and what holds outside it."""

import math
from dataclasses import dataclass
from functools import partial
from inspect import Parameter, Signature, signature
from typing import Any, ClassVar, Self

import numpy as np
from scipy import stats
from scipy.stats._distn_infrastructure import rv_continuous_frozen, rv_discrete_frozen

from letrec.errors import Unsupported
from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import convert, refuse, select
from letrec.library.numpy.creation import as_operand, as_shape, asarray, unwrapped
from letrec.library.numpy.dtypes import FLOAT, INT
from letrec.library.python.sequences import each
from letrec.library.registry import implements
from letrec.library.scipy.objects import Frozen
from letrec.library.scipy.stats import continuous, discrete, extremes  # noqa: F401
from letrec.library.scipy.stats.laws import LAWS, Law, shape_names, with_slopes

_METHODS = "pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf median interval rvs".split()  # noqa: SIM905
_NAMES = {type(getattr(stats, name)): name for name in LAWS}


def floats(value: Any) -> Any:
    """A `float64`, or an array of them that has axes."""
    given = as_operand(value)
    if np.iscomplexobj(given):
        refuse("a distribution of complex numbers")
    return (
        unwrapped(asarray(given, FLOAT)) if isinstance(given, np.ndarray) else convert(given, FLOAT)
    )


def generator(random_state: Any) -> Any:
    if not isinstance(random_state, np.random.Generator):
        refuse("`rvs` without a `np.random.Generator` as its `random_state`")
    return random_state


def _law_of(dist: Any) -> type[Law] | None:
    """A frozen distribution has a copy of SciPy's instance, and a user's may differ in support."""
    name = _NAMES.get(type(dist), "")
    usual = getattr(stats, name, None)
    return LAWS[name] if usual and (dist.a, dist.b) == (usual.a, usual.b) else None


def _signature(law: Any) -> Signature:
    kind = Parameter.POSITIONAL_OR_KEYWORD
    placing = {"loc": 0} if law.is_discrete else {"loc": 0, "scale": 1}
    shapes = [Parameter(name, kind) for name in shape_names(law)]
    return Signature([*shapes, *(Parameter(n, kind, default=d) for n, d in placing.items())])


@dataclass(frozen=True)
class Placed(Frozen):
    """What a frozen distribution is. Its methods are those of the others too."""

    law: Any
    loc: Any
    scale: Any

    def _standard(self, x: Any) -> Any:
        return (floats(x) - self.loc) / self.scale

    def _is_valid(self) -> Any:
        return self.law.is_valid() & (self.scale > 0)

    def _checked(self, x: Any, value: Any) -> Any:
        """Where a parameter is not allowed, the slopes are NaN too."""
        return select(self._is_valid() & (x == x), value, value * math.nan + self.scale * math.nan)

    def _density(self, x: Any, is_log: bool) -> Any:
        law, x = self.law, self._standard(x)
        low, high = law.support()
        inside = (low < x) & (x < high) if law.is_open else (low <= x) & (x <= high)
        if law.is_discrete:
            inside = inside & (x == np.floor(x))
            x = select(inside, np.floor(x), select(x == x, low, x))
        value = law.logpdf(x) - np.log(self.scale) if is_log else law.pdf(x) / self.scale
        return self._checked(x, select(inside, value, -math.inf if is_log else 0))

    def _tail(self, function: Any, x: Any, below: float, above: float) -> Any:
        x, (low, high) = self._standard(x), self.law.support()
        is_below = x < low if self.law.is_discrete else x <= low
        value = function(np.floor(x) if self.law.is_discrete else x)
        return self._checked(x, select(x >= high, above, select(is_below, below, value)))

    def logcdf(self, x: Any) -> Any:
        return self._tail(self.law.logcdf, x, -math.inf, 0.0)

    def logsf(self, x: Any) -> Any:
        return self._tail(self.law.logsf, x, 0.0, -math.inf)

    def cdf(self, x: Any) -> Any:
        return self._tail(self.law.cdf, x, 0.0, 1.0)

    def sf(self, x: Any) -> Any:
        return self._tail(self.law.sf, x, 1.0, 0.0)

    def _quantile(self, q: Any, is_upper: bool) -> Any:
        law, q = self.law, floats(q)
        (low, high), inside = law.support(), (q > 0) & (q < 1)
        inner = select(inside, q, 0.5)
        if law.is_discrete:  # Boost's routines would report an infinite result through Python
            inner = stop_gradient(select(law.is_valid(), inner, math.nan))
            law, low = stop_gradient(law), low - 1
        first, last = (1, 0) if is_upper else (0, 1)
        end = select(q == first, low, select(q == last, high, math.nan))
        if not law.is_discrete:
            density = stop_gradient(select(np.isinf(end), 0, law.pdf(end)))
            end = with_slopes(end, end + q * ((last - first) / density))
        found = select(inside, law.isf(inner) if is_upper else law.ppf(inner), end)
        return self._checked(q, found * self.scale + self.loc)

    def ppf(self, q: Any) -> Any:
        return self._quantile(q, False)

    def isf(self, q: Any) -> Any:
        return self._quantile(q, True)

    def median(self) -> Any:
        return self.ppf(0.5)

    def interval(self, confidence: Any) -> Any:
        share = floats(confidence)
        if np.any((share > 1) | (share < 0)):
            raise ValueError("alpha must be between 0 and 1 inclusive")
        return self.ppf((1 - share) / 2), self.ppf((1 + share) / 2)

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        rng, extents = generator(random_state), np.shape(self.loc * self.scale)
        for shape in self.law.shapes():
            extents = np.broadcast_shapes(extents, np.shape(shape))
        wanted = extents if size is None else as_shape(size)
        if len(extents) > len(wanted):
            refuse("`rvs` with a `size` that has fewer axes than the parameters")
        if np.broadcast_shapes(extents, wanted) != wanted:
            raise ValueError("size does not match the broadcast shape of the parameters")
        if not np.all(self.law.is_valid() & (self.scale >= 0)):
            raise ValueError("Domain error in arguments")
        if self.law.is_discrete:
            counts = asarray(self.law.draw(rng, wanted) + self.loc, INT)
            return counts if len(wanted) else int(counts)
        if np.all(self.scale == 0):
            return self.loc * np.ones(wanted)
        return self.law.draw(rng, wanted) * self.scale + self.loc

    @classmethod
    def read(cls, source: Any) -> Self:
        if not (law := _law_of(source.dist)):
            raise Unsupported(f"the distribution `{source.dist.name}` is not supported")
        shapes, loc, scale = source.dist._parse_args(*source.args, **source.kwds)
        *shapes, loc, scale = (np.asarray(value, FLOAT)[()] for value in (*shapes, loc, scale))
        return cls(law(*shapes), loc, scale)

    def write(self, target: Any) -> None:
        dist = next(getattr(stats, name) for name, law in LAWS.items() if law is type(self.law))
        placing = (self.loc,) if self.law.is_discrete else (self.loc, self.scale)
        target.__init__(dist, *self.law.shapes(), *placing)


class Continuous(Placed):
    stands_for: ClassVar[type] = rv_continuous_frozen

    def logpdf(self, x: Any) -> Any:
        return self._density(x, True)

    def pdf(self, x: Any) -> Any:
        return self._density(x, False)


class Discrete(Placed):
    stands_for: ClassVar[type] = rv_discrete_frozen

    def logpmf(self, k: Any) -> Any:
        return self._density(k, True)

    def pmf(self, k: Any) -> Any:
        return self._density(k, False)


def _placed(law: Any, shapes: Any, loc: Any, scale: Any = 1) -> Any:
    cls = Discrete if law.is_discrete else Continuous
    return cls(law(*each(floats, shapes)), floats(loc), floats(scale))


@implements(stats.rv_continuous.__call__, stats.rv_continuous.freeze, is_rule=True)
def _freeze(caller: Any, dist: Any, /, *args: Any, **keywords: Any) -> Any:
    if not (law := _law_of(known := caller.literal(dist, "the distribution"))):
        caller.unsupported(f"the distribution `{known.name}` is not supported")
    try:
        bound = _signature(law).bind(*args, **keywords)
    except TypeError as error:
        caller.invalid(TypeError, f"`{known.name}`: {error}")
    bound.apply_defaults()
    count = len(shape_names(law))
    return caller.call(_placed, law, caller.pack(bound.args[:count]), *bound.args[count:])


def _forward(name: str, caller: Any, dist: Any, /, *args: Any, **keywords: Any) -> Any:
    """Calls the method of the frozen distribution, with the arguments that are its own."""
    _, *parameters = signature(getattr(Discrete if "pmf" in name else Continuous, name)).parameters
    if "k" in keywords and parameters == ["x"]:  # as the distributions of counts call it
        keywords["x"] = keywords.pop("k")
    own = {key: keywords.pop(key) for key in parameters if key in keywords}
    if name != "rvs" and parameters and not own and args:
        own, args = {parameters[0]: args[0]}, args[1:]
    frozen = _freeze(caller, dist, *args, **keywords)
    return caller.call(caller.call(getattr, frozen, name), **own)


for _base in stats.rv_continuous, stats.rv_discrete:
    for _name in _METHODS:
        if hasattr(_base, _name):
            implements(getattr(_base, _name), is_rule=True)(partial(_forward, _name))
