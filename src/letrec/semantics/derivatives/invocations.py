"""What all derivatives have in common: the call of the function, and the choice of arguments."""

from array import array
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

from letrec.dataclass import dataclass
from letrec.host.standins import class_in_python, extension_for, stand_in_for
from letrec.host.wrappers import Request
from letrec.infer.classes import why_opaque
from letrec.infer.float_errors import may_be_loud
from letrec.infer.flow import Label
from letrec.infer.interface import Caller, Wrapper
from letrec.infer.lattice import heaps_in
from letrec.infer.program import Specialization
from letrec.infer.starred import apply_named
from letrec.ir.builder import constant
from letrec.ir.components import reachable
from letrec.ir.nodes import Node
from letrec.ir.types import NEVER, Static, Tuple, Type
from letrec.locks import uninterrupted
from letrec.primitives.ties import GET_TIES
from letrec.semantics.derivatives.leaves import CAUGHT, bundle, contents, holds_float

CHECKPOINTED = Request(0, has_aux=False, with_value=False, mode="checkpoint")


@dataclass(frozen=True)
class Invocation(Wrapper):
    """Calls its first argument on the others, and gives the pair of a value and the aux."""

    keywords: tuple[str, ...]
    has_aux: bool
    name = "call"
    starts_derivative = True

    def write(self, e: Caller, args: list[Node]) -> Node:
        function, *args = args
        result = apply_named(e, function, args, self.keywords)
        if not self.has_aux:
            return bundle(e, result, constant(None))

        def as_pair(result: Node) -> Node:
            pair = e.fixed_items(result)
            if pair is None or len(pair) != 2:
                message = f"with `has_aux` the function must return a pair, not {result.type}"
                e.invalid(TypeError, message)
            return bundle(e, *pair)

        return e.split(result, as_pair)


class Differentiated(Wrapper):
    """The body of a function whose derivative is taken."""

    starts_derivative = True

    def inner_order(self, order: float) -> float:
        return order + 1


def reaches(e: Caller, function: Specialization, mark: Hashable) -> bool:
    """Whether a function, or one that it calls, has put this mark in `program.called`."""
    called = e.program.called

    def is_marked() -> bool:
        reached = reachable([function], lambda s: s.callees) if mark in called else ()
        return any((mark, specialization) in called for specialization in reached)

    if not (found := is_marked()):
        e.specialization.assumptions.append(lambda: not is_marked())
    return found


def may_meet_ties(e: Caller, function: Specialization) -> bool:
    """Whether its derivative divides by the gaps of a spectrum, and so needs `across_ties`."""
    return reaches(e, function, GET_TIES)


def is_raised(type_: Type) -> bool:
    return isinstance(type_, Tuple) and type_.kind is CAUGHT


def attempt(e: Caller, body: Callable[[], Node]) -> Node:
    """The value of `body`, or else its exception."""

    def run(done: Label) -> Node:
        def guarded(handler: Label) -> None:
            e.handler = handler
            e.jump(done, body())

        return e.pack([e.labelled(guarded)], CAUGHT)

    return e.labelled(run)


def without_exceptions(e: Caller, outcome: Node) -> Node:
    """An outcome that is known to be a value."""
    return e.narrow(outcome, (m for m in outcome.type.members if not is_raised(m)))


def reraise(e: Caller, outcome: Node) -> Node:
    """The inverse of `attempt`."""
    if raised := list(filter(is_raised, outcome.type.members)):
        failed = e.has_type(outcome, is_raised)
        e.branch(failed, lambda: e.throw(e.unpack(e.narrow(outcome, raised))[0]))
    return without_exceptions(e, outcome)


@contextmanager
def outside_try(e: Caller) -> Iterator[None]:
    """For code that runs after the function has returned, which no handler is ready for."""
    handler, e.handler = e.handler, None
    try:
        yield
    finally:
        e.handler = handler


def watch(e: Caller, derivative: Node) -> None:
    """Under `np.errstate`, it raises unless it is finite. A solver sees to its own derivatives."""
    if not (e.writing and e.writing.is_numerical) and may_be_loud(e):
        with uninterrupted():
            from letrec.semantics.float_errors import watch_slopes
        watch_slopes(e, derivative)


def choose_arguments(e: Caller, argnums: Sequence[int], args: Sequence[Node]) -> list[int]:
    """The places of the differentiated arguments among the operands of an `Invocation`."""
    shown = argnums[0] if len(argnums) == 1 else tuple(argnums)
    if not all(-len(args) <= index < len(args) for index in argnums):
        e.invalid(TypeError, f"argnums is {shown}, but there are {len(args)} positional arguments")
    indices = [index % len(args) for index in argnums]
    if len(set(indices)) < len(indices):
        e.invalid(TypeError, f"argnums {shown} names an argument twice")
    varied = Tuple(args[index].type for index in indices)
    e.require_identity(varied)  # what a function captures is no part of the argument
    # A container that has only been seen empty may be meant for floats.
    if not holds_float(e, varied) and NEVER not in contents(e, varied):
        for arg in (args[index] for index in indices):
            if isinstance(arg.type, Static) and (reason := why_opaque(arg.type.value)):
                e.unsupported(*reason)
        types = " and ".join(map(str, varied.items)) or "the empty list of arguments"
        e.invalid(
            TypeError,
            f"there is nothing to differentiate with respect to: {types} holds no floats",
            "pass floats, such as 2.0 for 2, or choose another argument with `argnums`",
        )
    tables = [heap for heap in heaps_in([varied]) if stand_in_for(heap.cls)]
    if any(extension_for(table.cls) for table in tables):
        e.unsupported("there is no gradient with respect to a subclass of `list` or `dict`")
    if any(class_in_python(table.cls) is array for table in tables):
        hint = "convert it with `np.array`"
        e.unsupported("there is no gradient with respect to an `array.array`", hint)
    if any("_keys" in table.fields and holds_float(e, table.fields["_keys"]) for table in tables):
        e.unsupported("there is no gradient with respect to the floats in a set or a dict's keys")
    return [index + 1 for index in indices]
