"""Handing values to Python for one call: the ground of `print`, `callback` and most of `str`."""

import logging
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from letrec.analysis.type_properties import contents
from letrec.frontend.ops import SNAPSHOT
from letrec.host.callouts import Host
from letrec.host.error_state import call_under
from letrec.host.failures import Part, with_arguments
from letrec.host.standins import stand_in_for
from letrec.host.wrappers import callback
from letrec.infer.classes import missing_in_python
from letrec.infer.float_errors import TREATMENTS
from letrec.infer.flow import NO_RESULT
from letrec.infer.interface import Context, rule
from letrec.infer.kinds import Thrown
from letrec.infer.starred import has_rest, require_counted, takes_any_count
from letrec.infer.targets import describe
from letrec.ir.builder import constant
from letrec.ir.components import reachable
from letrec.ir.nodes import Node
from letrec.ir.types import (
    BOOL,
    EXCEPTION,
    FLOAT,
    NONE,
    OBJECT,
    Heap,
    Record,
    Static,
    Tuple,
    Type,
    parts,
    union,
)
from letrec.library.intrinsics import call_python
from letrec.library.registry import takes_unions
from letrec.locks import uninterrupted
from letrec.primitives.failure import NEW_EXCEPTION, Failure
from letrec.primitives.host import CALL_HOST

FAILURES = (IndexError, KeyError, OverflowError, TypeError, ValueError)
"""What Python's routines for strings and numbers raise."""
LOGGING = ("debug", "info", "warning", "error", "critical", "log")
_LOGGERS = [getattr(home, name) for home in (logging, logging.Logger) for name in LOGGING]
_REPORTERS = warnings.warn, *_LOGGERS


def call_host(
    e: Context,
    function: Callable[..., Any],
    result: Type,
    args: Sequence[Node],
    named: dict[str, Node] | None = None,
    raises: tuple[type[Exception], ...] = FAILURES,
    is_callback: bool = False,
    lends: bool = False,
    may_block: bool = False,
) -> Node:
    """Call a Python function. `try` sees what it `raises`.

    It gets copies of the arguments, unless the program `lends` them. If it `is_callback`, it runs
    the user's code, which may read and write whatever it can reach.
    """
    named, starred = named or {}, has_rest(args)
    require_counted(e, [], named, describe(function))
    if starred:
        args = [*args[:-1], *e.unpack(args[-1])]
    values = [e.allocated(value) for value in (*args, *named.values())]
    if raises and not lends and _showing_has_effects(e, values):
        is_callback = lends = True
    if not lends:
        values = [_copy(e, value) for value in values]
    if stranger := missing_in_python(value.type for value in values):
        e.unsupported(f"a value of type {stranger} cannot be handed to Python")
    catches: tuple[type[BaseException], ...] = raises if e.handler else ()
    if catches and e.is_interruptible():
        catches += (BaseException,)
    name = getattr(function, "__name__", "call")
    host = Host(
        name,
        function,
        tuple(named),
        catches,
        is_callback=is_callback,
        lends=lends,
        may_block=may_block,
        is_starred=starred,
        names_caller=any(function is each for each in _REPORTERS),
    )
    if not catches:
        return e.emit(CALL_HOST, *values, attr=host, type=result)
    outcomes = union([Tuple([result]), Tuple([union(map(Static, catches)), OBJECT])])
    return e.split(e.emit(CALL_HOST, *values, attr=host, type=outcomes), partial(_finish, e))


def _copy(e: Context, value: Node) -> Node:
    with uninterrupted():
        from letrec.semantics.copies import snapshot
    return snapshot(e, value)


def held_by(e: Context, type_: Type) -> Iterable[Type]:
    """The `contents` of a type, as far as they are known yet."""
    if isinstance(type_, Heap):
        return [e.field_type(type_, name) for name in e.field_names(type_)]
    return contents(type_)


def _showing_has_effects(e: Context, values: Sequence[Node]) -> bool:
    held = reachable([value.type for value in values], partial(held_by, e))
    records = [t for t in held if isinstance(t, Record) and not stand_in_for(t.cls)]
    classes = {r.cls for r in records if isinstance(r.cls, type) and r.cls is not dict}
    if not classes:
        return False
    from letrec.host.showing import showing_has_effects

    fields = {name for record in records for name in record.fields}
    return showing_has_effects(classes, fields, e.class_member)


@rule(SNAPSHOT)
@takes_unions
def _shown_so_far(e: Context, text: Node) -> Node:
    """The start of an f-string, which later changes to its values leave as it is."""
    return e.allocated(text) if _showing_has_effects(e, [text]) else _copy(e, text)


def _finish(e: Context, outcome: Node) -> Node:
    first, *error = e.unpack(outcome)

    def classified(known: Node) -> Node:
        cls = e.known(known)
        if cls in (Exception, BaseException):
            return e.pack([exception], Thrown(cls, 0, exact=False))
        return e.pack([exception, constant(Part.TEXT)], Thrown(cls, 1))

    if error:
        exception = from_python(e, *error)
        e.throw(e.split(first, classified))
    return first


def from_python(e: Context, error: Node) -> Node:
    """The `EXCEPTION` for an `OBJECT`."""
    return e.emit(NEW_EXCEPTION, error, attr=Failure(Exception, with_arguments), type=EXCEPTION)


@rule(callback)
@takes_any_count
@takes_unions
def _callback(e: Context, f: Node, /, *args: Node, result_like: Node | None = None) -> Node:
    e.require_identity(f.type)
    if not isinstance(f.type, Static):
        e.unsupported(
            "`callback` needs a plain function from outside",
            "define it outside compiled code; call a method as `callback(Class.method, obj, ...)`",
        )
    result = e.allocated(result_like).type if result_like else NONE
    if any(isinstance(part, Heap) for part in parts(result)) or missing_in_python([result]):
        e.unsupported("`callback` can only give numbers, arrays, strings and tuples of them")
    function = f.type.value
    if e.is_among(e.program.called, np.seterr):
        function, args = partial(call_under, function), (e.call(TREATMENTS), *args)
    value = call_host(e, function, result, args, raises=(Exception,), is_callback=True, lends=True)
    return value if result_like else NO_RESULT


@rule(call_python)
def _call_python(e: Context, function: Node, like: Node, *args: Node) -> Node:
    return call_host(e, e.known(function), OBJECT if e.known(like) is object else like.type, args)


def _effect(
    function: Callable[..., Any], result: Type, how: Any, e: Context, *args: Node, **named: Node
) -> Node:
    return call_host(e, function, result, args, named, **how)


def _leave_to_python(result: Type, *functions: Any, **how: bool) -> None:
    for function in functions:
        rule(function)(takes_any_count(takes_unions(partial(_effect, function, result, how))))


_leave_to_python(NONE, print, *_REPORTERS, may_block=True)
_leave_to_python(NONE, threading.Event.set, threading.Event.clear, is_callback=True)
_leave_to_python(BOOL, threading.Event.is_set, is_callback=True)
_leave_to_python(FLOAT, time.monotonic, time.perf_counter, time.process_time, time.time)
