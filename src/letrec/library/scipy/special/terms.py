"""SciPy's routines as terms of formulas, and the ways in which their slopes are stated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from letrec.host.routines import SpecialLoop
from letrec.primitives.scalar import (
    COS,
    EXP,
    FLOOR,
    GUARDED_MULTIPLY,
    LOG2,
    MAXIMUM,
    MULTIPLY,
    POWER,
    SELECT,
    SIN,
    SPECIAL,
    Formula,
    Term,
)

Slopes = Callable[..., Any]
"""From the result and the operands to a formula for each operand, or None where there is none.

Where a ufunc has several results, the first argument is a tuple and so is each formula.
"""

SLOPES: dict[str, Slopes] = {}
COMPLEX_SLOPES: dict[str, Slopes] = {}


@dataclass(frozen=True)
class Complex:
    """A complex formula, as those of its parts."""

    real: Any
    imag: Any

    @staticmethod
    def of(z: Any) -> Complex:
        if isinstance(z, complex):
            return Complex(z.real, z.imag)
        return z if isinstance(z, Complex) else Complex(z, 0)

    def __add__(self, other: Any) -> Complex:
        other = Complex.of(other)
        return Complex(self.real + other.real, self.imag + other.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __sub__(self, other: Any) -> Complex:
        return self + -other

    def __mul__(self, other: Any) -> Complex:
        if not isinstance(other, Complex | complex):
            return Complex(self.real * other, self.imag * other)
        a, b = self, Complex.of(other)
        return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)

    def inverse(self) -> Complex:
        scale = 1 / power_of_two(self.size())
        scaled = self * scale
        square = scaled.real * scaled.real + scaled.imag * scaled.imag
        return Complex(scaled.real / square, -scaled.imag / square) * scale

    def size(self) -> Term:
        return MAXIMUM(MAXIMUM(self.real, -self.real), MAXIMUM(self.imag, -self.imag))

    def exp(self) -> Complex:
        return Complex(COS(self.imag), SIN(self.imag)) * EXP(self.real)

    def where(self, test: Term, other: Complex) -> Complex:
        return Complex(SELECT(test, self.real, other.real), SELECT(test, self.imag, other.imag))


def _split(letters: str, values: Sequence[Any]) -> list[Any]:
    groups = (
        (Complex.of(value).real, Complex.of(value).imag) if letter == "D" else (value,)
        for letter, value in zip(letters, values, strict=True)
    )
    return [part for group in groups for part in group]


def _joined(letters: str, parts: Sequence[Any], join: Callable[..., Any] = Complex) -> list[Any]:
    rest = iter(parts)
    return [join(*islice(rest, 2)) if letter == "D" else next(rest) for letter in letters]


def _complex_array(real: Any, imag: Any) -> Any:
    return np.stack(np.broadcast_arrays(real, imag), -1).view(np.complex128)[..., 0]


@dataclass(frozen=True)
class SpecialCall:
    """The attribute of `special`. Its operands and results are floats, two for a complex number."""

    loop: SpecialLoop
    index: int

    def __repr__(self) -> str:
        is_only = self.loop.results == "d"
        return self.loop.name if is_only else f"{self.loop.name}.{self.index}"

    def __call__(self, *parts: Any) -> Any:
        letters = self.loop.operands
        operands = _joined(letters, parts, _complex_array)
        given = self.loop.ufunc(*map(np.asarray, operands, letters), signature=self.loop.types)
        results = zip(
            self.loop.results, given if self.loop.ufunc.nout > 1 else [given], strict=True
        )
        floats = [x for letter, z in results for x in ((z.real, z.imag) if letter == "D" else (z,))]
        return floats[self.index]

    def derivative(self) -> tuple[Formula | str, ...]:
        count = len(self.loop.operands.replace("D", "dd"))
        return self.partials(*(Term(None, (index,)) for index in range(-1, count)))

    def partials(self, y: Term, *parts: Term) -> tuple[Formula | str, ...]:
        loop, is_complex = self.loop, "D" in self.loop.types
        outputs = _outputs(loop, parts)
        outputs[self.index] = y
        results, operands = _joined(loop.results, outputs), _joined(loop.operands, parts)
        rule = (COMPLEX_SLOPES if is_complex else SLOPES).get(loop.name)
        if loop.name.startswith("eval_") and loop.operands[0] == "d":
            rule = None  # the slopes are those of polynomials
        several = len(results) > 1
        slopes = rule(results if several else results[0], *operands) if rule else None
        found: list[Formula | str] = []
        for at, letter in enumerate(loop.operands):
            if slopes is None or slopes[at] is None:
                of = " of complex numbers" if is_complex else ""
                name = f"`scipy.special.{loop.name.lstrip('_')}`{of}"
                found += [f"{name} has no derivative by argument {at + 1}"] * (1 + (letter == "D"))
                continue
            slope = slopes[at] if several else [slopes[at]]
            found.append(_split(loop.results, slope)[self.index])
            if letter == "D":  # by the equations of Cauchy and Riemann
                turned = [Complex(-z.imag, z.real) for z in slope]
                found.append(_split(loop.results, turned)[self.index])
        return tuple(found)


def _outputs(loop: SpecialLoop, parts: Sequence[Any]) -> list[Term]:
    count = len(loop.results.replace("D", "dd"))
    return [Term(SPECIAL, tuple(parts), SpecialCall(loop, index)) for index in range(count)]


@cache
def _loop(name: str, is_complex: bool) -> SpecialLoop:
    """The first in double precision, which takes integers where any does."""
    loops = (SpecialLoop(name, types) for types in SpecialLoop(name, "").ufunc.types)
    doubles = [loop for loop in loops if not set(loop.types) & set("fFg")]
    return next((loop for loop in doubles if ("D" in loop.operands) == is_complex), doubles[0])


class _Routines:
    """`sp.jv(v, x)` is the term for that call."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*operands: Any) -> Any:
            loop = _loop(name, any(isinstance(x, Complex) for x in operands))
            results = _joined(loop.results, _outputs(loop, _split(loop.operands, operands)))
            return results[0] if len(results) == 1 else results

        return call


sp = _Routines()


def horner(coefficients: Sequence[float], x: Any) -> Any:
    """The polynomial, from its constant term up."""
    value: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        value = x * value + coefficient
    return value


def power_of_two(x: Formula) -> Term:
    """The one at or below `x`. It has no slope, and scaling by it does not round."""
    return POWER(2, FLOOR(LOG2(x)))


def by_differences(function: Callable[[Term], Term], at: Term, scale: Formula) -> Term:
    """The slope by a shape or an order, which has no closed form, to about 1e-11 of value / scale.

    `scale` is the distance over which the function changes by a factor of about e.
    """
    step = power_of_two(scale / 512)
    near, far = (function(at + n * step) - function(at - n * step) for n in (1, 2))
    return (8 * near - far) / (12 * step)


def _as_term(x: Formula) -> Term:
    return x if isinstance(x, Term) else MULTIPLY(x, 1)


def _slope(formula: Any, by: Term, known: dict[Term, Any]) -> Any:
    """The chain rule. It gives 0 for a formula that does not depend on `by`."""
    if formula is by:
        return 1
    if not isinstance(formula, Term) or not formula.op or not formula.op.partials:
        return 0
    if formula not in known:
        inner = [_slope(arg, by, known) for arg in formula.args]
        if formula.op is SELECT:
            total: Any = SELECT(formula.args[0], *inner[1:])
        else:
            args = map(_as_term, formula.args)
            pairs = zip(formula.op.partials(formula, *args), inner, strict=True)
            terms = [GUARDED_MULTIPLY(*pair) for pair in pairs if 0 not in pair]
            total = sum(terms[1:], terms[0]) if terms else 0
        known[formula] = total
    return known[formula]


def like(equal: Callable[..., Term]) -> Slopes:
    """The slopes of a formula that gives the same values, or would but for rounding."""

    def slopes(y: Term, *operands: Term) -> list[Any]:
        leaves = [x * 1 for x in operands]  # apart, even if one term stands for two of them
        formula = equal(*leaves)
        return [_slope(formula, leaf, dict.fromkeys(leaves, 0)) for leaf in leaves]

    return slopes


def inverse(name: str, solved: int = -1) -> Slopes:
    """The slopes of the inverse of a function in one operand, whose place its result takes."""

    def slopes(y: Term, *given: Term) -> list[Any]:
        operands = list(given)
        operands[solved] = y
        forward = SLOPES[name](given[solved], *operands)
        found = [None if slope is None else -slope / forward[solved] for slope in forward]
        found[solved] = 1 / forward[solved]
        return found

    return slopes
