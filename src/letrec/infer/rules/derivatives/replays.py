"""Running a function again: the ground of pullbacks, Jacobians and checkpoints."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from letrec.closures import Captured
from letrec.frontend.bindings import Binding
from letrec.infer.calls import Caller, Wrapper, rule
from letrec.infer.classes import class_of
from letrec.infer.rules.derivatives.gradients import gradients
from letrec.infer.rules.derivatives.invocations import (
    Invocation,
    attempt,
    choose_arguments,
    outside_try,
    without_exceptions,
)
from letrec.infer.rules.derivatives.leaves import leaves_like, leaves_of, require_open
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import ITEM, NEVER, STR, UNBOUND, List, Record, Scalar, Static, Tuple, parts
from letrec.library import derivatives as library
from letrec.primitives.heap import NEW_LIST, NEW_RECORD
from letrec.primitives.replay import ANSWER, CHECKPOINT, RECORD, REPLAY, Recording


@dataclass(frozen=True)
class Replay(Wrapper):
    """Gives what `call` gave, from the journal, the globals and the arguments that it had then."""

    call: Invocation
    was_under_try: bool
    name = "replay"

    def write(self, e: Caller, args: list[Node]) -> Node:
        journal, outside, *args = args

        def run() -> Node:
            callee, (graph, _, *operands) = e.specialize(self.call, args)
            type_ = e.lattice.canonical(callee.graph.result_type)
            return e.emit(REPLAY, graph, outside, *operands, journal, type=type_)

        if not self.was_under_try:
            return run()
        # The same code as before must run, which returns its exceptions, though it will have none.
        return without_exceptions(e, attempt(e, lambda: e.unless_raised(run())))


def record(
    e: Caller, call: Invocation, args: Sequence[Node], indices: Sequence[int], *, lasting: bool
) -> tuple[Node, Replay, list[Node]]:
    """Calls a function, and gives its pair, a `Replay` and the arguments for that.

    Those are two more than `args`. If they are `lasting`, no later write can change them.
    """
    for index in indices:
        require_open(e, args[index], "a differentiated argument")
    callee, (graph, *operands) = e.specialize(call, args)
    result = e.lattice.canonical(callee.graph.result_type)
    answers = e.heap_type(List(ANSWER), RECORD)
    journal = e.emit(NEW_LIST, type=answers)
    type_ = NEVER if result is NEVER else Tuple([result, Tuple(v.type for v in operands)])
    recording = Recording(tuple(index + 1 for index in indices), lasting)
    outcome, frozen = e.unpack(
        e.emit(RECORD, graph, *operands, journal, attr=recording, type=type_)
    )
    pair = e.unless_raised(outcome)
    require_open(e, e.unpack(pair)[0], "the result of a differentiated function")
    # What refers to nothing needs no copy, and so stays a constant if it is one.
    kept = [
        arg if all(isinstance(p, Scalar | Static) or p is STR for p in parts(arg.type)) else copy
        for arg, copy in zip([e.globals, *args], e.unpack(frozen), strict=True)
    ]
    return pair, Replay(call, e.handler is not None), [journal, *kept]


class _Saved(Captured):
    """What a pullback holds. Each subclass belongs to the program that made it.

    Python may keep a pullback and hand it to another program, which must know the outside names.
    """

    replay: ClassVar[Replay]
    count: ClassVar[int]
    externals: ClassVar[dict[Binding, str]]
    guards: ClassVar[dict[Binding, Any]]


def call_vjp(e: Caller, call: Invocation, args: Sequence[Node]) -> Node:
    indices = choose_arguments(e, range(len(args) - 1), args[1:])
    pair, replay, (journal, outside, *kept) = record(e, call, args, indices, lasting=True)
    program = e.program
    members = {"replay": replay, "count": len(kept)}
    cls = program.made_classes.setdefault(
        # The levels of a recursion share their types, unless the classes differ.
        (replay, *(repr(value.type) for value in kept)),
        type(
            "saved", (_Saved,), members | {"externals": program.externals, "guards": program.guards}
        ),
    )
    fields = {"journal": journal, **{str(index): value for index, value in enumerate(kept)}}
    fields |= {f"global {n}": e.get_field(outside, n) for n in e.field_names(program.globals)}
    pullback = e.call(library.make_pullback, e.new_record(cls, fields))
    value, aux = e.unpack(pair)
    return e.pack([value, pullback, aux] if call.has_aux else [value, pullback])


def _saved_globals(e: Caller, saved: Node, cls: type[_Saved]) -> Node:
    """This program's record of the world outside, as it was when the pullback was made."""
    program, record = e.program, saved.type
    assert isinstance(record, Record)
    names = dict(cls.externals)
    if cls.externals is not program.externals:
        for binding, then in cls.guards.items():
            if (now := binding.get()) is not then and (type(now) is not type(then) or now != then):
                e.unsupported(
                    f"`{binding.name}` was compiled into this pullback, and has changed since",
                    "call `vjp` again",
                )
        program.guards |= cls.guards
        names = {binding: name for binding, name in names.items() if binding not in cls.guards}
        # As if assigned, so that none of them is taken for a constant.
        program.assigned.update(names)
    values = {}
    for binding, name in names.items():
        is_there = (field := f"global {name}") in e.field_names(record)
        value = e.get_field(saved, field) if is_there else null(UNBOUND)
        if is_there or cls.externals is not program.externals:
            values[program.external(binding, name)] = value
    stored = [
        e.storable(program.globals, name, values.get(name) or e.get_field(e.globals, name))
        for name in e.field_names(program.globals)
    ]
    return e.emit(NEW_RECORD, *stored, type=program.globals)


@dataclass(frozen=True)
class _Contraction(Wrapper):
    """The inner product of a cotangent, its first argument, with what `call` gives."""

    call: Wrapper
    name = "contraction"

    def write(self, e: Caller, args: list[Node]) -> Node:
        value, _ = e.unpack(self.call.write(e, args[1:]))
        cotangents = leaves_like(e, value, args[0], "a cotangent")
        total: Node = constant(0.0)
        for term in map(partial(e.call, library.inner_product), leaves_of(e, value), cotangents):
            total = e.call(operator.add, total, term)
        return e.pack([total, constant(None)])


@rule(library.pull_back)
def _pull_back(e: Caller, saved: Node, cotangent: Node) -> Node:
    cls = class_of(saved.type)
    assert issubclass(cls, _Saved)
    journal = e.get_field(saved, "journal")
    assert isinstance(journal.type, List)
    e.lattice.widen(journal.type, ITEM, ANSWER)  # an empty one comes from Python with no type
    args = [e.allocated(cotangent), journal, _saved_globals(e, saved, cls)]
    args += [e.get_field(saved, str(index)) for index in range(cls.count)]
    with outside_try(e):
        return gradients(e, _Contraction(cls.replay), args, range(4, len(args)))[1]


def call_checkpoint(e: Caller, call: Invocation, args: Sequence[Node]) -> Node:
    callee, operands = e.specialize(call, args)
    outcome = e.emit(CHECKPOINT, *operands, type=e.lattice.canonical(callee.graph.result_type))
    return e.unpack(e.unless_raised(outcome))[0]
