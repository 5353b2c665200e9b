"""Array primitives as machine code, one at a time, for an interpreter that was given a target."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol

from letrec.dataclass import dataclass
from letrec.host.entry import Entry
from letrec.ir.builder import Builder, constant, null
from letrec.ir.cloning import Cloner
from letrec.ir.nodes import NULL, Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Scalar, Type
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import MATMUL, MATMUL_ADD
from letrec.primitives.kernel import KERNEL, UPDATE


class KernelCompiler(Protocol):
    """A `letrec.Target`."""

    def _compile(self, entry: Entry) -> Callable[..., Any]: ...


@dataclass(frozen=True, eq=False, repr=False)
class NativePrimitive(Primitive):
    """A primitive whose attribute gives its machine code, as `attr.compiled(target)`."""


class Kernels:
    """A meaning for primitives that compiles a node when it first runs, and keeps the code."""

    def __init__(self, target: KernelCompiler) -> None:
        self.target = target
        self._code: dict[Hashable, Callable[..., Any]] = {}

    @staticmethod
    def serves(op: Primitive) -> bool:
        return op in (KERNEL, UPDATE, MATMUL, MATMUL_ADD) or isinstance(op, NativePrimitive)

    def __call__(self, node: Apply, *operands: Any) -> Any:
        absent = tuple(value is NULL for value in operands)
        is_operator = isinstance(node.op, NativePrimitive)
        key = node.attr if is_operator else (node, absent)
        if key not in self._code:
            self._code[key] = (
                node.attr.compiled(self.target)
                if is_operator
                else self.target._compile(Entry(_alone(node, absent)))
            )
        return self._code[key](*(value for value in operands if value is not NULL))


def _held_as(type_: Type) -> Type:
    """The machine holds every number as a NumPy scalar."""
    return Scalar(type_.dtype) if isinstance(type_, Scalar) else type_


def _alone(node: Apply, absent: tuple[bool, ...]) -> Graph:
    """A function that does what `node` does, to those of its operands that are not `NULL`."""
    function = Graph(node.op.name, node.position)
    builder = Builder(function, position=node.position)
    operands = [
        null(arg.type) if missing else function.add_parameter(_held_as(arg.type))
        for arg, missing in zip(node.args, absent, strict=True)
    ]
    copy = builder.emit(node.op, *operands, attr=node.attr, type=node.type)
    for body in node.regions:
        Cloner().copy([(body, copy.add_region())])
    results = [copy.add_result(result.type) for result in node.results]
    if node.op is MATMUL:
        result: Node = copy
    else:
        result = builder.emit(MAKE_TUPLE, *results) if results else constant(None)
    builder.ret(result)
    function.result_type = result.type
    return function
