"""A gradient in two steps: a forward sweep that keeps its tape, and reverse sweeps that read it."""

from typing import Any

import numpy as np

from letrec.ir.control import callee, require_flow
from letrec.ir.nodes import NULL, Apply
from letrec.ir.primitive import Effect, Primitive, require
from letrec.ir.types import NONE, Opaque, Type
from letrec.primitives.derivative import TAPE
from letrec.primitives.values import HeapValue, Tagged

KEPT = Opaque("kept_tape")
"""A tape, and all that it leads to, as the forward sweep left them. Python gets None for it."""
BACKUP = Opaque("tape_backup")
READER = Opaque("tape_reader")
"""Python gets a `KeptTape` for it, and the heap then outlives the call."""

_AS_IF_PURE = Effect.READ | Effect.ALLOCATE | Effect.RAISE
_IN_ORDER = Effect.READ | Effect.WRITE

PULL = Primitive("pull", lambda node: node.type, effect=_AS_IF_PURE)
"""`pull[pullback](kept, *cotangents)` gives a new gradient for each differentiated argument."""
SEAL = Primitive("tape.seal", lambda node: KEPT, lambda node, *args: args[-1])
"""`tape.seal(tape)`. Until differentiation ends, the function that reads it comes first."""
OPEN = Primitive("tape.open", lambda node: TAPE, lambda node, kept: kept)
"""`tape.open(kept)`, for use between a `tape.save` and its `tape.restore`."""


def _run_save(node: Apply, kept: list[Any]) -> list[tuple[Any, Any]]:
    backup: dict[int, tuple[Any, Any]] = {}
    todo: list[Any] = [kept]
    while todo:
        value = todo.pop()
        value = value.contents if isinstance(value, HeapValue) else value
        if isinstance(value, Tagged | tuple):
            todo += [value.value] if isinstance(value, Tagged) else value
        elif isinstance(value, np.ndarray):
            while isinstance(value.base, np.ndarray) and value.base.flags.writeable:
                value = value.base
            if value.flags.writeable and id(value) not in backup:
                backup[id(value)] = value, value.copy()
        elif isinstance(value, list | dict) and id(value) not in backup:
            backup[id(value)] = value, value.copy()
            todo += value.values() if isinstance(value, dict) else value
    return list(backup.values())


def _run_restore(node: Apply, backup: list[tuple[Any, Any]], *_: Any) -> None:
    for value, then in backup:
        if isinstance(value, dict):
            value.update(then)
        else:
            value[slice(None) if isinstance(value, list) else ...] = then


SAVE = Primitive("tape.save", lambda node: BACKUP, _run_save, _IN_ORDER)
"""`tape.save[all_arrays](kept)` notes all that a reverse sweep may change.

Unless `all_arrays` may change, only those that are zero do: the shadows.
"""
RESTORE = Primitive("tape.restore", lambda node: NONE, _run_restore, _IN_ORDER)
"""`tape.restore(backup, kept, *shadows)` undoes the sweep, and so changes those shadows."""


def _reader(node: Apply) -> Type:
    function = callee(node)
    require(function and node.args[2].type is KEPT, node, "a graph and a kept tape")
    assert function
    require_flow(node, node.args[1:], function.parameters[:-1])
    return READER


NEW_READER = Primitive("tape.reader", _reader, lambda node, *args: NULL, Effect.ALLOCATE)
"""`tape.reader(function, globals, kept, value)` lets Python call it on those and a cotangent."""
