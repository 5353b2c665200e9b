"""Numba, which has no gradients. Records become named tuples or flat arrays; NumPy calls stay."""

import math
from collections import namedtuple
from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any

import harness
import numba
import numpy as np
from numba import njit
from numba.experimental import jitclass
from workloads.programs.ray_trace import BOUNCES

from peers import Calls
from peers.flattening import instructions, postorder

Array = np.ndarray


def _unchanged(name: str, *functions: str, **replacements: Any) -> list[Any]:
    """Functions of a program that Numba takes as they are written."""
    scope = vars(harness.program(name)) | replacements
    scope |= {f: njit(FunctionType(scope[f].__code__, scope)) for f in functions}
    return [scope[f] for f in functions]


_tuple_class = cache(namedtuple)


def _as_tuple(record: Any) -> Any:
    return _tuple_class(type(record).__name__, tuple(vars(record)))(**vars(record))


(cross_entropy,) = _unchanged("tree_rnn", "cross_entropy")
unit, intersect = _unchanged("ray_trace", "unit", "intersect")
_, soft_dtw = _unchanged("soft_dtw", "soft_min", "loss")


@njit
def sigmoid(x: Array) -> Array:
    return np.float32(1) / (np.float32(1) + np.exp(-x))


@njit
def tree_lstm(p: Any, rows: Array, trees: int) -> float:
    n, total = p.w_out.shape[1], 0.0
    h, c = np.empty((len(rows), n), np.float32), np.empty((len(rows), n), np.float32)
    for t, (label, word, left, right, _) in enumerate(rows):
        if left < 0:
            a = p.w_leaf @ p.embed[word] + p.b_leaf
        else:
            a = p.w_node @ np.concatenate((h[left], h[right])) + p.b_node
        cell = sigmoid(a[:n]) * np.tanh(a[2 * n : 3 * n])
        if left >= 0:
            cell = cell + sigmoid(a[3 * n : 4 * n]) * c[left] + sigmoid(a[4 * n :]) * c[right]
        c[t], h[t] = cell, sigmoid(a[n : 2 * n]) * np.tanh(cell)
        total += cross_entropy(p.w_out @ h[t] + p.b_out, label)
    return total / trees


@njit
def tree_rnn(p: Any, rows: Array, trees: int) -> float:
    h, total = np.empty((len(rows), len(p.b_node)), np.float32), 0.0
    for t, (label, word, left, right, _) in enumerate(rows):
        if left < 0:
            h[t] = p.embed[word]
        else:
            h[t] = np.tanh(p.w_node @ np.concatenate((h[left], h[right])) + p.b_node)
        total += cross_entropy(p.w_out @ h[t] + p.b_out, label)
    return total / trees


@njit
def rates(p: Any, y: Array) -> Array:
    return np.array(
        [y[0] * (p.growth - p.predation * y[1]), y[1] * (p.conversion * y[0] - p.death)]
    )


@njit
def adaptive_ode(p: Any, y: Array, observed: Array, span: float, tol: float) -> float:
    total = 0.0
    for target in observed:
        remaining, h, k1 = span, 0.1, rates(p, y)
        while remaining > 0:
            h = min(h, remaining)
            k2 = rates(p, y + h / 2 * k1)
            k3 = rates(p, y + 3 * h / 4 * k2)
            proposal = y + h / 9 * (2 * k1 + 3 * k2 + 4 * k3)
            k4 = rates(p, proposal)
            error = np.linalg.norm(h / 72 * (6 * k2 + 8 * k3 - 5 * k1 - 9 * k4)) / tol
            if error <= 1:
                remaining, y, k1 = remaining - h, proposal, k4
            h = h * min(5.0, max(0.2, 0.9 * (error + 1e-12) ** (-1 / 3)))
        total += np.sum((y - target) ** 2)
    return total


@njit
def signal(p: Any, x: float) -> float:
    wave = p.amplitude * math.exp(-p.decay * x) * math.sin(p.frequency * x)
    return wave + p.width / ((x - p.center) ** 2 + p.width**2)


@njit
def refine(
    p: Any, a: float, b: float, fa: float, fm: float, fb: float, whole: float, tol: float
) -> float:
    m = (a + b) / 2
    fl, fr = signal(p, (a + m) / 2), signal(p, (m + b) / 2)
    left, right = (m - a) / 6 * (fa + 4 * fl + fm), (b - m) / 6 * (fm + 4 * fr + fb)
    change = left + right - whole
    if abs(change) <= 15 * tol:
        return left + right + change / 15
    return refine(p, a, m, fa, fl, fm, left, tol / 2) + refine(p, m, b, fm, fr, fb, right, tol / 2)


@njit
def adaptive_quad(p: Any, lo: float, hi: float, tol: float) -> float:
    fa, fm, fb = signal(p, lo), signal(p, (lo + hi) / 2), signal(p, hi)
    return refine(p, lo, hi, fa, fm, fb, (hi - lo) / 6 * (fa + 4 * fm + fb), tol)


@njit(_nrt=False)  # it allocates nothing, so the arrays' counts can be left alone
def evaluate(ops: Array, k: int, constants: Array, x: float) -> float:
    op, a, b, c = ops[k, 0], ops[k, 1], ops[k, 2], ops[k, 3]
    if op == 0:
        return x
    if op == 1:
        return constants[a]
    first = evaluate(ops, a, constants, x)
    if op == 2:
        return first + evaluate(ops, b, constants, x)
    if op == 3:
        return first * evaluate(ops, b, constants, x)
    if op == 4:
        return math.sin(first)
    return evaluate(ops, b if first > 0 else c, constants, x)


@njit
def expr_fit(constants: Array, ops: Array, xs: Array, ys: Array) -> float:
    total = 0.0
    for i in range(len(xs)):
        total += (evaluate(ops, len(ops) - 1, constants, xs[i]) - ys[i]) ** 2
    return total / len(xs)


@njit
def trace(
    spheres: Any, light: Array, sky: Array, origin: Array, direction: Array, bounces: int
) -> Array:
    index, distance = -1, math.inf
    for k in range(len(spheres)):
        t = intersect(spheres[k], origin, direction)
        if t is not None and t < distance:
            index, distance = k, t + 0.0
    if index < 0:
        return sky
    nearest, point = spheres[index], origin + distance * direction
    normal = (point - nearest.center) / nearest.radius
    color = nearest.color * (0.1 + max(0.0, normal @ unit(light - point)))
    if bounces == 0:
        return color
    reflected = direction - 2 * (direction @ normal) * normal
    return color + nearest.mirror * trace(spheres, light, sky, point, reflected, bounces - 1)


@njit
def ray_trace(spheres: Any, light: Array, sky: Array, target: Array, bounces: int) -> float:
    (height, width, _), eye, total = target.shape, np.zeros(3), 0.0
    for i in range(height):
        for j in range(width):
            direction = unit(np.array([(j + 0.5) / width - 0.5, 0.5 - (i + 0.5) / height, 1.0]))
            color = trace(spheres, light, sky, eye, direction, bounces)
            total += np.sum((color - target[i, j]) ** 2)
    return total / (height * width)


@njit
def mlp(weights: Any, biases: Any, x: Array, labels: Array) -> float:
    for k in range(len(weights) - 1):
        x = np.maximum(x @ weights[k] + biases[k], np.float32(0))
    logits, total = x @ weights[-1] + biases[-1], 0.0
    for i in range(len(labels)):
        total += cross_entropy(logits[i], labels[i])
    return total / len(labels)


_link = numba.deferred_type()


@jitclass({"value": numba.int64, "left": numba.optional(_link), "right": numba.optional(_link)})
class Node:
    def __init__(self, value: int, left: Any, right: Any) -> None:
        self.value, self.left, self.right = value, left, right


_link.define(Node.class_type.instance_type)
*_, binary_trees = _unchanged("binary_trees", "build", "fold", "run", Node=Node)


def _given(function: Any, convert: Callable[..., tuple[Any, ...]]) -> Callable[..., Calls]:
    return lambda *args: Calls(partial(function, *convert(*args)))


def _forest(params: Any, trees: Any) -> tuple[Any, ...]:
    return _as_tuple(params), postorder(trees), len(trees)


def _scene(scene: Any, target: Array) -> tuple[Any, ...]:
    return numba.typed.List(map(_as_tuple, scene.spheres)), scene.light, scene.sky, target, BOUNCES


def _layers(layers: Any, *batch: Array) -> tuple[Any, ...]:
    return tuple(layer.w for layer in layers), tuple(layer.b for layer in layers), *batch


# `closures` is absent, because to remove its closures would remove what it tests.
PROGRAMS = {
    "tree_lstm": _given(tree_lstm, _forest),
    "tree_rnn": _given(tree_rnn, _forest),
    "adaptive_ode": _given(adaptive_ode, lambda p, *data: (_as_tuple(p), *data)),
    "adaptive_quad": _given(adaptive_quad, lambda p, *data: (_as_tuple(p), *data)),
    "soft_dtw": _given(soft_dtw, lambda *args: args),
    "expr_fit": _given(expr_fit, lambda c, expr, *points: (c, instructions(expr), *points)),
    "ray_trace": _given(ray_trace, _scene),
    "mlp": _given(mlp, _layers),
    "binary_trees": _given(binary_trees, lambda *args: args),
}
