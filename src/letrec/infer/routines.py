"""Typed IR for a function of the library, so that a pass can call Python rather than build it."""

from collections.abc import Callable
from typing import Any

from letrec.infer.calls import elaborate
from letrec.infer.implementations import load
from letrec.infer.inputs import Inputs
from letrec.infer.program import Choices, Path, Program
from letrec.ir.nodes import Graph
from letrec.ir.types import Type
from letrec.transforms.simplify import simplify


def routine(function: Callable[..., Any], *types: Type) -> Graph:
    """A new graph for these types. The function must not recurse, read globals or widen a field."""
    load("semantics")
    program = Program(Inputs([], [], [], set(), True, set()), Choices())
    body, literals = program.function(function), (None,) * len(types)  # type: ignore[arg-type]
    made = program.specialize(body, types, literals, False, None, Path(), None)
    while not made.assumptions or not all(holds() for holds in made.assumptions):
        elaborate(program, made)
    assert not (made.callees or made.dead_ends or program.externals), made.dead_ends
    del made.graph.parameters[0]
    simplify(made.graph)
    return made.graph
