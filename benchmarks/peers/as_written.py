"""The programs unchanged, in CPython and in letrec."""

from collections.abc import Callable
from functools import partial
from typing import Any

import harness

import letrec
from peers import Calls


def source(name: str) -> Callable[..., Any]:
    program = harness.program(name)
    return getattr(program, "loss", None) or program.run


def _calls(functions: list[Callable[..., Any]], *args: Any) -> Calls:
    return Calls(*(partial(function, *args) for function in functions))


def _compiled(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    gradients = [letrec.value_and_grad(function)] if function.__name__ == "loss" else []
    return [letrec.jit(function), *gradients]


PROGRAMS = {name: partial(_calls, [source(name)]) for name in harness.PROGRAMS}
COMPILED = {name: partial(_calls, _compiled(source(name))) for name in harness.PROGRAMS}
