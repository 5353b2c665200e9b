"""Which arrays a kernel makes, and who uses them.

A real array in C order is a result of its kernel. Any other is allocated blank, and the next kernel
stores into its parts or its arrangement. Either way the kernel *defines* the array.
"""

from collections.abc import Hashable, Iterator, Sequence

from letrec.analysis.buffers import base
from letrec.analysis.effects import ELEMENTS, Effects
from letrec.analysis.extents import origin_of_extent
from letrec.ir.builder import Builder, constant
from letrec.ir.control import LOOP
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Constant, Graph, Node, Result
from letrec.ir.primitive import Effect
from letrec.ir.types import Array
from letrec.primitives.array import ARRANGE, EXTENT, PART, ZEROS
from letrec.primitives.kernel import KERNEL, UPDATE, Fresh, Into, emit_kernel
from letrec.transforms.rewriter import identity
from letrec.transforms.scalar_rules import number

_WHOLE_VIEWS = (PART, ARRANGE)
_TOUCHES_MEMORY = Effect.READ | Effect.WRITE


def is_kernel(node: Apply) -> bool:
    return node.op is KERNEL or node.op is UPDATE


def extents_of(kernel: Apply) -> list[Node]:
    return kernel.args[: kernel.attr.rank]


def inputs_of(kernel: Apply) -> list[Node]:
    return kernel.args[kernel.attr.rank : len(kernel.args) - kernel.attr.target_count]


def targets_of(kernel: Apply) -> list[Node]:
    return kernel.args[len(kernel.args) - kernel.attr.target_count :]


def arrays_read(kernel: Apply) -> list[Node]:
    return [value for value in inputs_of(kernel) if isinstance(value.type, Array)]


def are_same(these: Sequence[Node], those: Sequence[Node]) -> bool:
    return list(map(identity, these)) == list(map(identity, those))


def has_one(array: Node, axis: int) -> bool:
    """Whether an extent is known to be one."""
    origin: Node | tuple[Node, int] | None = array, axis
    while isinstance(origin, tuple):
        origin = origin_of_extent(*origin)
    return origin is not None and number(origin) == 1


def own_extents(array: Node, kernel: Apply) -> list[Node]:
    """Those of the kernel along which an input may vary, and one for its other axes."""
    assert isinstance(array.type, Array)
    extents = extents_of(kernel)[kernel.attr.rank - array.type.rank :]
    return [constant(1) if has_one(array, axis) else n for axis, n in enumerate(extents)]


def is_reread(array: Node, kernel: Apply) -> bool:
    """Whether a kernel is known to read each element of an input many times."""
    both = own_extents(array, kernel), extents_of(kernel)
    own, every = (sum(number(extent) != 1 for extent in extents) for extents in both)
    return own < every


def _extent_root(extent: Node | tuple[Node, int]) -> Hashable:
    """A key that two extents share only if they are equal."""
    while True:
        if isinstance(extent, Apply) and extent.op is EXTENT:
            extent = extent.args[0], extent.attr
        if not (isinstance(extent, tuple) and (origin := origin_of_extent(*extent))):
            return int(extent.value) if isinstance(extent, Constant) else extent
        extent = origin


def spans(kernel: Apply, operand: Node) -> bool:
    """Whether an array is known not to be broadcast along any axis of the kernel."""
    assert isinstance(operand.type, Array)
    return operand.type.rank == kernel.attr.rank and all(
        _extent_root((operand, axis)) == _extent_root(kernel.args[axis])
        for axis in range(kernel.attr.rank)
    )


def copy(b: Builder, extents: Sequence[Node], array: Node) -> Node:
    return emit_kernel(b, extents, [array], [Fresh()], lambda x: [x])[0]


def copy_into(
    b: Builder, extents: Sequence[Node], arrays: Sequence[Node], into: Sequence[Node]
) -> None:
    emit_kernel(b, extents, arrays, [Into()] * len(into), lambda *x: x, into)


def only_stores(node: Apply) -> bool:
    return node.op is UPDATE and all(sink == Into() for sink in node.attr.sinks)


def is_copy(node: Apply) -> bool:
    """Whether a node stores one input, as it is, into one target."""
    if not (only_stores(node) and len(node.attr.sinks) == 1):
        return False
    (body,) = node.regions
    return body.body.first is body.terminator and next(iter(body.body)).args == body.parameters


def whole(value: Node) -> Node:
    """The array of which this is a part or an arrangement, or else itself."""
    while isinstance(value, Apply) and value.op in _WHOLE_VIEWS:
        value = value.args[0]
    return value


def part_of(array: Node) -> str:
    """Which part of a complex array this is, if it is one."""
    return array.attr if isinstance(array, Apply) and array.op is PART else ""


def unparted(array: Node) -> Node:
    return array.args[0] if isinstance(array, Apply) and array.op is PART else array


def blank_filled(node: Apply) -> Apply | None:
    """The allocation that a kernel defines by storing into all of it before anything reads it."""
    if not only_stores(node):
        return None
    targets = targets_of(node)
    blank = whole(targets[0])
    if not (isinstance(blank, Apply) and blank.op is ZEROS and covers(node, blank)):
        return None
    step = node.prev
    while step and not (step is blank or step.regions or step.op.effect & _TOUCHES_MEMORY):
        step = step.prev
    reads_it = any(base(value) is blank for value in inputs_of(node))
    return blank if step is blank and not reads_it else None


def covers(kernel: Apply, new: Node) -> bool:
    """Whether the targets of a kernel are all the elements of a new array, and nothing else."""
    assert isinstance(new.type, Array)
    targets, extents = targets_of(kernel), extents_of(kernel)
    own = [origin_of_extent(new, axis) for axis in range(new.type.rank)]
    return (
        sorted(map(part_of, targets)) == (["imag", "real"] if new.type.is_complex else [""])
        and all(whole(target) is new for target in targets)
        and len(own) == len(extents)
        and are_same([extent for extent in own if isinstance(extent, Node)], extents)
    )


def defined_by(node: Apply) -> list[Node]:
    """An array for each sink, if all that a kernel does is define them."""
    if node.op is KERNEL and all(sink == Fresh() for sink in node.attr.sinks):
        return list(node.results)
    return targets_of(node) if blank_filled(node) else []


def definition(manager: Manager, array: Node) -> Apply | None:
    """The kernel that makes this array."""
    if isinstance(array, Result):
        return array.source if array.source.op is KERNEL else None
    if not whole(array).is_call(ZEROS):
        return None
    return next((user for user, _ in manager.users(array) if array in defined_by(user)), None)


def uses(manager: Manager, array: Node) -> Iterator[tuple[Apply, int]]:
    """The uses of the elements of an array, through any of its parts and arrangements."""
    names = [whole(array)]
    for name in names:
        for user, index in manager.users(name):
            if user.op in _WHOLE_VIEWS:
                names.append(user)
            elif user.op is not EXTENT:
                yield user, index


def epochs(function: Graph, effects: Effects) -> dict[Apply, int]:
    """A number for each node. Between two with the same one, no array that existed has changed."""
    found, epoch = {}, 0
    for node in function.walk():
        found[node] = epoch
        epoch += node.op is LOOP or (ELEMENTS in effects.writes(node) and not blank_filled(node))
    return found
