"""`vjp`. A pullback is a closure over plain data, so Python may hand it to another program.

That of a scalar holds the gradient, and only scales it. Any other holds copies of the arguments,
on which it replays the function.
"""

import operator
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, ClassVar

from letrec.dataclass import dataclass
from letrec.host.bindings import Binding
from letrec.host.closures import Captured
from letrec.host.unbound import MISSING
from letrec.infer.classes import class_of
from letrec.infer.interface import Caller, Wrapper, rule
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Constant, Node
from letrec.ir.types import ITEM, OBJECT, UNBOUND, List, Record, Tuple
from letrec.library import derivatives as library
from letrec.primitives.derivative import CUSTOM_VJP
from letrec.primitives.heap import NEW_RECORD
from letrec.primitives.replay import ANSWER
from letrec.semantics.derivatives.arguments.plans import add_plans
from letrec.semantics.derivatives.gradients import gradients
from letrec.semantics.derivatives.invocations import (
    Invocation,
    choose_arguments,
    outside_try,
    reaches,
    watch,
)
from letrec.semantics.derivatives.jacobians import is_number
from letrec.semantics.derivatives.leaves import leaves_like, leaves_of
from letrec.semantics.derivatives.replay import Replay, record

_Outline = str | tuple[Hashable, tuple["_Outline", ...]] | Constant | None
"""The field that holds a value, the kind and the items of a tuple, or a literal."""


class _Saved(Captured):
    """What a pullback holds. Each subclass belongs to the program that made it."""

    replay: ClassVar[Replay]
    arguments: ClassVar[tuple[_Outline, ...]]
    indices: ClassVar[tuple[int, ...]]
    outside: ClassVar[dict[Binding, _Outline]]
    guards: ClassVar[dict[Binding, Any]]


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
    is_eager: bool = True,
) -> Node:
    """The pullback is to the arguments at `argnums`, where keywords count too, or else to all."""
    indices = choose_arguments(e, argnums or range(len(args) - 1), args[1:])
    if is_eager and _is_multiple_of_gradient(e, call, args):
        pair, found = gradients(e, call, args, indices)
        watch(e, found)
        pullback = e.call(library.make_scaling, found)
    else:
        pair, pullback = _by_replay(e, call, args, indices, borrows)
    value, aux = e.unpack(pair)
    return e.pack([value, pullback, aux] if call.has_aux else [value, pullback])


def _is_multiple_of_gradient(e: Caller, call: Invocation, args: Sequence[Node]) -> bool:
    """A backward rule of the user's has to see the cotangent itself, which it may clip or print."""
    function = e.specialize(call, args)[0]
    result = function.graph.result_type
    is_scalar = isinstance(result, Tuple) and is_number(result.items[0])
    return is_scalar and not reaches(e, function, CUSTOM_VJP)


def _by_replay(
    e: Caller, call: Invocation, args: Sequence[Node], indices: Sequence[int], borrows: bool
) -> tuple[Node, Node]:
    pair, replay, (journal, outside, *kept) = record(
        e, call, args, indices, lasting=True, borrows=borrows
    )
    program, fields = e.program, {"journal": journal}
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
    members["indices"] = tuple(indices)
    # The levels of a recursion share their types, unless the classes differ.
    key = (
        replay,
        *indices,
        *literals.items(),
        *(e.lattice.canonical(value.type) for value in kept),
    )
    cls = program.made_classes.setdefault(key, type("saved", (_Saved,), members))
    assert issubclass(cls, _Saved)
    e.field_names(program.globals)  # this is written again if there come to be more
    for binding, name in list(program.externals.items()):
        cls.outside[binding] = _take_apart(e, e.get_field(outside, name), f"global {name}", fields)
    return pair, e.call(library.make_pullback, e.new_record(cls, fields))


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


@rule(library.pull_back)
def _pull_back(e: Caller, saved: Node, cotangent: Node) -> Node:
    cls = class_of(saved.type)
    assert issubclass(cls, _Saved)
    journal = e.get_field(saved, "journal")
    assert isinstance(journal.type, List)
    e.lattice.widen(journal.type, ITEM, ANSWER)  # an empty one comes from Python with no type
    args = [e.allocated(cotangent), journal, _saved_globals(e, saved, cls)]
    indices = [len(args) + index for index in cls.indices]
    args += [_assemble(e, saved, outline) for outline in cls.arguments]
    e.program.last_steps[add_plans] = None
    with outside_try(e):
        found = gradients(e, _Contraction(cls.replay), args, indices)[1]
    watch(e, found)
    return found
