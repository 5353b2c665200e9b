"""Lets kernels that differ only in their coefficients be one function, by passing those in."""

from collections import defaultdict
from collections.abc import Hashable

from letrec.ir.builder import Builder
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node
from letrec.ir.traversal import functions
from letrec.ir.types import Scalar
from letrec.primitives import scalar as s
from letrec.primitives.integers import COMPARISONS
from letrec.primitives.kernel import KERNEL, UPDATE, element_type
from letrec.transforms.rewriter import identity

_MANY = 48
"""Kernels. With fewer there is little to gain, and a constant may make for better code."""
_ANY_OPERAND = {s.ADD, s.SUBTRACT, s.MULTIPLY, s.SELECT, s.MAXIMUM, s.MINIMUM, *COMPARISONS}
"""Their code is much the same whatever the number, unlike that of a power or a quotient."""

_Place = tuple[Apply, int]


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
