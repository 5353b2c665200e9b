"""Fit the constants of a random expression tree, as symbolic regression does."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Var:
    pass


@dataclass(frozen=True)
class Const:
    index: int


@dataclass(frozen=True)
class Add:
    left: Expr
    right: Expr


@dataclass(frozen=True)
class Mul:
    left: Expr
    right: Expr


@dataclass(frozen=True)
class Sin:
    arg: Expr


@dataclass(frozen=True)
class IfPositive:
    test: Expr
    then: Expr
    otherwise: Expr


Expr = Var | Const | Add | Mul | Sin | IfPositive


def evaluate(expr: Expr, constants: np.ndarray, x: float) -> float:
    match expr:
        case Var():
            return x
        case Const(index):
            return constants[index]
        case Add(left, right):
            return evaluate(left, constants, x) + evaluate(right, constants, x)
        case Mul(left, right):
            return evaluate(left, constants, x) * evaluate(right, constants, x)
        case Sin(arg):
            return math.sin(evaluate(arg, constants, x))
        case IfPositive(test, then, otherwise):
            return evaluate(then if evaluate(test, constants, x) > 0 else otherwise, constants, x)


def loss(constants: np.ndarray, expr: Expr, xs: np.ndarray, ys: np.ndarray) -> float:
    total = 0.0
    for x, y in zip(xs, ys, strict=True):
        total += (evaluate(expr, constants, x) - y) ** 2
    return total / len(xs)


def inputs(seed: int, size: int, work: int = 1) -> tuple[np.ndarray, Expr, np.ndarray, np.ndarray]:
    rng = np.random.RandomState(seed)

    def grow(depth: int) -> Expr:
        if depth == 0:
            return Var() if rng.rand() < 0.4 else Const(int(rng.randint(16)))
        kind, arity = [(Add, 2), (Mul, 2), (Sin, 1), (IfPositive, 3)][
            rng.choice(4, p=[0.4, 0.3, 0.2, 0.1])
        ]
        return kind(*[grow(depth - 1) for _ in range(arity)])

    expr = grow(4 + size // 4)
    xs = rng.uniform(-2, 2, 10 * size**2 * work)
    return rng.uniform(-1, 1, 16), expr, xs, np.cos(2 * xs) + 0.1 * rng.randn(len(xs))
