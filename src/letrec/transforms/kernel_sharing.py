"""Less code for the kernels of a program that has many.

Those that differ only in their coefficients become one function, by passing those in. If too many
are still left, they share their loops as well.
"""

from collections import defaultdict
from collections.abc import Hashable
from itertools import chain

import numpy as np

from letrec.analysis.repetition import repeated_nodes
from letrec.ir.builder import Builder
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node, Result
from letrec.ir.traversal import functions
from letrec.ir.types import Array, Scalar
from letrec.primitives import scalar as s
from letrec.primitives.integers import COMPARISONS
from letrec.primitives.kernel import (
    KERNEL,
    UPDATE,
    Fresh,
    Into,
    Kernel,
    Reduce,
    Sink,
    element_type,
    emit_kernel,
    outputs_of,
)
from letrec.transforms.fusion.definitions import extents_of, inputs_of, spans
from letrec.transforms.rewriter import identity

_MANY = 48
"""Kernels. With fewer there is little to gain, and a constant may make for better code."""
_ANY_OPERAND = {s.ADD, s.SUBTRACT, s.MULTIPLY, s.SELECT, s.MAXIMUM, s.MINIMUM, *COMPARISONS}
"""Their code is much the same whatever the number, unlike that of a power or a quotient."""

_MANY_FORMS = 150
"""Of kernels outside loops. Loops of their own would take LLVM about two seconds."""
MOST_AXES, MOST_OPERANDS = 6, 32

_Place = tuple[Apply, int]


class Buffered(Kernel):
    """Its code is its formula alone. That compiles four times as fast, and runs slower."""


def share_kernels(entry: Graph) -> None:
    kernels = [n for g in functions(entry) for n in g.walk() if n.op is KERNEL or n.op is UPDATE]
    families = defaultdict[Hashable, list[tuple[Apply, list[_Place]]]](list)
    for kernel in kernels if len(kernels) > _MANY else ():
        form, places = _form(kernel)
        families[form].append((kernel, places))
    for family in families.values():
        for column in zip(*(places for _, places in family), strict=True):
            if len({identity(step.args[index]) for step, index in column}) > 1:
                for (kernel, _), place in zip(family, column, strict=True):
                    _pass_in(kernel, *place)
    if len(families) > _MANY_FORMS:
        repeated = set(repeated_nodes(entry))
        cold = [[k for k, _ in family if k not in repeated] for family in families.values()]
        if sum(map(bool, cold)) > _MANY_FORMS:
            for kernel in chain.from_iterable(cold):
                _buffer(kernel)


def _fits_buffers(kernel: Apply, sink: Sink, output: Node) -> bool:
    """The shared loops combine only floats, and keep only a sum of all points accurate."""
    if sink in (Fresh(), Into()):
        return True
    is_plain = spans(kernel, output) if isinstance(sink, Into) else sink == Reduce(s.ADD)
    return is_plain and element_type(output.type).dtype in (np.float32, np.float64)


def _buffer(kernel: Apply) -> None:
    """A sink that does not fit gets an array, and then a kernel that has no formula."""
    assert kernel.graph
    (body,), sinks, extents = kernel.regions, list(kernel.attr.sinks), extents_of(kernel)
    outputs = outputs_of(kernel)
    misfits = [at for at, x in enumerate(outputs) if not _fits_buffers(kernel, sinks[at], x)]
    is_wide = len(extents) > MOST_AXES or len(body.parameters) + len(sinks) > MOST_OPERANDS
    # A later store may be to the same place.
    if is_wide or (
        misfits and (body.body.first is body.terminator or Into() in sinks[misfits[0] :])
    ):
        return
    after = Builder(kernel.graph, kernel.next, kernel.position)
    for at in misfits:
        sink, old = sinks[at], outputs[at]
        sinks[at] = Fresh()
        outputs[at] = Result(kernel, Array(element_type(old.type).dtype, len(extents)))
        into = [old] * isinstance(sink, Into)
        for new in emit_kernel(after, extents, [outputs[at]], [sink], lambda x: [x], into):
            assert isinstance(old, Result) and isinstance(new, Result)
            old.source, new.source.results = new.source, [old]
    targets = [x for sink, x in zip(sinks, outputs, strict=True) if isinstance(sink, Into)]
    kernel.args = [*extents, *inputs_of(kernel), *targets]
    kernel.results = [x for x in outputs if isinstance(x, Result) and x.source is kernel]
    kernel.op, kernel.attr = UPDATE if targets else KERNEL, Buffered(len(extents), tuple(sinks))


def _form(kernel: Apply) -> tuple[Hashable, list[_Place]]:
    """What a kernel computes but for its coefficients, and where those are."""
    (body,) = kernel.regions
    numbers = {value: at for at, value in enumerate[Node]([*body.parameters, *body.body])}
    form: list[Hashable] = [kernel.attr, *(arg.type.key for arg in kernel.args)]
    places = []
    for step in body.body:
        form += step.op, step.type.key
        for index, arg in enumerate(step.args):
            if step.op in _ANY_OPERAND and _is_coefficient(arg):
                places.append((step, index))
                form.append(arg.type.key)
            else:
                form.append(numbers.get(arg, identity(arg)))
    return tuple(form), places


def _is_coefficient(value: Node) -> bool:
    is_float = isinstance(value.type, Scalar) and value.type.is_float
    return is_float and isinstance(value, Constant) and value.value is not NULL


def _pass_in(kernel: Apply, step: Apply, index: int) -> None:
    """The cast is there because an operand that is a constant would be compiled in."""
    assert kernel.graph
    type_ = element_type(step.args[index].type)
    given = Builder(kernel.graph, kernel).emit(s.CAST, step.args[index], type=type_)
    kernel.args.insert(len(kernel.args) - kernel.attr.target_count, given)
    step.args[index] = kernel.regions[0].add_parameter(type_)
