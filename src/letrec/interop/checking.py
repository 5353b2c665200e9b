"""`check_grads`: derivatives beside central differences, at many step sizes."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from letrec.api import jit
from letrec.api.derivatives import grad, jvp
from letrec.driver.compiled import Compiled
from letrec.host.parts import children_of
from letrec.host.snapshots import thawed
from letrec.interop import ravel

_MODES = {"fwd": "forward mode", "rev": "reverse mode"}
_STEPS = 10 ** -np.arange(1.5, 10.5, 0.5)
"""As fractions of each float's own size."""
_SETTLED = 0.1
"""Three differences in a row that are this close are taken to show a slope."""
_RESOLVED = 100
"""A step is large enough if it changes the result by this many times its rounding."""
_FEW = 10
"""The elements of an array up to this size are moved one at a time."""
_OUTSIDE_DOMAIN = ArithmeticError, AssertionError, LookupError, ValueError


def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int = 1,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raises `AssertionError` where the derivatives of `f` at `args` and differences disagree.

    Each float and float array in `args` is moved in a random direction, by steps of many sizes, or
    by `eps` alone. Every sequence of up to `order` of the `modes` is checked.
    """
    from letrec.library.directional import flattened

    if not isinstance(args, tuple | list):
        raise TypeError("the arguments must be a tuple, as in `check_grads(f, (x,))`")
    if order < 1 or not modes or not _MODES.keys() >= set(modes) or (eps is not None and eps <= 0):
        raise ValueError('`order` and `eps` must be positive, and `modes` hold "fwd" or "rev"')
    args = tuple(map(thawed, args))
    inputs, outputs = dict(_leaves(_named(f, args))), list(_leaves({"": f(*copy.deepcopy(args))}))
    for what, leaves in (("arguments", inputs), ("result", outputs)):
        if not leaves:
            raise TypeError(f"there is nothing to check: the {what} must hold floats")
    floats = [*inputs.values(), *(leaf for _, leaf in outputs)]
    rounding = max(float(np.finfo(np.result_type(leaf)).eps) for leaf in floats)
    check = _Check(
        args,
        ravel(args)[0],
        dict(size for name, leaf in inputs.items() for size in _sizes(name, leaf)),
        f._target if isinstance(f, Compiled) else "native",
        np.random.default_rng(0),
        rounding,
        atol or 0.0,
        2 * rounding ** (1 / 3) if rtol is None else rtol,
        eps,
    )
    check.run(partial(flattened, f), modes, order)


def _named(f: Callable[..., Any], args: tuple[Any, ...]) -> dict[str, Any]:
    names = [f"args[{index}]" for index in range(len(args))]
    with suppress(ValueError):
        parameters = inspect.signature(f).parameters.values()
        known = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][: len(args)]
        names[: len(known)] = known
    return dict(zip(names, args, strict=True))


def _leaves(named: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The floats and float arrays with their paths, in the order of `ravel`."""
    ravel(list(named.values()))  # which refuses a cycle
    todo = list(named.items())[::-1]
    while todo:
        path, value = todo.pop()
        if isinstance(value := thawed(value), float | np.inexact | np.ndarray):
            if np.result_type(value).kind in "fc":
                yield path, value
            continue
        for key, child in reversed((children_of(value) or {}).items()):
            is_attribute = isinstance(key, str) and not isinstance(value, dict)
            todo.append((f"{path}.{key}" if is_attribute else f"{path}[{key!r}]", child))


def _sizes(name: str, leaf: Any) -> list[tuple[str, int]]:
    """The parts of a leaf that are moved in turn, with the number of floats in each."""
    size = len(ravel(leaf)[0])
    if not (np.ndim(leaf) and 0 < np.size(leaf) <= _FEW):
        return [(name, size)]
    return [(f"{name}{list(at)}", size // leaf.size) for at in np.ndindex(leaf.shape)]


class _Difference(NamedTuple):
    step: float
    slope: float
    noise: float
    """What rounding alone could add to the slope."""
    steepness: float
    """The larger of the two one-sided slopes."""


@dataclass(frozen=True)
class _Check:
    args: tuple[Any, ...]
    x: Any
    sizes: dict[str, int]
    """The number of floats in each leaf."""
    target: Any
    rng: Any
    rounding: float
    atol: float
    rtol: float
    eps: float | None

    def run(self, g: Any, modes: Sequence[str], order: int, taken: tuple[str, ...] = ()) -> None:
        """Checks the derivatives of `g(x, args)`, which is the function after the modes `taken`."""
        from letrec.library.directional import against, along

        def fresh(function: Any, *vectors: Any) -> Any:
            return function(*vectors, copy.deepcopy(self.args))

        value = partial(fresh, jit(g, target=self.target) if taken else g)
        y = value(self.x)
        if not np.isfinite(y).all():
            raise AssertionError("the function is not finite at these arguments")
        sizes = 1 if self.eps else np.where(self.x == 0, 1, np.abs(self.x))
        direction = self._random(len(self.x)) * np.where(np.isfinite(self.x), sizes, 0)
        weights = self._weights(value, y, direction)
        forward, reverse = partial(along, jvp, g), partial(against, grad, g)
        push, pull = (jit(each, target=self.target) for each in (forward, reverse))
        gradient = fresh(pull, weights, self.x) if "rev" in modes else direction
        start = 0
        for name, size in self.sizes.items():
            own, start = slice(start, start + size), start + size
            if not direction[own].any():
                continue
            # At these scales, the slope of one float by another is the plain one.
            v, scale = np.zeros_like(direction), max(direction[own], key=abs, default=1)
            v[own] = direction[own] / scale
            differences = self._at_all_steps(
                partial(self._differences, value, y, v, weights), scale
            )
            for mode in modes:
                if mode == "fwd":
                    slope = weights @ fresh(push, v, self.x)
                else:
                    slope = gradient[v != 0] @ v[v != 0]
                if fault := self._fault(slope, differences):
                    how = " of ".join(_MODES[each] for each in (mode, *taken))
                    raise AssertionError(f"by `{name}`, {how} gives the slope {slope:.8g}, {fault}")
        for mode in modes if order > 1 else ():
            derived = partial(forward, direction) if mode == "fwd" else partial(reverse, weights)
            self.run(derived, modes, order - 1, (mode, *taken))

    def _random(self, size: int) -> Any:
        return self.rng.uniform(0.5, 1, size) * self.rng.choice([-1, 1], size)

    def _weights(self, value: Any, y: Any, direction: Any) -> Any:
        """For a sum of the results, in which small ones count for as much as large ones."""
        sizes, step = np.abs(y), self.eps or self.rounding**0.5
        with suppress(*_OUTSIDE_DOMAIN), np.errstate(all="ignore"):
            slopes = np.abs(value(self.x + step * direction) - y) / step
            sizes = sizes + np.where(np.isfinite(slopes), slopes, 0)
        # A result that is nothing but rounding must not count for much.
        least = self.rounding ** (1 / 3) * np.max(sizes, initial=0) or 1
        weights = self._random(len(y)) / (sizes + least)
        return weights / max(weights, key=abs, default=1)

    def _at_all_steps(self, differences: Any, scale: float) -> list[_Difference]:
        """The largest first. They grow past the usual ones, up to 1, while rounding hides all."""
        if self.eps:
            return list(differences([self.eps]))
        found = list(differences(abs(scale) * _STEPS[_RESOLVED * self.rounding < _STEPS]))
        while found and found[0].step < 1 and found[0].steepness <= _RESOLVED * found[0].noise:
            if not (larger := list(differences([max(found[0].step * 10**0.5, self.rounding)]))):
                break
            found = larger + found
        return found

    def _differences(
        self, value: Any, y: Any, v: Any, weights: Any, steps: Any
    ) -> Iterator[_Difference]:
        """Without those whose steps leave the function's domain."""
        size, extent = np.abs(weights) @ np.abs(y), np.max(np.abs(self.x[v != 0]), initial=0)
        for step in steps:
            with suppress(*_OUTSIDE_DOMAIN), np.errstate(all="ignore"):
                ahead, behind = (value(self.x + side * step * v) for side in (1, -1))
                sides = weights @ (ahead - y) / step, weights @ (y - behind) / step
                steepness = max(map(abs, sides))
                noise = 4 * self.rounding * (size + steepness * extent) / step
                if np.isfinite(sides).all():
                    yield _Difference(step, sum(sides) / 2, noise, steepness)

    def _fault(self, slope: float, differences: list[_Difference]) -> str | None:
        if not differences:
            return "but the function is not finite on both sides"
        # Where the slope is zero, the tolerance is relative to those nearby.
        nearby = min(d.steepness for d in differences[: len(differences) // 2 + 1])
        tolerance = self.atol + self.rtol * max(abs(slope), nearby)

        def agrees(d: _Difference, spread: float = 0) -> bool:
            return bool(abs(d.slope - slope) <= tolerance + d.noise + spread < np.inf)

        for window in zip(differences, differences[1:], differences[2:], strict=False):
            first, middle, _ = window
            spread = float(np.ptp([d.slope for d in window]))
            is_settled = spread <= _SETTLED * abs(middle.slope) + first.noise
            if is_settled and not agrees(middle, 10 * spread):
                fault = f"but differences with steps near {middle.step:.0e} give {middle.slope:.8g}"
                if any(abs(d.slope - slope) + d.noise <= tolerance for d in differences):
                    fault += (
                        ". Other steps agree, so the slope is that of the path taken, and there "
                        "are kinks or jumps close by, as from a loop that stops at a tolerance. "
                        "Tighten that, or pass `eps` if the function is meant to vary so quickly"
                    )
                return fault
        if any(map(agrees, differences)):
            return None
        closest = min(differences, key=lambda d: abs(d.slope - slope))
        return f"but the closest difference, at the step {closest.step:.0e}, is {closest.slope:.8g}"
