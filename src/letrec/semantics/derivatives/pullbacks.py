"""`vjp`. A pullback holds the tape of the forward sweep, and reads it at each call.

Only the program that wrote a tape can read it, and no derivative can follow that. So a pullback
also holds copies of the arguments, as plain data. Under a derivative, or in another program, it
replays the function on those.
"""

import operator
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, ClassVar

from letrec.dataclass import dataclass
from letrec.host.bindings import Binding
from letrec.host.closures import Saved
from letrec.host.unbound import MISSING
from letrec.infer.classes import class_of
from letrec.infer.interface import Caller, Wrapper, rule
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Constant, Node
from letrec.ir.types import ITEM, OBJECT, UNBOUND, List, Record, Tuple
from letrec.library import derivatives as library
from letrec.primitives.heap import NEW_RECORD
from letrec.primitives.replay import ANSWER
from letrec.semantics.derivatives.arguments.plans import add_plans
from letrec.semantics.derivatives.gradients import gradients
from letrec.semantics.derivatives.invocations import (
    Invocation,
    choose_arguments,
    outside_try,
    watch,
)
from letrec.semantics.derivatives.leaves import leaves_like, leaves_of
from letrec.semantics.derivatives.replay import Replay, record
from letrec.semantics.derivatives.tapes import Pull, Swept, sweep_forward

_Outline = str | tuple[Hashable, tuple["_Outline", ...]] | Constant | None
"""The field that holds a value, the kind and the items of a tuple, or a literal."""


class _Saved(Saved):
    """Each subclass belongs to the program that made it."""

    replay: ClassVar[Replay]
    arguments: ClassVar[tuple[_Outline, ...]]
    indices: ClassVar[tuple[int, ...]]
    outside: ClassVar[dict[Binding, _Outline]]
    guards: ClassVar[dict[Binding, Any]]
    pull: ClassVar[Pull | None]


def _take_apart(e: Caller, value: Node, name: str, fields: dict[str, Node]) -> _Outline:
    """A function of Python's would leave as itself, and not with the copies of what it captures."""
    if isinstance(value.type, Tuple):
        items = enumerate(e.unpack(value))
        return value.type.kind, tuple(_take_apart(e, v, f"{name}.{i}", fields) for i, v in items)
    if value.type is OBJECT:
        return None
    e.require_identity(value.type)
    fields[name] = value
    return name


def _literal(e: Caller, value: Node) -> _Outline:
    if isinstance(value, Constant):
        return value
    assert isinstance(value.type, Tuple)
    return value.type.kind, tuple(_literal(e, item) for item in e.unpack(value))


def _assemble(e: Caller, saved: Node, outline: _Outline) -> Node:
    assert isinstance(saved.type, Record)
    if isinstance(outline, tuple):
        return e.pack([_assemble(e, saved, item) for item in outline[1]], outline[0])
    if isinstance(outline, Constant):
        return outline
    if outline is None:
        return null(OBJECT)
    return e.get_field(saved, outline) if outline in e.field_names(saved.type) else null(UNBOUND)


def call_vjp(
    e: Caller,
    call: Invocation,
    args: Sequence[Node],
    argnums: Sequence[int] = (),
    *,
    borrows: bool = False,
) -> Node:
    """The pullback is to the arguments at `argnums`, where keywords count too, or else to all."""
    indices = choose_arguments(e, argnums or range(len(args) - 1), args[1:])
    swept = sweep_forward(e, call, args, indices, lasting=True, borrows=borrows)
    pair, replay, kept = (
        swept.recorded if swept else record(e, call, args, indices, lasting=True, borrows=borrows)
    )
    value, aux = e.unpack(pair)
    pullback = e.call(library.make_pullback, _save(e, replay, kept, indices, swept))
    return e.pack([value, pullback, aux] if call.has_aux else [value, pullback])


def _save(
    e: Caller, replay: Replay, given: Sequence[Node], indices: Sequence[int], swept: Swept | None
) -> Node:
    journal, outside, *kept = given
    program, call, fields = e.program, replay.call, {"journal": journal}
    # What had to be known at compile time, such as an `axis`, must be known to the replay too.
    literals = {
        i: repr(known)
        for i, value in enumerate(kept)
        if e.is_among(program.wanted, (call, i)) and (known := e.known(value)) is not MISSING
    }
    arguments = tuple(
        _literal(e, value) if i in literals else _take_apart(e, value, str(i), fields)
        for i, value in enumerate(kept)
    )
    members = {"replay": replay, "arguments": arguments, "guards": program.guards, "outside": {}}
    members |= {"indices": tuple(indices), "pull": swept and swept.pull}
    # The levels of a recursion share their types, unless the classes differ.
    key = (
        replay,
        swept and swept.pull,
        *indices,
        *literals.items(),
        *(e.lattice.canonical(value.type) for value in kept),
    )
    cls = program.made_classes.setdefault(key, type("saved", (_Saved,), members))
    assert issubclass(cls, _Saved)
    e.field_names(program.globals)  # this is written again if there come to be more
    for binding, name in list(program.externals.items()):
        cls.outside[binding] = _take_apart(e, e.get_field(outside, name), f"global {name}", fields)
    return e.new_record(cls, fields | (swept.fields(e) if swept else {}))


def _saved_globals(e: Caller, saved: Node, cls: type[_Saved]) -> Node:
    """This program's record of the world outside, as it was when the pullback was made."""
    program, outside = e.program, dict(cls.outside)
    if cls.guards is not program.guards:
        for binding, then in cls.guards.items():
            if (now := binding.get()) is not then and (type(now) is not type(then) or now != then):
                e.unsupported(
                    f"`{binding.name}` was compiled into this pullback, and has changed since",
                    "call `vjp` again",
                )
            outside.pop(binding, None)
        program.guards |= cls.guards
        program.assigned.update(outside)  # so that none of them is taken for a constant
    assert isinstance(saved.type, Record)
    e.field_names(saved.type)
    values = {
        program.external(binding, binding.name): _assemble(e, saved, outline)
        for binding, outline in outside.items()
    }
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


def _arguments(e: Caller, saved: Node) -> tuple[type[_Saved], list[Node]]:
    cls = class_of(saved.type)
    assert issubclass(cls, _Saved)
    return cls, [_assemble(e, saved, outline) for outline in cls.arguments]


@rule(library.pull_back)
def _pull_back(e: Caller, saved: Node, cotangent: Node) -> Node:
    cls = class_of(saved.type)
    assert issubclass(cls, _Saved)
    if cls.pull and cls.guards is e.program.guards and not e.specialization.order:
        with outside_try(e):
            tape, value = (e.get_field(saved, name) for name in ("tape", "value"))
            return cls.pull.read(e, tape, cls.pull.leaves(e, value, e.allocated(cotangent)))
    return _replay(e, saved, (), cotangent)


@rule(library.primals_of)
def _primals_of(e: Caller, pullback: Node) -> Node:
    cls, args = _arguments(e, e.get_field(e.unpack(pullback)[0], "0"))
    return e.pack(args[index] for index in cls.indices)


@rule(library.replay_at)
def _replay_at(e: Caller, pullback: Node, primals: Node, cotangent: Node) -> Node:
    return _replay(e, e.get_field(e.unpack(pullback)[0], "0"), e.unpack(primals), cotangent)


def _replay(e: Caller, saved: Node, primals: Sequence[Node], cotangent: Node) -> Node:
    (cls, kept), journal = _arguments(e, saved), e.get_field(saved, "journal")
    assert isinstance(journal.type, List)
    e.lattice.widen(journal.type, ITEM, ANSWER)  # an empty one comes from Python with no type
    for index, primal in zip(cls.indices, primals, strict=False):
        kept[index] = primal
    args = [e.allocated(cotangent), journal, _saved_globals(e, saved, cls)]
    indices = [len(args) + index for index in cls.indices]
    e.program.last_steps[add_plans] = None
    with outside_try(e):
        found = gradients(e, _Contraction(cls.replay), [*args, *kept], indices)[1]
    watch(e, found)
    return found
