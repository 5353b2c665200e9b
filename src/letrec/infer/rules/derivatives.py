"""Calls of `grad` and `value_and_grad`, which become `gradient` nodes."""

from dataclasses import dataclass
from functools import partial

from letrec.analysis import TypeProperties
from letrec.infer.calls import Caller, Wrapper
from letrec.infer.flow import Label
from letrec.infer.kinds import RAISED
from letrec.infer.lattice import heaps_in
from letrec.infer.rules.numbers import as_scalar
from letrec.infer.rules.trees import snapshot
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Node
from letrec.ir.types import FLOAT, NEVER, Scalar, Tuple, Type
from letrec.primitives.derivative import GRADIENT
from letrec.standins import stand_in_for
from letrec.wrappers import Request


@dataclass(frozen=True)
class _Objective(Wrapper):
    """Calls its first argument on the others, and gives the pair of a scalar and the aux."""

    has_aux: bool
    keywords: tuple[str, ...]
    catches: bool = False
    """Whether an exception comes back in place of the aux, beside a constant."""
    name = "objective"

    def write(self, e: Caller, args: list[Node]) -> Node:
        if not self.catches:
            return self._evaluate(e, *args)
        scalars: list[Type] = [FLOAT]

        def attempt(done: Label, handler: Label) -> None:
            e.handler = handler
            pair = self._evaluate(e, *args)
            scalars.append(e.unpack(pair)[0].type.members[0])
            e.jump(done, pair)

        def guard(done: Label) -> Node:
            exception = e.labelled(partial(attempt, done))
            return e.pack([null(scalars[-1]), e.pack([exception], RAISED)])

        return e.labelled(guard)

    def _evaluate(self, e: Caller, function: Node, *args: Node) -> Node:
        result = e.apply(
            function, args, [*[None] * (len(args) - len(self.keywords)), *self.keywords]
        )
        return e.split(result, lambda member: self._pair(e, member))

    def _pair(self, e: Caller, result: Node) -> Node:
        pair = e.fixed_items(result) if self.has_aux else [result, constant(None)]
        if pair is None or len(pair) != 2:
            e.invalid(
                TypeError, f"with `has_aux` the function must return a pair, not {result.type}"
            )
        return e.pack([e.split(pair[0], lambda member: _scalar(e, member)), pair[1]])


def _scalar(e: Caller, value: Node) -> Node:
    value = as_scalar(e, value)
    if not isinstance(value.type, Scalar):
        e.invalid(
            TypeError,
            f"a gradient needs a function that returns a scalar, and this one returns {value.type}",
            "reduce the result to one number, for example with `.sum()`",
        )
    return value


def _contents(e: Caller, type_: Type) -> list[Type]:
    return [
        type_,
        *(e.field_type(heap, name) for heap in heaps_in([type_]) for name in heap.fields),
    ]


def _holds_float(e: Caller, type_: Type) -> bool:
    return TypeProperties().differentiable(Tuple(_contents(e, type_)))


def make_derivative(
    with_value: bool, e: Caller, f: Node, argnums: Node | None = None, has_aux: Node | None = None
) -> Node:
    """`grad(f)` inside compiled code."""
    chosen = e.literal(argnums, "`argnums`") if argnums else 0
    try:
        request = Request(chosen, bool(has_aux and e.literal(has_aux, "`has_aux`")), with_value)
    except TypeError as error:
        e.invalid(TypeError, str(error))
    return e.pack([f], request)


def call_derivative(
    e: Caller, request: Request, function: Node, args: list[Node], keywords: dict[str, Node]
) -> Node:
    if not all(-len(args) <= index < len(args) for index in request.indices):
        e.invalid(
            TypeError,
            f"argnums is {request.argnums}, but there are {len(args)} positional arguments",
        )
    indices = [index % len(args) for index in request.indices]
    if len(set(indices)) < len(indices):
        e.invalid(TypeError, f"argnums {request.argnums} names an argument twice")
    varied = Tuple(args[index].type for index in indices)
    # A container that has only been seen empty may be meant for floats.
    if not _holds_float(e, varied) and NEVER not in _contents(e, varied):
        types = " and ".join(str(args[index].type) for index in indices)
        e.invalid(
            TypeError,
            f"there is nothing to differentiate with respect to: {types} holds no floats",
            "pass floats, such as 2.0 for 2, or choose another argument with `argnums`",
        )
    tables = [h for h in heaps_in([varied]) if stand_in_for(h.cls)]
    if any("_keys" in table.fields and _holds_float(e, table.fields["_keys"]) for table in tables):
        e.unsupported("there is no gradient with respect to the floats in a set or a dict's keys")
    body = _Objective(request.has_aux, tuple(keywords), e.handler is not None)
    handler, e.handler = e.handler, None
    callee, operands = e.specialize(body, [function, *args, *keywords.values()])
    e.handler = handler
    result = e.lattice.canonical(callee.graph.result_type)
    if result is NEVER:
        return e.call_specialization(body, [function, *args, *keywords.values()])
    # The hidden globals and the function itself come before the arguments.
    parameters = tuple(index + 2 for index in indices)
    type_ = Tuple([result, Tuple(operands[index + 1].type for index in parameters)])
    pair, gradients = e.unpack(e.emit(GRADIENT, *operands, attr=parameters, type=type_))
    value, aux = e.unpack(pair)
    pair = e.pack([value, aux := e.unless_raised(aux)])
    if tables:  # a gradient shares what holds no floats with its argument, the keys of a table too
        gradients = snapshot(e, gradients)
    gradient = gradients if isinstance(request.argnums, tuple) else e.unpack(gradients)[0]
    if request.with_value:
        return e.pack([pair if request.has_aux else value, gradient])
    return e.pack([gradient, aux]) if request.has_aux else gradient
