"""The loss of a recurrent network with diagonal weights, which predicts a text bit by bit."""

from typing import Any

import numpy as np

import letrec


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def loss(main: np.ndarray, extra: np.ndarray, state: np.ndarray, sequence: np.ndarray) -> float:
    (length, width), layers = sequence.shape, len(state) // 2
    gates = main.reshape(layers, 2, 4, width)
    hidden, cells, total = list(state[::2]), list(state[1::2]), 0.0
    for t in range(length - 1):
        x = sequence[t] * extra[0]
        for j in range(layers):
            w, u, h = gates[j, 0], gates[j, 1], hidden[j]
            forget = sigmoid(x * w[0] + u[0])
            admit = sigmoid(h * w[1] + u[1])
            emit = sigmoid(x * w[2] + u[2])
            cells[j] = cell = cells[j] * forget + admit * np.tanh(h * w[3] + u[3])
            hidden[j] = x = emit * np.tanh(cell)
        y = x * extra[1] + extra[2]
        total += np.sum(sequence[t + 1] * (y - np.log(2 + np.exp(y).sum())))
    return -total / ((length - 1) * width)


FUNCTIONS = {"objective": letrec.jit(loss), "jacobian": letrec.grad(loss, argnums=(0, 1))}


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    names = "main_params", "extra_params", "state", "sequence"
    return tuple(np.array(given[name], float) for name in names)


def write(name: str, result: Any) -> Any:
    return np.concatenate(result, axis=None) if name == "jacobian" else result


def example(rng: np.random.Generator, size: int = 1024) -> dict[str, Any]:
    return {
        "main_params": rng.random((4, 28)),
        "extra_params": rng.random((3, 7)),
        "state": rng.random((4, 7)),
        "sequence": rng.integers(2, size=(size, 7)),
    }
