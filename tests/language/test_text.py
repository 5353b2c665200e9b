"""Strings, and the ways out to Python: `print`, warnings and `callback`."""

import json
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from support import Programs, agrees

import letrec

programs = Programs()


@programs(("größe = 12, x", 2), ("", 0), ("a", 5))
def strings(text, n):
    pieces = [piece.strip().upper() for piece in text.split(",")]
    shown = f"{text!r:>{n + 20}} {n / 3:.2f} {pieces} {(n, None)}" + "%d%%" % n + "ab" * n  # noqa: UP031
    tests = text < "h", "=" in text, text.startswith(("g", "x")), bool(text), f"{n}" == "2"
    return "|".join(pieces), shown, tests, [ord(c) for c in text[::-3]], len(text), text and text[n]


@programs("12", "1.5", "x")
def parsing_fails_as_in_cpython(text):
    try:
        return int(text)
    except ValueError:
        return round(float(text) / 7, 3)


@pytest.mark.parametrize(("function", "calls"), programs)
def test_agrees_with_cpython(function, calls, target):
    agrees(function, target, *calls)


@dataclass
class State:
    values: np.ndarray
    notes: dict


def report(x, state):
    for step in range(2):
        state.values[0] = x * step
        state.notes[step] = [x]
        print(step, state, f"{x:.1f}", [1, 2], sep="; ")
    return x * x


@pytest.mark.parametrize("size", [2, 900])
@pytest.mark.parametrize("transform", [letrec.jit, letrec.grad])
def test_print_shows_each_value_as_it_was_once(transform, size, target, capsys):
    report(1.5, State(np.zeros(size), {}))
    expected = capsys.readouterr().out
    letrec.jit(transform(report), target=target)(1.5, State(np.zeros(size), {}))
    assert capsys.readouterr().out == expected


def test_a_warning_is_issued():
    with pytest.warns(RuntimeWarning, match="after 3 steps"):
        letrec.jit(
            lambda n: warnings.warn(f"after {n} steps", RuntimeWarning, 1), target="interpret"
        )(3)


def median_and_size(values, text):
    return np.median(values, keepdims=True), len(json.loads(text))


def test_callback_runs_in_cpython(target):
    def f(a, text):
        median, size = letrec.callback(median_and_size, a * 2, text, result_like=(a, 0))
        return median + size

    agrees(f, target, (np.arange(5.0), "[1, 2]"), (np.arange(5.0), "not json"))


def test_callback_must_give_the_type_it_promised(target):
    compiled = letrec.jit(lambda x: letrec.callback(str, x, result_like=0.0), target=target)
    with pytest.raises(TypeError, match="unexpected type"):
        compiled(1.0)


def test_callback_has_no_derivative():
    with pytest.raises(letrec.CompileError, match="no derivative"):
        letrec.grad(lambda x: letrec.callback(abs, x, result_like=x))(1.0)
