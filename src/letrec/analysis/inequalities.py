"""Linear inequalities over the integers, each of which holds for a stretch of a function.

A goal is proved by eliminating its unknowns from the newest to the oldest, as Fourier and Motzkin
do, but only with bounds that are at hand and for a bounded number of steps. So "no" may only mean
"not shown".
"""

from __future__ import annotations

import math
from bisect import bisect_right
from dataclasses import field
from typing import NamedTuple

from letrec.dataclass import dataclass

_MOST_STEPS = 48
_MOST_FACTS = 16
"""How many of the latest facts about an unknown are looked at."""


@dataclass(slots=True)
class Affine:
    """A constant plus multiples of unknowns, which go by their numbers.

    None is ever changed. It is not frozen because that makes one three times as slow to build.
    """

    constant: int
    terms: dict[int, int] = field(default_factory=dict)

    def __add__(self, other: Affine | int) -> Affine:
        return self.plus(other, 1)

    def __sub__(self, other: Affine | int) -> Affine:
        return self.plus(other, -1)

    def __neg__(self) -> Affine:
        return self * -1

    def __mul__(self, factor: int) -> Affine:
        terms = {x: c * factor for x, c in self.terms.items()} if factor else {}
        return Affine(self.constant * factor, terms)

    def plus(self, other: Affine | int, factor: int) -> Affine:
        if isinstance(other, int):
            return Affine(self.constant + other * factor, self.terms)
        terms = dict(self.terms)
        for x, c in other.terms.items():
            if total := terms.pop(x, 0) + c * factor:
                terms[x] = total
        return Affine(self.constant + other.constant * factor, terms)

    def combined(self, operation: str, other: Affine) -> Affine | None:
        """What the scalar operation of this name would give with no limit on size, if affine."""
        if operation in ("add", "subtract"):
            return self.plus(other, 1 if operation == "add" else -1)
        if operation == "multiply" and not (self.terms and other.terms):
            return self * other.constant if self.terms else other * self.constant
        return None

    def substituted(self, x: int, value: Affine) -> Affine:
        rest = dict(self.terms)
        factor = rest.pop(x, 0)
        return Affine(self.constant, rest).plus(value, factor)


@dataclass
class Stretch:
    """When the facts that are learnt in a region stop holding."""

    end: float = math.inf


class _Fact(NamedTuple):
    start: int
    scope: Stretch
    form: Affine


@dataclass
class _Unknown:
    low: int
    high: int
    cases: tuple[Affine, ...]
    """If there are any, it equals one of them."""
    facts: list[_Fact] = field(default_factory=list)
    """Those in which it is the newest unknown, in order of time."""


class Inequalities:
    """Every fact and goal is that a form is not negative. Times must be given in order."""

    def __init__(self) -> None:
        self._unknowns: list[_Unknown] = []
        self._steps = 0

    def __len__(self) -> int:
        return len(self._unknowns)

    def unknown(self, low: int, high: int, *cases: Affine) -> Affine:
        self._unknowns.append(_Unknown(low, high, cases))
        return Affine(0, {len(self._unknowns) - 1: 1})

    def assume(self, form: Affine, time: int, scope: Stretch) -> None:
        if not form.terms or self._least(form) >= 0:
            return
        self._unknowns[max(form.terms)].facts.append(_Fact(time, scope, form))
        # From 0 <= i < max(n, 0) it follows that i < n.
        for x in form.terms:
            options = [form.substituted(x, case) for case in self._unknowns[x].cases]
            possible = [option for option in options if not self.proves(-option - 1, time)]
            if len(possible) == 1:
                self.assume(possible[0], time, scope)
                return

    def proves(self, goal: Affine, time: int) -> bool:
        self._steps = _MOST_STEPS
        return self._prove(goal, time)

    def _least(self, form: Affine) -> int:
        known = self._unknowns
        bounds = (c * (known[x].low if c > 0 else known[x].high) for x, c in form.terms.items())
        return form.constant + sum(bounds)

    def _prove(self, goal: Affine, time: int) -> bool:
        if self._least(goal) >= 0:
            return True
        self._steps -= 1
        if not goal.terms or self._steps < 0:
            return False
        x = max(goal.terms)
        unknown, factor = self._unknowns[x], goal.terms[x]
        end = bisect_right(unknown.facts, time, key=lambda fact: fact.start)
        for _, scope, fact in reversed(unknown.facts[max(end - _MOST_FACTS, 0) : end]):
            if time < scope.end and (own := fact.terms[x]) * factor > 0:
                # A multiple of the goal that is above -abs(own) is not negative.
                rest = (goal * abs(own)).plus(fact, -abs(factor)) + (abs(own) - 1)
                if self._prove(rest, time):
                    return True
        cases = unknown.cases or [Affine(unknown.low if factor > 0 else unknown.high)]
        return all(self._prove(goal.substituted(x, case), time) for case in cases)
