"""Adaptive quadrature by the 21-point rule of Gauss and Kronrod, without derivatives.

An integral is a sum of *pieces*, each over an interval of a variable of its own, and the *panel*
with the largest error is halved until the sum of the errors is small. Where that goes on at the end
of a piece, the changes form a geometric series, whose tail is added. That extrapolation is linear
in the integrand, so the answer is always a weighted sum of panels.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from letrec.library.registry import outlined
from letrec.library.scipy.integrate import tables
from letrec.library.scipy.problems import EPSILON

_DECAYS = 1.0, 1.0, 0.5, 1.0, 0.5, 0.25
"""The ratios that extrapolation removes, over the first. A repeated one removes a logarithm."""
_MOST_AT_AN_END = 100


@dataclass(eq=False)
class Panel:
    piece: int
    low: Any
    high: Any
    value: Any
    error: Any
    changes: Any
    """What each halving has added, if the panel lies at the end of its piece."""
    tail: Any
    """The extrapolation, a sum of the last changes with these `weights`."""
    weights: Any
    moved: Any


def size(value: Any) -> Any:
    return np.sqrt(np.sum(value * value)) if isinstance(value, np.ndarray) else abs(value)


def rule(f: Any, piece: int, low: Any, high: Any) -> Any:
    middle, half = (low + high) / 2, (high - low) / 2
    total = tables.FINE[0] * f(piece, middle)
    for i in range(1, 21):
        total = total + tables.FINE[i] * f(piece, middle + half * tables.NODES[i])
    return total * half


@outlined
def _sampled(f: Any, piece: int, low: Any, high: Any) -> Any:
    middle, half, values = (low + high) / 2, (high - low) / 2, None
    for i in range(21):
        value = f(piece, middle + half * tables.NODES[i])
        if values is None:
            values = np.empty((21, *np.shape(value)))
        values[i] = value
    assert values is not None
    return _panel(values, piece, low, high)


@outlined
def _panel(values: Any, piece: int, low: Any, high: Any) -> Any:
    """With QUADPACK's estimate of the error."""
    fine, coarse = tables.FINE[0] * values[0], 0 * values[0]
    for i in range(1, 21):
        fine, coarse = fine + tables.FINE[i] * values[i], coarse + tables.COARSE[i] * values[i]
    spread = magnitude = np.float64(0)
    for i in range(21):
        spread += tables.FINE[i] * size(values[i] - fine / 2)
        magnitude += tables.FINE[i] * size(values[i])
    error = size(fine - coarse)
    if spread > 0:
        share = min(200 * error / spread, 1.0)
        error = spread * share * np.sqrt(share)
    error = max(error, 50 * EPSILON * magnitude) * abs(high - low) / 2
    zero = np.zeros_like(fine) if isinstance(fine, np.ndarray) else np.float64(0)
    value = fine * ((high - low) / 2)
    return Panel(piece, low, high, value, error, [], zero, np.zeros(0), np.float64(np.inf))


def _extrapolate(panel: Any, parent: Any, change: Any, least: int) -> None:
    """Takes over the changes of the panel that it is the outer half of."""
    changes = panel.changes = parent.changes
    changes.append(change)
    if len(changes) < 2:
        return
    ratio = np.sum(change * changes[-2]) / np.sum(changes[-2] * changes[-2])
    if not 0 < ratio < 0.99:
        return
    count = min(len(changes), len(_DECAYS))
    factors = np.zeros(count + 1)
    factors[0] = 1
    for i in range(count):
        root = ratio * _DECAYS[i]
        for j in range(i + 1, -1, -1):
            factors[j] = (factors[j] - (root * factors[j - 1] if j else 0.0)) / (1 - root)
    weights = np.cumsum(factors[:count]) - 1
    for i in range(count):
        panel.tail = panel.tail + weights[i] * changes[-1 - i]
    panel.moved = size(change + panel.tail - parent.tail)
    error = 2 * (panel.moved + parent.moved) / (1 - ratio)
    if len(changes) >= least and error < panel.error:
        panel.error, panel.weights = error, weights


def _value(panel: Any) -> Any:
    return panel.value + panel.tail if len(panel.weights) else panel.value


@outlined
def _listed(panel: Any) -> Any:
    """Lists that are made in one place have one type, so all integrands share what follows."""
    return [panel]


@outlined
def _summed(panels: Any) -> Any:
    """The integral, its error, and the place of the worst panel."""
    total, error, at = _value(panels[0]), panels[0].error, 0
    for i in range(1, len(panels)):
        total, error = total + _value(panels[i]), error + panels[i].error
        if panels[i].error > panels[at].error:
            at = i
    return total, error, at


@outlined
def _can_halve(panel: Any, ends: Any) -> bool:
    low, high = panel.low, panel.high
    is_outer = low == ends[panel.piece, 0] or high == ends[panel.piece, 1]
    is_wide = high - low > (1e-11 if is_outer else 1e-14) * max(-low, high)
    return bool(is_wide) and len(panel.changes) < _MOST_AT_AN_END


@outlined
def _replace(panels: Any, at: int, left: Any, right: Any, ends: Any, least: int) -> int:
    """Puts in the halves of a panel, and gives what that counts towards the limit."""
    whole, panels[at] = panels[at], left
    panels.insert(at + 1, right)
    is_first, is_last = whole.low == ends[whole.piece, 0], whole.high == ends[whole.piece, 1]
    if is_first == is_last:
        return 1
    _extrapolate(left if is_first else right, whole, left.value + right.value - whole.value, least)
    return 0


@outlined
def refined(f: Any, ends: Any, epsabs: Any, epsrel: Any, limit: int, least: int) -> Any:
    """The integral, its error, whether that is small enough, and the panels in order.

    `f` takes the number of a piece and a point between its `ends`. Extrapolation waits for at
    `least` so many halvings, and those at an end do not count towards the `limit`.
    """
    panels, spare = _listed(_sampled(f, 0, ends[0, 0], ends[0, 1])), limit - len(ends)
    for piece in range(1, len(ends)):
        panels.append(_sampled(f, piece, ends[piece, 0], ends[piece, 1]))
    while True:
        total, error, at = _summed(panels)
        converged = bool(error <= max(epsabs, epsrel * size(total)) and error < np.inf)
        if converged or spare <= 0 or error != error or not _can_halve(panels[at], ends):
            return total, error, converged, panels
        piece, low, high = panels[at].piece, panels[at].low, panels[at].high
        left = _sampled(f, piece, low, (low + high) / 2)
        right = _sampled(f, piece, (low + high) / 2, high)
        spare -= _replace(panels, at, left, right, ends, least)


@outlined
def _reach(panels: Any, start: int, step: int) -> Any:
    """How far from an end the panels keep growing. They shrink towards any jump or kink."""
    first, at = panels[start], start
    width = reach = first.high - first.low
    while 0 <= at + step < len(panels) and panels[at + step].piece == first.piece:
        at += step
        if panels[at].high - panels[at].low < 0.75 * width:
            break
        width = panels[at].high - panels[at].low
        reach += width
    return max(reach, (first.high - first.low) * 2.0 ** len(first.weights))


@outlined
def terms(panels: Any, ends: Any) -> Any:
    """The answer as a list of `(piece, low, high, weight)`, and the reach of each end."""
    found, reaches = [], np.zeros(ends.shape)
    for at, panel in enumerate(panels):
        piece, low, high = panel.piece, panel.low, panel.high
        found.append((piece, low, high, np.float64(1)))
        if low == ends[piece, 0]:
            reaches[piece, 0] = _reach(panels, at, 1)
        if high == ends[piece, 1]:
            reaches[piece, 1] = _reach(panels, at, -1)
        is_first = low == ends[piece, 0]
        for weight in panel.weights:
            middle = high if is_first else low
            low, high = (low, 2 * high - low) if is_first else (2 * low - high, high)
            found.append((piece, low, middle, weight))
            found.append((piece, middle, high, weight))
            found.append((piece, low, high, -weight))
    return found, reaches
